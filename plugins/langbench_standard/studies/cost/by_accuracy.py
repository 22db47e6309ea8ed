"""The verdict on one problem: which method is cheapest at which accuracy."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from langbench.plugin import Interval, Table
from langbench_standard.studies.cost.caveats import HINDSIGHT, annotated, caveats, mixed_cpus
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.points import REFERENCE_MARGIN
from langbench_standard.studies.cost.ranking import amount, leaders, ratio
from langbench_standard.studies.wording import bracketed, duration, listed, percent, short

ACCURACIES = [digit * 10.0**-power for power in range(1, 10) for digit in (3, 1)]
"""The accuracies are shares of the posterior's sd."""
_TIED_NAMES_ROOM = 40


def winners(problem: str, curves: Sequence[Curve], unit: str) -> Table | str:
    """A row for each accuracy that some method reached."""
    if not (points := [point for curve in curves for point in curve.ranked]):
        return f"{problem}: no method can be ranked."
    rows = []
    for share, prices in _prices(curves, "seconds").items():
        best = prices[0]
        spent = (f"{best.bound} {cost}".strip() for cost in (duration(best.seconds), short(best.work.value)))
        rows.append([percent(share), _name(best), *spent, _lead(prices)])
    if not rows:
        return f"{problem}: no method reached an accuracy that can be ranked. Try larger budgets."
    columns = [f"RMSE / {unit}", "Cheapest", "Time", "Gradients", "Lead"]
    caption = f"Here {unit} = {short(points[0].scale, 4)}."
    return Table(problem + mixed_cpus(curves), columns, rows, caption, f"cheapest:{problem}")


def best_first(problems: Iterable[Sequence[Curve]]) -> list[str]:
    """The methods by how near the front they come, over all problems. The finest accuracy counts most."""
    scores: dict[str, float] = defaultdict(float)
    for curves in problems:
        for curve in curves:
            scores[curve.method] += 0
        for coarser, prices in enumerate(reversed(_prices(curves, "seconds").values())):
            for rank, price in enumerate(prices, 1):
                scores[price.curve.method] += bool(price.point) / rank**2 * (1 if coarser else 3)
    return sorted(scores, key=lambda method: -scores[method])


def costs(problem: str, curves: Sequence[Curve], unit: str, currency: Currency) -> Table:
    """What each accuracy costs each method, with those that get furthest first."""
    found, timed = _prices(curves, currency), currency == "seconds"
    cells: dict[str, dict[float, str]] = defaultdict(dict)
    names: dict[str, str] = {}
    for share, prices in reversed(found.items()):
        starred = leaders(prices, currency)
        for price in prices:
            cost = amount(price, currency).value
            if price.point or cost < amount(prices[0], currency).value:
                text = f"{price.bound} {short(1e3 * cost if timed else cost, 2)}".strip()
                cells[price.curve.method][share] = text + "*" * (price in starred)
                names.setdefault(price.curve.method, _name(price))
    return Table(
        f"{problem}: {'milliseconds' if timed else 'gradients'} to each RMSE / {unit}{mixed_cpus(curves) * timed}",
        ["Method", *map(percent, found)],
        [[names[method], *map(row.get, found)] for method, row in cells.items()],
        "* marks the cheapest and those tied with it. ≤: the smallest budget was enough. "
        "> or blank: no budget was enough.",
        f"{currency}:{problem}",
    )


def at_largest_budget(problem: str, curves: Sequence[Curve], unit: str) -> Table:
    """Every method at its largest budget, most accurate first."""
    rows = []
    for curve in sorted(curves, key=lambda curve: curve.ranked[-1].rmse if curve.ranked else math.inf):
        point = (curve.ranked or curve.points)[-1]
        remarks = [note for note in caveats(point) if not note.startswith("spread")]
        elsewhere = {each.status for each in curve.points} - {"ok", point.status}
        remarks += [f"{status} at some budgets" for status in sorted(elsewhere)]
        spent = [short(point.gradients), duration(Interval(point.seconds))]
        error = bracketed(point.relative_error.times(100), "%")
        exponent = "stalls" if curve.stalled and not curve.direct else bracketed(curve.exponent)
        rows.append([annotated(curve.method, remarks), *spent, error, exponent, short(point.spread, 2)])
    return Table(
        f"{problem}: each method at its largest budget{mixed_cpus(curves)}",
        ["Method", "Gradients", "Time", f"RMSE / {unit}", "Exponent", "Spread"],
        rows,
        name=f"largest-budget:{problem}",
    )


def _prices(curves: Sequence[Curve], currency: Currency) -> dict[float, list[Price]]:
    """Every method's price, cheapest first, at each accuracy that the budgets and the reference can tell about."""
    if not (ranked := [curve for curve in curves if curve.ranked]):
        return {}
    points = [point for curve in ranked for point in curve.ranked]
    scale, floor = points[0].scale, REFERENCE_MARGIN * max(point.reference_error for point in points)
    finest = min((point.rmse for point in points if not point.limited), default=scale / 10) / 3
    found: list[tuple[float, list[Price]]] = []
    for share in ACCURACIES:
        if share * scale >= floor and (share * scale >= finest or not found):
            prices = [curve.price(share * scale) for curve in ranked]
            prices.sort(key=lambda price: amount(price, currency).value if price.point else math.inf)
            if prices[0].point is not None:
                found.append((share, prices))
    while len(found) > 1 and _repeats(found[0][1], found[1][1]):
        del found[0]
    return dict(found)


def _repeats(coarse: Sequence[Price], fine: Sequence[Price]) -> bool:
    """The finer accuracy has the same winner at the same cost, and is still too coarse to tell the others apart."""
    return coarse[0].curve is fine[0].curve and all(price.bound == "≤" or price.curve.direct for price in fine)


def _name(price: Price) -> str:
    notes = [HINDSIGHT] * price.curve.hindsight + (caveats(price.point) if price.point else [])
    return annotated(price.curve.method, notes)


def _lead(prices: Sequence[Price]) -> str:
    if tied := [price.curve.method for price in leaders(prices, "seconds")[1:]]:
        return f"no clear winner: tied with {listed(tied, _TIED_NAMES_ROOM)}"
    best, *others = (amount(price, "seconds") for price in prices)
    if others and math.isnan(best.margin):
        return "no clear winner: one run gives no interval"
    if not others or prices[1].point is None:
        return "no other method got there"
    return f"{ratio(others[0], best)}× over {prices[1].curve.method}"
