"""Tables as files: data for programs and spreadsheets, and the ranking for a paper."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from langbench.parts.findings import Findings, Table
from langbench.report.text import cell

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "×": r"$\times$", "±": r"$\pm$", "−": "$-$", "–": "--", "√": r"$\surd$", "\n": " "}
    | {"²": "$^2$", "ε": r"$\varepsilon$", "θ": r"$\theta$", "χ": r"$\chi$", "λ": r"$\lambda$", "∞": r"$\infty$"}
)

_FLOAT = r"""\begin{table}
\centering\small
\caption{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{%s}
\toprule
%s
\midrule
%s
\bottomrule
\end{tabular}}
\end{table}"""


def to_csv(table: pd.DataFrame) -> bytes:
    """Lists are written as JSON. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = {name: table[name].map(_csv_cell) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return table.assign(**text).rename(columns=_csv_cell).to_csv(index=False, lineterminator="\n").encode()


def to_json(table: pd.DataFrame) -> bytes:
    """Not by pandas, which rounds to 15 digits."""
    return ("[" + ",\n".join(json.dumps(_strict(row)) for row in table.to_dict("records")) + "]\n").encode()


def to_parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


def to_markdown(findings: Findings) -> bytes:
    def escape(value: object) -> str:
        text = _MARKDOWN.sub(r"\\\g<0>", cell(value))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\n", " ")

    def draw(table: Table) -> str:
        rows = [f"| {' | '.join(map(escape, row))} |" for row in (table.columns, *table.rows)]
        rows.insert(1, "|---" * len(table.columns) + "|")
        return "\n".join([f"**{escape(table.title)}**\n", *rows, f"\n{escape(table.caption)}"]).rstrip()

    items = (*findings.verdict, *findings.ranking, *(f"Warning: {warning}" for warning in findings.warnings))
    return ("\n\n".join(escape(item) if isinstance(item, str) else draw(item) for item in items) + "\n").encode()


def to_latex(findings: Findings) -> bytes:
    """Floats for \\input, which need booktabs and graphicx. Sentences and warnings become comments."""

    def escape(value: object) -> str:
        return cell(value).translate(_LATEX)

    def box(value: object) -> str:
        return rf"\parbox[t]{{22em}}{{\raggedright {escape(value)}\strut}}" if len(cell(value)) > 50 else escape(value)

    def draw(table: Table) -> str:
        head, *body = (" & ".join(map(box, row)) + r" \\" for row in (table.columns, *table.rows))
        caption = escape(". ".join(filter(None, [table.title, table.caption])))
        return _FLOAT % (caption, "l" * len(table.columns), head, "\n".join(body))

    items = ("Needs the packages booktabs and graphicx.", *findings.verdict, *findings.ranking, *findings.warnings)
    return ("\n\n".join(f"% {escape(item)}" if isinstance(item, str) else draw(item) for item in items) + "\n").encode()


DATA_FORMATS: Mapping[str, Callable[[pd.DataFrame], bytes]] = {"csv": to_csv, "json": to_json, "parquet": to_parquet}
RANKING_FORMATS: Mapping[str, Callable[[Findings], bytes]] = {"latex": to_latex, "markdown": to_markdown}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return json.dumps(_strict(value)) if isinstance(value, list | tuple | dict | np.ndarray) else value


def _strict(value: Any) -> Any:
    """Python's own types, with None for what is missing or not finite."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _strict(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(inner) for inner in value]
    if isinstance(value, np.ndarray | np.generic):
        return _strict(value.tolist())
    return None if value is pd.NA else value
