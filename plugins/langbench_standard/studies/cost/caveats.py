"""What a reader should know before trusting a method's numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from langbench.plugin import Mark
from langbench_standard.studies.cost.curves import Curve
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.wording import cpu_note, listed, short

if TYPE_CHECKING:
    import pandas as pd

NO_DRAWS = "no draws"
HINDSIGHT = "step chosen in hindsight"
SPREAD_LIMIT = 1.5
VALUE_SPREAD_LIMIT = 2.0
"""This limit is wider, since the variance of a single value is noisier than the sum."""


def annotated(method: str, notes: Sequence[str]) -> str:
    return f"{method} [{'; '.join(notes)}]" if notes else method


def caveats(point: Point) -> list[str]:
    notes = {
        NO_DRAWS: not point.gives_draws,
        "interpreted": point.interpreted,
        "limited by the reference": point.limited and not point.trivial,
        "exact on a Gaussian: not ranked": point.trivial,
        **dict.fromkeys(spread_notes(point), True),
    }
    return [note for note, applies in notes.items() if applies] + run_notes(point)


def run_notes(point: Point) -> list[str]:
    """Its divergences, and its runs that gave no result."""
    notes = {
        f"diverging: {point.divergences:,.0f} divergences a run": point.divergences >= 1,
        point.status: point.failures == point.runs,
        f"{point.failures} of {point.runs} runs {point.status}": 0 < point.failures < point.runs,
    }
    return [note for note, applies in notes.items() if applies]


def spread_notes(point: Point) -> list[str]:
    """A note if the chains' variance is far from the posterior's. The word "spread" is kept for their total."""
    if point.excess_variance > VALUE_SPREAD_LIMIT:
        return [f"the variance of {point.excess_value} is {short(point.excess_variance, 2)} times too large"]
    if not _spread_is_off(point):
        return []
    if 1 / SPREAD_LIMIT <= point.spread <= SPREAD_LIMIT:
        return [f"one value's variance is {short(_worst_spread(point), 2)} times the truth's"]
    return [f"spread {point.spread:.2g}"]


def diverged_marks(curve: Curve, place: Callable[[Point], float]) -> list[Mark]:
    lost = (point for point in curve.points if point.status == "diverged")
    return [Mark("diverged", place(point), details={"budget, in gradients": f"{point.budget:,}"}) for point in lost]


def details(point: Point) -> dict[str, str | float]:
    """A point's row of `summary`, for its tooltip."""
    known = point.rmse_low < point.rmse_high
    return {
        "budget, in gradients": f"{point.budget:,}",
        "RMSE, in the target's units": point.rmse,
        "its 95% interval": f"{short(point.rmse_low, 4)} to {short(point.rmse_high, 4)}" * known,
        "divided by (scale)": point.scale,
        "b², mean": point.b2_avg,
        "b², largest": point.b2_max,
        "law b², largest": point.law_b2_max,
        "worst value": point.worst_value or "",
        "ESS per gradient": point.ess_per_gradient,
        "gradients": point.gradients,
        "seconds (median)": point.seconds,
        "runs": f"{point.runs - point.failures:,}" + f" of {point.runs:,}" * (point.failures > 0),
    }


def mixed_cpus(curves: Sequence[Curve]) -> str:
    """Words for a title, where these methods' seconds come from several kinds of CPU."""
    return cpu_note({cpu for curve in curves for cpu in curve.cpus})


def warnings(problems: Mapping[str, Sequence[Curve]]) -> Iterator[str]:
    for problem, curves in problems.items():
        points = [point for curve in curves for point in curve.points]
        ran = [point for point in points if point.status == "ok"]
        unscored = [
            point for point in ran if point.judge == "law" and point.gives_draws and math.isnan(point.law_b2_max)
        ]
        if any(point.scale == 0 for point in points):
            yield f"{problem}: the target does not vary under the reference, so no error of it can be judged."
        elif any(math.isnan(point.rmse) and math.isnan(point.law_b2_max) for point in ran):
            yield f"{problem}: there is no reference, so errors are unknown."
        if any(point.scale >= 0 for point in unscored):
            yield (
                f"{problem}: the reference has moments alone, so the law cannot be judged. "
                'Supply draws with `reference = "FILE"` in the problem; the stored runs are kept.'
            )
        for curve in curves:
            if (point := curve.points[-1]).excess_variance > VALUE_SPREAD_LIMIT:
                yield (
                    f"{problem}: the variance of {point.excess_value} under {curve.method} is "
                    f"{short(point.excess_variance, 2)} times too large. "
                    "Quantiles do not see a few draws thrown far out."
                )
        last = {curve.method: curve.ranked[-1] for curve in curves if curve.ranked}
        if off := [f"{method} ({spread_notes(point)[0]})" for method, point in last.items() if _spread_is_off(point)]:
            yield (
                f"{problem}: at the largest budget the variance is far from the posterior's for {listed(off)}. Unless "
                'its tails are heavy, those chains do not sample it, however good their mean: `judge = "law"` tells.'
            )
        divergent = [curve.method for curve in curves if curve.points[-1].divergences >= 1]
        if divergent:
            yield (
                f"{problem}: {listed(divergent)} had divergences at the largest budget. "
                "Such chains can miss a part of the posterior."
            )
    for flag, message in {
        "interpreted": "Run as ordinary Python, so that their seconds do not compare with compiled methods': {}.",
        "trivial": "Not ranked on an exactly Gaussian posterior, where the estimator is exact from any state: {}.",
    }.items():
        flagged = [c.method for each in problems.values() for c in each if any(getattr(p, flag) for p in c.points)]
        if flagged:
            yield message.format(listed(list(dict.fromkeys(flagged))))


def reference_warnings(rows: pd.DataFrame) -> Iterator[str]:
    seen = rows.reindex(columns=["problem", "task", "status", "message", "convex"])
    declined = seen[(seen["task"] == "reference") & seen["status"].isin(["skipped", "diverged"])]
    for problem, cause in declined.groupby("problem", sort=False)["message"].first().items():
        yield (
            f"{problem}: no reference could be computed, so nothing is ranked: {str(cause).rstrip('.')}. "
            'Supply one with `reference = "FILE"` in the problem, as draws or as moments; the stored runs are kept.'
        )
    # Only results of an earlier release have this column. Their references assumed convexity.
    for problem in seen.loc[seen["convex"].eq(False), "problem"].unique():
        yield f"{problem}: the potential is not convex, so the reference, and every error with it, may be far off."


def too_narrow(point: Point) -> bool:
    """Whether the chains miss so much of the posterior's variance that their error is likely understated."""
    return _spread_is_off(point) and _worst_spread(point) < 1


def too_variable(point: Point) -> bool:
    return point.excess_variance > VALUE_SPREAD_LIMIT or (_spread_is_off(point) and _worst_spread(point) > 1)


def _spread_is_off(point: Point) -> bool:
    """Where the law is judged this test has no part, since it is noise on heavy tails."""
    if point.judge == "law":
        return False
    return not 1 / SPREAD_LIMIT <= _worst_spread(point) <= SPREAD_LIMIT and not math.isnan(point.spread)


def _worst_spread(point: Point) -> float:
    """The spread of the value that is farthest off, if any is far off; else that of them all together."""
    if point.spread_min < 1 / VALUE_SPREAD_LIMIT and point.spread_min * point.spread_max < 1:
        return point.spread_min
    return point.spread_max if point.spread_max > VALUE_SPREAD_LIMIT else point.spread
