"""Which method is cheapest at which accuracy, and what a reader should know before trusting that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from langbench.plugin import Interval, Table
from langbench_standard.studies.cost.curves import Curve, Price
from langbench_standard.studies.cost.points import REFERENCE_MARGIN, Point
from langbench_standard.studies.cost.sweeps import swept

ACCURACIES = [digit * 10.0**-power for power in range(1, 10) for digit in (3, 1)]
"""As shares of the posterior's sd."""
SPREAD_LIMIT = 1.5
MOST_NAMED = 4
LONG_NAME = 30


def winners(problem: str, curves: Sequence[Curve], unit: str) -> Table | str:
    """A row for each accuracy that some method reached."""
    ranked = [curve for curve in curves if curve.ranked]
    if not ranked:
        return f"{problem}: no method can be ranked."
    hindsight = swept(curves)
    rows = [_row(share, prices, hindsight) for share, prices in contests(ranked)]
    if not rows:
        return f"{problem}: no method reached an accuracy that can be ranked. Try larger budgets."
    return Table(problem, [f"RMSE / {unit}", "Cheapest", "Time", "Gradients", "Next"], rows)


def contests(ranked: Sequence[Curve]) -> list[tuple[float, list[Price]]]:
    """Every method's price, cheapest first, at each accuracy that the budgets and the reference can tell about."""
    points = [point for curve in ranked for point in curve.ranked]
    scale, floor = points[0].scale, REFERENCE_MARGIN * max(point.reference_error for point in points)
    finest = min((point.rmse for point in points if not point.limited), default=scale / 10) / 3
    found: list[tuple[float, list[Price]]] = []
    for share in ACCURACIES:
        if share * scale >= floor and (share * scale >= finest or not found):
            prices = sorted((curve.price(share * scale) for curve in ranked), key=lambda price: price.seconds.value)
            if prices[0].point is not None:
                found.append((share, prices))
    while len(found) > 1 and _repeats(found[0][1], found[1][1]):
        del found[0]
    return found


def _repeats(coarse: Sequence[Price], fine: Sequence[Price]) -> bool:
    """The finer accuracy has the same winner at the same cost, and is still too coarse to tell the others apart."""
    return coarse[0].curve is fine[0].curve and all(price.at_most or price.curve.direct for price in fine)


def rivals(prices: Sequence[Price]) -> list[Price]:
    """Those that may be as cheap as the first.

    One that needed only the smallest budget might do with less, and so rivals any method that was given a budget to
    spend. Against a method that ends by itself it is taken as it was tried.
    """
    best, *others = prices
    return [
        other for other in others if other.seconds.low <= best.seconds.high or (other.at_most and not best.curve.direct)
    ]


def _row(share: float, prices: Sequence[Price], hindsight: set[str]) -> list[str]:
    def name(price: Price) -> str:
        notes = ["step chosen in hindsight"] * (price.curve.method in hindsight)
        notes += caveats(price.point) if price.point else []
        return price.curve.method + (f" [{'; '.join(notes)}]" if notes else "")

    best, tied = prices[0], rivals(prices)
    cheapest, following = name(best), ""
    if tied:
        names = [name(price) for price in (best, *tied)]
        gap = "\n" if max(map(len, names)) > LONG_NAME else " "
        cheapest = f"no clear winner:{gap}{listed(names, gap)}"
    for price in prices[1:]:
        if price.point is not None and price not in tied:
            following = (
                f"{price.curve.method}: {'≤ ' * price.at_most}{short(price.seconds.value / best.seconds.value, 2)}×"
            )
            break
    if best.at_most:
        seconds, gradients = f"≤ {duration(Interval(best.seconds.value))}", f"≤ {short(best.gradients)}"
    else:
        seconds, gradients = duration(best.seconds), short(best.gradients)
    return [percent(share), cheapest, seconds, gradients, following]


def ranking(problem: str, curves: Sequence[Curve], unit: str) -> Table:
    """Every method at its largest budget, most accurate first."""

    def last(curve: Curve) -> Point:
        return (curve.ranked or curve.points)[-1]

    rows = []
    for curve in sorted(curves, key=lambda curve: last(curve).rmse if curve.ranked else math.inf):
        point = last(curve)
        notes = [note for note in caveats(point) if not note.startswith("spread")]
        elsewhere = {each.status for each in curve.points} - {"ok", point.status}
        notes += [f"{status} at some budgets" for status in sorted(elsewhere)]
        error = point.error.times(100 / point.scale)
        exponent = "stalls" if curve.stalled and not curve.direct else bracketed(curve.exponent)
        method = curve.method + (f" [{'; '.join(notes)}]" if notes else "")
        rows.append(
            [
                method,
                short(point.gradients),
                duration(Interval(point.seconds)),
                bracketed(error, "%"),
                exponent,
                short(point.spread, 2),
            ]
        )
    return Table(
        f"{problem}: each method at its largest budget",
        ["Method", "Gradients", "Time", f"RMSE / {unit}", "Exponent", "Spread"],
        rows,
    )


def caveats(point: Point) -> list[str]:
    notes = {
        "interpreted": point.interpreted,
        "limited by the reference": point.limited and not point.trivial,
        "exact on a Gaussian: not ranked": point.trivial,
        f"spread {point.spread:.2g}": _misspread(point),
        point.status: point.failures == point.runs,
        f"{point.failures} of {point.runs} runs {point.status}": 0 < point.failures < point.runs,
    }
    return [note for note, applies in notes.items() if applies]


def warnings(problems: Mapping[str, Sequence[Curve]]) -> Iterator[str]:
    for problem, curves in problems.items():
        points = [point for curve in curves for point in curve.points]
        if any(point.status == "ok" and math.isnan(point.rmse) for point in points):
            yield f"{problem}: there is no reference, so errors are unknown."
        last = {curve.method: curve.ranked[-1] for curve in curves if curve.ranked}
        if off := [f"{method} ({point.spread:.2g})" for method, point in last.items() if _misspread(point)]:
            yield (
                f"{problem}: the spread is far from 1 at the largest budget for {listed(off)}. "
                "Those chains do not sample the posterior, however good their mean."
            )
    for flag, message in {
        "interpreted": "Run as ordinary Python, so that their seconds do not compare with compiled methods': {}.",
        "trivial": "Not ranked on an exactly Gaussian posterior, where the estimator is exact from any state: {}.",
    }.items():
        flagged = [c.method for each in problems.values() for c in each if any(getattr(p, flag) for p in c.points)]
        if flagged:
            yield message.format(listed(list(dict.fromkeys(flagged))))


def _misspread(point: Point) -> bool:
    return point.spread < 1 / SPREAD_LIMIT or point.spread > SPREAD_LIMIT


def listed(names: Sequence[str], gap: str = " ") -> str:
    if len(names) <= MOST_NAMED + 1:
        return f",{gap}".join(names)
    return f"{listed(names[:MOST_NAMED], gap)}{gap}and {len(names) - MOST_NAMED} more"


def short(value: float, digits: int = 3) -> str:
    """To some significant digits; nothing for NaN."""
    if math.isnan(value):
        return ""
    return f"{float(f'{value:.{digits}g}'):,.0f}" if 10 ** (digits - 1) <= value < 1e7 else f"{value:.{digits}g}"


def percent(share: float) -> str:
    return f"{100 * share:.2g}%"


def duration(seconds: Interval) -> str:
    if seconds.value >= 1:
        return bracketed(seconds, " s")
    return bracketed(seconds.times(1e3), " ms")


def bracketed(interval: Interval, unit: str = "") -> str:
    if math.isnan(interval.value):
        return ""
    value, low, high = (short(number, 2) for number in (interval.value, interval.low, interval.high))
    known = interval.low < interval.high and (interval.low, interval.high) != (0, math.inf)
    return f"{value}{unit}" + (f" ({low}–{high})" if known else "")
