"""The study kind `horizon`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import (
    Array,
    Axis,
    Case,
    Findings,
    Rule,
    Run,
    Section,
    Study,
    Trial,
    Unfit,
    exact,
    marginals,
    mean_square_interval,
    poincare,
)
from langbench_standard.schemes.euler import Euler
from langbench_standard.studies.theory.claims import Claim, deterministic, skipped, stacked
from langbench_standard.studies.theory.constants import ACCURACY, accuracy, why_no_accuracy
from langbench_standard.studies.theory.diffusion import FromGaussian, Spectrum, gaussian_start, unmetered_run
from langbench_standard.studies.theory.display import against_n, figure, rows_of
from langbench_standard.studies.theory.judging import Statement
from langbench_standard.studies.theory.verdicts import by_problem, powers, verdict

if TYPE_CHECKING:
    import pandas as pd

_STEP = 0.04
"""Euler's step times the greatest curvature. At this size it changes the error by 2% at most."""
_MOST_STEPS = 1e9
_SEARCH = np.logspace(-4, 4, 97)
"""The times at which the horizon is sought, in units of the widest marginal's squared width, which is about C_W."""

_THEOREM_NEEDS = "it takes T > 1, and a separable posterior"
STATEMENTS = {
    "error": Statement(
        "From the Gaussian start, MSE ≤ 10α max(J_0, 1) √M_4 (C_W log T / T + T^−α)", needs=_THEOREM_NEEDS
    ),
    "stationary_error_theorem": Statement("The same from a stationary start, where J_0 = 0", needs=_THEOREM_NEEDS),
    "stationary_error": Statement("From a stationary start, MSE ≤ 2 C_W sd² / T"),
    "horizon": Statement("MSE ≤ ε_n² from the time C_W √M_4 / ε_n² on"),
}
SYMBOLS = (
    "MSE is that of the average up to the time T. J_0 is the start's χ² distance, M_4 the posterior's fourth moment "
    f"and C_W its Poincaré constant. {ACCURACY}"
)


class Horizon(FromGaussian):
    """The error of the diffusion's time average against the time T, beside its bounds and the horizon."""

    name = "horizon"
    fitted = ("horizon",)

    alpha: Annotated[float, Field(gt=1)] = 2.0
    """The theorem's free exponent."""

    def cases(self, study: Study) -> Iterator[Case]:
        for problem in study.problems:
            yield Case("reference", problem, labels={"alpha": self.alpha}, work=1e4, first=True)
            yield Case("exact errors", problem, settings=self.start(), work=1e4)
            yield Case("path", problem, settings=self.start(), replicates=study.replicates, work=5e3)
            if reason := why_no_accuracy(problem):
                yield skipped("horizon", problem, reason)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        if trial.case.task == "reference":
            truth = exact(trial.posterior)
            moments = {"mean": truth.mean, "variance": truth.variance.sum(), "m4": truth.m4}
            return moments | {"C_W": poincare(trial.posterior) or math.nan, "accuracy": accuracy(trial.case.problem)}
        settings, run = trial.case.settings, unmetered_run(trial.posterior, trial.rng)
        mean, sd = gaussian_start(run, settings["start_mean"], settings["start_sd"])
        times = np.array(settings["times"] or 2.0 ** np.arange(-2, 8) / run.geometry.slowest)
        if trial.case.task == "path":
            return {"at": times, "averages": _averages(run, trial.rng.normal(mean, sd), times)}
        return {"at": times, "initial_mean": mean, "initial_sd": sd} | _spectral_errors(trial, mean, sd, times)

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        if "reference" not in done:
            return
        truth = done["reference"].iloc[0]
        solved = done["exact errors"].iloc[0] if "exact errors" in done else None
        constant, alpha, squared = truth["C_W"], truth["alpha"], truth["accuracy"] ** 2

        def theorem(time: float, distance: float) -> float:
            if time <= 1:
                return math.nan
            rate = constant * math.log(time) / time + time**-alpha
            return float(10 * alpha * max(distance, 1) * math.sqrt(truth["m4"]) * rate)

        if "path" in done:
            errors = ((stacked(done["path"]["averages"]) - truth["mean"]) ** 2).sum(axis=2)
            for k, time in enumerate(done["path"]["at"].iloc[0]):
                theory = (math.nan,) * 2 if solved is None else (theorem(time, solved["J_0"]), solved["errors"][k])
                yield Claim("error", time, mean_square_interval(errors[:, k]), *theory)
        if solved is None:
            return
        sharp = 2 * constant * truth["variance"]
        yield Claim("J_0", 0.0, deterministic(solved["J_0"]))
        for time, error in zip(solved["at"], solved["stationary_errors"], strict=True):
            yield Claim("stationary_error", time, deterministic(error, 1e-3 * error), sharp / time)
            yield Claim("stationary_error_theorem", time, deterministic(error, 1e-3 * error), theorem(time, 0))
        if squared > 0:
            stated = constant * math.sqrt(truth["m4"]) / squared
            yield Claim("horizon", truth["n"], deterministic(solved["horizon"]), stated, sharp / squared)
            yield Claim("squared_accuracy", truth["n"], deterministic(squared))

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        summary = tables["summary"]
        rules: dict[str, list[Rule]] = {}
        for row in rows_of(summary, "horizon", "squared_accuracy").to_dict("records"):
            rule = Rule("T(n, p)", row["bound"], "x") if row["quantity"] == "horizon" else Rule("ε_n²", row["measured"])
            rules.setdefault(row["problem"], []).append(rule)
        errors = figure(
            "cesaro-error",
            "The error of the time average",
            rows_of(summary, "error", "stationary_error"),
            ("at", Axis("T", log=True)),
            Axis("mean square error", log=True),
            "From the Gaussian start: simulated on the first data set, with the exact value dotted and the theorem's "
            "bound, which needs T > 1, dashed. From a stationary start: exact, under the sharp bound 2 C_W sd² / T.",
            panel="{problem}",
            series="{quantity}",
            rules=rules,
        )
        horizons = against_n(
            summary,
            "horizon",
            "The time from which the error is below ε_n²",
            "T",
            "From the Gaussian start. Dashed: T(n, p) = C_W √M_4 / ε_n². Dotted: where the sharp bound reaches ε_n².",
        )
        return Findings(
            "The horizon of the time average",
            [*verdict(summary, STATEMENTS, SYMBOLS, cls.name), *powers(tables["rates"])],
            [Section("Error against time", [errors, horizons]), by_problem(summary, STATEMENTS)],
        )


def _averages(run: Run, position: Array, times: Array) -> list[Array]:
    """Average along one path, by Euler steps small enough to stand for the diffusion."""
    if times[-1] * run.geometry.fastest / _STEP > _MOST_STEPS:
        raise Unfit(f"a path up to the time {times[-1]:g} takes over {_MOST_STEPS:g} steps. Give smaller `times`.")
    integral, averages = np.zeros(run.p), []
    for time, span in zip(times, np.diff(times, prepend=0), strict=True):
        steps = max(8, math.ceil(span * run.geometry.fastest / _STEP))
        chains = run.chains(Euler(), span / steps, start=position)
        integral += span * (run.centre + chains.average(steps)[0, 0, 0])
        position = chains.positions()[0]
        averages.append(integral / time)
    return averages


def _spectral_errors(trial: Trial, mean: Array, sd: Array, times: Array) -> dict[str, Any]:
    """Errors add over independent coordinates, and 1 + J_0 multiplies."""
    coordinates, goal = marginals(trial.posterior), accuracy(trial.case.problem) ** 2
    search = _SEARCH * max(marginal.width for marginal in coordinates) ** 2
    errors, stationary, product = np.zeros(times.size + search.size), np.zeros(times.size), 1.0
    for marginal, *start in zip(coordinates, mean, sd, strict=True):
        spectrum = Spectrum.of(marginal, 601)
        weights = spectrum.weights(*start)
        errors += spectrum.cesaro_errors(weights, np.append(times, search))
        stationary += spectrum.cesaro_errors(np.ones(1), times)
        product *= float(weights @ weights)
    # The error may rise before it falls, so it is the last crossing that counts.
    envelope = np.maximum.accumulate(errors[: times.size - 1 : -1])
    horizon = math.exp(np.interp(math.log(goal), np.log(envelope), np.log(search[::-1]), math.nan, -math.inf))
    return {"errors": errors[: times.size], "stationary_errors": stationary, "J_0": product - 1, "horizon": horizon}
