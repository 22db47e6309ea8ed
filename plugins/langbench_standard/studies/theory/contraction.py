"""The study kind `contraction`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import (
    Array,
    Case,
    Findings,
    InputError,
    Interval,
    Positive,
    Problem,
    Study,
    Trial,
    mean_square_interval,
    median_interval,
    proportion_interval,
)
from langbench_standard.studies.theory import separation
from langbench_standard.studies.theory.ball import Balls
from langbench_standard.studies.theory.claims import NEEDS_TRUTH, Claim, Theory, datasets, skipped, stacked
from langbench_standard.studies.theory.constants import accuracy, facts, isotropic, why_no_accuracy
from langbench_standard.studies.theory.contraction_page import findings
from langbench_standard.studies.theory.draws import posterior_draws

if TYPE_CHECKING:
    import pandas as pd

_RADII = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6])
_BALL_RADII = np.array([0.125, 0.25, 0.5, 1])
"""These radii and those above are in units of the statistical accuracy."""
_BATCH_VALUES = 2_000_000


class Contraction(Theory):
    """The steps in the proof of the risk bound: tests, tail mass, the prior's ball mass, and a finite parameter set."""

    name = "contraction"
    fitted = ("implied_accuracy",)

    radii: tuple[Positive, ...] = ()
    """By default, multiples of the statistical accuracy."""
    shifts: Annotated[tuple[float, ...], Field(min_length=1)] = (-0.5, 0.5, 1.0)
    """The finite set is the true parameter and these shifts of its first coordinate."""
    simulations: Annotated[int, Field(ge=2)] = 2000
    """Data sets for the tests and the finite set, which need no posterior."""

    def cases(self, study: Study) -> Iterator[Case]:
        if 0 in self.shifts:
            raise InputError("`shifts` may not hold 0: the true parameter is always in the finite set")
        for problem in study.problems:
            if problem.theta is None:
                yield skipped("contraction", problem, NEEDS_TRUTH)
            else:
                yield from self._cases(study, problem)

    def _cases(self, study: Study, problem: Problem) -> Iterator[Case]:
        noise, unknown = facts(problem), why_no_accuracy(problem)
        radii = {"radii": sorted(set(self.radii)) or (_RADII * accuracy(problem)).tolist()}
        shifts = {"shifts": sorted(set(self.shifts))}
        batches = min(self.simulations, math.ceil(self.simulations * problem.n * problem.p / _BATCH_VALUES))
        count = {"count": math.ceil(self.simulations / batches)}
        shifted = f"it needs data that are theta plus noise of known mean, which {problem.model} does not declare."

        if unknown and not self.radii:
            yield skipped("tests and tail mass", problem, f"{unknown} Give `radii`.")
        else:
            yield from (Case("tail mass", problem, index, settings=radii) for index in datasets(study, problem))
            if noise.mean is None:
                yield skipped("tests", problem, shifted)
            else:
                yield Case("tests", problem, settings=radii | count, replicates=batches, work=count["count"])
        improper = None if problem.prior.proper else f"it needs a proper prior, which {problem.prior} is not."
        yield Case("ball mass", problem, misfit=improper or unknown)
        yield Case("finite set", problem, settings=shifts | count, replicates=batches, work=count["count"])
        joint = None if problem.model.separable or problem.p == 1 else f"{problem.model} is not separable."
        yield Case("affinities", problem, settings=shifts, misfit=shifted if noise.mean is None else joint)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        radii = np.array(trial.case.settings.get("radii", ()))
        match trial.case.task:
            case "tests":
                return separation.measure_tests(trial, radii)
            case "finite set":
                return separation.measure_finite(trial)
            case "affinities":
                return separation.measure_affinities(trial)
            case "tail mass":
                return _measure_tail(trial, radii)
        return _measure_balls(trial)

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        if "tests" in done:
            yield from _test_claims(done["tests"])
        if "ball mass" in done:
            row = done["ball mass"].iloc[0]
            for radius, cost, small in zip(
                _BALL_RADII * row["accuracy"], row["costs"], row["small_costs"], strict=True
            ):
                stated = math.lgamma(row["p"] / 2 + 1) - row["p"] * math.log(radius)
                yield Claim("ball_cost", radius, Interval(*cost), stated, small)
            yield Claim("implied_accuracy", row["n"], Interval(*row["implied_accuracy"]), row["accuracy"])
        if "tail mass" in done:
            row, masses = done["tail mass"].iloc[0], stacked(done["tail mass"]["masses"])
            cost = done["ball mass"].iloc[0]["costs"][-1][0] if "ball mass" in done else math.nan
            bounds = np.minimum(np.multiply(row["bounds"], 1 + math.exp(min(cost, 700))), 1)
            for radius, each, bound, expected in zip(row["radii"], masses.T, bounds, row["expected"], strict=True):
                yield Claim("tail_mass", radius, _mean_probability(each), bound, expected)
            risk = mean_square_interval(done["tail mass"]["squared_error"])
            yield Claim("risk", row["n"], risk, done["tail mass"]["tail_integral"].mean())
        if "finite set" in done:
            n, misses = done["finite set"].iloc[0]["n"], stacked(done["finite set"]["misses"]).ravel()
            affinities = stacked(done["affinities"]["affinities"]) if "affinities" in done else np.array(math.nan)
            mean = _mean_probability(misses)
            yield Claim("finite_miss", n, mean, np.minimum((affinities**n).sum() / 2, 1))
            yield Claim("finite_rate", n, _exponent(mean, n), expected=-np.log(max(affinities.max(), 1e-300)))
            yield Claim("finite_hellinger_rate", n, _exponent(mean, n), expected=2 * (1 - affinities.max()))
            yield Claim("finite_median_rate", n, _exponent(median_interval(misses), n))

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        return findings(tables["summary"], tables["rates"])


def _measure_tail(trial: Trial, radii: Array) -> dict[str, Any]:
    from scipy.special import chdtrc

    problem = trial.case.problem
    offsets = posterior_draws(trial.posterior, trial.rng) - np.array(problem.theta)
    distances = np.linalg.norm(offsets, axis=1)
    return {
        "squared_error": (offsets.mean(axis=0) ** 2).sum(),
        "tail_integral": (distances**2).mean(),
        "masses": (distances[:, None] >= radii).mean(axis=0),
        "bounds": separation.error_bound(problem, radii),
        "expected": chdtrc(problem.p, problem.n * isotropic(facts(problem).information) * radii**2 / 2),
    }


def _measure_balls(trial: Trial) -> dict[str, Any]:
    problem = trial.case.problem
    balls = Balls(problem.prior, np.array(problem.theta), int(trial.rng.integers(2**63)))
    radii = _BALL_RADII * accuracy(problem)
    return {
        "accuracy": accuracy(problem),
        "costs": [list(vars(balls.cost(radius)).values()) for radius in radii],
        "small_costs": [balls.small_cost(radius) for radius in radii],
        "implied_accuracy": list(vars(balls.radius(problem.n / (facts(problem).poincare or math.nan))).values()),
    }


def _test_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    row, trials = rows.iloc[0], int(rows["count"].sum())
    errors = {name: stacked(rows[name]).sum(axis=0) for name in ("type_I", "type_II")}
    for k, radius in enumerate(row["radii"]):
        found = {name: proportion_interval(counts[k], trials) for name, counts in errors.items()}
        for name, error in found.items():
            yield Claim(name, radius, error, row["bounds"][k], row[f"{name}_expected"][k])
        yield Claim("test_constant", radius, _exponent(max(found.values(), key=lambda e: e.value), row["exponents"][k]))


def _mean_probability(values: Array) -> Interval:
    """Estimate a mean probability. If a few data sets dominate it, unseen ones might too: use a binomial interval."""
    if values.sum() ** 2 > 10 * (values @ values):
        mean = mean_square_interval(values)
        return Interval(mean.value, mean.low, min(mean.high, 1))
    return Interval(float(values.mean()), 0.0, proportion_interval(math.ceil(values.sum()), values.size).high)


def _exponent(probability: Interval, scale: float) -> Interval:
    """-log(probability) / scale, where a probability of zero says nothing."""
    ends = probability.value, probability.high, probability.low
    return Interval(*(abs(math.log(end)) / scale if end > 0 else math.nan for end in ends))
