"""What a study found, as plain descriptions that the terminal, the page and the figure files draw.

All text is plain: whoever draws it escapes it. Numbers may come as lists, arrays or pandas columns.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Axis:
    """One axis of a figure.

    Parameters
    ----------
    title : str
        What it measures, with the unit. It also names the value in a point's tooltip.
    log : bool
        A logarithmic axis leaves out the values that are not positive.
    """

    title: str
    log: bool = False


@dataclass(frozen=True)
class Mark:
    """A point to single out.

    Parameters
    ----------
    label : str
        Marks with the same label share a symbol, which is explained under the panel's title.
    x, y : float
        Where it is. Without `y` it is a cross on the panel's upper edge, as for a run that diverged.
    details : mapping
        More lines for its tooltip. A mark on a point of its series shows that point's lines anyway.
    """

    label: str
    x: float
    y: float | None = None
    details: Mapping[str, str | float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Series:
    """A curve.

    Parameters
    ----------
    name : str
        Series with the same name share a colour, a symbol and a switch in every figure of a report.
    x, y : collection of float
        NaN leaves a point out.
    low, high : collection of float, optional
        The ends of the 95% interval of y.
    role : {"measured", "points", "bound", "expected", "guide", "trace", "cloud"}
        Drawn as points joined in order, points alone, a dashed line or a dotted line. A guide is a dotted line that has
        no switch and does not stretch the axes. Many draws are a trace, which is a thin line, or a cloud of dots.
    marks : sequence of Mark
        Points to single out.
    details : sequence of mapping, optional
        For each point, more lines for its tooltip.

    Raises
    ------
    ValueError
        If the collections differ in length.
    """

    name: str
    x: Collection[float]
    y: Collection[float]
    low: Collection[float] | None = None
    high: Collection[float] | None = None
    role: Literal["measured", "points", "bound", "expected", "guide", "trace", "cloud"] = "measured"
    marks: Sequence[Mark] = ()
    details: Sequence[Mapping[str, str | float]] | None = None

    def __post_init__(self) -> None:
        if len({len(each) for each in (self.x, self.y, self.low, self.high, self.details) if each is not None}) > 1:
            raise ValueError(f"x, y, low, high and details of the series {self.name!r} differ in length")


@dataclass(frozen=True)
class Rule:
    """A labelled line right across a panel.

    Parameters
    ----------
    label : str
        The text beside it.
    value : float
        The line is where the coordinate `axis` has this value.
    axis : {"x", "y"}
        The coordinate that is constant along the line.
    reach : float
        On a logarithmic axis, it is drawn only while some point that is shown lies within this factor of it.
    """

    label: str
    value: float
    axis: Literal["x", "y"] = "y"
    reach: float = math.inf


@dataclass(frozen=True)
class Slope:
    """A short guide to a slope. Both axes must be logarithmic.

    Parameters
    ----------
    label : str
        The text beside it.
    power : float
        Along the guide, y is proportional to x to this power.
    """

    label: str
    power: float


@dataclass(frozen=True)
class Panel:
    """One plot, with scales of its own.

    Parameters
    ----------
    title : str
        The heading.
    series : sequence of Series
        The curves.
    rules : sequence of Rule
        Lines right across the plot.
    slopes : sequence of Slope
        Guides to slopes.
    x, y : Axis, optional
        Axes of its own, in place of the figure's.
    """

    title: str
    series: Sequence[Series]
    rules: Sequence[Rule] = ()
    slopes: Sequence[Slope] = ()
    x: Axis | None = None
    y: Axis | None = None


@dataclass(frozen=True)
class Figure:
    """Panels side by side, as one for each problem. A panel or a figure with nothing to draw is left out.

    Parameters
    ----------
    name : str
        The name of its file: letters, digits, _ and -, unique in the report.
    title : str
        The heading.
    x, y : Axis
        The axes, which all panels share.
    panels : sequence of Panel
        The plots.
    caption : str
        The text below it.

    Raises
    ------
    ValueError
        If the name has any other character.
    """

    name: str
    title: str
    x: Axis
    y: Axis
    panels: Sequence[Panel]
    caption: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.name):
            raise ValueError(f"the figure name {self.name!r} is a file name: use letters, digits, _ and -")


@dataclass(frozen=True)
class Cell:
    """A cell of a table that is shaded, or that has a link.

    Parameters
    ----------
    text : str
        What it says.
    ratio : float
        A relative cost, which shades it: blue under 1, red over 1, and grey if infinite. A table that has such cells is
        drawn as a compact grid.
    link : str
        Where it leads on the page: the `anchor` of another cell, or "NAME:TITLE" for that panel of that figure.
    anchor : str
        The name by which links lead to its row.
    """

    text: str
    ratio: float = math.nan
    link: str = ""
    anchor: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """A table to read.

    Parameters
    ----------
    title : str
        The heading.
    columns : sequence of str
        The headings of the columns.
    rows : sequence of sequences
        A float is shown to three significant digits; None and NaN are left blank.
    caption : str
        The text below it.
    name : str
        Its LaTeX label, which is otherwise made from the title. `export --table NAME` picks the tables that are called
        "NAME" or "NAME:...".
    row_names : int
        The column that names the rows. Where a table is too wide and is cut into several, each has it.

    Raises
    ------
    ValueError
        If a row does not have a cell for each column.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | Cell | None]]
    caption: str = ""
    name: str = ""
    row_names: int = 0

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"a row of the table {self.title!r} does not have {len(self.columns)} cells")


@dataclass(frozen=True)
class Section:
    """A heading on the page. One with nothing to show is left out.

    Parameters
    ----------
    title : str
        The heading.
    items : sequence of str, Figure or Table
        The paragraphs, figures and tables under it.
    """

    title: str
    items: Sequence[str | Figure | Table]


@dataclass(frozen=True)
class Findings:
    """What a study found. The report adds what every kind shares: failed runs, spoiled timings and provenance.

    Parameters
    ----------
    title : str
        The heading.
    verdict : sequence of str or Table
        The answer, which should begin with two or three sentences. The page opens with it, the terminal prints it, and
        LaTeX and Markdown exports hold its tables.
    sections : sequence of Section
        What the page shows below the verdict.
    warnings : sequence of str
        Sentences that qualify the verdict.
    ranking : sequence of Table
        The longer tables behind the verdict. They follow it in exports, and end the page unless a section has them. The
        terminal prints them if they are short; where the verdict has links, only those that it links to.
    best : sequence of str
        The names of the methods, best first. A page with over eight methods opens on the first few.
    """

    title: str
    verdict: Sequence[str | Table]
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = ()
    ranking: Sequence[Table] = ()
    best: Sequence[str] = ()
