"""What the grids of a verdict share: a cell's words, and the key to those that occur."""

import math
import re
from collections.abc import Iterable, Sequence

from langbench.plugin import Cell
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.wording import short

MOST_COLUMNS = 16
"""So many fit a laptop's screen, and A4 paper."""
_LONGEST_HEADING = 24
_BETWEEN_PARTS = re.compile(r", (?![^()]*\))")
_WORDS = {
    "never": "no budget was enough",
    "stuck": "some runs never cross a true quartile",
    "narrow": "the draws miss part of the posterior's width",
    "wide": "the draws are too dispersed",
    "biased": "the runs err alike",
    "stopped": "not reached within the smaller budgets that this method had",
    "not ranked": "its estimator is exact on a Gaussian from any state",
}
_SIGNS = {
    "*": "the cheapest, or tied with it",
    "≤": "its smallest budget was enough",
    "≥": "the smallest budget was enough for {unit}",
    "≤≥": "so for both, and this compares only those budgets",
    "<": "{unit} never got there",
    ">": "a bound, since it had smaller budgets",
    "†": "see the remarks in its evidence",
}


def unjudged(last: Point, error: float) -> str:
    """Why the largest budget says nothing of a method's error, if it does not."""
    if last.status in ("diverged", "skipped") or last.mostly_missing:
        return last.status
    if math.isnan(error):
        return "constant" if last.scale == 0 else "no reference"
    return ""


def headings(problems: Sequence[str]) -> tuple[dict[str, str], str]:
    """Short names for the problems' columns, and words that explain them.

    Long labels lose the parts that they all share. If that is not enough, the problems are numbered.
    """
    if len(problems) == 1 or max(map(len, problems)) <= _LONGEST_HEADING:
        return {problem: problem for problem in problems}, ""
    parts = {problem: _BETWEEN_PARTS.split(problem) for problem in problems}
    shared = [part for part in parts[problems[0]] if all(part in own for own in parts.values())]
    names = {problem: ", ".join(part for part in own if part not in shared) for problem, own in parts.items()}
    if all(0 < len(name) <= _LONGEST_HEADING for name in names.values()) and len(set(names.values())) == len(names):
        return names, f"All problems are {', '.join(shared)}. "
    names = {problem: f"P{number}" for number, problem in enumerate(problems, 1)}
    return names, "".join(f"{name}: {problem}. " for problem, name in names.items())


def key(rows: Iterable[Sequence[object]], unit: str) -> str:
    """Explain the words and signs that these rows' shaded cells have. `unit` is what the costs are relative to."""
    texts = {each.text for row in rows for each in row if isinstance(each, Cell) and not math.isnan(each.ratio)}
    entries = [(word, meaning) for word, meaning in _WORDS.items() if word in texts]
    entries += [(sign, meaning) for sign, meaning in _SIGNS.items() if sign in " ".join(texts)]
    return " ".join(f"{sign}: {meaning.format(unit=unit)}." for sign, meaning in entries)


def compact(count: float) -> str:
    """To two digits, as 3.6k or 2M."""
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if float(f"{count:.2g}") >= size:
            return short(count / size, 2) + letter
    return short(count, 2)
