"""The baseline that forgets everything at each answer."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Feed, Online, Run
from langbench_standard.estimators.control_variate import ControlVariate
from langbench_standard.schemes.mala import Mala


class Restart(Online):
    """For each answer, a fresh preconditioned MALA chain of `steps` steps on all the rows. It fits any model."""

    name = "restart"
    steps: Annotated[int, Field(ge=100, le=10**9)] = 4000

    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        while True:
            yield sample(fresh_run(feed, feed.n, feed.rng), self.steps)


def fresh_run(feed: Feed, n: int, rng: np.random.Generator) -> Run:
    """On the first n rows. With this target the control variate serves both moments."""
    return Run(feed.posterior(n), rng, ControlVariate(), target="variance").whitened()


def sample(run: Run, steps: int) -> tuple[Array, Array]:
    """The posterior's mean and sds."""
    chains = run.chains(scheme := Mala(), scheme.natural_step(run))
    chains.skip(burn_in := run.burn_in_steps(scheme, chains.step, steps))
    first, second, plain_first, plain_second = chains.average(steps - burn_in)[0, 0]
    variance = second - first**2
    return run.centre + first, np.sqrt(np.where(variance > 0, variance, plain_second - plain_first**2))
