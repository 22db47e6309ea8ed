"""Stan's older data format: the assignments that R's `dump` and RStan's `stan_rdump` write."""

import re
from typing import Any

import numpy as np

from langbench.data.limits import DATA_VALUES
from langbench.errors import InputError
from langbench.wording import shorten

_ASSIGNMENT = re.compile(r"""(?:^|;)[ \t]*["'`]?([\w.]+)["'`]?\s*<-""", re.MULTILINE)
_STRUCTURE = re.compile(r"structure\((.*?),(?:\.Dim|dim)=(c\([^)]*\)|[^,]*)(?:,(?:\.Dimnames|dimnames)=.*)?\)")
_VECTOR = re.compile(r"c\((.*)\)|(?:integer|double|numeric|logical)\(0?\)()")
_RANGE = re.compile(r"(-?\d+):(-?\d+)")
_ADVICE = "Save the data as JSON, as with cmdstanr::write_stan_json."
_WORDS = {"TRUE": 1, "FALSE": 0, "NA": None, "NA_integer_": None, "NA_real_": None}


def parse_r_dump(text: str, title: str) -> dict[str, Any]:
    """The fields, as JSON would give them. Raises InputError."""
    before, *pieces = _ASSIGNMENT.split("\n".join(line.partition("#")[0] for line in text.splitlines()))
    if before.strip():
        raise InputError(f"{title} should be an R dump, with lines such as y <- c(1, 2). {_ADVICE}")
    fields = {}
    for name, written in zip(pieces[::2], pieces[1::2], strict=True):
        value = "".join(written.split()).rstrip(";")
        try:
            if array := _STRUCTURE.fullmatch(value):
                entries = np.array(_numbers(array[1]), dtype=object)
                fields[name] = entries.reshape(_numbers(array[2]), order="F").tolist()  # R lists column by column.
            else:
                fields[name] = _numbers(value) if "(" in value or ":" in value else _numbers(value)[0]
        except (ValueError, TypeError, IndexError):
            raise InputError(
                f"{title}: {name} is {shorten(value, 40)!r}, which is no number or array of an R dump. {_ADVICE}"
            ) from None
    return fields


def _numbers(text: str) -> list[Any]:
    listed = (vector[1] or "") if (vector := _VECTOR.fullmatch(text)) else text
    found: list[Any] = []
    for item in re.sub(r"(?<=\d)L", "", listed).split(",") if listed else ():
        if ends := _RANGE.fullmatch(item):
            first, last = map(int, ends.groups())
            if len(found) + abs(last - first) > DATA_VALUES:
                raise ValueError(item)
            found += range(first, last + 1) if first <= last else range(first, last - 1, -1)
        else:
            found.append(_WORDS[item] if item in _WORDS else int(item) if item.lstrip("-").isdecimal() else float(item))
    return found
