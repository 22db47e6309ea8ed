"""What long chains do after each round: shorten their step, take their tests, give up or go on."""

from dataclasses import dataclass

from langbench.ensemble.diagnostics import too_divergent
from langbench.ensemble.tuning import CHAINS

LONG_STEPS = 5000 * CHAINS
"""Chains this long that still have an error of `_POOR_ERROR` sds are tested at once, since they may be hopeless."""
_POOR_ERROR = 0.03
APART_R_HAT = 1.3
"""Long chains that disagree so much are in different modes."""
_HOPELESS_DIVERGENCES = 30
_NEAR_R_HAT, _NEAR_GRADIENTS = 1.05, 5e6
"""Compiled chains that nearly agree may take this many gradients, however costly each is."""
_CHANCE_DIVERGENCES = 3
_RARE_DIVERGENT, _CHEAP_SHARE = 1e-4, 0.25
"""While it is cheap, even this share of divergences is worth a shorter step: they mark a tail that is not reached."""
_PATIENCE = 0.2
"""A value whose variance has not settled holds the others up for this share of the most work."""
_MOST_HALVINGS, _MOST_CHEAP_HALVINGS = 5, 2


@dataclass(frozen=True)
class Standing:
    """The chains after a round. They should reach an error of `aim` sds, or else stop after `enough` gradients.

    Chains that fail their tests may go on to `most`. The next round would take `cost`, and the budget has `remaining`.
    """

    aim: float
    enough: float
    most: float
    spent: float
    cost: float
    remaining: float
    steps: int
    divergences: int
    error: float
    earlier_error: float

    @property
    def last(self) -> bool:
        """The budget cannot pay for another round, even one that is slightly cut short."""
        return self.cost > 1.02 * self.remaining

    @property
    def exhausted(self) -> bool:
        return self.last or self.spent + self.cost > self.most

    @property
    def done(self) -> bool:
        """A chain that has yet to visit a long tail understates its error, so the round before must agree."""
        precise = max(self.error, self.earlier_error / 2**0.5) <= self.aim
        return precise or self.spent + self.cost / 2 > self.enough or self.last

    @property
    def waited(self) -> bool:
        return self.exhausted or (self.steps > LONG_STEPS and self.spent + self.cost / 2 > _PATIENCE * self.most)

    @property
    def worth_testing(self) -> bool:
        return self.done or self.exhausted or (self.steps > LONG_STEPS and self.error > _POOR_ERROR)

    def needs_shorter_steps(self, halvings: int) -> bool:
        if self.exhausted or self.divergences <= _CHANCE_DIVERGENCES:
            return False
        if too_divergent(self.divergences, self.steps):
            return halvings < _MOST_HALVINGS
        cheap = self.spent + self.cost < _CHEAP_SHARE * min(self.enough, self.most, self.remaining)
        return cheap and self.divergences > _RARE_DIVERGENT * self.steps and halvings < _MOST_CHEAP_HALVINGS

    def gives_up_on_divergences(self) -> bool:
        return self.exhausted or self.divergences > _HOPELESS_DIVERGENCES

    def gives_up_on_tests(self, r_hat: float, compiled: bool) -> bool:
        if r_hat > APART_R_HAT and self.steps > LONG_STEPS:
            return True
        if self.exhausted and not self.last and compiled and r_hat < _NEAR_R_HAT:
            return self.spent + self.cost > _NEAR_GRADIENTS
        return self.exhausted
