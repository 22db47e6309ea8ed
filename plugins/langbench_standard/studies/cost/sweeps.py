"""Methods, or problems, that differ in only one number."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from langbench.plugin import Axis, Figure, Interval, Mark, Panel, Series
from langbench_standard.studies.cost.caveats import details
from langbench_standard.studies.cost.curves import Curve
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.wording import listed, short

_NUMBER = re.compile(r"\b(\w+)\s*=\s*([-+]?\.?\d[\d.]*(?:e[-+]?\d+)?)(?=\s*(?:[,)]|$))")
_BEST, _TUNED = "best, chosen in hindsight", "own tuning"
_LOG_SPAN = 5
"""A parameter whose values are positive, and span at least this factor, gets a logarithmic axis."""

Error = Callable[[Point], Interval]


def sweeps(expressions: Iterable[str]) -> dict[tuple[str, str], dict[float, str]]:
    """Those that differ in one number, by its rising value; under its name, and the expression that leaves it out."""
    found: dict[tuple[str, str, int], dict[float, str]] = defaultdict(dict)
    for expression in expressions:
        for position, number in enumerate(_NUMBER.finditer(expression)):
            rest = expression[: number.start()] + expression[number.end() :]
            for debris, clean in (("(, ", "("), (", , ", ", "), (", )", ")"), ("()", "")):
                rest = rest.replace(debris, clean)
            found[number[1], rest.strip(", "), position][float(number[2])] = expression
    return {key[:2]: dict(sorted(values.items())) for key, values in found.items() if len(values) > 1}


def swept_steps(expressions: Iterable[str]) -> set[str]:
    """Those of these methods that differ from another only in their fixed step."""
    return {each for (name, _), steps in sweeps(expressions).items() if name == "step" for each in steps.values()}


def sweep_items(
    problems: Mapping[str, Sequence[Curve]], spelled: Mapping[str, str], error: Error, axis: Axis
) -> Iterator[Figure | str]:
    """The best values and a figure, for each swept parameter. `spelled` gives a problem's label by its parameters."""
    panels: dict[str, list[Panel]] = {"step": []}
    for problem, curves in problems.items():
        # The canonical name leaves out a parameter that is at its default, and the written one does not.
        by_name = {curve.written or curve.expression: curve for curve in curves}
        for (name, rest), members in sweeps(by_name).items():
            family = {value: by_name[member] for value, member in members.items()}
            tuned = [point for curve in curves if name == "step" and curve.expression == rest for point in curve.ranked]
            panels.setdefault(name, []).append(Panel(f"{problem}: {rest}", list(_by_budget(family, tuned, error))))
    for (name, rest), members in sweeps(text for text in spelled if spelled[text] in problems).items():
        along = {value: problems[spelled[member]] for value, member in members.items()}
        panels.setdefault(name, []).append(Panel(f"{rest}, at the largest budget", list(_by_method(along, error))))
    for name, drawn in panels.items():
        values = [value for panel in drawn for series in panel.series for value in series.x] or [0]
        yield from filter(None, (_best_values(name, panel) for panel in drawn))
        yield Figure(
            f"{name}-sweep",
            f"Error against {'the step' if name == 'step' else name}",
            Axis(name, log=name == "step" or max(values) >= _LOG_SPAN * min(values) > 0),
            axis,
            drawn,
            "A method's best value is picked with the reference in hand, and the search for it is not charged.",
        )


def _best_values(name: str, panel: Panel) -> str:
    marks = [(series.name, mark) for series in panel.series for mark in series.marks]
    best = [f"{mark.x:g} at {budget}" for budget, mark in marks if mark.label == _BEST]
    tuned = [short(mark.x, 2) for _, mark in marks if mark.label == _TUNED and mark.x > 0]
    own = f" Its own tuning takes {listed(tuned)}." * bool(tuned)
    return f"{panel.title}: the best {name} is {listed(best)}.{own}" * bool(best)


def _by_budget(family: Mapping[float, Curve], tuned: Sequence[Point], error: Error) -> Iterator[Series]:
    for budget in sorted({point.budget for curve in family.values() for point in curve.points}):
        points = {value: point for value, curve in family.items() for point in curve.points if point.budget == budget}
        known = {value: error(point).value for value, point in points.items() if not math.isnan(error(point).value)}
        marks = [Mark(_BEST, x, y) for x, y in known.items() if y == min(known.values())]
        marks += [Mark(_TUNED, own.step, error(own).value, details(own)) for own in tuned if own.budget == budget]
        yield _series(f"budget {budget:,}", points, error, marks)


def _by_method(along: Mapping[float, Sequence[Curve]], error: Error) -> Iterator[Series]:
    last: dict[str, dict[float, Point]] = defaultdict(dict)
    for value, curves in along.items():
        for curve in curves:
            last[curve.method][value] = curve.points[-1]
    return (_series(method, points, error, []) for method, points in last.items())


def _series(name: str, points: Mapping[float, Point], error: Error, marks: list[Mark]) -> Series:
    y, low, high = ([getattr(error(point), end) for point in points.values()] for end in ("value", "low", "high"))
    lost = [Mark("diverged", value) for value, point in points.items() if point.status == "diverged"]
    return Series(name, list(points), y, low, high, marks=lost + marks, details=list(map(details, points.values())))
