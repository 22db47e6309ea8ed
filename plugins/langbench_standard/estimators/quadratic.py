"""Control variates of degree 2, fitted to a chain's own path.

With z the whitened point and g the gradient on z, each g_i and each z_i g_j - [i = j] has a posterior mean of zero.
Where p is too large for the terms with i != j, those with i = j are taken in the density's own coordinates.
Each quarter of the path is corrected by regressions on those columns that were fitted to the other three quarters.
Each value then takes the regression, scaled, that leaves the least variance between the path's segments.
"""

from collections.abc import Iterator

import numpy as np

from langbench.plugin import Array, Path, Run

_FOLDS, _SEGMENTS = 4, 64
_MOST_ROWS, _MOST_NUMBERS = 2048, 2**20
"""Limits on the table of evenly spaced steps that the regressions read."""
_MOST_COLUMNS = 500
_SETTINGS = ((1, 1e-10), (1, 0.03), (4, 1e-4), (16, 1e-3))
"""Each regression's rows are moving averages of so many kept steps, and its ridge is this share of a column's squares.

What an average's error depends on is the slow part of a path, and smoothing makes the regression fit that part.
"""


class QuadraticFit:
    """The total of a path. Its segments double in length, and its kept steps thin out, so its memory is bounded."""

    def __init__(self, run: Run, linear: Array) -> None:
        """`linear` holds first guesses at the gradient's coefficients, a row for each value and then each square."""
        p, self._linear = run.p, linear
        pairs = p * (p - 1) // 2
        self._widths = sorted(
            {width for width in (p, 2 * p, 2 * p + pairs, 2 * p + 2 * pairs) if width <= _MOST_COLUMNS}
        )
        self._crossed = p > 1 and 2 * p + pairs <= _MOST_COLUMNS
        self._whitened, self._centre = run.whitened(), run.middle
        self._edges = np.cumsum([1, len(linear), p])
        # A segment's row holds the integrals of 1, the responses, the gradient, and the products z_i g_j.
        self._sums = np.zeros((_SEGMENTS, self._edges[-1] + (p * p if self._crossed else p)))
        self._rows = np.empty((0, len(linear) + 2 * p))
        self._most_rows = min(_MOST_ROWS, _MOST_NUMBERS // self._rows.shape[1])
        self._steps, self._length, self._stride = 0, 1, 1

    def add(self, path: Path) -> None:
        """Take in one more stretch."""
        offsets = (path.points if path.observed is None else path.observed) - path.centre
        responses, count = np.hstack([offsets, offsets**2]), len(offsets)
        while self._steps + count > _SEGMENTS * self._length:
            self._sums = np.vstack([self._sums[0::2] + self._sums[1::2], np.zeros_like(self._sums[1::2])])
            self._length *= 2
        segments = (self._steps + np.arange(count)) // self._length
        starts, times = np.flatnonzero(np.diff(segments, prepend=-1)), path.steps[:, None]
        terms = np.hstack([times, times * responses, times * path.gradients])
        self._sums[segments[starts], : self._edges[-1]] += np.add.reduceat(terms, starts)
        if self._widths:
            if self._crossed:
                z, g = self._whitened.to_chain(path.points), self._whitened.gradient_to_chain(path.gradients)
                pieces = zip(np.split(times * z, starts[1:]), np.split(g, starts[1:]), strict=True)
                products = np.array([(left.T @ right).ravel() for left, right in pieces])
            else:
                z = path.points - self._centre
                products = np.add.reduceat(times * z * path.gradients, starts)
            self._sums[segments[starts], self._edges[-1] :] += products
            while self._steps + count > self._most_rows * self._stride:
                self._rows, self._stride = self._rows[::2], 2 * self._stride
            kept = slice(-self._steps % self._stride, None, self._stride)
            self._rows = np.vstack([self._rows, np.hstack([responses[kept], path.gradients[kept], z[kept]])])
        self._steps += count

    def moments(self) -> Array:
        """Two rows: the corrected averages of the values and of their squares."""
        times, *sums = np.hsplit(self._sums[self._sums[:, 0] > 0], self._edges)
        responses, gradients, products = (each / times for each in sums)
        weights, guess = times[:, 0] / times.sum(), gradients @ self._linear.T
        if len(weights) < 2 * _FOLDS:
            return (weights @ (responses - guess)).reshape(2, -1)
        best, centred = weights @ responses, responses - weights @ responses
        plain, least = best, weights @ centred**2
        for control in (guess, *(guess + fit for fit in self._fits(gradients, products))):
            mean = weights @ control
            size = (weights @ (centred * (control - mean)) / (weights @ (control - mean) ** 2 + 1e-300)).clip(0, 3)
            left = weights @ (centred - size * (control - mean)) ** 2
            best, least = np.where(left < least, plain - size * mean, best), np.fmin(left, least)
        return best.reshape(2, -1)

    def _fits(self, gradients: Array, products: Array) -> Iterator[Array]:
        """For each setting and set of columns, each segment's mean of a fit to what the first guess leaves."""
        widths = [width for width in self._widths if width < 0.7 * len(self._rows)]
        if not widths:
            return
        responses, slopes, z = np.hsplit(self._rows, self._edges[1:] - 1)
        g, responses = self._whitened.gradient_to_chain(slopes), responses - slopes @ self._linear.T
        rows = self._columns(g, z[:, :, None] * g[:, None, :] if self._crossed else z * slopes)[:, : widths[-1]]
        means = self._columns(self._whitened.gradient_to_chain(gradients), products)[:, : widths[-1]]
        if not np.isfinite(np.vdot(rows, rows) + np.vdot(responses, responses) + means.sum()):
            return
        from scipy.linalg import solve_triangular

        segment_fold = np.arange(len(means)) * _FOLDS // len(means)
        row_fold = np.arange(len(rows)) * self._stride // self._length * _FOLDS // len(means)
        fits = np.empty((len(_SETTINGS), len(widths), len(means), responses.shape[1]))
        for fold in range(_FOLDS):
            held_out, table = segment_fold == fold, np.hstack([rows, responses])[row_fold != fold]
            table -= table.mean(axis=0)
            for k, (span, ridge) in enumerate(_SETTINGS):
                x, y = np.hsplit(_moving_averages(table, span), [widths[-1]])
                gram, sides = x.T @ x, np.hstack([means[held_out].T, x.T @ y])
                # The leading blocks of one Cholesky factor serve all the nested sets of columns.
                lower = np.linalg.cholesky(gram + np.diag(ridge * (gram.diagonal() + len(x) / span)))
                left, right = np.hsplit(solve_triangular(lower, sides, lower=True), [held_out.sum()])
                for j, width in enumerate(widths):
                    fits[k, j, held_out] = left[:width].T @ right[:width]
        yield from fits.reshape(-1, *fits.shape[2:])

    def _columns(self, g: Array, products: Array) -> Array:
        """The gradient, the squares' columns, and the symmetric and then the antisymmetric cross terms."""
        if not self._crossed:
            return np.hstack([g, products - 1])
        p = g.shape[1]
        products, (i, j) = products.reshape(-1, p, p), np.triu_indices(p, 1)
        upper, lower = products[:, i, j], products[:, j, i]
        return np.hstack([g, products.diagonal(axis1=1, axis2=2) - 1, upper + lower, upper - lower])


def _moving_averages(rows: Array, span: int) -> Array:
    """Over windows that overlap by half, and are shortened where there are few rows."""
    if (span := min(span, len(rows) // 8)) < 2:
        return rows
    sums = np.cumsum(rows, axis=0)
    return (sums[span:] - sums[:-span])[:: span // 2] / span
