"""Which claims each kind of part makes."""

from collections.abc import Iterator
from functools import partial

from langbench.conformance import estimators, scheme_step
from langbench.conformance.densities import DensityChecks
from langbench.conformance.invariance import hard_targets_claim
from langbench.conformance.methods import MethodChecks
from langbench.conformance.models import model_claims, prior_claims
from langbench.conformance.observables import observable_claims
from langbench.conformance.online import online_claims
from langbench.conformance.scheme_law import LawChecks
from langbench.conformance.scheme_noise import merges
from langbench.conformance.testbed import Testbed, variant
from langbench.conformance.transitions import transition_claims
from langbench.conformance.verdict import Claim, Result, examine, repeats
from langbench.parts.base import Part
from langbench.parts.density import Density
from langbench.parts.estimator import Estimator
from langbench.parts.method import Method, Sampler
from langbench.parts.model import Model
from langbench.parts.observable import Observable
from langbench.parts.online import Online
from langbench.parts.prior import Prior
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition


def check_part(testbed: Testbed, part: Part) -> Iterator[Result]:
    """Test the part's claims, and yield each result as it is found."""
    label = f"{part.kind} {part}"
    match part:
        case Scheme():
            claims = _scheme_claims(testbed, part)
        case Transition():
            claims = transition_claims(testbed, part)
        case Density():
            claims = DensityChecks(testbed, part).claims()
        case Observable():
            claims = observable_claims(testbed, part)
        case Method():
            claims = _method_claims(testbed, part)
        case Estimator():
            claims = _estimator_claims(testbed, part)
        case Model():
            claims = model_claims(testbed, part)
        case Prior():
            claims = prior_claims(testbed, part)
        case Online():
            claims = online_claims(testbed, part)
        case _:
            return iter([Result(label, "claims", "skipped", "it loads; there are no checks for parts of this kind")])
    return examine(label, claims)


def _scheme_claims(testbed: Testbed, scheme: Scheme) -> Iterator[Claim]:
    """List the claims in an order that lets each failure point at one cause."""
    scheme = scheme.model_copy(update={"step": None})
    tuned = MethodChecks(testbed, scheme)
    scheme = variant(scheme, schedule=Scheme.schedule)  # The claims are for a fixed h.
    law = LawChecks(testbed, scheme)
    stable = Claim("stability limit", partial(scheme_step.stable, testbed, scheme), basic=True)
    invariant = Claim("invariant mean and variance", law.invariant, basic=True)
    yield Claim("no hidden randomness", partial(scheme_step.repeatable, testbed, scheme), basic=True)
    yield Claim("compiled and interpreted agree", partial(scheme_step.compiles, testbed, scheme), basic=True)
    yield Claim("drift", partial(scheme_step.drifts_downhill, testbed, scheme), basic=True)
    yield Claim("cost", partial(scheme_step.costs, testbed, scheme), basic=True)
    yield Claim("offered gradients", partial(scheme_step.offers_gradients, testbed, scheme))
    yield Claim("law of merged noise", partial(merges, testbed, scheme), basic=True)
    # A wrong acceptance ratio also looks unstable, and an unstable step also looks like a wrong law.
    yield from (stable, invariant) if scheme.orders else (invariant, stable)
    if not scheme.orders:
        yield hard_targets_claim(testbed, scheme)
    yield Claim("order of the bias", law.order)
    yield Claim("decay of coupled differences", law.coupling)
    yield Claim("tuned runs", tuned.accurate)


def _method_claims(testbed: Testbed, method: Method) -> Iterator[Claim]:
    runs = MethodChecks(testbed, method)
    yield repeats(partial(runs.estimate, 0), "draw every random number, and every other generator's seed, from run.rng")
    yield Claim("budget", runs.counted)
    yield Claim("mean and variance", runs.accurate)
    if not isinstance(method, Sampler):
        yield hard_targets_claim(testbed, method)


def _estimator_claims(testbed: Testbed, estimator: Estimator) -> Iterator[Claim]:
    yield Claim("folds a path", partial(estimators.folds, testbed, estimator), basic=True)
    yield Claim("unbiased", partial(estimators.unbiased, testbed, estimator), basic=True)
    yield Claim("averages", partial(estimators.averages, testbed, estimator))
