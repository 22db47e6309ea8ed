"""What a run stores of its draws. It never sees the true quantiles, so it keeps enough of its own to be scored."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from langbench.plugin import Array

_LOWER = np.array([0, 10, 25, 35, 43, 50, 57, 70, 100, 150, 200, 230, 250, 270, 300, 350, 400, 450, 480]) / 1000
_LEVELS = np.concatenate([_LOWER, [0.5], 1 - _LOWER[::-1]]).clip(1e-12, 1 - 1e-12)
"""They lie closest around the levels that are scored, which is where a good run's errors fall."""
_LARGEST = 1e38
"""It fits single precision. A draw that is NaN counts as this, above every quantile."""


def pack(array: Array) -> dict[str, Any]:
    """An array as JSON. Its numbers' first bytes come first, and so on, since like bytes compress well together."""
    planes = np.ascontiguousarray(array).view(np.uint8).reshape(-1, array.itemsize).T
    text = base64.b64encode(zlib.compress(planes.tobytes(), level=1)).decode()
    return {"type": array.dtype.str, "shape": array.shape, "bytes": text}


def unpack(packed: Mapping[str, Any]) -> Array:
    kind = np.dtype(packed["type"])
    planes = np.frombuffer(zlib.decompress(base64.b64decode(packed["bytes"])), np.uint8).reshape(kind.itemsize, -1)
    return planes.T.copy().view(kind).reshape(packed["shape"])


@dataclass(frozen=True)
class Sketch:
    """Some quantiles of one run's draws, with a row for each level and a column for each value."""

    origin: Array
    unit: Array
    points: Array
    """From each value's origin, in its unit. So single precision serves at any location and scale."""
    below: Array
    at_most: Array
    """The shares of the draws below each point, and at or below it."""
    count: float
    """The number of draws; Kish's effective number if they are weighted."""

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Self:
        weights = np.ones(len(values)) if weights is None else weights
        equal, columns = np.ptp(weights) == 0, []
        shares = np.linspace(0, 1, len(values) + 1)
        for column in np.nan_to_num(values.T, nan=np.inf, posinf=np.inf, neginf=-np.inf):
            if not equal:
                shares = np.append(0, np.cumsum(weights[np.argsort(column)])) / weights.sum()
            ordered = np.sort(column)
            points = ordered[np.searchsorted(shares[1:], _LEVELS).clip(max=len(ordered) - 1)]
            columns.append([points, *(shares[ordered.searchsorted(points, side)] for side in ("left", "right"))])
        points, below, at_most = np.transpose(columns, (1, 2, 0))
        origin = np.nan_to_num(np.clip(0, points[1], points[-2]), posinf=0, neginf=0)
        unit = np.median(np.abs(points - origin), axis=0)
        unit = np.where((unit > 0) & (unit < np.inf), unit, 1.0)
        count = float(weights.sum() ** 2 / (weights @ weights))
        return cls(origin, unit, _coded(points, origin, unit), below, at_most, count)

    def stored(self) -> dict[str, Any]:
        table = np.array([self.points, self.below, self.at_most], np.float32)
        return {"frame": pack(np.array([self.origin, self.unit])), "table": pack(table), "count": self.count}

    @classmethod
    def load(cls, stored: Mapping[str, Any], places: Array) -> Self:
        """The stored sketch of the values in these places."""
        origin, unit = unpack(stored["frame"])[:, places]
        points, below, at_most = unpack(stored["table"])[..., places].astype(float)
        return cls(origin, unit, points, below, at_most, stored["count"])

    def shares_at_most(self, thresholds: Array) -> tuple[Array, Array]:
        """The share of the draws at or below each threshold, and the variance that interpolating it leaves.

        Between two points the draws are taken as uniform, so that the number of them below a threshold is binomial.
        A positive value may span many powers of ten, so it is taken as uniform in its logarithm.
        """
        wanted = _coded(thresholds, self.origin, self.unit)
        passed = (self.points[:, None] <= wanted).sum(axis=0)
        before, after = (passed - 1).clip(min=0), passed.clip(max=len(self.points) - 1)
        start, end = (np.take_along_axis(self.points, row, axis=0) for row in (before, after))
        least = np.take_along_axis(self.at_most, before, axis=0) * (passed > 0)
        between = (np.take_along_axis(self.below, after, axis=0) - least).clip(min=0)
        size = start + self.origin / self.unit
        with np.errstate(all="ignore"):
            in_logs = np.log1p((wanted - start) / size) / np.log1p((end - start) / size)
            way = np.where((self.origin > 0) & (size > 0), in_logs, (wanted - start) / (end - start))
        way = np.where(end > start, way, 0.0)
        return least + way * between, between * way * (1 - way) / self.count

    def quantiles(self, levels: Array) -> Array:
        rows = (self.at_most[:, None] < np.reshape(levels, (-1, 1)) - 1e-6).sum(axis=0).clip(max=len(self.points) - 1)
        return self.origin + self.unit * np.take_along_axis(self.points, rows, axis=0)


def _coded(points: Array, origin: Array, unit: Array) -> Array:
    """A threshold is rounded as the draws were, so that one on an atom still equals it."""
    return ((points - origin) / unit).clip(-_LARGEST, _LARGEST).astype(np.float32).astype(float)
