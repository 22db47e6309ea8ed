"""Users' text, made safe to show."""

import math
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: object) -> str:
    """The text with its control characters spelt out, so that it cannot drive a terminal or break an SVG file."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def cell(value: object) -> str:
    """A table's cell, as it is read."""
    if isinstance(value, float):
        text = "" if math.isnan(value) else f"{value:.3g}"
        return f"{float(text):,.0f}" if 100 <= abs(value) < 1e7 else text
    return "" if value is None else plain(value)
