"""Drives an on-line method: tests each row, waits for the posterior to be proper, and asks for answers."""

from collections.abc import Iterator

import numpy as np

from langbench.data.columns import coordinates
from langbench.errors import Diverged, InputError
from langbench.harness.feed import Feed
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.online import Online
from langbench.parts.prior import Prior

_ALWAYS_CHECKED = 1000
"""Beyond this many rows, a posterior that is still improper is tested again only as they grow by 1%."""


class Follower:
    """Feeds rows to an on-line method. `lenient` is any proper prior, under which the model refuses only bad rows."""

    def __init__(self, online: Online, model: Model, prior: Prior, lenient: Prior, rng: np.random.Generator) -> None:
        self.online, self.model, self.prior, self._lenient, self._rng = online, model, prior, lenient, rng
        self.feed: Feed | None = None
        self.names: list[str] = []
        self.mean: Array | None = None
        self.sd: Array | None = None
        self.reliable = False
        self._answers: Iterator[tuple[Array, Array]] | None = None
        self._asked_at = 0

    @property
    def n(self) -> int:
        return self.feed.n if self.feed else 0

    def take(self, rows: Array, names: tuple[str, ...]) -> None:
        """Take all of the rows, or raise InputError and take none."""
        feed = self.feed or Feed(self.model, self.prior, rows.shape[1], self._rng)
        try:
            self.model.check_data(rows, self._lenient)
        except InputError:
            # A model with a prior of its own may be improper under any other, and then waits for more rows.
            if not (self.model.own_prior and feed.improper):
                self.model.check_data(np.vstack([feed.data, rows]), self._lenient)  # to count from the first row
        feed.append(rows)
        self.reliable = False  # The answer is out of date until the method has caught up.
        if not self.feed:
            self.model.prior_placement(self.prior, feed.p)
            self.names = list(self.model.value_names(feed.data, coordinates(feed.p, names, self.model.own_prior)))
            self.feed = feed

    def answer(self, thorough: bool = False) -> None:
        """Bring `mean` and `sd` up to date."""
        feed = self.feed
        if not feed or feed.n == self._asked_at:
            return
        if feed.improper and not thorough and _ALWAYS_CHECKED < feed.n < 1.01 * self._asked_at:
            return
        if feed.check():
            # A generator that has raised cannot resume: after Ctrl-C, say, the next answer starts a new one.
            answers, self._answers = self._answers or self.online.follow(feed), None
            feed.reliable = False
            with np.errstate(all="ignore"):
                mean, sd = (np.array(values, dtype=float) for values in next(answers))
            if not mean.shape == sd.shape == (size := len(self.names),):
                raise ValueError(f"{self.online} gave the shapes {mean.shape} and {sd.shape} for {size} coordinates")
            if not np.isfinite(mean + sd).all():
                raise Diverged(f"the answer of {self.online} at row {feed.n} is not finite")
            self.mean, self.sd, self._answers = mean, sd, answers
            self.reliable = bool(feed.reliable)
        self._asked_at = feed.n
