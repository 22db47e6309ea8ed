"""Any method, run as a study would run it."""

from dataclasses import dataclass

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Fault, Skip
from langbench.harness.measure import Measurement, measure
from langbench.parts.base import Array, nested
from langbench.parts.method import Method, Sampler

REPLICATES = 16
ALLOWED = {"mean": 0.05, "variance": 0.12}
"""The bias that a sound method may have at this budget: in posterior sd, and as a share of the variance."""


@dataclass(frozen=True)
class MethodChecks:
    testbed: Testbed
    method: Method

    @property
    def _budget(self) -> float:
        quick = not isinstance(self.method, Sampler) and all(getattr(p, "compiled", True) for p in nested(self.method))
        return 1e5 if quick else 4e3

    def _once(self, stream: int, statistic: str = "mean") -> Measurement:
        found = measure(
            self.method, self.testbed.skewed, budget=self._budget, rng=self.testbed.rng(stream), target=statistic
        )
        if found.status == "skipped":
            raise Skip(f"it does not run on a logistic regression: {found.message}")
        if found.status != "ok":
            raise Fault("it runs on a small, smooth posterior", str(found.message), "its step is too large")
        return found

    def estimate(self, stream: int, statistic: str = "mean") -> Array:
        return np.asarray(self._once(stream, statistic).estimate)

    def counted(self) -> str:
        spent = self._once(0).gradients
        if not spent:
            raise Fault(
                "all its work is counted",
                "it spent no gradients",
                "it evaluates the posterior outside run.posterior, and does not call run.charge",
            )
        return f"it spent {spent:,.0f} of {self._budget:,.0f} gradients"

    def accurate(self) -> str:
        truth, found = self.testbed.truth, []
        for statistic, wanted, unit in (("mean", truth.mean, truth.sd), ("variance", truth.sd**2, truth.sd**2)):
            errors = (np.array([self.estimate(stream, statistic) for stream in range(REPLICATES)]) - wanted) / unit
            bias, error = mean_and_error(errors)
            # A sampler that draws nothing, such as the mode, is an approximation and claims only to be near.
            approximate = isinstance(self.method, Sampler) and not np.ptp(errors, axis=0).any()
            allowed = 0.5 if approximate else np.minimum(ALLOWED[statistic] + SIGMAS * error, 0.4)
            found.append(
                f"the means are off by {numbers(bias, 2)} sd"
                if statistic == "mean"
                else f"the variances are {numbers(1 + bias)} times the posterior's"
            )
            if not (np.abs(bias) <= allowed).all():
                raise Fault(
                    f"it estimates the posterior {statistic}",
                    f"over {REPLICATES} runs of {self._budget:,.0f} gradients, {found[-1]} (± {error.max():.1g})",
                    "it targets another law (a wrong weight or acceptance ratio), or its tuning takes too large a step",
                )
        return " and ".join(found)
