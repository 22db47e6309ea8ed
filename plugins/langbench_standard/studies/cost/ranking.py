"""Every method's standing on one problem."""

import math
from collections.abc import Sequence

from langbench.plugin import Interval, Table
from langbench_standard.studies.cost.caveats import annotated, caveats, mixed_cpus
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.cost.verdict import notes, prices_by_accuracy, tied_with_first
from langbench_standard.studies.wording import bracketed, duration, percent, short


def costs(problem: str, curves: Sequence[Curve], unit: str, currency: Currency) -> Table:
    """What each accuracy costs each method, with those that get furthest first."""
    found = prices_by_accuracy(curves, currency)
    cells: dict[str, dict[float, str]] = {}
    names: dict[str, str] = {}
    for share, prices in reversed(found):
        leaders = [prices[0], *tied_with_first(prices, currency)]
        for price in prices:
            if price.point or price in leaders:
                method = price.curve.method
                cells.setdefault(method, {})[share] = _cell(price, currency) + "*" * (price in leaders)
                names.setdefault(method, annotated(method, notes(price)))
    shares, timed = [share for share, _ in found], currency == "seconds"
    return Table(
        f"{problem}: {'milliseconds' if timed else 'gradients'} to each RMSE / {unit}{mixed_cpus(curves) * timed}",
        ["Method", *map(percent, shares)],
        [[names[method], *(row.get(share) for share in shares)] for method, row in cells.items()],
        "* marks the cheapest and those tied with it. ≤: the smallest budget was enough. "
        "> or blank: no budget was enough.",
        f"{currency}:{problem}",
    )


def _cell(price: Price, currency: Currency) -> str:
    factor = 1e3 if currency == "seconds" else 1
    if price.point is None:
        return f"> {short(factor * getattr(price.curve.ranked[-1], currency), 2)}"
    return "≤ " * price.at_most + short(factor * price.cost(currency).value, 2)


def at_largest_budget(problem: str, curves: Sequence[Curve], unit: str) -> Table:
    """Every method at its largest budget, most accurate first."""

    def last(curve: Curve) -> Point:
        return (curve.ranked or curve.points)[-1]

    rows = []
    for curve in sorted(curves, key=lambda curve: last(curve).rmse if curve.ranked else math.inf):
        point = last(curve)
        remarks = [note for note in caveats(point) if not note.startswith("spread")]
        elsewhere = {each.status for each in curve.points} - {"ok", point.status}
        remarks += [f"{status} at some budgets" for status in sorted(elsewhere)]
        error = point.error.times(100 / point.scale)
        exponent = "stalls" if curve.stalled and not curve.direct else bracketed(curve.exponent)
        rows.append(
            [
                annotated(curve.method, remarks),
                short(point.gradients),
                duration(Interval(point.seconds)),
                bracketed(error, "%"),
                exponent,
                short(point.spread, 2),
            ]
        )
    return Table(
        f"{problem}: each method at its largest budget{mixed_cpus(curves)}",
        ["Method", "Gradients", "Time", f"RMSE / {unit}", "Exponent", "Spread"],
        rows,
        name=f"largest-budget:{problem}",
    )
