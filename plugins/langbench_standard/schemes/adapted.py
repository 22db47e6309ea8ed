"""Preconditioning by a metric that is learnt from draws and their gradients, as nutpie's is."""

from typing import Annotated, Literal

from pydantic import Field

from langbench.plugin import Array, Chain, Estimator, Method, Outcome, Potential, Prior, Run
from langbench_standard.schemes import DEFAULT_SCHEME


class Adapted(Method):
    """Any scheme on z, where theta = centre + R z and a warm-up of `warmup` gradients learns R, with no mode.

    A transition makes the warm-up's draws itself. Steps are in units of z.
    """

    name = "adapted"
    whitens = True
    scheme: Method = DEFAULT_SCHEME
    metric: Literal["diagonal", "low_rank", "dense"] = "diagonal"
    warmup: Annotated[int, Field(ge=1, le=10**15)] | None = None

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        return self.scheme.misfit(model, prior, estimator)

    def start_chain(self, run: Run, start: Array | None) -> Chain:
        return run.adapted(self.metric, self.warmup).chain(self.scheme, start)

    def run(self, run: Run) -> Outcome:
        return self.scheme.run(run.adapted(self.metric, self.warmup))
