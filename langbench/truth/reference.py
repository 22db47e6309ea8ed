"""A posterior's reference, from the most accurate source that does not decline."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from langbench.ensemble.long_chains import long_chains
from langbench.errors import Diverged, NoReference, OverBudget
from langbench.parts.blinding import reveals_answer
from langbench.parts.density import Density
from langbench.parts.observable import Observable
from langbench.parts.truth import Quantiles, Truth, derived, narrowed
from langbench.target.factors import EPSILON, inverse_root, require_resolved
from langbench.target.metric import Dense, Diagonal, Metric
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.truth.bulk import WALL_SLOPE, Bulk, find_bulk
from langbench.truth.closed_form import closed_form, gaussian_form
from langbench.truth.draws import drawn_quantiles, exact_draws
from langbench.truth.grid import grid
from langbench.truth.importance import importance_sampling
from langbench.truth.plain_sum import check_kernels
from langbench.truth.progress import Reporter
from langbench.truth.quadrature import quadrature
from langbench.truth.subject import unapproximated
from langbench.warmup.consistency import gradient_fault
from langbench.warmup.convexity import is_convex
from langbench.warmup.geometry import measure_geometry
from langbench.warmup.warm_up import metric_of

_MOST_IMPORTANCE_P = 1000
_IMPORTANCE_AIM = 1.5e-4
"""The standard error, in sd, at which importance sampling stops."""
_MOST_TERMS = 1e10
"""The most points times the operations of a gradient, which takes a few seconds."""
_MOST_ERRORS = 6.0
"""Two sources contradict each other if they are this many errors apart, which chance does not bring about."""
_TYPED_ROUNDING = 0.01
"""Declared moments may have been typed with three digits, so a relative gap below this contradicts nothing."""


class _Wanted(NamedTuple):
    quantiles: bool
    tolerance: float
    threads: int


@reveals_answer
def exact(
    posterior: Posterior,
    target: str | Observable = "mean",
    progress: Callable[[str], None] | None = None,
    quantiles: bool = False,
    threads: int = 1,
    *,
    tolerance: float = 0.0,
    max_seconds: float = math.inf,
    start: Sequence[float] | None = None,
) -> Truth:
    """The moments of a posterior's named values, or of an observable of them, with their own error.

    The sources are tried in turn: declared moments, a closed form, exact draws; on a convex posterior quadrature and
    importance sampling; and long chains. The same posterior always gives the same answer.

    Parameters
    ----------
    posterior : Posterior
        The posterior.
    target : Observable, optional
        The function whose moments are wanted. By default it is the named values themselves.
    progress : callable, optional
        It is given a line of text every few seconds.
    quantiles : bool, optional
        Find the quantiles of the named values too. Where the source of the moments has none, the next ones are tried.
    threads : int, optional
        The most chains that run at once. The answer does not depend on it.
    tolerance : float, optional
        An error of the means, in sds, that is good enough. A source that samples then stops sooner.
    max_seconds : float, optional
        Give up after so long, compilation apart.
    start : sequence of float, optional
        Coordinates near which any chains start. No other mode is then sought.

    Returns
    -------
    Truth
        The moments, their errors and the name of their source.

    Raises
    ------
    NoReference
        If the chains fail their tests, or the model's kernels differ from the plain sum over its rows.
        It is a kind of Unfit, and its message names the cause.
    """
    reporter = Reporter(unapproximated(posterior), progress, max_seconds)
    posterior = reporter.posterior
    if start is not None:
        posterior.guess, posterior.start_is_given = posterior.point(np.array(start)), True
    observed = Observed(posterior, target)
    with np.errstate(all="ignore"):
        sources = filter(None, _sources(posterior, observed, reporter, _Wanted(quantiles, tolerance, threads)))
        truth = next(sources)
        if quantiles and truth.quantiles is None:
            truth = replace(truth, quantiles=drawn_quantiles(posterior) or _later_quantiles(truth, sources))
        log_z = posterior.model.log_z(posterior.data) if isinstance(posterior.model, Density) else None
        return replace(truth, convex=truth.method == "closed form" or is_convex(posterior), log_z=log_z)


def _sources(posterior: Posterior, observed: Observed, reporter: Reporter, wanted: _Wanted) -> Iterator[Truth | None]:
    """Each source's answer, or None where it declines. The last raises NoReference instead."""
    whole = posterior.with_values(None)
    of_whole = Observed(whole, observed.observable)

    def chosen(truth: Truth | None) -> Truth | None:
        return truth if truth is None or posterior.chosen is None else narrowed(truth, posterior.chosen)

    yield chosen(_declared(whole, of_whole))
    yield chosen(_closed_form(whole, of_whole, wanted.quantiles))
    yield exact_draws(posterior, observed)
    # The sources for a convex posterior rely on the gradient. Long chains are exact with any, and only slower.
    if is_convex(posterior) and not gradient_fault(posterior):
        if whole.has_values:
            yield from _from_the_bulk(posterior, observed, reporter, wanted)
        else:  # The best of them give all the coordinates or nothing.
            yield from map(chosen, _from_the_bulk(whole, of_whole, reporter, wanted))
    try:
        moved, reporter.stage = posterior.standardized(), "long chains"
        yield long_chains(moved, Observed(moved, observed.observable), None, *wanted)
    except OverBudget:
        raise NoReference("the chains could not be tuned with the work that a reference may take") from None


def _later_quantiles(truth: Truth, sources: Iterator[Truth]) -> Quantiles | None:
    """Those of the next source that has any, unless it contradicts the moments, as chains that miss a mode do."""
    with suppress(NoReference, Diverged):
        for other in sources:
            if other.quantiles:
                gaps = np.abs([other.mean - truth.mean, other.variance - truth.variance])
                errors = np.hypot([other.error, other.variance_error], [truth.error, truth.variance_error])
                rounding = _TYPED_ROUNDING * np.array([np.sqrt(other.variance), other.variance])
                return None if (gaps > _MOST_ERRORS * errors + rounding).any() else other.quantiles
    return None


def _declared(posterior: Posterior, observed: Observed) -> Truth | None:
    moments = posterior.model.exact_moments(posterior.data, posterior.prior)
    return derived(Truth.of(moments, "declared moments"), observed.observable) if moments else None


def _closed_form(posterior: Posterior, observed: Observed, quantiles: bool) -> Truth | None:
    if posterior.has_values or (form := gaussian_form(posterior)) is None:
        return None
    truth = closed_form(form, quantiles)
    magnitudes = np.abs(truth.mean) + np.sqrt(truth.variance)
    in_sds = magnitudes / form.root if form.root.ndim == 1 else np.abs(inverse_root(form.root)) @ magnitudes
    check_kernels(posterior, truth.mean, form.root, EPSILON * float(in_sds.max()))
    return derived(truth, observed.observable)


def _from_the_bulk(
    posterior: Posterior, observed: Observed, reporter: Reporter, wanted: _Wanted
) -> Iterator[Truth | None]:
    bulk, quantiles = find_bulk(posterior), wanted.quantiles
    centre, root = bulk.centre, bulk.root
    if not posterior.separable:
        require_resolved(inverse_root(root), np.abs(centre) + np.linalg.norm(root, axis=1))
    check_kernels(posterior, centre, root, bulk.rounding)
    if posterior.separable and not posterior.has_values:
        reporter.stage = "quadrature"
        yield derived(quadrature(posterior, centre, root, quantiles), observed.observable)
    if posterior.p <= _MOST_IMPORTANCE_P:
        dense = replace(bulk, root=np.diag(root)) if root.ndim == 1 else bulk
        if observed.identity and bulk.steepest < WALL_SLOPE:
            reporter.stage = "summing over a grid"
            yield grid(posterior, centre, dense.root, quantiles)
        reporter.stage = "importance sampling"
        aim = max(_IMPORTANCE_AIM, wanted.tolerance)
        yield importance_sampling(posterior, dense, aim, _MOST_TERMS / posterior.terms, observed, quantiles)
    reporter.stage = "long chains"
    with suppress(NoReference, OverBudget):
        yield long_chains(posterior, observed, _metric(posterior, bulk), *wanted)


def _metric(posterior: Posterior, bulk: Bulk) -> Metric:
    """Laplace's metric, whose averaged curvatures suit a chain best, unless a wall makes it misleading."""
    if bulk.steepest < WALL_SLOPE:
        with suppress(Diverged):
            mode, hessian = posterior.mode()
            return metric_of(mode, measure_geometry(posterior, mode, hessian))
    centre, root = bulk.centre, bulk.root
    return Diagonal(centre, root) if root.ndim == 1 else Dense(centre, root.copy(), inverse_root(root))
