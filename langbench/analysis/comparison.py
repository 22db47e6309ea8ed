"""Two cost studies side by side: what got slower or less accurate, beyond noise."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtri
from scipy.stats import trim_mean, ttest_ind

from langbench.analysis.statistics import Interval, gamma_fit
from langbench.errors import InputError

KEY = ["problem", "method", "budget"]
FALSE_ALARM = 0.05
"""The chance that any one of a comparison's intervals misses, shared out between them as Bonferroni does."""
SLOWER, LESS_ACCURATE = 1.3, 1.1
"""The ratios that an interval must wholly exceed. Two processes differ by more than their replicates show."""
SHORT, SHORT_SLOWER = 5e-3, 1.5
"""A run of fewer seconds is mostly set-up, whose time depends more on what is in the CPU's caches."""
RESOLUTION = 2e-4
"""A change of fewer seconds than this is within what a cold cache does to one call."""
TRIM = 0.2
"""The share of the times that a trimmed mean drops at each end."""
LONGEST_TICK = 1 / 64
"""On Windows, CPU time advances in steps of this many seconds."""
REGRESSIONS = ("broken", "slower", "less accurate")


@dataclass(frozen=True)
class Comparison:
    """Two cost studies side by side.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each problem, method and budget that both studies have. Ratios are new over old.
    machine_ratio : float
        How much longer the new study's machine took over fixed work. The ratios of seconds are divided by it.
    notes : tuple of str
        Sentences on what could not be compared.
    """

    table: pd.DataFrame
    machine_ratio: float
    notes: tuple[str, ...]

    @property
    def regressions(self) -> pd.DataFrame:
        """The rows that got slower or less accurate, or whose runs stopped giving results."""
        return self.table[self.table["regression"]]


def compare_runs(old: pd.DataFrame, new: pd.DataFrame) -> Comparison:
    """Compare the runs tables of two cost studies."""
    timed = (runs.assign(own_seconds=_own_seconds(runs)) for runs in (old, new))
    before, after = (dict(iter(runs.groupby(KEY, sort=False))) for runs in timed)
    shared = [key for key in after if key in before]
    if not shared:
        raise InputError("the two studies have no problem, method and budget in common, so there is nothing to compare")
    if (targets := (old["target"].iloc[0], new["target"].iloc[0]))[0] != targets[1]:
        raise InputError("the old study's target is the {}, and the new one's the {}".format(*targets))
    tail = FALSE_ALARM / (2 * len(shared)) / 2
    rows = [dict(zip(KEY, key, strict=True)) | _compare_point(before[key], after[key], tail) for key in shared]
    table = pd.DataFrame(rows)
    machine = float(new["yardstick_seconds"].median() / old["yardstick_seconds"].median())
    return Comparison(table, machine, tuple(_notes(table, len(before), len(after))))


def _compare_point(old: pd.DataFrame, new: pd.DataFrame, tail: float) -> dict[str, object]:
    was, now = old[old["status"] == "ok"], new[new["status"] == "ok"]
    same_data = set(old["data_hash"].dropna()) == set(new["data_hash"].dropna())
    seconds = rmse = Interval()
    changes = []
    if (len(was) == len(old) and len(now) < len(new)) or (len(was) and not len(now)):
        changes.append("broken")
    elif len(now) and not len(was):
        changes.append("mended")
    if len(was) and len(now):
        seconds, rmse = _seconds_ratio(was, now, tail), _rmse_ratio(was, now, tail)
        typical = np.median(was["own_seconds"])
        if abs(seconds.value - 1) * typical > RESOLUTION:
            changes += _changed(seconds, SHORT_SLOWER if typical < SHORT else SLOWER, "slower", "faster")
        if same_data and not (_at_floor(was) and _at_floor(now)):
            changes += _changed(rmse, LESS_ACCURATE, "less accurate", "more accurate")
    return {
        "seconds_ratio": seconds.value,
        "seconds_low": seconds.low,
        "seconds_high": seconds.high,
        "rmse_ratio": rmse.value,
        "rmse_low": rmse.low,
        "rmse_high": rmse.high,
        "same_data": same_data,
        "change": ", ".join(changes),
        "regression": any(change in REGRESSIONS for change in changes),
    }


def _changed(ratio: Interval, tolerance: float, worse: str, better: str) -> list[str]:
    return [worse] if ratio.low > tolerance else [better] if ratio.high < 1 / tolerance else []


def _own_seconds(runs: pd.DataFrame) -> np.ndarray:
    """Each run's wall time less its wait for a core, which is other programs' doing.

    Where the system does not report that wait, CPU time reveals it, but only to within a tick of the CPU clock. So
    the wall time is used, up to the CPU time plus one tick. The tick is the least step between the study's CPU times.
    """
    wall, cpu, queued = (runs[name].to_numpy(float) for name in ("seconds", "cpu_seconds", "queued_seconds"))
    steps = np.diff(np.unique(np.append(cpu[np.isfinite(cpu)], 0).round(7)))
    tick = steps.min(initial=LONGEST_TICK)
    return np.where(np.isnan(queued), np.minimum(wall, cpu + tick), np.fmax(cpu, wall - queued))


def _seconds_ratio(old: pd.DataFrame, new: pd.DataFrame, tail: float) -> Interval:
    """Compare typical times, with each run's time in units of the yardstick that was timed beside it.

    Yuen's interval for trimmed means of the logarithms: a cold first run or an interrupted one does not move it.
    """
    was, now = (np.log(np.maximum(runs["own_seconds"], 1e-9) / runs["yardstick_seconds"]) for runs in (old, new))
    ratio = math.exp(trim_mean(now, TRIM) - trim_mean(was, TRIM))
    if min(len(was), len(now)) < 2:
        return Interval(ratio)
    ends = ttest_ind(now, was, equal_var=False, trim=TRIM).confidence_interval(1 - 2 * tail)
    return Interval(ratio, *np.exp(np.clip(ends, -700, 700)).tolist())


def _rmse_ratio(old: pd.DataFrame, new: pd.DataFrame, tail: float) -> Interval:
    """Compare RMSEs by the F law of a ratio of gamma variables. Identical errors give exactly 1, with no width."""
    if np.array_equal(old["squared_error"], new["squared_error"]):
        return Interval(1.0, 1.0, 1.0)
    (was, old_shape), (now, new_shape) = (gamma_fit(_strata(runs), tail) for runs in (old, new))
    if was == 0:
        return Interval(*[math.inf if now else 1.0] * 3)
    if math.isinf(old_shape) and math.isinf(new_shape):
        return Interval(*[now / was] * 3).root()
    freedoms = np.minimum([2 * new_shape, 2 * old_shape], 1e9)
    low, high = now / was / fdtri(*freedoms, [1 - tail, tail])
    return Interval(now / was, float(low), float(high)).root()


def _strata(runs: pd.DataFrame) -> list[np.ndarray]:
    errors, datasets = runs["squared_error"].to_numpy(), runs["dataset"].to_numpy()
    return [errors[datasets == dataset] for dataset in np.unique(datasets)]


def _at_floor(runs: pd.DataFrame) -> bool:
    """Say whether the errors are only those of the reference or of rounding, which say nothing of the method."""
    floor = np.maximum(3 * runs["reference_error"], 1e-8 * runs["scale"])
    return bool(runs["squared_error"].mean() < (floor**2).mean())


def _notes(table: pd.DataFrame, old: int, new: int) -> Iterator[str]:
    for count, side in ((old - len(table), "old"), (new - len(table), "new")):
        if count:
            yield f"Not compared: {count} points (a problem, method and budget) that only the {side} study has."
    if others := table.loc[~table["same_data"], "problem"].unique().tolist():
        yield f"Accuracy is not judged where the data differ, as with another seed: {'; '.join(others)}."
    if blind := int(
        (table["seconds_ratio"].notna() & ~(table["seconds_low"] > table["seconds_ratio"] * SLOWER / 2)).sum()
    ):
        yield f"At {blind} of {len(table)} points the replicates are too few or too uneven to show a twofold slowdown."
