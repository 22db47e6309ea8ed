"""The colours, symbols and dashes of series. A name keeps its style in every figure of a report."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from langbench.parts.findings import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#882255", "#999933")
"""Okabe and Ito's palette for the colour-blind, less its yellow, which is faint on white; then two of Paul Tol's."""
SYMBOLS = (
    "M-1,0A1,1 0 1 1 1,0A1,1 0 1 1 -1,0Z",
    "M-.85,-.85H.85V.85H-.85Z",
    "M0,-1.2L1.15,.85H-1.15Z",
    "M0,-1.25L1.1,0L0,1.25L-1.1,0Z",
    "M0,1.2L-1.15,-.85H1.15Z",
    "M-.35,-1.15H.35V-.35H1.15V.35H.35V1.15H-.35V.35H-1.15V-.35H-.35Z",
    "M1.2,0L-.85,1.15V-1.15Z",
    "M-1,-1H1L.15,0L1,1H-1L-.15,0Z",
    "M-1.25,0A1.25,1.25 0 1 1 1.25,0A1.25,1.25 0 1 1 -1.25,0ZM-.8,0A.8,.8 0 1 0 .8,0A.8,.8 0 1 0 -.8,0Z",
    "M-1.1,-1.1H1.1V1.1H-1.1ZM-.68,-.68V.68H.68V-.68Z",
    "M0,-1.6L1.5,1H-1.5ZM0,-.75L-.77,.58H.77Z",
    "M0,-1.55L1.4,0L0,1.55L-1.4,0ZM0,-.92L-.83,0L0,.92L.83,0Z",
    "M0,1.6L-1.5,-1H1.5ZM0,.75L.77,-.58H-.77Z",
    "M-1.2,0L.85,-1.15V1.15Z",
    "M-1.2,.6A1.2,1.5 0 0 1 1.2,.6Z",
    "M-1.1,-1L0,-.15L1.1,-1V1L0,.15L-1.1,1Z",
    "M0,-1.5L.37,-.5L1.43,-.46L.6,.2L.88,1.21L0,.63L-.88,1.21L-.6,.2L-1.43,-.46L-.37,-.5Z",
)
"""The symbols. Their number is coprime with that of the colours, so 153 series get distinct pairs.

Each outline runs clockwise, or it would leave a hole where `Style.key` lays it over a line.
"""
DASHES = ((1, 0), (9, 3), (8, 2, 2, 2), (3, 2))
"""Each dash pattern serves eight series in turn. With the symbols, they tell the series apart in grey."""
GREY, INK = "#6b6b6b", "#222222"
CHEAPER, DEARER, FAILED = (33, 122, 186), (205, 60, 40), (128, 128, 128)
_DEEPEST, _FAILED_DEPTH = 0.65, 0.3
"""Opacities, at which both dark and light text stay legible."""
_KEY_PIXELS = 33


@dataclass(frozen=True)
class Style:
    colour: str
    symbol: str
    dash: tuple[int, ...]

    @property
    def key(self) -> str:
        """The legend's key: the symbol on a stretch of its line, as one path to fill, in units of 3 pixels."""
        edges = [edge for edge in accumulate(self.dash * 8, initial=0) if edge <= _KEY_PIXELS]
        spans = zip(edges[::2], edges[1::2], strict=False) if all(self.dash) else [(0, _KEY_PIXELS)]
        dashes = (f"M{(a - _KEY_PIXELS / 2) / 3:.2f},-.25h{(b - a) / 3:.2f}v.5h{(a - b) / 3:.2f}Z" for a, b in spans)
        return "".join(dashes) + self.symbol


def shade(ratio: float) -> str:
    """The colour of a grid's cell, which is deepest from a factor of ten on. It lets a light or a dark page through."""
    if ratio == math.inf:
        colour, depth = FAILED, _FAILED_DEPTH
    elif ratio > 0:
        colour, depth = CHEAPER if ratio < 1 else DEARER, _DEEPEST * min(abs(math.log10(ratio)), 1)
    else:
        return ""
    return f"rgba{(*colour, round(depth, 2))}"


def styles(figures: Iterable[Figure]) -> dict[str, Style]:
    """Give each name a style, by order of first appearance. A name that only labels theory's values is grey."""
    series = [each for figure in figures for panel in figure.panels for each in panel.series if each.role != "guide"]
    measured = dict.fromkeys(each.name for each in series if each.role not in ("bound", "expected"))
    theory = {each.name: Style(GREY, "M-1.2,-.2H1.2V.2H-1.2Z", DASHES[0]) for each in series}
    return theory | {
        name: Style(COLOURS[i % len(COLOURS)], SYMBOLS[i % len(SYMBOLS)], DASHES[i // 8 % len(DASHES)])
        for i, name in enumerate(measured)
    }
