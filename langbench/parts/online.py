"""An on-line method follows the posterior as rows arrive."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from langbench.parts.base import Array, Part
from langbench.parts.handles import Feed
from langbench.parts.model import Model
from langbench.parts.prior import Prior


class Online(Part):
    """A method for `stream`. Give the generator `follow`."""

    kind: ClassVar[str] = "online"

    def misfit(self, model: Model, prior: Prior) -> str | None:
        """Why it cannot run with these parts, naming both and the way out; None if it can."""
        return None

    @abstractmethod
    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        """For ever: catch up with `feed.data`, then yield each coordinate's posterior mean and sd.

        It starts once the posterior is proper. Any number of rows may arrive between two answers.
        """
