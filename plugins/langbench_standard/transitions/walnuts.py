"""The within-orbit adaptive leapfrog No-U-Turn sampler (Bou-Rabee, Carpenter, Kleppe and Liu, 2025)."""

from typing import Annotated, Any

from pydantic import Field

from langbench.plugin import ChainState, Positive, Target, halving_leapfrog, leapfrog
from langbench_standard.transitions.nuts import Nuts, no_u_turn


def _halving_leaf(
    posterior: Target, state: ChainState, potential: float, h: float, most: int, constants: tuple[float, int]
) -> tuple[float, int]:
    tree = state.own
    # The warm-up is that of nuts. Halving would hide from it that h is too long, and would crawl in from a far start.
    if state.adapting:
        return leapfrog(posterior, tree.y, tree.v, tree.g, h), 1
    tolerance, halvings = constants
    return halving_leapfrog(posterior, (tree.y, tree.v, tree.g), potential, h, tolerance, halvings, most, tree.spare)


class Walnuts(Nuts):
    """NUTS in which each leapfrog step is halved, up to `halvings` times, until the energy holds within `tolerance`."""

    name = "walnuts"
    differs_from_paper = "it has the warm-up and the U-turn test of nuts, and a step that meets a wall is not halved."
    # A halved step costs four gradients or more and may end the orbit, so h is best shorter than that of nuts.
    target_acceptance = 0.9
    tolerance: Positive = 0.5
    halvings: Annotated[int, Field(ge=0, le=20)] = 10

    advance = staticmethod(no_u_turn(_halving_leaf))

    def constants(self) -> tuple[int, Any]:
        return 2**self.max_depth, (self.tolerance, self.halvings)
