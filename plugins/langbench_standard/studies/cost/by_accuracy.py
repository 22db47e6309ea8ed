"""The verdict of a study with no baseline: which method is cheapest at which accuracy."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from langbench.plugin import Cell, Interval, Table
from langbench_standard.studies.cost.caveats import (
    HINDSIGHT,
    NO_DRAWS,
    annotated,
    caveats,
    mixed_cpus,
    run_notes,
    spread_notes,
)
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.grid import MOST_COLUMNS, headings, key, unjudged
from langbench_standard.studies.cost.points import REFERENCE_MARGIN
from langbench_standard.studies.cost.ranking import Amount, amount, leaders, ratio
from langbench_standard.studies.wording import bracketed, duration, listed, percent, short

ACCURACIES = [digit * 10.0**-power for power in range(1, 10) for digit in (3, 1)]
"""The accuracies are shares of the posterior's sd."""
_TIED_NAMES_ROOM = 40
_UNSHADED = 10
"""In the grid, a method this many times slower than the fastest is neither blue nor red."""


def verdict(problems: Mapping[str, Sequence[Curve]], unit: str, meaning: str) -> list[str | Table]:
    """Who wins, the grid of all methods, and each problem's winners."""
    if not problems:
        return ["No run is stored yet."]
    found = {problem: _prices(curves, "seconds") for problem, curves in problems.items()}
    tables = [winners(problem, curves, unit) for problem, curves in problems.items()]
    if not (found := {problem: each for problem, each in found.items() if each}):
        return tables
    first = next(iter(found.values()))
    sentences = _on_one(first, unit) if len(problems) == 1 else _on_several(found, len(problems), unit)
    unsolved = [problem for problem in problems if problem not in found]
    return [
        " ".join([*sentences, _beyond(problems, found, unsolved)]),
        _grid(problems, found, unit),
        f"Below is the fastest method at each accuracy ({meaning}). Brackets hold 95% intervals, and methods are tied "
        "if noise could explain their difference.",
        *tables,
    ]


def _on_one(found: Mapping[float, Sequence[Price]], unit: str) -> Iterator[str]:
    """The winner at the finest accuracy; and at the finest other one where it has a rival, or another method wins."""
    (finest, prices), *coarser = reversed(list(found.items()))
    took = f"{prices[0].bound} {duration(Interval(prices[0].seconds.value))}".strip()
    error = f"an error of {percent(finest)} of the {unit}"
    yield f"{_name(prices[0])} is the fastest to {error}, in {took}{_margin(prices)}."
    for share, others in coarser:
        same = others[0].curve is prices[0].curve
        if not same or (_contested(others) and not _contested(prices)):
            who = "it is also" if same else f"{_name(others[0])} is"
            yield f"To {percent(share)}, {who} the fastest{_margin(others)}."
            return


def _on_several(found: Mapping[str, Mapping[float, Sequence[Price]]], problems: int, unit: str) -> Iterator[str]:
    """A problem is judged at the finest accuracy that two methods reach: chance often decides who gets to the next."""
    shares = {
        problem: min((share for share in each if _contested(each[share])), default=min(each))
        for problem, each in found.items()
    }
    judged = {problem: found[problem][share] for problem, share in shares.items()}
    wins = Counter(price.curve.method for prices in judged.values() for price in leaders(prices, "seconds"))
    ((method, count),) = wins.most_common(1)
    won = {problem: prices for problem, prices in judged.items() if prices[0].curve.method == method}
    errors = " to ".join(dict.fromkeys(percent(pick(shares.values())) for pick in (min, max)))
    name = _name(next(iter(won.values()))[0]) if won else method
    where = f"on {count} of {problems} problems, at errors of {errors} of the {unit}"
    yield f"{name} is the fastest, or tied with it, {where}."
    if won:
        widest = max(won, key=lambda problem: _speed_up(won[problem]).value if _contested(won[problem]) else 0)
        yield f"It leads on {widest}{_margin(won[widest])}."


def _beyond(
    problems: Mapping[str, Sequence[Curve]], found: Mapping[str, Mapping[float, object]], unsolved: Sequence[str]
) -> str:
    """Where nothing works."""
    if unsolved:
        return f"Nothing can be ranked on {listed(unsolved, joint='or')}."
    finest = min(min(each) for each in found.values())
    finer = next((share for share in ACCURACIES if share < finest), 0.0)
    if not finer or all(finer * _scale(curves) < _floor(curves) for curves in problems.values()):
        return "No finer accuracy can be judged."
    return f"No method reaches {percent(finer)}."


def _contested(prices: Sequence[Price]) -> bool:
    return len(prices) > 1 and prices[1].point is not None


def _speed_up(prices: Sequence[Price]) -> Amount:
    return ratio(amount(prices[1], "seconds"), amount(prices[0], "seconds"))


def _margin(prices: Sequence[Price]) -> str:
    """The end of a sentence that names the winner."""
    if len(leaders(prices, "seconds")) > 1 or math.isnan(amount(prices[0], "seconds").margin):
        return f", with {_lead(prices)}" * (len(prices) > 1)
    if not _contested(prices):
        return ", and no other method gets there" * (len(prices) > 1)
    return f": {prices[1].curve.method} takes {_speed_up(prices)} times as long"


def _grid(
    problems: Mapping[str, Sequence[Curve]], found: Mapping[str, Mapping[float, Sequence[Price]]], unit: str
) -> Table:
    """Each problem has as many of its finest accuracies as fit."""
    most = max(MOST_COLUMNS // len(found), 1)
    columns = [(problem, share, each[share]) for problem, each in found.items() for share in list(each)[-most:]]
    curves = {(curve.problem, curve.method): curve for along in problems.values() for curve in along}
    rows: list[list[str | Cell]] = []
    for method in best_first(problems.values()):
        own = [curve for (_, name), curve in curves.items() if name == method]
        notes = {
            HINDSIGHT: any(curve.hindsight for curve in own),
            NO_DRAWS: not all(point.gives_draws for curve in own for point in curve.points),
        }
        cells = [_cell(curves.get((problem, method)), share, prices) for problem, share, prices in columns]
        rows.append([annotated(method, [note for note, applies in notes.items() if applies]), *cells])
    fastest = [prices[0].bound + short(1e3 * prices[0].seconds.value, 2) for *_, prices in columns]
    names, explained = headings(list(problems))
    several = len(problems) > 1
    return Table(
        f"The time to each RMSE / {unit}, relative to the fastest method's{mixed_cpus(list(curves.values()))}",
        ["Method", *(f"{names[problem]}: " * several + percent(share) for problem, share, _ in columns)],
        [*rows, ["(milliseconds of the fastest)", *fastest]],
        f"{explained}{key(rows, 'the fastest')}",
        "grid",
    )


def _cell(curve: Curve | None, share: float, prices: Sequence[Price]) -> Cell | str:
    if curve is None:
        return ""
    price = next((each for each in prices if each.curve is curve), None)
    if price is None or price.point is None:
        last = curve.points[-1]
        biased = last.bias > share * last.scale
        word = "not ranked" if last.trivial else unjudged(last, last.rmse) or ("biased" if biased else "never")
        return Cell(word, math.inf, _anchor(curve))
    slower = Amount(1.0) if price is prices[0] else ratio(amount(price, "seconds"), amount(prices[0], "seconds"))
    last = curve.ranked[-1]
    doubted = last.interpreted or price.point.limited or spread_notes(last) or run_notes(last)
    text = slower.bound + short(slower.value, 2) + "*" * (price in leaders(prices, "seconds")) + "†" * bool(doubted)
    return Cell(text, slower.value / _UNSHADED, _anchor(curve))


def _anchor(curve: Curve) -> str:
    return f"largest-budget:{curve.problem}:{curve.method}"


def winners(problem: str, curves: Sequence[Curve], unit: str) -> Table | str:
    """A row for each accuracy that some method reached."""
    if not any(curve.ranked for curve in curves):
        return f"{problem}: no method can be ranked."
    rows = []
    for share, prices in _prices(curves, "seconds").items():
        best = prices[0]
        spent = (f"{best.bound} {cost}".strip() for cost in (duration(best.seconds), short(best.work.value)))
        rows.append([percent(share), _name(best), *spent, _lead(prices)])
    if not rows:
        return f"{problem}: no method reached an accuracy that can be ranked. Try larger budgets."
    columns = [f"RMSE / {unit}", "Cheapest", "Time", "Gradients", "Lead"]
    caption = f"Here {unit} = {short(_scale(curves), 4)}."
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
    rows: list[list[str | Cell]] = []
    for curve in sorted(curves, key=lambda curve: curve.ranked[-1].rmse if curve.ranked else math.inf):
        point = (curve.ranked or curve.points)[-1]
        remarks = [note for note in caveats(point) if not note.startswith("spread")]
        lost = (each for each in reversed(curve.points) if each is not point and each.status != "ok")
        remarks += [point.message] * bool(point.message)
        remarks += [f"{each.status} at a budget of {each.budget:,}: {each.message}" for each in islice(lost, 1)]
        spent = [short(point.gradients), duration(Interval(point.seconds))]
        error = bracketed(point.relative_error.times(100), "%")
        exponent = "stalls" if curve.stalled and not curve.direct else bracketed(curve.exponent)
        bias = f"{short(100 * point.bias / point.scale, 2)}%" if point.bias > 0 and point.scale > 0 else ""
        name, linked = Cell(curve.method, anchor=_anchor(curve)), Cell(error, link=f"error-seconds:{problem}")
        rows.append([name, *spent, linked, bias, exponent, short(point.spread, 2), "; ".join(remarks)])
    return Table(
        f"{problem}: each method at its largest budget{mixed_cpus(curves)}",
        ["Method", "Gradients", "Time", f"RMSE / {unit}", "Bias", "Exponent", "Spread", "Remarks"],
        rows,
        name=f"largest-budget:{problem}",
    )


def _prices(curves: Sequence[Curve], currency: Currency) -> dict[float, list[Price]]:
    """Every method's price, cheapest first, at each accuracy that the budgets and the reference can tell about."""
    if not (ranked := [curve for curve in curves if curve.ranked]):
        return {}
    points = [point for curve in ranked for point in curve.ranked]
    scale, floor = _scale(ranked), _floor(ranked)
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


def _scale(curves: Sequence[Curve]) -> float:
    return next(point.scale for curve in curves for point in curve.ranked)


def _floor(curves: Sequence[Curve]) -> float:
    """The least error that the reference can judge."""
    return REFERENCE_MARGIN * max(point.reference_error for curve in curves for point in curve.ranked)


def _repeats(coarse: Sequence[Price], fine: Sequence[Price]) -> bool:
    """The finer accuracy has the same winner at the same cost, and is still too coarse to tell the others apart."""
    return coarse[0].curve is fine[0].curve and all(price.bound == "≤" or price.curve.direct for price in fine)


def _name(price: Price) -> str:
    notes = [HINDSIGHT] * price.curve.hindsight + (caveats(price.point) if price.point else [])
    return annotated(price.curve.method, notes)


def _lead(prices: Sequence[Price]) -> str:
    if tied := [price.curve.method for price in leaders(prices, "seconds")[1:]]:
        return f"no clear winner: tied with {listed(tied, _TIED_NAMES_ROOM)}"
    if len(prices) > 1 and math.isnan(amount(prices[0], "seconds").margin):
        return "no clear winner: one run gives no interval"
    if not _contested(prices):
        return "no other method got there"
    return f"{_speed_up(prices)}× over {prices[1].curve.method}"
