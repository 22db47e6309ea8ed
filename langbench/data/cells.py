"""What one cell of a table holds."""

import math
import re
import unicodedata
from contextlib import suppress

from langbench.data.options import DataOptions
from langbench.wording import shorten

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", ".", "?", "-", "–", "—"})
LOGICAL = {"true": 1.0, "false": 0.0}
NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([,.'’\s]\d{3})+([.,]\d+)?")
HOW_TO_DROP = "Leave such rows out with --drop-missing (in a study file, drop_missing = true)."


class BadCell(Exception):
    """The message is the cause, worded to follow the cell's place."""


class Cells:
    """Reads cells with a user's decimal mark and codes for a missing value."""

    def __init__(self, options: DataOptions) -> None:
        self._decimal = options.decimal
        self._words = frozenset(map(fold, options.missing))
        self.codes = [float(code.replace(",", ".").replace("−", "-")) for code in self._words if is_number(code)]
        """The numbers that mark a missing value."""

    def number(self, text: str) -> float:
        """The cell's number, or NaN where it is missing. Raises BadCell."""
        return math.nan if self.marks_missing(text) else read_cell(text, self._decimal)

    def marks_missing(self, text: str) -> bool:
        """Whether the cell is one of the user's codes. The code -999 matches -999.0 too."""
        if self.codes:
            with suppress(BadCell):
                if read_cell(text, self._decimal) in self.codes:
                    return True
        return bool(self._words) and fold(text) in self._words


def fold(name: str) -> str:
    """A name as it is matched: letter case, spacing and the composition of accents do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_cell(text: str, decimal: str = ".") -> float:
    """The cell's number, or NaN where it is missing. Raises BadCell."""
    text = text.strip()
    word = text.lower()
    if word in MISSING:
        return math.nan
    if word in LOGICAL:
        return LOGICAL[word]
    shown = repr(shorten(text, 40))
    foreign = "," if decimal == "." else "."
    if NUMBER.fullmatch(text) and foreign not in text:
        value = float(text.replace(decimal, ".").replace("−", "-"))
        if math.isfinite(value):
            return value
        raise BadCell(f"{shown} is too large for a float64")
    if word.lstrip("+-") in ("inf", "infinity"):
        raise BadCell(f"{shown} is not a finite number")
    grouped = GROUPED.fullmatch(text)
    if NUMBER.fullmatch(text):
        otherwise = " If it groups thousands, save the numbers without it." if grouped else ""
        raise BadCell(f"{shown} has a '{foreign}'. If that is the decimal mark, use --decimal {foreign}{otherwise}")
    if grouped:
        raise BadCell(f"{shown} has its digits in groups. Save the numbers without a thousands separator.")
    raise BadCell(f"{shown} is not a number. Correct it, or choose the columns of numbers with --columns.")


def is_number(text: str) -> bool:
    """Say whether the text is a number, with either decimal mark."""
    return bool(NUMBER.fullmatch(text.strip()))


def resembles_number(text: str) -> bool:
    """Say whether the text is a number, a missing value or a mistyped number such as 2O.25 or $5, and so no name."""
    text = text.strip().lower()
    if text in MISSING or text in LOGICAL or text.lstrip("+-") == "inf":
        return True
    return bool(re.match(r"\W*\d|[ol][.,]\d", text)) and 2 * sum(map(str.isalpha, text)) <= sum(map(str.isalnum, text))
