"""Methods that differ only in their fixed step."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from langbench.plugin import Mark, Panel, Series
from langbench_standard.studies.cost.caveats import details
from langbench_standard.studies.cost.curves import Curve

_STEP = re.compile(r"\bstep=([-+.\de]+)")


def families(curves: Sequence[Curve]) -> dict[str, dict[float, Curve]]:
    """Under the name of the method that tunes its own step, the curves of two or more fixed steps, by rising step."""
    by_name = {curve.expression: curve for curve in curves}
    return {tuned: {step: by_name[name] for step, name in steps.items()} for tuned, steps in _sweeps(by_name).items()}


def swept(expressions: Iterable[str]) -> set[str]:
    """Those of these methods that differ from another only in their fixed step."""
    return {name for steps in _sweeps(expressions).values() for name in steps.values()}


def _sweeps(expressions: Iterable[str]) -> dict[str, dict[float, str]]:
    found: dict[str, dict[float, str]] = {}
    for name in expressions:
        if step := _STEP.search(name):
            tuned = _STEP.sub("", name, count=1)
            for debris, clean in (("(, ", "("), (", , ", ", "), (", )", ")"), ("()", "")):
                tuned = tuned.replace(debris, clean)
            found.setdefault(tuned, {})[float(step[1])] = name
    return {tuned: dict(sorted(steps.items())) for tuned, steps in found.items() if len(steps) > 1}


def sweep_panels(problem: str, curves: Sequence[Curve]) -> Iterator[Panel]:
    """For each family, error against step at each budget."""
    for tuned, steps in families(curves).items():
        own = [point for curve in curves if curve.expression == tuned for point in curve.ranked]
        series = []
        for budget in sorted({point.budget for curve in steps.values() for point in curve.points}):
            points = {step: p for step, curve in steps.items() for p in curve.points if p.budget == budget}
            errors = {step: point.rmse / point.scale for step, point in points.items() if point.ranked}
            marks = [Mark("diverged", step) for step, point in points.items() if point.status == "diverged"]
            marks += [Mark("best, chosen in hindsight", x, y) for x, y in errors.items() if y == min(errors.values())]
            marks += [Mark("own tuning", p.step, p.rmse / p.scale, details(p)) for p in own if p.budget == budget]
            series.append(
                Series(
                    f"budget {budget:,}",
                    list(points),
                    [errors.get(step, math.nan) for step in points],
                    [point.rmse_low / point.scale for point in points.values()],
                    [point.rmse_high / point.scale for point in points.values()],
                    marks=marks,
                    details=[details(point) for point in points.values()],
                )
            )
        yield Panel(f"{problem}: {tuned}", series)
