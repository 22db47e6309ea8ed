"""A finished run, in the form that travels and is stored: its row as JSON text."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

STATUSES = ("ok", "diverged", "skipped", "failed", "timeout")
RETRIED = ("failed", "timeout")


class RunId(NamedTuple):
    """Names one run."""

    job: int
    """A position in the plan."""
    replicate: int


class Record(NamedTuple):
    status: str
    seconds: float
    """The time of the measurement, without loading or compiling. It predicts the next such run's."""
    row: str


Records = list[tuple[RunId, Record]]


def to_json(value: Any) -> str:
    """Encode a value on one line. Floats keep every bit; NaN and the infinities are written as Python writes them."""
    return _ENCODER.encode(value)


def unmeasured(status: str, message: str, **columns: Any) -> Record:
    return Record(status, 0.0, to_json({"message": message, **columns}))


def timeout_message(limit: float) -> str:
    return f"the run passed its timeout of {limit:g} s"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a row holds numbers, text, arrays and lists or mappings of them, not {type(value).__name__}")


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)
