"""The posterior mean of a user's data as its rows arrive."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from langbench.answers.estimate.choice import choose_online
from langbench.answers.stream.follower import Follower
from langbench.answers.stream.tail import follow_file
from langbench.api.arguments import whole_seed
from langbench.api.posterior import describe_assumptions
from langbench.data.options import DataOptions
from langbench.data.streaming import RowSource
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.online import Online
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.wording import note


class Stream:
    """The posterior given the rows so far. Get one from `stream`.

    Parameters
    ----------
    follower : Follower
        What drives the on-line method.
    options : DataOptions
        How the rows are read.
    """

    def __init__(self, follower: Follower, options: DataOptions) -> None:
        self._follower, self._options = follower, options
        self._source = RowSource(options, follower.model, follower.take)

    @property
    def n(self) -> int:
        """The number of rows taken so far."""
        return self._follower.n

    @property
    def names(self) -> list[str]:
        """The names of the values. There are none before the first row."""
        return self._follower.names

    @property
    def mean(self) -> Array | None:
        """The posterior mean of each of `names`, or None while the posterior is improper."""
        return self._follower.mean

    @property
    def sd(self) -> Array | None:
        """The posterior standard deviation of each of `names`, or None while the posterior is improper."""
        return self._follower.sd

    @property
    def reliable(self) -> bool:
        """Whether the method vouches that `mean` is within 0.1 sd and `sd` within 20%. False while there is none."""
        return self._follower.reliable

    @property
    def method(self) -> str:
        """The expression of the on-line method in use."""
        return str(self._follower.online)

    def __repr__(self) -> str:
        return f"Stream(n={self.n}, mean={self.mean}, sd={self.sd}, reliable={self.reliable}, method={self.method!r})"

    def update(self, rows: Any) -> None:
        """Take in more rows, and bring the answer up to date.

        Parameters
        ----------
        rows : array_like or DataFrame
            One observation a row.

        Raises
        ------
        InputError
            If any row is bad. None is then taken.
        """
        if len(rows := self._as_table(rows)) and (count := self._source.batch(rows)):
            self._follower.answer(thorough=count > 1)

    def _as_table(self, rows: Any) -> Any:
        """Read a flat list as one row or one column, according to the model, the options and earlier rows."""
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


def stream(
    model: str | Model,
    prior: str | Prior = "flat",
    *,
    method: str | Online | None = None,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    **options: Any,
) -> Stream:
    """Follow a posterior as rows arrive.

    Parameters
    ----------
    model, prior : str or part
        An expression such as "logistic(scale=4)", or the part itself.
    method : str or Online, optional
        The on-line method. The default is `taylor` where it fits, and otherwise `restart`.
    seed : int
        Of the random numbers.
    plugins : iterable of paths
        Plugin files to load.
    **options
        Data keys, such as `intercept`.

    Returns
    -------
    Stream
        Call its `update`, then read `mean`, `sd` and `reliable`.

    Raises
    ------
    InputError
        If a part or an option is unknown, or the method does not fit the model.
    """
    return Stream(*_follower(model, prior, method, seed, plugins, options))


def stream_file(
    path: Path,
    every: int,
    model: str,
    prior: str,
    method: str | None,
    seed: int,
    plugins: Iterable[str | Path],
    options: Mapping[str, Any],
) -> Iterator[dict[str, Any]]:
    """Yield the output lines of the command `stream`, each as soon as its rows have been read."""
    follower, reading = _follower(model, prior, method, seed, plugins, options)
    note(f"{describe_assumptions(follower.model, follower.prior)}; method: {follower.online}")
    for _ in follow_file(follower, RowSource(reading, follower.model, follower.take), path, every):
        yield {"n": follower.n, "mean": follower.mean, "sd": follower.sd, "reliable": follower.reliable}


def _follower(
    model: str | Model,
    prior: str | Prior,
    method: str | Online | None,
    seed: int,
    plugins: Iterable[str | Path],
    options: Mapping[str, Any],
) -> tuple[Follower, DataOptions]:
    registry = Registry.load(plugins)
    reading = DataOptions.of(**options)
    likelihood = reading.model_for(registry.one("model", model))
    chosen_prior: Prior = registry.one("prior", prior)
    online = choose_online(registry, likelihood, chosen_prior, method)
    lenient = chosen_prior if chosen_prior.proper else registry.default("proper prior")
    follower = Follower(online, likelihood, chosen_prior, lenient, np.random.default_rng(whole_seed(seed)))
    return follower, reading
