"""One run of an order study: a method's estimate at a step and, from finer chains on its path, that at no step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from langbench.plugin import Ladder, Method, OverBudget, Run, Trial, Unfit, measure
from langbench_standard.schemes.coupled import cancelling

_TUNING_SHARE = 0.05
_FINER_LEVELS = 2
_RELAXATIONS = 12
"""The burn-in, in relaxation times. The start must count for less than the small biases that coupling resolves."""


def measure_run(trial: Trial) -> dict[str, Any]:
    """A row with `estimate`, and with `limit` where the method's chains can be coupled.

    Raises
    ------
    Unfit
        If the budget is too small for the step.
    Diverged
    """
    parts: Any = trial.case.parts
    method, estimator, target = parts["method"], parts["estimator"], parts["observable"]
    budget = trial.case.settings["budget"]
    tuning, rest = _TUNING_SHARE * budget, (1 - _TUNING_SHARE) * budget
    run = Run(trial.posterior.metered(tuning), trial.rng, estimator, target=target)
    with np.errstate(all="ignore"):
        ladder = _ladder(method, run)
        with run.uncapped():
            found = _coupled(ladder, rest) if ladder else None
    if found:
        return found | {"gradients": tuning - run.remaining}
    plain = measure(method, trial.posterior, budget=rest, rng=trial.rng, estimator=estimator, target=target)
    gradients = tuning - run.remaining + plain.gradients
    return {"status": plain.status, "message": plain.message, "estimate": plain.estimate, "gradients": gradients}


def _ladder(method: Method, run: Run) -> Ladder | None:
    """The steps and weights that the method's expectation is made of, from a short run of it.

    None if they cannot be coupled, or if the method chooses its levels by the budget.
    """
    try:
        outcome = run.call(method)
    except Unfit:
        return None
    return outcome.ladder if outcome.ladder and not (outcome.levels or outcome.ladder.scheme.uncoupled()) else None


def _coupled(ladder: Ladder, gradients: float) -> dict[str, Any] | None:
    """None if the chains turn out not to share a path, as when a step depends on the state.

    The limit cancels the scheme's declared powers of h. If they are wrong, what is left still falls at the true order,
    since the levels shrink with the step.
    """
    run, scheme, levels = ladder.run, ladder.scheme, len(ladder.weights) + _FINER_LEVELS
    chains = run.chains(scheme, ladder.step, levels)
    steps, burn_in = chains.affordable(gradients), math.ceil(scheme.relaxation_steps(run, ladder.step, _RELAXATIONS))
    if steps < 2 * burn_in:
        need = 2 * burn_in * chains.cost / (1 - _TUNING_SHARE)
        raise OverBudget(f"the budget cannot pay for a burn-in at this step. Use a budget well over {need:.1e}.")
    try:
        chains.skip(burn_in)
    except Unfit:
        return None
    moments = chains.average(steps - burn_in)[0]
    powers = tuple(scheme.order(k) if run.smooth else k + 1 for k in range(levels - 1))
    row: dict[str, Any] = {}
    for key, weights in (("estimate", ladder.weights), ("limit", cancelling(powers))):
        outcome = run.outcome([np.tensordot(weights, moments[: len(weights)], 1)[None]], None, steps, burn_in)
        row[key] = outcome.variance if run.target == "variance" else outcome.mean
    return row
