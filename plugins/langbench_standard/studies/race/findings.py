"""The page of a race."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from langbench.plugin import Axis, Cell, Figure, Findings, Interval, Panel, Rule, Section, Series, Table
from langbench_standard.studies.cost.law.figures import figures
from langbench_standard.studies.cost.rounds import FAR_BEHIND
from langbench_standard.studies.race.standings import DRAWS
from langbench_standard.studies.wording import duration, listed, short

if TYPE_CHECKING:
    import pandas as pd

Row = Mapping[Any, Any]
"""Of the table `ranking`."""
_GOAL = f"{DRAWS:,} effective draws"
_UNSHADED = 2.0
"""In the grid, a method this many times slower than the fastest is neither blue nor red."""
_SIGNS = {
    "*": "the fastest, or tied with it",
    "≈": "extrapolated from a hundred effective draws or more",
    "far": f"it dropped out, looking over {FAR_BEHIND:g} times as slow",
    "fails": "its chains fail a test",
    "none": "it has no result in the time that it had",
}


def findings(tables: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> Findings:
    ranking = tables["ranking"]
    problems = {str(name): each.to_dict("records") for name, each in ranking.groupby("problem", sort=False)}
    details = [_table(problem, ranked) for problem, ranked in problems.items()]
    verdict: list[str | Table] = ["No run is stored yet."]
    if len(problems) == 1:
        verdict, details = [_advice(*problems.values()), *details], []
    elif problems:
        verdict = [_tally(problems), _grid(problems)]
    return Findings(
        title="Which sampler is fastest",
        verdict=verdict,
        sections=[
            Section("Effective draws against time", [_figure(tables["summary"])]),
            Section("The draws", figures(rows, tables["by_value"])),
        ],
        warnings=[*_trapped(problems), *_without_a_law(problems, rows)],
        ranking=details,
        best=_best_first(problems),
    )


def _advice(ranked: Sequence[Row]) -> str:
    """Which method to use on one problem, and how the others stand to it."""
    winner, *others = ranked
    if not winner["recommended"]:
        return (
            "No method can be recommended: none that is exact passed its tests in the time allowed. "
            "Allow more seconds, give a start if the runs disagree, or try another parameterisation."
        )
    time = duration(Interval(winner["seconds"]))
    takes = f"should take about {time}" if winner["extrapolated"] else f"takes {time}"
    sentences = [f"Use {winner['method']}: it {takes} for {_GOAL}, warm-up included."]
    sentences += ["That is extrapolated, since the time ran out."] * winner["extrapolated"]
    if winner["chosen_start"]:
        sentences.append("It needs a start in the main mode, since random starts can be trapped.")
    if tied := [row["method"] for row in others if row["tied"]]:
        sentences.append(f"Noise could explain its lead over {listed(tied)}.")
    elif behind := [row for row in others if row["usable"] and row["seconds"] > winner["seconds"]]:
        ratio = short(behind[0]["seconds"] / winner["seconds"], 2)
        about = "roughly " * behind[0]["extrapolated"]
        sentences.append(f"The next, {behind[0]['method']}, takes {about}{ratio} times as long.")
    unusable = [row for row in others if not row["usable"] and not row["extrapolated"]]
    if faster := [row["method"] for row in unusable if row["seconds"] < winner["seconds"]]:
        sentences.append(f"Faster, but biased or failing a test: {listed(faster)}.")
    return " ".join(sentences)


def _table(problem: str, ranked: Sequence[Row]) -> Table:
    def time(row: Row) -> str:
        return "≈ " * row["extrapolated"] + duration(Interval(row["seconds"], row["seconds_low"], row["seconds_high"]))

    counted_by = {
        "law": "Effective draws are 1 over the law b² of the worst value, against the reference.",
        "least ESS": "Effective draws are the least bulk or tail ESS of a chain.",
    }
    return Table(
        f"{problem}: the cost of {_GOAL}, warm-up included",
        ["Method", "Time", "Gradients", "Notes"],
        [
            [Cell(row["method"], anchor=_anchor(row)), time(row), short(row["gradients"], 2), row["note"]]
            for row in ranked
        ],
        f"{counted_by[ranked[0]['judged_by']]} Brackets hold 95% intervals, and ≈ is extrapolated.",
        f"race:{problem}",
    )


def _wins(problems: Mapping[str, Sequence[Row]]) -> Counter[str]:
    return Counter(ranked[0]["method"] for ranked in problems.values() if ranked[0]["recommended"])


def _best_first(problems: Mapping[str, Sequence[Row]]) -> list[str]:
    """By their wins, and then by their places added up."""
    wins, places = _wins(problems), Counter[str]()
    for ranked in problems.values():
        places.update({row["method"]: place for place, row in enumerate(ranked)})
    return sorted(places, key=lambda method: (-wins[method], places[method]))


def _tally(problems: Mapping[str, Sequence[Row]]) -> str:
    wins = [f"{method} on {count}" for method, count in _wins(problems).most_common()]
    sentences = [f"Of {len(problems)} problems, the fastest exact method to {_GOAL} is {listed(wins)}."] * bool(wins)
    if unsolved := [problem for problem, ranked in problems.items() if not ranked[0]["recommended"]]:
        sentences.append(f"No exact method passed its tests in time on {listed(unsolved)}.")
    return " ".join(sentences)


def _grid(problems: Mapping[str, Sequence[Row]]) -> Table:
    methods, rows = _best_first(problems), []
    for problem, ranked in problems.items():
        least = ranked[0]["seconds"] if ranked[0]["recommended"] else math.nan
        cells = {row["method"]: _cell(row, least) for row in ranked}
        rows.append([problem, short(1e3 * least, 2), *(cells.get(method, "") for method in methods)])
    biased = {row["method"] for ranked in problems.values() for row in ranked if not row["exact"]}
    texts = " ".join(str(cell) for row in rows for cell in row[2:])
    return Table(
        f"The time to {_GOAL}, relative to the fastest exact method's",
        ["Problem", "Fastest, in ms", *(method + " [biased]" * (method in biased) for method in methods)],
        rows,
        " ".join(f"{sign}: {meaning}." for sign, meaning in _SIGNS.items() if sign in texts),
        "race",
    )


def _cell(row: Row, least: float) -> Cell:
    if row["fails"]:
        return Cell("fails", math.inf, _anchor(row))
    if (ratio := row["seconds"] / least) > 0:
        text = "≈" * row["extrapolated"] + short(ratio, 2) + "*" * (row["recommended"] or row["tied"])
        return Cell(text, ratio / _UNSHADED, _anchor(row))
    far = FAR_BEHIND < row["outlook"] / least < math.inf
    return Cell("far" if far else "none", math.inf, _anchor(row))


def _anchor(row: Row) -> str:
    return f"race:{row['problem']}:{row['method']}"


def _figure(summary: pd.DataFrame) -> Figure:
    def series(method: Any, points: pd.DataFrame) -> Series:
        ends = (points[f"effective_draws{end}"].replace(math.inf, math.nan) for end in ("", "_low", "_high"))
        return Series(str(method), points["seconds"], next(ends), next(ends), next(ends))

    goal = Rule(_GOAL, DRAWS)
    return Figure(
        "draws-seconds",
        "Effective draws against seconds",
        Axis("seconds (median), warm-up included", log=True),
        Axis("effective draws", log=True),
        [
            Panel(str(problem), [series(*each) for each in points.groupby("method", sort=False)], [goal])
            for problem, points in summary.groupby("problem", sort=False)
        ],
        "Bands are 95% intervals. A curve ends where its method reached the goal or dropped out.",
    )


def _trapped(problems: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    for problem, (first, *_) in problems.items():
        if first["chosen_start"]:
            yield (
                f"{problem}: chains from random starts can settle in a mode of negligible mass. So every run starts "
                "at one point of the main mode, as yours should. The times leave out the search for it."
            )


def _without_a_law(problems: Mapping[str, Sequence[Row]], rows: pd.DataFrame) -> Iterator[str]:
    stored = rows[rows["task"] == "reference"].reindex(columns=["problem", "status", "message", "reference_quantiles"])
    for problem, status, message, quantiles in stored.drop_duplicates("problem").to_numpy():
        if problem in problems and problems[problem][0]["judged_by"] != "law":
            if status != "ok":
                cause = f"there is no reference, because {str(message).rstrip('.')}"
            else:
                cause = "the reference " + ("is too coarse" if isinstance(quantiles, dict) else "has no quantiles")
            yield (
                f"{problem}: {cause}. So the methods whose chains pass their tests are ranked by their least ESS, "
                "which cannot see a mode that every chain misses."
            )
