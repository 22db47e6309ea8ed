"""Draws as a table of text, which may be CmdStan's: with comments, warm-up rows, and several files joined."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from langbench.data.cells import GROUPED, BadCell, read_cell
from langbench.data.layout import COMMENT, Line, find_layout, split
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.wording import counted, shorten

_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\w+)")
_ADVICE = re.compile(r"(?<=\.) (?:If|Use) [^.]*--.*")
"""The table reader's advice, which is about options that a file of draws does not take."""
_UNQUOTED_ENTRY = re.compile(r'"[^"]*"|(?<![^,])([^,"]*\[\d+(?:, ?\d+)+\])')


class TextDraws:
    """The header and the lines of each chain. No number is parsed until `read` is told the columns."""

    def __init__(self, text: str, title: str) -> None:
        self._title, lines = title, text.splitlines()
        self.remarks: list[str] = []
        self.cut = False
        """Whether it is CmdStan's and ends within a row, as it does while the sampler runs."""
        # CmdStan's comments hold numbers, so the layout is sought without them, unless one is the header.
        top = next((k for k, line in enumerate(lines) if line.strip() and not _is_comment(line)), 0)
        named = bool(re.search(r"[A-DF-Za-df-z]", "".join(lines[top : top + 1])))
        visible = ("" if _is_comment(line) and (named or k > top) else line for k, line in enumerate(lines))
        try:
            self._layout = layout = find_layout(map(_quoted_entries, visible), DataOptions(), title)[0]
        except InputError as error:
            raise InputError(_ADVICE.sub("", str(error))) from None
        self.header: Sequence[str] = layout.header
        self._chains = [chain for chain in self._kept_rows(lines, text.endswith(("\n", "\r"))) if chain]

    def read(self, columns: Sequence[int]) -> list[Array]:
        return [self._numbers(chain, columns) for chain in self._chains]

    def _kept_rows(self, lines: list[str], ended: bool) -> Iterator[list[Line]]:
        """The rows after the warm-up, of each file that was joined."""
        layout, rows, settings = self._layout, list[Line](), dict[str, str]()
        header = lines[layout.header_line - 1] if layout.header_line else None
        for number, text in enumerate(lines, 1):
            setting = _SETTING.match(text)
            if rows and (text == header or setting or "Elapsed Time" in text[:20]):
                yield rows[_warm_up_rows(settings) :]
                rows, settings = [], {}
            if setting:
                settings.setdefault(setting[1], setting[2])
                if setting[1] == "method" and not setting[2].startswith(("sampl", "generate")):
                    self.remarks.append(f"{self._title} holds an approximation, by Stan's method `{setting[2]}`")
            elif "Adaptation terminated" in text[:30]:
                rows, settings = [], {}
            elif number < layout.first.number or text == header or _is_comment(text) or not text.strip(' \t,;"'):
                continue
            elif number == len(lines) and not ended and "lp__" in self.header and self._width(text) < len(self.header):
                self.cut = True
                self.remarks.append(f"{self._title} ends within a row, which is left out")
            else:
                rows.append(Line(number, text))
        yield rows[_warm_up_rows(settings) :]

    def _width(self, text: str) -> int:
        plain = text.count(self._layout.sep) + 1
        return plain if plain == len(self.header) else len(split(text, self._layout.sep))

    def _numbers(self, rows: list[Line], columns: Sequence[int]) -> Array:
        sep = self._layout.sep
        for row in rows:
            if (width := self._width(row.text)) != len(self.header):
                place = f"{self._title}, line {row.number}"
                raise InputError(f"{place} has {counted(width, 'cell')}, but the header has {len(self.header)}")
        with suppress(ValueError):
            texts, delimiter = [row.text for row in rows], None if sep == " " else sep
            return np.loadtxt(texts, delimiter=delimiter, usecols=columns, quotechar='"', comments=None, ndmin=2)
        padded = (split(row.text, sep) + [""] * len(self.header) for row in rows)
        cells = [[row[column] for column in columns] for row in padded]
        # Beside semicolons a comma is the decimal mark. Elsewhere it is so only if it cannot be grouping thousands.
        commas = (cell for row in cells for cell in row if "," in cell)
        decimal = "," if any(sep == ";" or not GROUPED.fullmatch(cell) for cell in commas) else "."
        found = np.empty((len(rows), len(columns)))
        for k, j in np.ndindex(found.shape):
            try:
                found[k, j] = read_cell(cells[k][j], decimal)
            except BadCell:
                place = f"{self._title}, line {rows[k].number}, column {shorten(self.header[columns[j]])}"
                raise InputError(f"{place}: {shorten(cells[k][j], 40)!r} is not a plain, finite number") from None
        return found


def _is_comment(line: str) -> bool:
    return bool(COMMENT.match(line)) or line.startswith('"#')  # A spreadsheet quotes a comment that has commas.


def _quoted_entries(line: str) -> str:
    """Quote a name such as S[1,2] in a header with commas, where the writer did not."""
    if "[" not in line or re.search(r"[;\t]|[^,] ", line):
        return line
    return _UNQUOTED_ENTRY.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], line)


def _warm_up_rows(settings: dict[str, str]) -> int:
    """How many rows Stan's settings say are warm-up. They serve where no comment marks its end."""
    count, thin = settings.get("num_warmup", settings.get("warmup", "")), settings.get("thin", "1")
    saved = settings.get("save_warmup") in ("1", "true") and (count + thin).isdecimal() and count
    return math.ceil(int(count) / max(int(thin), 1)) if saved else 0
