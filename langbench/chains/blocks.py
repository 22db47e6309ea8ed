"""What the driver needs of whatever moves its chains: their paths, a block of steps at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from langbench.parts.base import Array


class Block(NamedTuple):
    """k consecutive steps of one chain, in the density's coordinates. Its arrays are reused."""

    level: int
    positions: Array
    """The k + 1 positions, one a row."""
    times: Array
    points: Array
    """Where each step's gradient was taken; no rows unless gradients were asked for."""
    gradients: Array
    cuts: Sequence[tuple[int, int, int]]
    """For each batch that it reaches: the batch, and where its steps begin and end in this block."""


class Mover(Protocol):
    """A group of coupled integrators, or the chain of a transition."""

    levels: int
    steps: int
    """The number of steps taken so far."""
    cost: float
    """The gradients in one unit of length, which is a step where steps have a fixed cost."""
    trapezoid: bool
    """The path is continuous, and is integrated by the trapezoid rule. Otherwise it waits at each point."""

    @property
    def travelled(self) -> float:
        """The length covered so far, from an arbitrary origin."""

    def can_step(self) -> bool:
        """Whether the budget can pay for another step."""

    def skip(self, length: int) -> None: ...

    def blocks(self, length: int, batches: int) -> Iterator[Block]: ...

    def positions(self) -> Array: ...

    def states(self) -> list[Array]:
        """Each chain's whole state, as a view that may be overwritten."""
