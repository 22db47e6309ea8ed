"""Whether the measurements bear a statement out: yes, no, or why they cannot say."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from langbench_standard.studies.wording import short

if TYPE_CHECKING:
    import pandas as pd

YES, NO, UNDECIDED, INAPPLICABLE = "yes", "no", "undecided", "does not apply"
ROUNDING = 1e-4
"""A bound that is met with equality may be passed by the error of the Poincaré constant."""
GROWTH = 0.25
"""The power of n or p at which an unspecified constant counts as drifting. One that is settling drifts slower."""
NEAR = 1.1
"""The factor within which a measurement has reached its limit."""


@dataclass(frozen=True)
class Statement:
    """What the theory says of one quantity, in words."""

    text: str
    unspecified: bool = False
    """Its bound has a constant that the theory does not give, so it is judged by how it grows with n and p."""
    probability: bool = False
    """A bound of 1 or more is then empty."""
    about: Literal["bound", "limit", "floor"] = "bound"
    """The quantity is under `bound`; or tends to `expected`; or stays above some constant as n and p grow."""
    needs: str = ""
    """What is lacking where the theory gives no bound or limit."""


@dataclass(frozen=True)
class Judgement:
    answer: str
    evidence: str
    failing: tuple[str, ...] = ()
    """The problems on which the answer is no."""


def judge(points: pd.DataFrame, statement: Statement) -> Judgement:
    """The answer over these rows of `summary`. It is no if any curve contradicts the statement beyond noise."""
    if statement.about == "floor":
        return _combined(list(_floors(points)), Judgement(INAPPLICABLE, "it takes two values of n or p"))
    if statement.about == "limit":
        known = points[(points["expected"] > 0) & (points["measured"] > 0)]
        curves = (curve for _, curve in known.groupby(["family", "p"], sort=False))
        return _combined([_limit(curve.sort_values("n")) for curve in curves], Judgement(INAPPLICABLE, statement.needs))
    if (inside := bounded(points, statement)).empty:
        return Judgement(INAPPLICABLE, "the bound is empty" if points["bound"].notna().any() else statement.needs)
    return _order(inside) if statement.unspecified else _inequality(inside)


def bounded(points: pd.DataFrame, statement: Statement) -> pd.DataFrame:
    """The points at which the statement's bound says something."""
    return points[points["bound"].between(0, 1 if statement.probability else math.inf, inclusive="neither")]


def _combined(judgements: list[Judgement], otherwise: Judgement) -> Judgement:
    """Combine judgements: a no outranks a yes, which outranks undecided. Every failing problem is kept."""
    first = min(judgements, key=lambda each: (NO, YES, UNDECIDED).index(each.answer), default=otherwise)
    return Judgement(first.answer, first.evidence, tuple(dict.fromkeys(p for each in judgements for p in each.failing)))


def _inequality(points: pd.DataFrame) -> Judgement:
    limit = points["bound"] * (1 + ROUNDING)
    if len(broken := points[points["low"] > limit]):
        return Judgement(NO, f"fails at {len(broken)} of {len(points)} points", tuple(broken["problem"].unique()))
    if (shown := (points["high"] <= limit).sum()) == len(points):
        return Judgement(YES, "holds")
    if shown:
        return Judgement(YES, f"holds at {shown} of {len(points)} points, undecided at the rest")
    return Judgement(UNDECIDED, "undecided")


def _order(points: pd.DataFrame) -> Judgement:
    """A bound with an unspecified constant fails when the constant that it needs is above 1 and still growing."""
    if not (points["measured"] > 0).any():
        return Judgement(INAPPLICABLE, "nothing was seen wherever the bound says something")
    ratios = points.assign(**{key: points[key] / points["bound"] for key in ("measured", "low", "high")})
    if not (
        steps := [
            (curve[-2], curve[-1], key) for curve, key in _curves(ratios.sort_values("measured", ascending=False))
        ]
    ):
        return Judgement(INAPPLICABLE, "constant unspecified")
    growing = [(a, b, key) for a, b, key in steps if b["low"] > max(1, a["high"] * (b[key] / a[key]) ** GROWTH)]
    if growing:
        failing = tuple(dict.fromkeys(after["problem"] for _, after, _ in growing))
        return Judgement(NO, f"the constant that it needs grows {_change(*growing[0])}", failing)
    return Judgement(YES, f"a constant of {short(ratios['measured'].max(), 2)} is enough")


def _floors(points: pd.DataFrame) -> Iterator[Judgement]:
    for (before, *_, after), key in _curves(points.dropna(subset="measured").sort_values("measured")):
        if after["high"] < before["low"] * (after[key] / before[key]) ** -GROWTH:
            yield Judgement(NO, f"its least value falls {_change(before, after, key)}", (after["problem"],))
        else:
            yield Judgement(YES, f"it is at least {short(points['measured'].min(), 2)}")


def _curves(points: pd.DataFrame) -> Iterator[tuple[list[Any], str]]:
    """Each curve over n or over p, and which it is. Of a problem's several points, the first stands for it."""
    firsts = points.reindex(columns=["problem", "family", "n", "p", "measured", "low", "high"]).drop_duplicates(
        "problem"
    )
    for against, held in ("np", "pn"):
        for _, curve in firsts.groupby(["family", held]):
            if len(along := curve.sort_values(against).to_dict("records")) > 1:
                yield along, against


def _change(before: Any, after: Any, key: str) -> str:
    return " ".join(
        f"{word} {short(at['measured'], 2)} at {key}={at[key]}" for word, at in (("from", before), ("to", after))
    )


def _limit(curve: pd.DataFrame) -> Judgement:
    """Yes if the last point is near the limit or has closed half the gap; no if the gap has not shrunk."""
    ratios = curve.assign(**{key: curve[key] / curve["expected"] for key in ("measured", "low", "high")})
    first, last = ratios.iloc[0], ratios.iloc[-1]
    before, after = (abs(math.log(point["measured"])) for point in (first, last))
    if after <= math.log(NEAR):
        return Judgement(YES, f"within {NEAR - 1:.0%} of it at the largest n")
    if len(curve) == 1:
        return Judgement(UNDECIDED, f"measured / expected is {short(last['measured'], 2)}, at one n only")
    evidence = f"measured / expected goes {_change(first, last, 'n')}"
    if after < before / 2:
        return Judgement(YES, evidence)
    if after >= before * (1 - ROUNDING) and (last["low"] > NEAR or last["high"] < 1 / NEAR):
        return Judgement(NO, evidence, (last["problem"],))
    return Judgement(UNDECIDED, evidence)
