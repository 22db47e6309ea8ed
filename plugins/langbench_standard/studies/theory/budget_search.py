"""Run a method at rising budgets until it is accurate enough, and read off what each accuracy cost."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from langbench.plugin import (
    Diverged,
    Interval,
    Measurement,
    Method,
    Outcome,
    OverBudget,
    Posterior,
    Run,
    Scheme,
    Trial,
    Truth,
    Unfit,
    exact,
    mean_square_interval,
    measure,
    median_interval,
    misfit,
)
from langbench_standard.studies.cost.curves import cost_to_reach
from langbench_standard.studies.cost.points import REFERENCE_MARGIN
from langbench_standard.studies.theory.constants import accuracy, curvature_bounds

_truths: WeakKeyDictionary[Posterior, Truth] = WeakKeyDictionary()


class _WithoutMode(Method):
    """A scheme at half its stability limit for the declared bound on the curvature, which needs no mode."""

    scheme: Scheme

    def __str__(self) -> str:
        return str(self.scheme)

    def run(self, run: Run) -> Outcome:
        if run.posterior.model.regression:  # its bound takes the design's Gram matrix, as a Hessian does
            if run.remaining < run.p:
                raise OverBudget("the budget cannot pay for the bound on the curvature.")
            run.charge(run.p)
        curvature = curvature_bounds(run.posterior)[1]
        step = self.scheme.stability(curvature) / 2 if curvature < math.inf else math.inf
        return (self.scheme.model_copy(update={"step": step}) if step < math.inf else self.scheme).run(run)


def search_budgets(trial: Trial) -> dict[str, Any]:
    """Raise the budget until the error is small enough. Each run pays for all its own work, and sees no reference."""
    settings, posterior = trial.case.settings, trial.posterior
    if posterior not in _truths:
        _truths[posterior] = exact(posterior)
    truth = _truths[posterior]
    unit = math.sqrt(truth.variance.sum()) if settings["accuracy"] == "sd" else accuracy(trial.case.problem)
    finest = unit * min(settings["fractions"])
    if (floor := REFERENCE_MARGIN * math.hypot(*truth.error)) > finest:
        raise Unfit(f"the reference cannot judge an error below {floor / unit:.2g} of the accuracy. Raise `fractions`.")
    errors, gradients, seconds = [], [], []
    for runs in _runs_by_budget(trial):
        misses = np.array([run.estimate for run in runs]) - truth.mean
        errors.append(mean_square_interval((misses**2).sum(axis=1)).root())
        gradients.append(float(np.mean([run.gradients for run in runs])))
        seconds.append(astuple(median_interval([run.seconds for run in runs])))
        # A chain that has hardly left the mode has the mode's error, which may rise before it falls for good.
        spread = [run.total_variance for run in runs if run.total_variance is not None]
        if errors[-1].high <= finest and (not spread or np.mean(spread) > truth.variance.sum() / 2):
            break
    return {"unit": unit, "rmse": list(map(astuple, errors)), "rung_gradients": gradients, "rung_seconds": seconds}


def _runs_by_budget(trial: Trial) -> Iterator[list[Measurement]]:
    settings, parts = trial.case.settings, trial.case.parts
    method: Any = parts["method"]
    estimator: Any = parts.get("estimator")
    if reason := misfit(method, estimator, trial.posterior.model, trial.posterior.prior):
        raise Unfit(reason)
    if settings["start"] == "zero":
        # A scheme with its own step rule keeps it, and pays for the mode that the rule needs.
        if isinstance(method, Scheme) and method.step is None and type(method).natural_step is Scheme.natural_step:
            method = _WithoutMode(scheme=method)
        if getattr(estimator, "burn_in", 0) is None:
            estimator = estimator.model_copy(update={"burn_in": 0.5})
    budget, most, spent = 1, settings["most_gradients"], None
    while True:
        runs: list[Measurement] = []
        while len(runs) < settings["repeats"] and (not runs or runs[-1].status == "ok"):
            options = {"budget": budget, "estimator": estimator, "start": settings["start"]}
            runs.append(measure(method, trial.posterior, rng=trial.rng, **options))
        last = runs[-1]
        if last.status == "diverged":
            raise Diverged(f"at a budget of {budget}: {last.message}")
        if last.status == "ok":
            if last.gradients == spent and last.gradients < budget / 2:
                return  # it ends by itself, as a search for the mode does
            yield runs
            spent = last.gradients
        if budget == most:
            break
        # Small steps find the least budget that pays for the set-up.
        budget = min(most, math.ceil(budget * (1.1 if spent is None else 1.4)))
    if spent is None:
        raise Unfit(str(last.message))


def costs_to_reach(row: Mapping[Any, Any], fraction: float) -> tuple[Interval, Interval]:
    """The gradients and the seconds at which the error, and each end of its interval, stays under the goal."""
    errors, goal = np.transpose(row["rmse"]), fraction * row["unit"]
    gradients, seconds = [row["rung_gradients"]] * 3, np.transpose(row["rung_seconds"])
    found = []
    for costs in gradients, seconds:
        value, low, high = (
            cost_to_reach(goal, error, gradients[0], cost) for error, cost in zip(errors, costs, strict=True)
        )
        high = max(high, value) if high < math.inf else math.nan
        found.append(Interval(value, min(low, value), high) if 0 < value < math.inf else Interval())
    return found[0], found[1]
