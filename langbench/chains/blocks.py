"""What the driver needs of whatever moves its chains: their paths, a block of steps at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from langbench.parts.base import Array
from langbench.target.posterior import Posterior

_BLOCK_NUMBERS = 2**15
"""The numbers in a block: enough to make Python's overhead negligible, and few enough to stay in the cache."""
_BLOCK_TERMS = 2**28
"""The most likelihood terms in a block, so that Ctrl-C takes effect within about a second."""
_PYTHON_BLOCK = 32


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
    even: bool = True
    """Whether each step took the usual time, which is the step size for an integrator and 1 for a transition."""
    moves: Array | None = None
    """Of a transition, four rows: the potential that each step left, its acceptance, its divergence and its energy."""


class Mover(Protocol):
    """A group of coupled integrators, or the chain of a transition."""

    posterior: Posterior
    p: int
    levels: int
    step: float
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

    def next_block(self, steps: int) -> Block | None:
        """Of a single chain: up to so many steps, or None if the budget pays for none."""

    def move_to(self, x: Array) -> None: ...

    def positions(self) -> Array: ...

    def states(self) -> list[Array]:
        """Each chain's whole state, as a view that may be overwritten."""


def block_gradients(posterior: Posterior, compiled: bool) -> int:
    """The most gradients between two checks of the meter.

    The size of a block affects the random stream, so in a study it depends on neither the machine nor compilation.
    """
    if not (compiled and posterior.program.compiled) and posterior.meter.watched:
        return _PYTHON_BLOCK
    return max(1, _BLOCK_TERMS // posterior.terms)


def block_rows(width: int) -> int:
    """The most steps in a block, where each takes `width` numbers."""
    return max(1, _BLOCK_NUMBERS // width)
