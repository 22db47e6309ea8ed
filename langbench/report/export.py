"""Tables as files: data for programs and spreadsheets, and the ranking for a paper."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from langbench.errors import InputError
from langbench.parts.findings import Findings, Table
from langbench.report.contents import Report
from langbench.report.text import cell, json_safe, pieces, texts_by_column

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = UnicodeToLatexEncoder(
    # These marks are escaped too: LaTeX would read some as options of a line break, and print others wrongly.
    conversion_rules=[
        UnicodeToLatexConversionRule(
            RULE_DICT,
            {ord(mark): f"{{{mark}}}" for mark in "[]*"}
            | {ord("|"): r"\textbar", ord("`"): r"\textasciigrave", ord("\n"): " "}
            | {
                ord(mark): rf"\textsuperscript{{{raised}}}"
                for mark, raised in zip("⁰⁴⁵⁶⁷⁸⁹⁻ⁿ", "0456789-n", strict=True)
            }
            | {ord("−"): r"\ensuremath{-}", ord("√"): r"\ensuremath{\surd}"},
        ),
        "defaults",
    ],
    unknown_char_warning=False,
)
_FLOAT = r"""\begin{%(float)s}
\centering\small\setlength{\tabcolsep}{4pt}
\caption{%(caption)s}
\label{%(label)s}\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{%(columns)s}
\toprule
%(head)s
\midrule
%(body)s
\bottomrule
\end{tabular}}
\end{%(float)s}"""
_CELL_LETTERS, _COLUMN_LETTERS = 40, 66
"""A longer cell is wrapped. A wider table spans both columns of a page, since it would be shrunk too far in one."""
_NUMERIC = re.compile(r"[-−≤≥<> \d.,e+%*†]*")


def to_csv(table: pd.DataFrame) -> str:
    """Write CSV, with lists as JSON. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = {name: table[name].map(_csv_cell) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return table.assign(**text).rename(columns=_csv_cell).to_csv(index=False, lineterminator="\n")


def to_json(table: pd.DataFrame) -> str:
    """Write a list of objects. pandas' own writer would round to 15 digits."""
    return "[" + ",\n".join(json.dumps(json_safe(row)) for row in table.to_dict("records")) + "]\n"


def to_parquet(table: pd.DataFrame) -> bytes:
    # pandas cannot read back a file that records an Arrow list as a column's type, as a large study's vectors have.
    packed = [name for name, dtype in table.dtypes.items() if hasattr(dtype, "pyarrow_dtype")]
    return table.astype(dict.fromkeys(packed, object)).to_parquet(index=False)


def for_paper(report: Report, name: str | None) -> Findings:
    """The report's verdict and ranking, or only its tables of this name, with the report's own warnings.

    Raises InputError if no table has the name.
    """
    findings = replace(report.findings, warnings=report.warnings)
    verdict, ranking = [*filter(None, [report.choice]), *findings.verdict], findings.ranking
    if name is not None:
        tables = [item for item in (*verdict, *ranking) if isinstance(item, Table)]
        verdict, ranking = [], [table for table in tables if name in (table.name, table.name.partition(":")[0])]
        if not ranking:
            names = ", ".join(dict.fromkeys(table.name.partition(":")[0] for table in tables if table.name))
            raise InputError(
                f"this format holds the ranking, not the table {name}. "
                f"Leave the table out, {f'choose from {names}, ' * bool(names)}or use csv."
            )

    # A table with no rows has nothing to say.
    verdict = [item for item in verdict if isinstance(item, str) or item.rows]

    def marked(table: Table) -> Table:
        return replace(table, caption=f"{table.caption} {report.provisional}.".strip()) if report.provisional else table

    verdict = [item if isinstance(item, str) else marked(item) for item in verdict]
    return replace(findings, verdict=verdict, ranking=list(map(marked, ranking)))


def to_markdown(findings: Findings) -> str:
    def escape(value: object) -> str:
        text = _MARKDOWN.sub(r"\\\g<0>", cell(value))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\n", " ")

    def draw(table: Table) -> str:
        rows = [f"| {' | '.join(map(escape, row))} |" for row in (table.columns, *table.rows)]
        rows.insert(1, "|---" * len(table.columns) + "|")
        return "\n".join([f"**{escape(table.title)}**\n", *rows, f"\n{escape(table.caption)}"]).rstrip()

    items = (*findings.verdict, *findings.ranking, *(f"Warning: {warning}" for warning in findings.warnings))
    return "\n\n".join(escape(item) if isinstance(item, str) else draw(item) for item in items) + "\n"


def to_latex(findings: Findings) -> str:
    """Floats for \\input, which need booktabs and graphicx. Sentences and warnings become comments."""

    def escape(value: object) -> str:
        return _LATEX.unicode_to_latex(cell(value))

    def box(value: object) -> str:
        long = len(cell(value)) > _CELL_LETTERS
        return rf"\parbox[t]{{17em}}{{\raggedright {escape(value)}\strut}}" if long else escape(value)

    used: Counter[str] = Counter()

    def draw(table: Table) -> str:
        head, *body = (" & ".join(map(box, row)) + r" \\" for row in (table.columns, *table.rows))
        columns = texts_by_column(table)
        letters = sum(min(max(map(len, column)), _CELL_LETTERS) + 2 for column in columns)
        words = (re.findall(r"[a-z0-9]+", part) for part in (table.name or table.title).lower().split(":"))
        label = ":".join(["tab", *("-".join(part) for part in words if part)])
        used[label] += 1
        return _FLOAT % {
            "float": "table*" if letters > _COLUMN_LETTERS else "table",
            "caption": escape(". ".join(filter(None, [table.title, table.caption]))),
            "label": label + f":{used[label]}" * (used[label] > 1),
            "columns": "".join("r" if all(map(_NUMERIC.fullmatch, column[1:])) else "l" for column in columns),
            "head": head,
            "body": "\n".join(body),
        }

    def floats(table: Table) -> str:
        """The pieces of a wide table may land on different pages, so each has the caption."""
        return "\n\n".join(draw(replace(piece, caption=table.caption)) for piece in pieces(table))

    items = ("Needs the packages booktabs and graphicx.", *findings.verdict, *findings.ranking, *findings.warnings)
    drawn = (f"% {escape(item)}" if isinstance(item, str) else floats(item) for item in items)
    return "\n\n".join(drawn) + "\n"


DATA_FORMATS: Mapping[str, Callable[[pd.DataFrame], str | bytes]] = {
    "csv": to_csv,
    "json": to_json,
    "parquet": to_parquet,
}
RANKING_FORMATS: Mapping[str, Callable[[Findings], str]] = {"latex": to_latex, "markdown": to_markdown}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return json.dumps(json_safe(value)) if isinstance(value, list | tuple | dict | np.ndarray) else value
