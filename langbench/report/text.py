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
        return "" if math.isnan(value) else f"{value:.3g}"
    return "" if value is None else plain(value)
