"""Which method is cheapest at which accuracy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from langbench.plugin import Table
from langbench_standard.studies.cost.caveats import annotated, caveats, mixed_cpus
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.points import REFERENCE_MARGIN
from langbench_standard.studies.wording import duration, listed, percent, short

ACCURACIES = [digit * 10.0**-power for power in range(1, 10) for digit in (3, 1)]
"""The accuracies are shares of the posterior's sd."""
HINDSIGHT = "step chosen in hindsight"
_TIED_NAMES_ROOM = 40


def winners(problem: str, curves: Sequence[Curve], unit: str) -> Table | str:
    """A row for each accuracy that some method reached."""
    if not any(curve.ranked for curve in curves):
        return f"{problem}: no method can be ranked."
    rows = [_row(share, prices) for share, prices in prices_by_accuracy(curves)]
    if not rows:
        return f"{problem}: no method reached an accuracy that can be ranked. Try larger budgets."
    columns = [f"RMSE / {unit}", "Cheapest", "Time", "Gradients", "Lead"]
    return Table(problem + mixed_cpus(curves), columns, rows, scale_note(curves, unit), f"cheapest:{problem}")


def scale_note(curves: Sequence[Curve], unit: str) -> str:
    """A sentence that gives the number by which this problem's errors are divided."""
    return next((f"Here {unit} = {short(point.scale, 4)}." for curve in curves for point in curve.ranked), "")


def best_first(problems: Iterable[Sequence[Curve]]) -> list[str]:
    """The methods by how near the front they come, over all problems. The finest accuracy counts most."""
    scores: dict[str, float] = defaultdict(float)
    for curves in problems:
        for curve in curves:
            scores[curve.method] += 0
        for coarser, (_, prices) in enumerate(reversed(prices_by_accuracy(curves))):
            for rank, price in enumerate(prices, 1):
                scores[price.curve.method] += bool(price.point) / rank**2 * (1 if coarser else 3)
    return sorted(scores, key=lambda method: -scores[method])


def prices_by_accuracy(curves: Sequence[Curve], currency: Currency = "seconds") -> list[tuple[float, list[Price]]]:
    """Every method's price, cheapest first, at each accuracy that the budgets and the reference can tell about."""
    if not (ranked := [curve for curve in curves if curve.ranked]):
        return []
    points = [point for curve in ranked for point in curve.ranked]
    scale, floor = points[0].scale, REFERENCE_MARGIN * max(point.reference_error for point in points)
    finest = min((point.rmse for point in points if not point.limited), default=scale / 10) / 3
    found: list[tuple[float, list[Price]]] = []
    for share in ACCURACIES:
        if share * scale >= floor and (share * scale >= finest or not found):
            prices = [curve.price(share * scale) for curve in ranked]
            prices.sort(key=lambda price: price.cost(currency).value)
            if prices[0].point is not None:
                found.append((share, prices))
    while len(found) > 1 and _repeats(found[0][1], found[1][1]):
        del found[0]
    return found


def _repeats(coarse: Sequence[Price], fine: Sequence[Price]) -> bool:
    """The finer accuracy has the same winner at the same cost, and is still too coarse to tell the others apart."""
    return coarse[0].curve is fine[0].curve and all(price.at_most or price.curve.direct for price in fine)


def tied_with_first(prices: Sequence[Price], currency: Currency = "seconds") -> list[Price]:
    """The other methods that may be as cheap as the first.

    One that needed only the smallest budget might do with less, and so ties with any method that was given a budget
    to spend. Against a method that ends by itself it is taken as it was tried.
    """
    best, *others = prices
    most = best.cost(currency).high
    return [other for other in others if other.cost(currency).low <= most or (other.at_most and not best.curve.direct)]


def notes(price: Price) -> list[str]:
    """What to put beside the method's name wherever this price is shown."""
    return [HINDSIGHT] * price.curve.hindsight + (caveats(price.point) if price.point else [])


def _row(share: float, prices: Sequence[Price]) -> list[str]:
    best = prices[0]
    seconds, gradients = ("≤ " * best.at_most + cost for cost in (duration(best.seconds), short(best.gradients)))
    return [percent(share), annotated(best.curve.method, notes(best)), seconds, gradients, _lead(prices)]


def _lead(prices: Sequence[Price]) -> str:
    best, *others = prices
    if tied := tied_with_first(prices):
        return f"no clear winner: tied with {listed([price.curve.method for price in tied], _TIED_NAMES_ROOM)}"
    if not others or others[0].point is None:
        return "no other method got there"
    second = others[0]
    return f"{'≤ ' * second.at_most}{short(second.seconds.value / best.seconds.value, 2)}× over {second.curve.method}"
