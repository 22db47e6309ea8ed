"""What the theory's study kinds share: one summary table, with a row for each measured point."""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from langbench.plugin import Array, Case, Interval, Problem, Study, StudyKind, power_fit

if TYPE_CHECKING:
    import pandas as pd

NAMES = ["problem", "family", "model", "prior", "n", "p"]
NUMBERS = ["at", "measured", "low", "high", "bound", "expected"]
NEEDS_TRUTH = "it needs the true parameter, which a data file lacks. Give the problem `n` in place of `data`."


@dataclass(frozen=True)
class Claim:
    """A measurement beside what the theory says of it. NaN where the theory says nothing."""

    quantity: str
    at: float
    measured: Interval
    bound: float = math.nan
    expected: float = math.nan
    method: str | None = None
    start: str | None = None


class Theory(StudyKind):
    """A kind whose rows come down to claims, problem by problem."""

    needs_models = True
    uses_seconds = False
    fitted: ClassVar[tuple[str, ...]] = ()
    """The quantities whose powers of n and p go in the table `rates`."""
    keys: ClassVar[tuple[str, ...]] = ()
    """The columns, beside `quantity`, that tell one curve over n and p from another."""

    @classmethod
    @abstractmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterable[Claim]:
        """Derive the claims from one problem's successful rows, by task. A task with no such rows is absent."""

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        import pandas as pd

        records = []
        for label, own in rows[rows["status"] == "ok"].groupby("problem", sort=False):
            names = own.iloc[0].to_dict() | {"family": re.sub(r", [np]=\d+(?=,| \(|$)", "", str(label))}
            for claim in cls.claims({str(task): part for task, part in own.groupby("task")}):
                value = claim.measured
                records.append(names | vars(claim) | {"measured": value.value, "low": value.low, "high": value.high})
        columns = [*NAMES, *(key for key in cls.keys if key not in NUMBERS), "quantity", *NUMBERS]
        summary = pd.DataFrame(records, columns=columns).astype(dict.fromkeys(NUMBERS, float))
        keys = ["family", "model", "prior", *cls.keys, "quantity"]
        rates = pd.DataFrame(
            _powers(summary[summary["quantity"].isin(cls.fitted)], keys),
            columns=[*keys, "against", "n", "p", "power", "power_low", "power_high", "expected", "bound"],
        )
        runs = rows.drop(columns=["names", "traceback"], errors="ignore")
        return {"runs": runs, "summary": summary, "rates": rates.astype({"n": "Int64", "p": "Int64"})}


def _powers(summary: pd.DataFrame, keys: list[str]) -> Iterator[dict[str, Any]]:
    """The power of n at each p, and of p at each n, beside those of the expected value and the bound."""
    for against, held in ("np", "pn"):
        for values, curve in summary[summary["measured"] > 0].groupby([*keys, held], sort=False):
            if curve[against].nunique() > 1:
                errors = [Interval(*ends).log_error for ends in curve[["measured", "low", "high"]].to_numpy()]
                fit = power_fit(curve[against], curve["measured"], errors)
                theory = {
                    key: power_fit(curve[against], curve[key]).value if (curve[key] > 0).all() else math.nan
                    for key in ("expected", "bound")
                }
                yield dict(zip([*keys, held], values, strict=True)) | {
                    "against": against,
                    "power": fit.value,
                    "power_low": fit.low,
                    "power_high": fit.high,
                    **theory,
                }


def datasets(study: Study, problem: Problem) -> range:
    """Choose the data sets to average over: the problem's `datasets`, or else the study's `replicates`."""
    return range(1 if problem.theta is None else problem.datasets if problem.datasets > 1 else study.replicates)


def skipped(task: str, problem: Problem, reason: str) -> Case:
    """A row that says why a quantity is missing."""
    return Case(task, problem, misfit=reason)


def deterministic(value: float, error: float = 0.0) -> Interval:
    """A value without sampling noise."""
    return Interval(value, value - error, value + error)


def stacked(column: Iterable[Any]) -> Array:
    """A column of lists, a run to a row."""
    return np.array(list(column), dtype=float)
