"""The study kind `total_cost`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from langbench.plugin import (
    Axis,
    Case,
    Figure,
    Findings,
    InputError,
    Interval,
    Positive,
    Section,
    Study,
    Table,
    Trial,
    mean_interval,
)
from langbench_standard.observables import Mean
from langbench_standard.samplers.mode import Mode
from langbench_standard.studies.cost.runs import methods
from langbench_standard.studies.theory.budget_search import costs_to_reach, search_budgets
from langbench_standard.studies.theory.claims import Claim, Theory, skipped
from langbench_standard.studies.theory.constants import why_no_accuracy
from langbench_standard.studies.theory.display import along, figure, rows_of
from langbench_standard.studies.theory.judging import INAPPLICABLE, NO, YES
from langbench_standard.studies.theory.verdicts import power
from langbench_standard.studies.wording import bracketed, duration, listed, mixed_cpus, short

if TYPE_CHECKING:
    import pandas as pd


class TotalCost(Theory):
    """What each method pays to reach the statistical accuracy, and how that grows with n and p."""

    name = "total_cost"
    uses_seconds = True
    fitted = ("gradients", "terms", "seconds")
    keys = ("method", "start", "at")

    schemes: tuple[str, ...] = ()
    estimators: Annotated[tuple[str, ...], Field(min_length=1)] = ("cesaro",)
    samplers: tuple[str, ...] = ()
    starts: Annotated[tuple[Literal["mode", "zero"], ...], Field(min_length=1)] = ("mode", "zero")
    accuracy: Literal["statistical", "sd"] = "statistical"
    """sqrt(p C_U log n / n), or the root of the posterior's total variance, which every model has."""
    fractions: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1.0,)
    """The errors to reach, as shares of the accuracy."""
    most_gradients: Annotated[int, Field(ge=1, le=10**12)] = 10_000
    """The largest budget that is tried."""

    def cases(self, study: Study) -> Iterator[Case]:
        if study.replicates < 2:
            raise InputError("a total_cost study needs `replicates` of at least 2, to tell when an accuracy is reached")
        contenders = methods(study, self.schemes, self.estimators, self.samplers)
        settings = {
            "accuracy": self.accuracy,
            "fractions": sorted(set(self.fractions), reverse=True),
            "most_gradients": self.most_gradients,
            "repeats": study.replicates,
        }
        work = min(self.most_gradients, 10 / min(*self.fractions, 1e3) / min(*self.fractions, 1e3)) * study.replicates
        for problem in study.problems:
            if self.accuracy == "statistical" and (reason := why_no_accuracy(problem)):
                yield skipped("total cost", problem, f'{reason} Use accuracy = "sd".')
                continue
            for dataset in range(problem.datasets):
                for method in contenders:
                    case = method.case(problem, dataset, budget=1, start="mode", target=Mean(), replicates=1)
                    for start in self.starts[: None if method.estimator else 1]:
                        yield replace(case, settings=settings | {"start": start}, work=work)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        return search_budgets(trial)

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        for _, own in done["run"].groupby(["method", "start"], sort=False):
            rows = own.to_dict("records")
            row = rows[0]
            for fraction in row["fractions"]:
                gradients, seconds = map(
                    _geometric_mean, zip(*(costs_to_reach(each, fraction) for each in rows), strict=True)
                )
                costs = {"gradients": gradients, "terms": gradients.times(row["n"] * row["p"]), "seconds": seconds}
                for name, cost in costs.items():
                    yield Claim(name, fraction, cost, method=row["method"], start=row["start"])

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        summary, rates = tables["summary"], tables["rates"]
        costs = rows_of(summary, "gradients")
        missed = costs[costs["measured"].isna()]
        ranks = costs.groupby(["problem", "at"])["measured"].rank(na_option="bottom")
        return Findings(
            "The total cost of the posterior mean",
            [
                *_fewest_gradients(costs),
                *_discretisation(summary, rows),
                *_largest_problems(summary, rates[rates["quantity"] == "terms"]),
                "Costs cover the search for the mode, tuning and burn-in. The budget that suffices is found in "
                "hindsight, and that search is not charged. Powers are of gradients × n × p. Brackets hold 95% "
                "intervals.",
            ],
            [
                Section(name.title(), [_figure(summary, name, "n", "p"), _figure(summary, name, "p", "n")])
                for name in ("gradients", "seconds")
            ],
            [
                f"{own['method'].iloc[0]} from {own['start'].iloc[0]} did not reach {own['at'].iloc[0]:g} of the "
                f"accuracy on {len(own)} of the problems, such as {own['problem'].iloc[0]}. The powers leave those out."
                for _, own in missed.groupby(list(cls.keys), sort=False)
            ],
            best=ranks.groupby(costs["method"]).mean().sort_values(kind="stable").index.tolist(),
        )


def _fewest_gradients(costs: pd.DataFrame) -> Iterator[str]:
    """The answer in a sentence, for the largest problem and the finest accuracy."""
    if costs.empty:
        return
    problem = costs["problem"].loc[(costs["n"] * costs["p"]).idxmax()]
    own = costs[(costs["problem"] == problem) & (costs["at"] == costs["at"].min())]
    reached = own.dropna(subset="measured").sort_values("measured", kind="stable").to_dict("records")
    cheapest = [f"{row['method']} from {row['start']} needs {short(row['measured'], 2)}" for row in reached[:2]]
    answer = f"the fewest gradients are these: {listed(cheapest)}" if cheapest else "no budget was enough"
    yield f"To reach {costs['at'].min():g} × the accuracy on {problem}, {answer}."


def _discretisation(summary: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Table]:
    """The claim that discretisation dominates the cost fails wherever the mode alone is accurate enough."""
    names = rows.reindex(columns=["method", "scheme"]).astype("str")
    modes = names.loc[names["scheme"].str.lower() == Mode.name, "method"]
    cells = []
    for at, points in rows_of(summary, "gradients").groupby("at", sort=False):
        alone = points.loc[points["method"].isin(modes), "measured"]
        evidence = f"the mode alone reaches it on {alone.count()} of {len(alone)} problems"
        answer = [evidence, NO if alone.count() else YES] if len(alone) else ["`mode` was not run", INAPPLICABLE]
        cells.append([f"Discretisation dominates the cost of {at:g} × the accuracy", *answer])
    yield Table("Claims", ["Claim", "Evidence", "Holds?"], cells, name="claims:total_cost")


def _geometric_mean(costs: Sequence[Interval]) -> Interval:
    """The geometric mean over data sets. Its interval covers both their scatter and each one's own noise."""
    if len(costs) == 1:
        return costs[0]
    values, lows, highs = np.log([astuple(cost) for cost in costs]).T
    mean, root = mean_interval(values), math.sqrt(len(costs))
    low = np.minimum(mean.low, mean.value - (values - lows).mean() / root)
    high = np.maximum(mean.high, mean.value + (highs - values).mean() / root)
    return Interval(*np.exp([mean.value, low, high]))


def _figure(summary: pd.DataFrame, quantity: str, against: str, held: str) -> Figure:
    points = along(rows_of(summary, quantity), against)
    return figure(
        f"{quantity}-{against}",
        f"{quantity.title()} against {against}",
        points[points[held] == points.groupby("family")[held].transform("max")],
        (against, Axis(against, log=True)),
        Axis(quantity + mixed_cpus(points) * (quantity == "seconds"), log=True),
        f"At the largest {held}; the summary table has the whole grid. Bands are 95% intervals.",
        panel=f"{{at:g}} × accuracy from {{start}}, {held}={{{held}}}: {{family}}",
        series="{method}",
    )


def _largest_problems(summary: pd.DataFrame, rates: pd.DataFrame) -> Iterator[Table]:
    """For each family's largest problem and each accuracy, the methods with the fewest gradients first."""
    for family, own in summary.groupby("family", sort=False):
        problem = own["problem"].loc[(own["n"] * own["p"]).idxmax()]
        for at, points in own[own["problem"] == problem].groupby("at", sort=False):
            gradients = rows_of(points, "gradients").assign(seconds=rows_of(points, "seconds")["measured"].to_numpy())
            fitted = rates[(rates["family"] == family) & (rates["at"] == at)]
            against = [key for key in "np" if (fitted["against"] == key).any()]
            rows = []
            for row in gradients.sort_values("measured", kind="stable").to_dict("records"):
                fits = fitted[(fitted["method"] == row["method"]) & (fitted["start"] == row["start"])]
                cost = bracketed(Interval(row["measured"], row["low"], row["high"])) or "not reached"
                time = duration(Interval(row["seconds"]))
                rows.append([row["method"], row["start"], cost, time, *(power(fits, key) for key in against)])
            title = f"To reach {at:g} × the accuracy on {problem}{mixed_cpus(points)}"
            columns = ["Method", "Start", "Gradients", "Time", *(f"Power of {key}" for key in against)]
            yield Table(title, columns, rows, name=f"total-cost:{problem}:{at:g}")
