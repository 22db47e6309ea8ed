"""The page of a cost study."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langbench.plugin import Axis, Figure, Findings, Interval, Mark, Panel, Rule, Section, Series, Slope, Table
from langbench_standard.studies.cost.by_accuracy import at_largest_budget, best_first, costs, verdict
from langbench_standard.studies.cost.by_problem import with_ranking
from langbench_standard.studies.cost.caveats import details, diverged_marks, mixed_cpus, warnings
from langbench_standard.studies.cost.curves import Curve, curves
from langbench_standard.studies.cost.evidence import LAW
from langbench_standard.studies.cost.law.figures import figures
from langbench_standard.studies.cost.points import REFERENCE_MARGIN, Point
from langbench_standard.studies.cost.progress import progress_items
from langbench_standard.studies.cost.scaling import scaling_items
from langbench_standard.studies.cost.sweeps import sweep_items, swept_steps
from langbench_standard.studies.wording import listed

if TYPE_CHECKING:
    import pandas as pd

SLOPES = (Slope("slope −1/3", -1 / 3), Slope("slope −1/2", -1 / 2))
ROUNDING_SHARE = 1e-8
"""An error under this share of the sd is rounding, and drawing it would flatten every other curve."""
FLOOR_REACH = 5
"""The reference's floor is drawn when it is within this factor of the smallest error."""
ACCURACY_REACH = 10
"""The statistical accuracy is drawn when it is within this factor of some error."""


def findings(tables: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> Findings:
    """The verdict, the figures and the ranking."""
    problems, by_law = _named_curves(tables, _labels(rows, "method", "departures")), "judge" in tables["summary"]
    baseline = next(iter(_labels(rows, "task", "baseline").values()), None)
    target = next(iter(tables["runs"]["target"].dropna()), "mean")
    statistic = "variance" if (tables["runs"]["statistic"] == "variance").any() else "mean"
    unit, meaning = {
        "mean": ("sd", "sd is the posterior's: the root of its total variance"),
        "variance": ("size", "size is the norm of the posterior's variances"),
    }[statistic]
    error = Axis(f"RMSE / {unit}", log=True)
    gradients = Axis("gradients", log=True)

    def panels(draw: Callable[[str, Sequence[Curve]], Panel]) -> list[Panel]:
        return [draw(problem, along) for problem, along in problems.items()]

    legend = (
        f"Bands are 95% intervals, and {meaning}. Slope −1/2 is cost ε⁻², and −1/3 is ε⁻³. The reference's floor is "
        "ten times its own error; where it is not drawn it lies far below. Errors of mere rounding are left out."
    )
    against_seconds = Figure(
        "error-seconds",
        "Error against seconds",
        Axis("seconds (median)" + mixed_cpus([curve for along in problems.values() for curve in along]), log=True),
        error,
        panels(lambda problem, along: _error_panel(problem, along, "seconds")),
        f"Seconds cover tuning and burn-in, but not compilation. {legend}",
    )
    against_gradients = Figure(
        "error-gradients",
        "Error against gradients",
        gradients,
        error,
        panels(lambda problem, along: _error_panel(problem, along, "gradients")),
        "The same errors against a cost that does not depend on the machine.",
    )
    bias = Figure(
        "bias-variance",
        "Bias against variance",
        Axis(f"√variance / {unit}", log=True),
        Axis(f"bias / {unit}", log=True),
        panels(_bias_panel),
        "Budgets grow from right to left. Above the dotted line the bias dominates, and a smaller step would pay. "
        "A bias that noise could explain is left out.",
    )
    spelled = {text: problem for problem, text in _labels(rows, "problem", "parameters").items()}
    sweeps = sweep_items(problems, spelled, _swept_error, Axis(LAW.axis, log=True) if by_law else error)
    spread = Figure(
        "spread",
        "Spread against gradients",
        gradients,
        Axis("spread", log=True),
        panels(_spread_panel),
        "The total variance along the chains over the posterior's. A good mean with a spread far from 1 is luck.",
    )
    progress = progress_items(tables["progress"]) if "progress" in tables else []
    found = Findings(
        title=f"The cost of the posterior {statistic}" + f" of {target}" * (target != statistic),
        verdict=verdict(problems, unit, meaning),
        sections=[
            Section("Error against cost", [against_seconds, against_gradients]),
            Section("The draws", figures(rows, tables["by_value"])),
            Section("Progress", [item for item in progress if isinstance(item, Figure)]),
            Section("Cost against dimension", scaling_items(tables["summary"], unit)),
            Section("Bias and variance", [bias]),
            Section("Sweeps", list(sweeps)),
            Section("Levels", list(_levels(tables["levels"]))),
            Section("Spread", [spread]),
        ],
        warnings=list(warnings(problems)),
        ranking=[
            table
            for each in problems.items()
            for table in (
                costs(*each, unit, "seconds"),
                at_largest_budget(*each, unit),
                costs(*each, unit, "gradients"),
            )
        ]
        + [item for item in progress if isinstance(item, Table)],
        best=best_first(problems.values()),
    )
    if problems and (baseline or by_law):
        found = with_ranking(found, problems, baseline, by_law, _worst_means(tables["by_value"]))
    title = "The cost of the posterior's law" if by_law else found.title
    return replace(found, title=title, verdict=[*found.verdict, *_easy_means(problems), *_log_z(tables["summary"])])


def _labels(rows: pd.DataFrame, key: str, label: str) -> dict[str, Any]:
    """A label that only some cases have, by another column."""
    return dict(rows.reindex(columns=[key, label]).dropna().drop_duplicates(key).to_numpy().tolist())


def _worst_means(by_value: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For each problem and method, the value whose b² is largest at the largest budget."""
    ordered = by_value.dropna(subset="b2").sort_values(["budget", "b2"], kind="stable")
    worst = ordered.drop_duplicates(["problem", "method"], keep="last").groupby("problem", sort=False)
    return {str(problem): dict(zip(own["method"], own["name"], strict=True)) for problem, own in worst}


def _swept_error(point: Point) -> Interval:
    if point.judge == "law":
        return point.law_error
    return point.relative_error if point.ranked else Interval()


def _easy_means(problems: Mapping[str, Sequence[Curve]]) -> Iterator[str]:
    if easy := [problem for problem, along in problems.items() if along[0].points[0].mean_is_mode]:
        yield f"{listed(easy)}: the mean equals the mode, so a good mean there is no sign of good draws."


def _log_z(summary: pd.DataFrame) -> Iterator[Table]:
    if "log_z_rmse" in summary:
        last = summary.dropna(subset="log_z_rmse").drop_duplicates(["problem", "method"], keep="last")
        rows = last[["problem", "method", "gradients", "log_z", "log_z_error", "log_z_rmse"]].to_numpy().tolist()
        columns = ["Problem", "Method", "Gradients", "Mean log Z", "Mean error", "RMSE"]
        yield Table("The error of log Z, at the largest budget", columns, rows, name="log-z")


def _named_curves(tables: Mapping[str, pd.DataFrame], departures: Mapping[str, Any]) -> dict[str, list[Curve]]:
    """Each problem's curves. A step picked from a sweep is still marked so under a label, or when shown alone."""
    schemes = _labels(tables["summary"], "method", "scheme")
    names = tables["method_names"][["expression", "method"]].to_numpy() if "method_names" in tables else ()
    expressions = {method: method for method in schemes} | {method: expression for expression, method in names}
    swept = swept_steps([*expressions.values(), *(expression for expression, _ in names)])

    def named(curve: Curve) -> Curve:
        expression = expressions[curve.method]
        return replace(
            curve,
            expression=expression,
            written=" + ".join([schemes[curve.method], *expression.split(" + ")[1:]]),
            departures=departures.get(curve.method, ()),
            hindsight=expression in swept,
        )

    return {problem: list(map(named, along)) for problem, along in curves(tables["summary"]).items()}


def _error_panel(problem: str, along: Sequence[Curve], cost: str) -> Panel:
    all_points = [point for curve in along for point in curve.ranked]
    series = []
    for curve in along:
        points = [point for point in curve.ranked if point.rmse > ROUNDING_SHARE * point.scale]
        points = points[:1] if curve.direct else points
        x = [getattr(point, cost) for point in points]
        y, low, high = ([getattr(p, key) / p.scale for p in points] for key in ("rmse", "rmse_low", "rmse_high"))
        marks = [Mark("limited by the reference", x[i], y[i]) for i, point in enumerate(points) if point.limited]
        marks += diverged_marks(curve, lambda point: _nominal_cost(point, all_points, cost))
        series.append(Series(curve.method, x, y, low, high, marks=marks, details=list(map(details, points))))
    rules = []
    if drawn := [value for each in series for value in each.y]:
        first = all_points[0]
        rules.append(Rule("statistical accuracy", first.statistical_accuracy / first.scale, reach=ACCURACY_REACH))
        floor = REFERENCE_MARGIN * first.reference_error / first.scale
        rules += [Rule("reference's floor", floor, reach=FLOOR_REACH)] * (floor * FLOOR_REACH > min(drawn))
    return Panel(problem, series, rules, SLOPES)


def _nominal_cost(point: Point, others: Sequence[Point], cost: str) -> float:
    """Where to draw a point that diverged: at what its budget costs the methods that spent it."""
    if cost == "gradients":
        return point.budget
    paces = sorted(other.seconds / other.budget for other in others if other.gradients > other.budget / 2)
    return point.budget * paces[len(paces) // 2] if paces else math.nan


def _bias_panel(problem: str, along: Sequence[Curve]) -> Panel:
    series = []
    for curve in along:
        if points := [point for point in curve.ranked if point.bias > 0 and point.variance > 0]:
            noise = [math.sqrt(point.variance) / point.scale for point in points]
            bias = [point.bias / point.scale for point in points]
            series.append(Series(curve.method, noise, bias, details=list(map(details, points))))
    if drawn := [value for each in series for value in each.x]:
        ends = [min(drawn) / 10, max(drawn) * 10]
        series.append(Series("bias = √variance", ends, ends, role="guide"))
    return Panel(problem, series)


def _spread_panel(problem: str, along: Sequence[Curve]) -> Panel:
    series = []
    for curve in along:
        x, y = ([getattr(point, key) for point in curve.points] for key in ("gradients", "spread"))
        series.append(Series(curve.method, x, y, details=list(map(details, curve.points))))
    return Panel(problem, series, [Rule("the posterior's", 1.0)])


def _levels(levels: pd.DataFrame) -> Iterator[Figure | Table]:
    largest = levels[levels["budget"] == levels.groupby(["problem", "method"])["budget"].transform("max")]
    usual = largest[2 * largest["runs"] >= largest.groupby(["problem", "method"])["runs"].transform("max")]
    for column, title, caption in (
        (
            "mean",
            "Size of each level's correction",
            "The norm of one run's correction, so it includes that run's noise.",
        ),
        (
            "variance",
            "Variance of each level",
            "Variance times averaging time. The faster it falls, the more levels pay.",
        ),
    ):
        shown = usual[usual["level"] > 0] if column == "mean" else usual
        panels = [
            Panel(
                str(problem), [Series(str(m), at["level"], at[column]) for m, at in rows.groupby("method", sort=False)]
            )
            for problem, rows in shown.groupby("problem", sort=False)
        ]
        yield Figure(
            f"level-{column}",
            title,
            Axis("level"),
            Axis("norm of the correction" if column == "mean" else "variance × time", log=True),
            panels,
            f"At the largest budget, for the levels that most runs used. {caption}",
        )
    columns = ["method", "level", "runs", "step", "weight", "mean", "variance", "cost", "gradients"]
    for problem, rows in largest.groupby("problem", sort=False):
        caption = "At the largest budget. Cost is gradients per unit of time; gradients are those spent."
        yield Table(str(problem), [name.title() for name in columns], rows[columns].to_numpy().tolist(), caption)
