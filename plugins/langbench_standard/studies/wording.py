"""Numbers and lists as a verdict shows them."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from langbench.plugin import Interval


def listed(names: Sequence[str], room: float = math.inf, joint: str = "and") -> str:
    """Join the names. Of those that do not fit in about `room` characters, two or more are only counted."""
    fits = max(1, sum(length <= room for length in accumulate(len(name) + 2 for name in names)))
    shown = [*names[:fits], f"{len(names) - fits} more"] if len(names) > fits + 1 else names
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def mixed_cpus(table: Any) -> str:
    """Words for a title, where the seconds in these rows of a DataFrame come from several kinds of CPU."""
    return cpu_note({cpu for kinds in table.get("cpu", ()) if isinstance(kinds, str) for cpu in kinds.split("; ")})


def cpu_note(cpus: set[str]) -> str:
    """Words for a title, if there are several kinds of CPU."""
    return f" [timed on {len(cpus)} kinds of CPU]" if len(cpus) > 1 else ""


def short(value: float, digits: int = 3) -> str:
    """The value to this many significant digits; nothing for NaN."""
    if math.isnan(value):
        return ""
    text = f"{value:.{digits}g}"
    return f"{float(text):,.0f}" if 10 ** (digits - 1) <= float(text) < 1e7 else text


def percent(share: float) -> str:
    return f"{100 * share:.2g}%"


def duration(seconds: Interval) -> str:
    return bracketed(seconds, " s") if seconds.value >= 1 else bracketed(seconds.times(1e3), " ms")


def bracketed(interval: Interval, unit: str = "") -> str:
    """The value, then its interval where that is known and shows at two digits."""
    if math.isnan(interval.value):
        return ""
    value, low, high = (short(number, 2) for number in (interval.value, interval.low, interval.high))
    known = interval.low < interval.high and low != high and (interval.low, interval.high) != (0, math.inf)
    return f"{value}{unit}" + (f" ({low}–{high})" if known else "")


def fitted(value: float, low: float, high: float) -> str:
    """A fitted power to two decimals, then its interval where that is known; nothing for NaN."""
    if math.isnan(value):
        return ""
    return f"{value:z.2f}" + (f" ({low:z.2f} to {high:z.2f})" if math.isfinite(high - low) else "")
