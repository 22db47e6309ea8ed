"""How the gradients for an accuracy grow with p, over problems that differ in nothing else."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langbench.plugin import Axis, Figure, Interval, Panel, Series, Table, power_fit
from langbench_standard.studies.cost.by_accuracy import ACCURACIES
from langbench_standard.studies.cost.caveats import details
from langbench_standard.studies.cost.curves import Curve, Price, curves
from langbench_standard.studies.cost.points import REFERENCE_MARGIN
from langbench_standard.studies.wording import fitted, percent

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["family", "method", "accuracy", "power", "power_low", "power_high", "p_min", "p_max"]
_DIMENSION = re.compile(r"\(p=\d+\)|(?<=\()p=\d+, |, p=\d+")


@dataclass(frozen=True)
class Growth:
    """One method's price for one accuracy, at each p where its budgets lie on both sides of that."""

    family: str
    method: str
    accuracy: float
    prices: dict[int, Price]

    @property
    def power(self) -> Interval:
        work = [price.work for price in self.prices.values()]
        errors = [each.log_error if each.high < float("inf") else float("nan") for each in work]
        return power_fit(list(self.prices), [each.value for each in work], errors)


def scaling_table(summary: pd.DataFrame) -> pd.DataFrame | None:
    """The power in: gradients are proportional to p^power. None unless the study sweeps p."""
    import pandas as pd

    if not _families(summary):
        return None
    rows = [
        (each.family, each.method, each.accuracy, *vars(each.power).values(), min(each.prices), max(each.prices))
        for each in _growths(summary)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def scaling_items(summary: pd.DataFrame, unit: str) -> list[Figure | Table]:
    """The figure and the table for the page; nothing unless the study sweeps p."""
    if not (growths := list(_growths(summary))):
        return []
    panels: dict[str, list[Series]] = defaultdict(list)
    rows = []
    for growth in growths:
        panels[f"{growth.family}: {percent(growth.accuracy)} of the {unit}"].append(_series(growth))
        reach, power = f"{min(growth.prices):,} to {max(growth.prices):,}", fitted(*vars(growth.power).values())
        rows.append([growth.family, percent(growth.accuracy), growth.method, reach, power])
    caption = (
        "The gradients that reach each accuracy, interpolated between budgets. A p is left out where the smallest "
        "budget was already enough or the largest was not."
    )
    x, y = Axis("p", log=True), Axis("gradients", log=True)
    drawn = [Panel(title, series) for title, series in panels.items()]
    columns = ["Problems", f"RMSE / {unit}", "Method", "p", "Power of p"]
    return [
        Figure("scaling", "Gradients against dimension", x, y, drawn, f"{caption} Bands are 95% intervals."),
        Table("The power of p in the gradients", columns, rows, "Brackets hold 95% intervals.", "scaling"),
    ]


def _series(growth: Growth) -> Series:
    prices = growth.prices.values()
    y, low, high = ([getattr(price.work, key) for price in prices] for key in ("value", "low", "high"))
    tips = [details(price.point) for price in prices if price.point]
    return Series(growth.method, list(growth.prices), y, low, high, details=tips)


def _growths(summary: pd.DataFrame) -> Iterator[Growth]:
    families = _families(summary)
    along = curves(summary) if families else {}
    for family, problems in families.items():
        methods: dict[str, dict[int, Curve]] = defaultdict(dict)
        for p, problem in sorted(problems.items()):
            for curve in along[problem]:
                methods[curve.method][p] = curve
        for accuracy in ACCURACIES:
            for method, by_p in methods.items():
                prices = {p: price for p, curve in by_p.items() if (price := _price(curve, accuracy))}
                if len(prices) > 1:
                    yield Growth(family, method, accuracy, prices)


def _price(curve: Curve, accuracy: float) -> Price | None:
    """None where the cost is only bounded, or the reference is too coarse to tell."""
    if not curve.ranked or accuracy * curve.ranked[0].scale < REFERENCE_MARGIN * curve.ranked[0].reference_error:
        return None
    price = curve.price(accuracy * curve.ranked[0].scale)
    return price if not price.bound and price.work.value > 0 else None


def _families(summary: pd.DataFrame) -> dict[str, dict[int, str]]:
    """The problems of each family, by p. Those that the tables cannot tell apart, as by theta, pair off in order."""
    problems = summary[["problem", "model", "prior", "n", "p"]].drop_duplicates("problem")
    found: dict[str, dict[int, str]] = defaultdict(dict)
    seen: Counter[tuple[str, int]] = Counter()
    for problem, model, prior, n, p in problems.itertuples(index=False, name=None):
        name = _DIMENSION.sub("", str(model)) + f", {prior} prior" * (prior != "none") + f", n={n}" * bool(n)
        seen[name, p] += 1
        found[name + f" ({seen[name, p]})" * (seen[name, p] > 1)][p] = problem
    return {name: by_p for name, by_p in found.items() if len(by_p) > 1}
