"""Preconditioning by the curvature at the mode."""

from langbench.plugin import Array, Chain, Estimator, Method, Outcome, Potential, Prior, Run
from langbench_standard.schemes import DEFAULT_SCHEME


class Preconditioned(Method):
    """Any scheme on z, where theta = mode + R z and R R' is the inverse curvature. Steps are in units of z.

    Where there is no mode, or its curvature does not fit, R is learnt from draws.
    """

    name = "preconditioned"
    whitens = True
    scheme: Method = DEFAULT_SCHEME

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        return self.scheme.misfit(model, prior, estimator)

    def start_chain(self, run: Run, start: Array | None) -> Chain:
        return run.whitened().chain(self.scheme, start)

    def run(self, run: Run) -> Outcome:
        return self.scheme.run(run.whitened())
