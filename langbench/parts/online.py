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
    """A method for `stream`, which follows the posterior as rows arrive. Give the generator `follow`."""

    kind: ClassVar[str] = "online"

    def misfit(self, model: Model, prior: Prior) -> str | None:
        """Say why the method cannot run with these parts.

        Parameters
        ----------
        model : Model
            The model.
        prior : Prior
            The prior.

        Returns
        -------
        str or None
            A reason that names both parts and the way out, or None if it can run.
        """
        return None

    @abstractmethod
    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        """Catch up with `feed.data` and yield an answer, in an endless loop.

        Parameters
        ----------
        feed : Feed
            The rows so far. The generator starts once they make the posterior proper, and any number of rows may arrive
            between two answers.

        Yields
        ------
        mean, sd : ndarray
            The posterior mean and standard deviation of each coordinate.
        """
