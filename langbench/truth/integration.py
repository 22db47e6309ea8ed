"""A posterior's moments by counted numerical integration, which walls, plateaus and ties do not mislead."""

from dataclasses import replace

import numpy as np

from langbench.parts.truth import Truth
from langbench.target.posterior import Posterior
from langbench.truth.bulk import Bulk
from langbench.truth.importance import importance_sampling
from langbench.truth.quadrature import quadrature


def integrate(posterior: Posterior, bulk: Bulk, accuracy: float, points: float) -> Truth | None:
    """Integrate by quadrature if the posterior is separable, and otherwise by importance sampling.

    Unlike `exact`, this is a method like any other: each evaluation is charged to the posterior's meter.

    Parameters
    ----------
    posterior : Posterior
        The posterior.
    bulk : Bulk
        What `find_bulk` returned for it.
    accuracy : float
        The standard error to aim for, in posterior sd.
    points : float
        About the most points that importance sampling may take.

    Returns
    -------
    Truth or None
        None if the importance weights stay too uneven to trust.
    """
    with np.errstate(all="ignore"):
        if posterior.separable:
            truth: Truth | None = quadrature(posterior, bulk.centre, bulk.root)
        else:
            truth = importance_sampling(posterior, bulk, accuracy, points)
    return truth and replace(truth, convex=bulk.convex)
