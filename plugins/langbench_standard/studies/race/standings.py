"""From a race's rows to its ranking: by which measure each problem is judged, and who may be recommended."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench_standard.studies.cost.curves import Curve, curves
from langbench_standard.studies.cost.points import LARGE_PART
from langbench_standard.studies.cost.ranking import leaders
from langbench_standard.studies.cost.references import references
from langbench_standard.studies.cost.rounds import Entrant
from langbench_standard.studies.race.mixing import COLUMNS, LEAST_DRAWS, mixing
from langbench_standard.studies.wording import short

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 1000
"""The goal, in effective draws."""
RANKING = """problem method expression recommended tied usable exact fails seconds seconds_low seconds_high gradients
    extrapolated outlook budget effective_draws divergences judged_by note""".split()  # noqa: SIM905
_POINT = ["problem", "method", "budget"]


def with_mixing(summary: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The summary, with each point's own tests, and its effective draws by the measure that its problem allows."""
    import pandas as pd

    needed = [*_POINT, "dataset", "names", "tested", "least_ess", "quantiles", "divergences", "steps", "burn_in_steps"]
    runs = rows.reindex(columns=needed).dropna(subset="least_ess")
    tests = {point: mixing(each, _judged_places(each.iloc[0])) for point, each in runs.groupby(_POINT)}
    points = summary[_POINT].itertuples(index=False, name=None)
    columns = pd.DataFrame([tests.get(point, {}) for point in points], index=summary.index, columns=COLUMNS)
    exact = rows.reindex(columns=["method", "exact"]).dropna().groupby("method")["exact"].first()
    found = summary.assign(**columns.astype(float).to_dict("series"), exact=summary["method"].map(exact).eq(True))
    by_law = found["problem"].isin(fine_references(rows))
    law = found.reindex(columns=["law_b2_max", "law_b2_max_high", "law_b2_max_low"]).astype(float)
    for end, b2 in zip(("", "_low", "_high"), law, strict=True):
        found[f"effective_draws{end}"] = (1 / law[b2]).where(by_law, found[f"least_ess{end}"])
    flags = found[["runs_disagree", "too_divergent"]].eq(1).to_dict("series")
    return found.assign(**flags, judged_by=np.where(by_law, "law", "least ESS"))


def _judged_places(row: pd.Series) -> list[int]:
    tested = set(row["tested"] if isinstance(row["tested"], list) else row["names"])
    return [place for place, name in enumerate(row["names"]) if name in tested]


def fine_references(rows: pd.DataFrame) -> list[str]:
    """The problems whose reference has quantiles, with an error that is no large part of the goal."""
    noise: dict[str, float] = {}
    for (problem, _), law in references(rows, "mean")["law"].items():
        noise[problem] = max(noise.get(problem, 0.0), math.inf if law is None else _noise(law.scored))
    return [problem for problem, b2 in noise.items() if (1 - LARGE_PART) * b2 <= LARGE_PART / DRAWS]


def _noise(law: Any) -> float:
    """What a reference's error adds to the law b² of the value that it knows least well."""
    added = np.ma.masked_invalid(law.error**2 / (law.probabilities * (1 - law.probabilities)))
    return float(added.mean(axis=0).max())


def entrants(summary: pd.DataFrame) -> dict[str, list[Entrant]]:
    points = _by_point(summary)
    return {problem: [_entrant(curve, points) for curve in along] for problem, along in curves(summary).items()}


def _by_point(summary: pd.DataFrame) -> dict[tuple[Any, ...], dict[Any, Any]]:
    return {tuple(row[key] for key in _POINT): row for row in summary.to_dict("records")}


def _entrant(curve: Curve, points: dict[tuple[Any, ...], dict[Any, Any]]) -> Entrant:
    """N effective draws are priced as a law b² of 1/N, by whichever measure they were counted."""
    scored = []
    for point in curve.points:
        row = points[curve.problem, curve.method, point.budget]
        with np.errstate(divide="ignore"):
            value, low, high = 1 / np.array([row[f"effective_draws{end}"] for end in ("", "_high", "_low")])
        scored.append(replace(point, law_b2_max=value, law_b2_max_low=low, law_b2_max_high=high))
    entrant = Entrant.of(replace(curve, points=scored), "law_b2_max", 1 / DRAWS)
    row = points[curve.problem, curve.method, (entrant.price.point or entrant.last).budget]
    return replace(entrant, exact=row["exact"], doubt=_doubt(row))


def _doubt(row: dict[Any, Any]) -> str:
    """The test that a point's chains fail."""
    if row["status"] in ("diverged", "failed", "timeout"):
        return f"{row['failures']} of {row['runs']} runs {row['status'].replace('timeout', 'timed out')}"
    if row["too_divergent"]:
        return f"diverges {short(row['divergences'], 2)} times a run"
    if row["runs_disagree"]:
        return f"its runs disagree: R-hat {row['r_hat']:.2f}"
    # A reference that is too coarse to rank by can still show that chains which look well have missed a part.
    least_b2 = row["b2_avg_low"] if math.isnan(row["law_b2_max"]) else row["law_b2_max_low"]
    return "mixes well, but misses the true law" * (row["least_ess"] >= LEAST_DRAWS and least_b2 > 1 / LEAST_DRAWS)


def ranking_table(summary: pd.DataFrame) -> pd.DataFrame:
    """A row for each problem and method: first those that can be recommended, by their seconds, then the others."""
    import pandas as pd

    points = _by_point(summary)
    rows = [row for along in entrants(summary).values() for row in _ranked(along, points)]
    return pd.DataFrame(rows, columns=RANKING)


def with_starts(ranking: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `chosen_start`: as JSON, where the runs began because random starts were trapped, and otherwise empty."""
    starts = dict(rows.reindex(columns=["problem", "chosen_start"]).dropna().drop_duplicates().to_numpy())
    return ranking.assign(chosen_start=[starts.get(problem, "") for problem in ranking["problem"]])


def _ranked(along: Sequence[Entrant], points: dict[tuple[Any, ...], dict[Any, Any]]) -> list[dict[str, Any]]:
    def order(entrant: Entrant) -> tuple[bool, bool, float]:
        usable = _is_usable(entrant)
        return not usable, usable and not entrant.price.point, entrant.outlook("seconds")

    ordered = sorted(along, key=order)
    winner = None if order(ordered[0])[0] else ordered[0]
    level = leaders([each.price for each in ordered if each.can_win], "seconds")[1:]
    return [_row(each, points) | {"recommended": each is winner, "tied": each.price in level} for each in ordered]


def _is_usable(entrant: Entrant) -> bool:
    return entrant.exact and not entrant.doubt and _has_a_price(entrant)


def _has_a_price(entrant: Entrant) -> bool:
    """It has reached the goal, or is near enough to it and still gaining."""
    near = entrant.shortfall <= DRAWS / LEAST_DRAWS and not entrant.price.curve.stalled and entrant.last.runs > 1
    return bool(entrant.price.point) or near


def _row(entrant: Entrant, points: dict[tuple[Any, ...], dict[Any, Any]]) -> dict[str, Any]:
    price, known = entrant.price, _has_a_price(entrant)
    row = points[price.curve.problem, entrant.method, (price.point or entrant.last).budget]
    marked = entrant.method.endswith("[sampler]")
    return {key: row[key] for key in RANKING if key in row} | {
        "expression": "sampler:" * marked + row["scheme"].removeprefix("sampler:"),
        "usable": _is_usable(entrant),
        "fails": entrant.fails,
        "seconds": entrant.outlook("seconds") if known else math.nan,
        "outlook": entrant.outlook("seconds"),
        "seconds_low": price.seconds.low,
        "seconds_high": price.seconds.high,
        "gradients": entrant.outlook("gradients") if known else math.nan,
        "extrapolated": known and not price.point,
        "note": "; ".join(_notes(entrant, row)),
    }


def _notes(entrant: Entrant, row: dict[Any, Any]) -> list[str]:
    last, short_of_it = entrant.last, not entrant.price.point and entrant.last.ranked
    notes = {
        "biased": not entrant.exact,
        entrant.doubt: bool(entrant.doubt),
        f"{last.budget:,} gradients gave an ESS of {short(row['effective_draws'], 2)}": short_of_it,
        f"skipped, with {last.budget:,} gradients": last.status == "skipped",
        "no draws": not last.gives_draws,
        "interpreted": last.interpreted,
        "at most: no smaller budget ran": entrant.price.bound == "≤",
    }
    return [note for note, applies in notes.items() if applies]
