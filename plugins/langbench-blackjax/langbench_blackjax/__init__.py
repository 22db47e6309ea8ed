"""BlackJAX's samplers for langbench. JAX is imported only when one of them runs."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from langbench.plugin import Outcome, OverBudget, Part, Run, Sampler, Unfit, hookimpl


class _JaxSampler(Sampler):
    warmup: Annotated[int, Field(ge=10, le=10**6)] | None = None
    statistics: ClassVar[tuple[str, ...]]

    @abstractmethod
    def warm(self, chains: Any, run: Run, density: Any) -> Any:
        """A tuned chain of the module `chains`."""

    def run(self, run: Run) -> Outcome:
        with run.compiling():
            from langbench_blackjax import chains, densities

            callback, density = densities.for_jax(run.posterior)
        with callback:
            chain = self.warm(chains, run, density)
            points, rows = chain.advance()
        warmup, dropped = 0, chain.warmup
        if chain.tuned_on:
            warmup, dropped = chain.warmup, 0
            points, rows = np.vstack([chain.tuned_on[0], points]), chains.Row(*np.hstack([chain.tuned_on[1], rows]))
        if not len(points):
            raise OverBudget(f"the budget ended during the warm-up of BlackJAX's {self.name}. Use a larger budget.")
        statistics = {name: getattr(rows, name) for name in self.statistics}
        outcome = run.outcome_from(points, costs=rows.cost, statistics=statistics, warmup=warmup)
        burn_in = dropped + (outcome.burn_in_steps or 0)
        return replace(outcome, step=float(chain.step), steps=dropped + len(points), burn_in_steps=burn_in)


class Nuts(_JaxSampler):
    """BlackJAX's No-U-Turn sampler, after Stan's windowed `warmup`, which counts iterations.

    With `laplace`, its metric is the curvature at the mode, as for `preconditioned`, and only its step is tuned.
    """

    name = "nuts"
    statistics = ("diverging", "acceptance_rate", "lp", "energy")
    dense: bool = False
    laplace: bool = False

    def warm(self, chains: Any, run: Run, density: Any) -> Any:
        if self.laplace:
            start, metric = run.start, run.geometry.covariance
            return chains.nuts(run, density, start, self.warmup, metric.ndim == 2, metric)
        return chains.nuts(run, density, run.initial_point(), self.warmup, self.dense, None)


class Mclmc(_JaxSampler):
    """BlackJAX's microcanonical Langevin Monte Carlo (Robnik and others, 2023). `warmup` counts steps."""

    name = "mclmc"
    statistics = ("lp",)
    adjusted: ClassVar[bool] = False

    def warm(self, chains: Any, run: Run, density: Any) -> Any:
        if run.p < 2:
            raise Unfit("mclmc moves on a sphere of directions, so it needs p of at least 2. Use nuts.")
        # The length is rounded to one digit, since each one compiles anew.
        warmup = self.warmup or int(float(f"{min(max(run.remaining / 10, 30), 3000):.0e}"))
        return chains.mclmc(run, density, run.initial_point(), warmup)


@hookimpl
def langbench_parts() -> list[type[Part]]:
    return [Nuts, Mclmc]
