"""Preconditioning by the curvature at the mode."""

from langbench.plugin import Estimator, Method, Model, Outcome, Prior, Run
from langbench_standard.schemes import DEFAULT_SCHEME


class Preconditioned(Method):
    """Any scheme on z, where theta = mode + R z and R R' is the inverse curvature. Steps are in units of z."""

    name = "preconditioned"
    scheme: Method = DEFAULT_SCHEME

    def misfit(self, model: Model, prior: Prior, estimator: Estimator) -> str | None:
        return self.scheme.misfit(model, prior, estimator)

    def run(self, run: Run) -> Outcome:
        return self.scheme.run(run.whitened())
