"""The posterior mean of a user's data as its rows arrive."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from langbench.answers.choice import choose_online
from langbench.answers.follower import Follower
from langbench.answers.tail import follow_file
from langbench.api.arguments import whole_seed
from langbench.api.subject import assumed
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.online import Online
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.tables.options import DataOptions
from langbench.tables.streaming import RowSource
from langbench.wording import note


class Stream:
    """The posterior given the rows so far."""

    def __init__(self, follower: Follower, options: DataOptions) -> None:
        self._follower, self._options = follower, options
        self._source = RowSource(options, follower.model, follower.take)

    @property
    def n(self) -> int:
        return self._follower.n

    @property
    def names(self) -> list[str]:
        return self._follower.names

    @property
    def mean(self) -> Array | None:
        """One number for each of `names`, as is `sd`; None while the posterior is improper."""
        return self._follower.mean

    @property
    def sd(self) -> Array | None:
        return self._follower.sd

    @property
    def method(self) -> str:
        return str(self._follower.online)

    def __repr__(self) -> str:
        return f"Stream(n={self.n}, mean={self.mean}, sd={self.sd}, method={self.method!r})"

    def update(self, rows: Any) -> None:
        """Take in an array or a DataFrame with one observation a row. If any row is bad, none is taken."""
        if len(rows := self._as_table(rows)) and (count := self._source.batch(rows)):
            self._follower.answer(thorough=count > 1)

    def _as_table(self, rows: Any) -> Any:
        """A flat list may be one row or one column, which only the model, the options or earlier rows can settle."""
        if hasattr(rows, "columns") or getattr(getattr(rows, "dtype", None), "names", None):
            return rows
        rows = list(rows) if isinstance(rows, Iterator) else rows
        if isinstance(rows, str | bytes | Path | dict | None):
            raise InputError(f"update takes an array, a list or a DataFrame of rows, not {type(rows).__name__}")
        try:
            dimensions, size = np.ndim(rows), np.size(rows)
        except ValueError:
            raise InputError("the rows differ in length") from None
        if dimensions > 1 or not size:
            return rows
        if size == 1 or (len(self._source.labels) == 1 and not self._options.columns):
            return np.reshape(np.asanyarray(rows), (-1, 1))
        if self._source.labels or self._follower.model.regression or self._options.columns:
            return rows.to_frame().T if hasattr(rows, "to_frame") else np.reshape(rows, (1, -1))
        raise InputError(
            f"{size} numbers may be one row or one column. The first time, give the shape (1, {size}) or ({size}, 1)."
        )

    def _follow(self, path: Path, every: int) -> Iterator[None]:
        """For the command: pauses whenever an answer is due."""
        note(f"{assumed(self._follower.model, self._follower.prior)}; method: {self.method}")
        return follow_file(self._follower, self._source, path, every)


def stream(
    model: str | Model,
    prior: str | Prior = "flat",
    *,
    method: str | Online | None = None,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    **options: Any,
) -> Stream:
    """An object that follows the posterior as you `update` it. `options` are data keys, such as `intercept`."""
    registry = Registry.load(plugins)
    reading = DataOptions.of(**options)
    likelihood = reading.model_for(registry.one("model", model))
    belief: Prior = registry.one("prior", prior)
    online = choose_online(registry, likelihood, belief, method)
    lenient = belief if belief.proper else registry.one("prior", "gaussian")
    follower = Follower(online, likelihood, belief, lenient, np.random.default_rng(whole_seed(seed)))
    return Stream(follower, reading)
