"""Standard errors from the spread of batches, which must be long enough to be nearly independent."""

import math

from langbench.parts.base import Array


def standard_error(batches: Array) -> Array:
    """The error of the mean over the first axis."""
    return batches.std(axis=0, ddof=1) / math.sqrt(len(batches))


def moment_errors(batches: Array, first: Array) -> tuple[Array, Array]:
    """The errors of a mean and of a variance, the latter by the delta method.

    `batches` has shape (batches, 2, outputs), and holds first and second moments about one centre. `first` is the
    estimate of the first.
    """
    return standard_error(batches[:, 0]), standard_error(batches[:, 1] - 2 * first * batches[:, 0])
