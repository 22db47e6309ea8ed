"""emcee's stretch move, with half of the ensemble evaluated in each call."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Outcome, OverBudget, Run, Unfit
from langbench_rivals.rival import MOST_NUMBERS, Rival

_USUAL_WALKERS = 32
_BURN_IN_SHARE = 0.25
_LEAST_STEPS = 4
_JITTER = 1e-3
"""Walkers that begin at one point could never leave it."""


class Emcee(Rival):
    """emcee's affine-invariant ensemble (Goodman and Weare, 2010), which uses no gradient. It needs the extra `emcee`.

    Each evaluation counts as one gradient. By default there are 32 `walkers`, or 2p + 2 if that is more.
    """

    name = "emcee"
    library: ClassVar[str] = "emcee"
    compiled: ClassVar[bool] = False
    walkers: Annotated[int, Field(ge=4, le=10**6)] | None = None

    def run(self, run: Run) -> Outcome:
        with run.compiling():
            import emcee

        walkers = self.walkers or max(_USUAL_WALKERS, 2 * run.p + 2)
        if walkers < 2 * run.p:
            raise Unfit(f"emcee needs two walkers for each of the {run.p} coordinates, and {self} has fewer.")
        if run.remaining < (2 + _LEAST_STEPS) * walkers:
            raise OverBudget(f"the budget pays for too few steps of emcee's {walkers} walkers. Use a larger budget.")

        def log_densities(points: Array) -> Array:
            found = -run.posterior.potentials(points)
            return np.where(np.isfinite(found), found, -np.inf)

        start = np.array([run.initial_point() for _ in range(walkers)])
        start += _JITTER * run.rng.standard_normal(start.shape)
        seed = np.random.RandomState(run.rng.integers(2**32)).get_state()
        state = emcee.State(start, log_prob=log_densities(start), random_state=seed)
        sampler = emcee.EnsembleSampler(walkers, run.p, log_densities, vectorize=True)
        steps = int(run.remaining // walkers)
        burn_in = max(int(_BURN_IN_SHARE * steps), 1)
        thin = 1 + (steps - burn_in) * walkers * run.p // MOST_NUMBERS
        if steps <= burn_in:
            raise OverBudget("the budget ended while emcee's walkers were sought a start. Use a larger budget.")
        state = sampler.run_mcmc(state, burn_in, store=False, skip_initial_state_check=True)
        warmed = run.spent
        sampler.run_mcmc(state, (steps - burn_in) // thin, thin_by=thin, skip_initial_state_check=True)
        paths = sampler.get_chain()
        costs = warmed + thin * np.arange(1, len(paths) * walkers + 1)
        run.outcome_from(paths.reshape(-1, run.p), costs=costs)  # The running estimate takes the walkers in turn.
        # The draws go walker by walker, so that an effective sample size sees how slowly each one moves.
        rates = np.repeat(sampler.acceptance_fraction, len(paths))
        outcome = run.outcome_from(paths.swapaxes(0, 1).reshape(-1, run.p), statistics={"acceptance_rate": rates})
        return replace(outcome, steps=steps, burn_in_steps=burn_in)
