"""An integrator's step and burn-in, from the posterior's geometry and what the scheme declares."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from langbench.chains.integrators import Integrators
from langbench.errors import Diverged
from langbench.kernels.program import Program, operations_in
from langbench.parts.base import Array
from langbench.parts.handles import Run
from langbench.parts.scheme import Scheme
from langbench.target.mode import find_mode
from langbench.target.posterior import Posterior
from langbench.warmup.setup import Setup

_KINK_BIAS = 0.02
"""The least bias, in sd at the natural step, beside a kink. It is of first order, and two probes can miss it."""
_TRIALS = 24
_PILOT_SHARE, _MOST_PILOT_STEPS = 0.1, 1e4
_RELAXATIONS = 3.0
"""The burn-in of a chain that starts in the bulk, in relaxation times."""


def integrators(run: Run, scheme: Scheme, step: float, levels: int, start: Array) -> Integrators:
    """Coupled chains at step, step / 2, ... under the run's metric. `start` is in the coordinates that they move in."""
    setup: Setup = run.setup
    metric, unit = setup.metric, setup.geometry.sds.min() ** 2 if setup.whitened else 1.0

    def bind(step: float) -> tuple[Program, Any]:
        program = metric.program(scheme.transform(run.posterior, step * unit).program)
        return program, scheme.constants(run, program, step)

    steps = [step / 2**level for level in range(levels)]
    gradients = run.estimator.needs_gradients
    return Integrators(run.posterior, metric, run.tally, scheme, bind, steps, start, run.rng, gradients)


def best_step(run: Run, scheme: Scheme, weights: Sequence[float], start: Array | None = None) -> float:
    """The step, at most the natural one, that minimises bias^2 + variance; or that gives the best acceptance."""
    if scheme.step:
        return scheme.step
    setup: Setup = run.setup
    natural, cost = scheme.natural_step(run), scheme.cost(run.n) * (2 ** len(weights) - 1)
    if not scheme.orders:
        fits = setup.warm_up().draws is None and not _needs_pilot(scheme)
        return natural if fits else _pilot_step(run, scheme, natural, run.start if start is None else start)
    time = max(1.0, run.remaining / cost if run.remaining < math.inf else setup.horizon) * natural
    variance = setup.tuning_geometry.diffusion_variance(_statistic(run)) * scheme.drag()
    # An estimator does nothing for the draws themselves.
    variance = variance * (1.0 if setup.tunes_for else run.estimator.variance_factor(run)) / time
    order, bias = scheme.residual(weights, run.smooth)[0], expected_bias(run, scheme, natural, weights)
    if 2 * order * bias**2 <= variance:
        return natural
    return natural * (variance / (2 * order * bias**2)) ** (1 / (2 * order + 1))


def _statistic(run: Run) -> str:
    return run.setup.tunes_for.observable.statistic if run.setup.tunes_for else run.target


def expected_bias(run: Run, scheme: Scheme, step: float, weights: Sequence[float]) -> float:
    order, size = scheme.residual(weights, run.smooth)
    geometry, statistic = run.setup.tuning_geometry, _statistic(run)
    first_order = geometry.euler_bias(statistic) / geometry.fastest
    if run.smooth:
        natural = first_order * scheme.bias_constant
    else:
        natural = max(first_order, _KINK_BIAS * geometry.scale(statistic))
    return size * natural * (step / scheme.natural_step(run)) ** order


def burn_in_steps(run: Run, scheme: Scheme, step: float, steps: int) -> int:
    if (fraction := getattr(run.estimator, "burn_in", None)) is not None:
        return min(round(fraction * steps), steps - 1)
    setup: Setup = run.setup
    setup.relaxations = setup.relaxations or relaxations(setup, setup.start)
    return math.ceil(min(scheme.relaxation_steps(run, step, setup.relaxations), steps // 2))


def relaxations(setup: Setup, start: Array) -> float:
    """How many relaxation times it takes to forget this start. One gradient is charged unless it is the warm-up's."""
    slowest, centre = setup.geometry.slowest, setup.warm_up().centre
    if start is setup.warm_up().start:
        return _RELAXATIONS
    distance = math.dist(setup.metric.to_z(start), setup.metric.to_z(centre))
    # Where the gradient is bounded, a chain comes in at a constant speed and not exponentially.
    descent = float(setup.posterior.gradient(start) @ (start - centre))
    travel = slowest * distance**2 / descent if descent > 0 else 0.0
    return _RELAXATIONS + math.log1p(distance * math.sqrt(slowest)) + 2 * max(travel - 1, 0.0)


def check_stability(setup: Setup, scheme: Scheme, step: float) -> None:
    """With bounded gradients an unstable chain stays finite and wrong, so the step itself is tested."""
    if not (setup.exact.smooth and setup.convex):
        return
    metric, (hessian, factor) = setup.metric, setup.exact.once("hessian", _mode_hessian)
    if factor is None:
        curvature = metric.top_curvature(hessian)
    else:
        curvature = float(np.linalg.norm(metric.gradient_to_z(factor), 2)) ** 2
    if curvature > 0 and step > (limit := scheme.stability(curvature)):
        raise Diverged(f"step {step:.4g} is past {scheme.name}'s stability limit at the mode, {limit:.4g}")


def _mode_hessian(posterior: Posterior) -> tuple[Array, Array | None]:
    """The Hessian at the mode, with its precise factor where it is ill-conditioned."""
    hessian = posterior.hessian(mode := find_mode(posterior)[0])
    return hessian, posterior.precise_factor(mode, hessian)


# Each of the next four reads what a scheme declares, and guesses only for one that declares nothing.


def takes_minibatches(scheme: Scheme) -> bool:
    if scheme.minibatches is None:
        return not operations_in(scheme.update).isdisjoint({"minibatch", "minibatch_at"})
    return scheme.minibatches


def gradient_noise(scheme: Scheme, n: int) -> float:
    """How many times Euler's own excess variance a minibatch's noise adds, which is about n over its size."""
    # A rule of the scheme's own that calls the default one may allow for the noise itself.
    if not takes_minibatches(scheme) or (scheme.minibatches is None and _has_own_rule(scheme)):
        return 0.0
    return n / max(1, round(scheme.cost(n) * n))


def _needs_pilot(scheme: Scheme) -> bool:
    return not _has_own_rule(scheme) if scheme.needs_pilot is None else scheme.needs_pilot


def _best_acceptance(scheme: Scheme, n: int) -> float:
    """The optimal rates in many dimensions: of a random walk, of a Langevin proposal, and of a longer trajectory."""
    if scheme.best_acceptance:
        return scheme.best_acceptance
    if operations_in(scheme.update) <= {"potential"}:
        return 0.234
    return 0.574 if scheme.cost(n) <= 2 else 0.75


def _has_own_rule(scheme: Scheme) -> bool:
    return type(scheme).natural_step is not Scheme.natural_step


def _pilot_step(run: Run, scheme: Scheme, first: float, start: Array) -> float:
    """Tune the step to the scheme's best rate of acceptance, by pilot chains that are charged to the run."""

    def trial(step: float, count: int) -> float:
        nonlocal start
        pilot = integrators(run, scheme, step, 1, run.to_chain(start))
        rate, start = pilot.acceptance(count), pilot.positions()[0]
        return rate

    steps = int(min(_PILOT_SHARE * run.remaining / scheme.cost(run.n), _MOST_PILOT_STEPS))
    return accepted_step(first, _best_acceptance(scheme, run.n), trial, steps)


def accepted_step(step: float, rate: float, trial: Callable[[float, int], float], steps: int) -> float:
    """Find the step whose rate of acceptance is `rate`, using at most `steps` steps in all.

    `trial(step, count)` gives the rate over `count` steps. The search strides until it has passed the wanted rate, and
    then closes in by Robbins and Monro's rule.
    """
    trials = min(_TRIALS, steps // 4)
    count, crossings, last, logs = min(steps // max(trials, 1), 200), 0, 0.0, [math.log(step)]
    for _ in range(trials):
        excess = trial(math.exp(logs[-1]), count) - rate
        crossings += crossings > 0 or excess * last < 0
        last = excess or last
        stride = excess / (1 - rate if excess > 0 else rate)
        logs.append(logs[-1] + (2 * excess / crossings**0.8 if crossings else 1.2 * stride))
    settled = logs[-max(1, crossings // 2) :]
    return math.exp(sum(settled) / len(settled))
