"""Values as they are written out, for people and for programs."""

import math
import textwrap
from typing import Any

from langbench.wording import plain


def cell(value: object, digits: int = 3) -> str:
    """A value as text for a reader, with a float rounded to so many significant digits."""
    if isinstance(value, float):
        text = "" if math.isnan(value) else f"{value:.{digits}g}"
        return f"{float(text):,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else text
    return "" if value is None else plain(value)


def wrapped(text: str, pixels: float, letter: float = 6.0) -> list[str]:
    """The text in lines that fit the width, for a font whose letters are about `letter` pixels wide."""
    return textwrap.wrap(text, max(int(pixels / letter), 12), break_on_hyphens=False) or [""]


def json_safe(value: Any) -> Any:
    """Convert to Python's own types, with None for a number that is not finite, since JSON has no such numbers."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: json_safe(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(inner) for inner in value]
    return json_safe(value.tolist()) if hasattr(value, "tolist") else value
