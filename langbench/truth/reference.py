"""A posterior's reference, from the most accurate source that does not decline."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from langbench.engine.convexity import is_convex
from langbench.engine.geometry import measure_geometry
from langbench.engine.observed import Observed
from langbench.engine.posterior import Posterior
from langbench.engine.warmup import metric_of
from langbench.errors import NoReference, OverBudget
from langbench.parts.blinding import reveals_answer
from langbench.parts.observable import Observable
from langbench.truth.chains import long_chains
from langbench.truth.closed_form import closed_form
from langbench.truth.draws import exact_draws
from langbench.truth.grid import grid
from langbench.truth.quadrature import quadrature
from langbench.truth.result import Truth, derived
from langbench.truth.sampling import importance_sampling
from langbench.truth.subject import unapproximated

_MOST_IMPORTANCE_P = 1000


@reveals_answer
def exact(posterior: Posterior, target: str | Observable = "mean") -> Truth:
    """The moments of a posterior's named values, or of an observable of them, with their own error.

    The sources are tried in turn: declared moments, a closed form, exact draws; on a convex posterior quadrature and
    importance sampling; and long chains. The same posterior always gives the same answer.

    Parameters
    ----------
    posterior : Posterior
    target : Observable, optional
        By default the named values themselves.

    Returns
    -------
    Truth

    Raises
    ------
    NoReference
        If the chains fail their tests. It is a kind of Unfit, and its message names the cause.
    """
    posterior = unapproximated(posterior)
    observed = Observed(posterior, target)
    with np.errstate(all="ignore"):
        truth = _declared(posterior, observed) or _closed_form(posterior, observed) or exact_draws(posterior, observed)
        if truth:
            return replace(truth, convex=truth.method == "closed form" or is_convex(posterior))
        if is_convex(posterior) and (truth := _from_the_mode(posterior, observed)):
            return truth
        try:
            moved = posterior.standardized()
            return replace(long_chains(moved, Observed(moved, target)), convex=is_convex(posterior))
        except OverBudget:
            raise NoReference("the chains could not be tuned with the work that a reference may take") from None


def _declared(posterior: Posterior, observed: Observed) -> Truth | None:
    moments = posterior.model.exact_moments(posterior.data, posterior.prior)
    return derived(Truth.of(moments, "declared moments"), observed.observable) if moments else None


def _closed_form(posterior: Posterior, observed: Observed) -> Truth | None:
    truth = None if posterior.has_values else closed_form(posterior)
    return derived(truth, observed.observable) if truth else None


def _from_the_mode(posterior: Posterior, observed: Observed) -> Truth | None:
    mode, hessian = posterior.mode()
    geometry = measure_geometry(posterior, mode, hessian)
    separable, truth = geometry.axes is None, None
    if separable and not posterior.has_values:
        truth = derived(quadrature(posterior, mode, geometry.sds), observed.observable)
    if truth is None and posterior.p <= _MOST_IMPORTANCE_P:
        root = np.diag(geometry.sds) if geometry.axes is None else geometry.axes * geometry.sds
        truth = grid(posterior, mode, root) if observed.identity else None
        truth = truth or importance_sampling(posterior, mode, root, observed)
    with suppress(NoReference, OverBudget):
        truth = truth or long_chains(posterior, observed, metric_of(mode, geometry))
    return truth
