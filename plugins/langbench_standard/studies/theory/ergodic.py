"""The study kind `ergodic`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import (
    Array,
    Axis,
    Case,
    Findings,
    Posterior,
    Section,
    Study,
    Trial,
    Unfit,
    marginals,
    mean_interval,
    poincare,
)
from langbench_standard.studies.theory.claims import Claim, deterministic, skipped
from langbench_standard.studies.theory.constants import ACCURACY, accuracy, curvature_bounds, why_no_accuracy
from langbench_standard.studies.theory.diffusion import (
    FromGaussian,
    Spectrum,
    gaussian_start,
    jump_rates,
    support,
    unmetered_run,
    wasserstein,
)
from langbench_standard.studies.theory.display import TITLES, figure, rows_of
from langbench_standard.studies.theory.judging import Statement
from langbench_standard.studies.theory.verdicts import by_problem, powers, verdict

if TYPE_CHECKING:
    import pandas as pd

DISTANCES = {"W1": 1, "total_variation": 1, "chi_squared": 2, "entropy": 2}
"""The distances, each with its late rate of decay over the spectral gap."""
_ROUNDING = 1e-13
_MOST_NODES = 100_000


STATEMENTS = {
    "chi_squared": Statement("χ² ≤ B, where B = J_0 exp(−2t / C_W)"),
    "entropy": Statement("Entropy ≤ log(1 + B)"),
    "W1": Statement("W1 ≤ √(C_W B)"),
    "total_variation": Statement("Total variation ≤ √B / 2"),
    **{
        f"{name}_rate": Statement(f"Late on, {TITLES[name]} decays at the rate {rate} / C_W", about="limit")
        for name, rate in DISTANCES.items()
    },
    "time_to_accuracy": Statement("From a point, W1 < ε_n after the time log(W1(0) / ε_n) / m_W", needs="m_W is 0"),
}
SYMBOLS = (
    "Distances are from the posterior, whose Poincaré constant is C_W and whose least curvature is m_W. J_0 is the "
    f"start's χ² distance. {ACCURACY}"
)


class Ergodic(FromGaussian):
    """How fast the diffusion's law nears the posterior, by the Fokker-Planck equation, for p = 1."""

    name = "ergodic"
    fitted = ("time_to_accuracy",)

    cold_start: float = 0.0
    """The point from which the time to the statistical accuracy is measured."""

    def cases(self, study: Study) -> Iterator[Case]:
        for problem in study.problems:
            if problem.p > 1:
                yield skipped("decay", problem, "the Fokker-Planck equation is solved for p = 1 only.")
                continue
            yield Case("decay", problem, settings=self.start(), work=1e3)
            if reason := why_no_accuracy(problem):
                yield skipped("time to accuracy", problem, reason)
            else:
                for dataset in range(problem.datasets):
                    yield Case("time to accuracy", problem, dataset, settings={"cold_start": self.cold_start}, work=1e3)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        return _measure_decay(trial) if trial.case.task == "decay" else _measure_time(trial)

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        if "decay" in done:
            yield from _decay_claims(done["decay"].iloc[0])
        if "time to accuracy" in done:
            rows = done["time to accuracy"]
            n = rows["n"].iloc[0]
            for name, unit in ("time_to_accuracy", 1), ("relaxations_to_accuracy", rows["poincare"]):
                time, bound, expected = (rows[key] / unit for key in ("time", "time_bound", "time_expected"))
                measured = mean_interval(time) if len(time) > 1 else deterministic(time.iloc[0], 0.01 * time.iloc[0])
                yield Claim(name, n, measured, bound.mean(), expected.mean())

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        summary = tables["summary"]
        decay = figure(
            "decay",
            "Distance from the posterior",
            rows_of(summary, *DISTANCES),
            ("at", Axis("time")),
            Axis("distance", log=True),
            "From a Gaussian start, on the first data set. Dashed: what χ² ≤ J_0 exp(−2t / C_W) implies. Dotted: the "
            "slowest mode alone.",
            panel="{problem}",
            series="{quantity}",
        )
        time = figure(
            "time-to-accuracy",
            "The first time that W1 is below the statistical accuracy",
            rows_of(summary, "time_to_accuracy"),
            ("n", Axis("n", log=True)),
            Axis("time", log=True),
            "From the cold start, at distance W1(0). Dashed: log(W1(0) / ε_n) / m_W. Dotted: C_W in place of 1 / m_W.",
            series="time",
        )
        return Findings(
            "The diffusion's approach to the posterior",
            [*verdict(summary, STATEMENTS, SYMBOLS, cls.name), *powers(tables["rates"])],
            [
                Section("Decay", [decay]),
                Section("When more computing stops paying", [time]),
                by_problem(summary, STATEMENTS),
            ],
        )


def _measure_decay(trial: Trial) -> dict[str, Any]:
    settings, posterior = trial.case.settings, trial.posterior
    (mean,), (sd,) = gaussian_start(unmetered_run(posterior, trial.rng), settings["start_mean"], settings["start_sd"])
    constant, (marginal,) = poincare(posterior) or math.nan, marginals(posterior)
    times = np.append(0, settings["times"] or constant * np.arange(1, 13))
    fine, coarse = Spectrum.of(marginal, 1401), Spectrum.of(marginal, 701)
    rough, weights = coarse.weights(mean, sd), fine.weights(mean, sd)
    distances = np.array([fine.distances(weights, time) for time in times])
    return {
        "initial_mean": mean,
        "initial_sd": sd,
        "poincare": constant,
        "at": times,
        "distances": distances,
        "errors": np.abs(distances - [coarse.distances(rough, time) for time in times]) + _ROUNDING,
        "slowest": [fine.distances(weights[:2], time) for time in times],
    }


def _decay_claims(row: pd.Series) -> Iterator[Claim]:
    times, distances, errors, slowest = (np.array(row[key]) for key in ("at", "distances", "errors", "slowest"))
    constant = row["poincare"]
    chi = distances[0, 2] * np.exp(-2 * times / constant)
    bounds = np.sqrt(constant * chi), np.sqrt(chi) / 2, chi, np.log1p(chi)
    yield Claim("J_0", 0.0, deterministic(distances[0, 2], errors[0, 2]))
    for j, (name, multiple) in enumerate(DISTANCES.items()):
        resolved = np.flatnonzero(distances[:, j] > 100 * _ROUNDING)
        for k in resolved:
            # The slowest mode alone describes a probability law only once it has become small.
            expected = slowest[k, j] if 1e-9 * distances[k, 2] < slowest[k, 2] < 0.1 else math.nan
            yield Claim(name, times[k], deterministic(distances[k, j], errors[k, j]), bounds[j][k], expected)
        if resolved.size > 1:
            last = resolved[-2:]
            (fall,), (span,) = -np.diff(np.log(distances[last, j])), np.diff(times[last])
            rate = deterministic(fall / span, (errors / distances)[last, j].sum() / span)
            yield Claim(f"{name}_rate", times[last[1]], rate, expected=multiple / constant)


def _measure_time(trial: Trial) -> dict[str, Any]:
    posterior, goal = trial.posterior.with_model(trial.posterior.model.exact), accuracy(trial.case.problem)
    constant, convexity = poincare(posterior) or math.nan, curvature_bounds(posterior)[0]
    path = _distances_from(posterior, trial.case.settings["cold_start"], constant / 400)
    time, first = before = next(path)
    if first > goal:
        for after in path:
            if after[1] <= goal:
                time = float(np.interp(goal, [after[1], before[1]], [after[0], before[0]]))
                break
            before = after
    e_folds = max(math.log(first / goal), 0.0)
    bound = e_folds / convexity if convexity else math.nan
    return {"time": time, "time_bound": bound, "time_expected": e_folds * constant, "poincare": constant}


def _distances_from(posterior: Posterior, start: float, step: float) -> Iterator[tuple[float, float]]:
    """Yield times and W1. Implicit steps keep the law positive from a point start, which eigenvectors cannot fit."""
    from scipy.linalg.lapack import dgttrf, dgttrs
    from scipy.special import softmax

    nodes, spacing = _nodes(posterior, start)
    potential = posterior.potentials(nodes[:, None])
    if not np.isfinite(potential).all():
        raise Unfit(f"the potential is not finite between the posterior and `cold_start` = {start:g}.")
    (right, left), stationary = jump_rates(potential, spacing), softmax(-potential)
    law, time = np.equal(np.arange(nodes.size), np.abs(nodes - start).argmin()).astype(float), 0.0
    for doubling in itertools.count():
        h = step * 2**doubling
        factors = dgttrf(-h * right, 1 + h * (np.append(right, 0) + np.append(0, left)), -h * left)[:5]
        for _ in range(1000 if doubling else 2000):
            yield time, wasserstein(law - stationary, spacing)
            # The floor keeps the arithmetic clear of subnormal numbers, which are a hundred times slower.
            law, time = dgttrs(*factors, law + 1e-200)[0], time + h


def _nodes(posterior: Posterior, start: float) -> tuple[Array, float]:
    """A uniform grid through the start that covers the posterior."""
    (marginal,) = marginals(posterior)
    low, high = (marginal.mode + marginal.width * z - start for z in support(marginal))
    spacing, margin = marginal.width / 20, 3 * marginal.width
    first, last = math.floor(min(low, -margin) / spacing), math.ceil(max(high, margin) / spacing)
    if last - first > _MOST_NODES:
        raise Unfit(f"`cold_start` = {start:g} is over {_MOST_NODES // 20:,} sd from the mode, {marginal.mode:.4g}.")
    return start + spacing * np.arange(first, last + 1), spacing
