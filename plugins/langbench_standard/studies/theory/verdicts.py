"""What the measurements say of the theory's statements, as sentences and tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from langbench.plugin import Section, Table
from langbench_standard.studies.theory.display import TITLES
from langbench_standard.studies.theory.judging import INAPPLICABLE, YES, Statement, bounded, judge
from langbench_standard.studies.wording import listed, short

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["Evidence", "Holds?", "Bound / measured", "Measured / expected"]
_RANGES = "Ranges run over all points; the last, over those whose 95% interval spans less than a factor of 3."
_NONE = "–"
_NAMES_ROOM = 160


def verdict(
    summary: pd.DataFrame, statements: Mapping[str, Statement], symbols: str, kind: str = ""
) -> list[str | Table]:
    """The answer in a sentence, then a row for each statement over all the problems. `symbols` explains them."""
    rows, failing, tested = [], [], False
    for quantity, statement in statements.items():
        if (points := summary[summary["quantity"] == quantity]).empty:
            rows.append([statement.text, "it was not measured on these problems", INAPPLICABLE, _NONE, _NONE])
            continue
        rows.append([statement.text, *_cells(points, statement)])
        judgement = judge(points, statement)
        tested |= judgement.answer == YES
        if problems := [f"“{name}”" for name in judgement.failing]:
            failing.append(f"The claim “{statement.text}” fails on {listed(problems, _NAMES_ROOM)}.")
    sentence = " ".join(failing) or ("No bound fails, nor any other claim." if tested else "No claim could be decided.")
    return [sentence, Table("Claims", ["Claim", *_COLUMNS], rows, f"{symbols} {_RANGES}", f"claims:{kind}")]


def by_problem(summary: pd.DataFrame, statements: Mapping[str, Statement]) -> Section:
    """A table for each family of problems, with a row for every quantity in `summary`."""
    tables = []
    for family, own in summary.groupby("family", sort=False):
        rows = [
            [TITLES[str(name)], _span(points["measured"]), *_cells(points, statements.get(str(name)))]
            for name, points in own.groupby("quantity", sort=False)
        ]
        tables.append(Table(str(family), ["Quantity", "Measured", *_COLUMNS], rows))
    return Section("Problem by problem", tables)


def _cells(points: pd.DataFrame, statement: Statement | None) -> list[str]:
    seen = bounded(points, statement or Statement(""))[lambda inside: inside["measured"] > 0]
    sharp = points[(points["high"] < 3 * points["low"]) & (points["expected"] > 0)]
    ratios = [_span(seen["bound"] / seen["measured"]), _span(sharp["measured"] / sharp["expected"])]
    if statement is None:
        return ["no claim is made", INAPPLICABLE, *ratios]
    judgement = judge(points, statement)
    return [judgement.evidence, judgement.answer, *ratios]


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(short, (values.min(), values.max())))) if values.count() else _NONE


def powers(rates: pd.DataFrame) -> Iterator[Table]:
    """A table for each quantity: its power of n at the largest p, and of p at the largest n, beside the bound's."""
    for quantity, own in rates.groupby("quantity", sort=False):
        families = list(own.groupby("family", sort=False))
        columns = {"Problem": [str(family) for family, _ in families]}
        for against in "np":
            if len(fitted := own[own["against"] == against]):
                columns[f"Power of {against} (95%)"] = [power(fits, against) or _NONE for _, fits in families]
            if fitted["bound"].notna().any():
                bounds = (_last_fit(fits, against).get("bound") for _, fits in families)
                columns[f"The bound's power of {against}"] = [_two_places(bound) for bound in bounds]
        rows = list(zip(*columns.values(), strict=True))
        yield Table(f"Scaling: {TITLES[str(quantity)]}", list(columns), rows, name=f"powers:{quantity}")


def power(rates: pd.DataFrame, against: str) -> str:
    """The power of n or p, where the other is largest; nothing if there is no such fit."""
    if not (fit := _last_fit(rates, against)):
        return ""
    held = "p" if against == "n" else "n"
    value, low, high = (f"{fit[key]:z.2f}" for key in ("power", "power_low", "power_high"))
    return f"{value}{f' ({low} to {high})' * (low != high)} at {held}={fit[held]}"


def _last_fit(rates: pd.DataFrame, against: str) -> dict[Any, Any]:
    fits = rates[rates["against"] == against].sort_values("p" if against == "n" else "n").to_dict("records")
    return fits[-1] if fits else {}


def _two_places(value: float | None) -> str:
    return _NONE if value is None or math.isnan(value) else f"{value:z.2f}"
