"""`langbench.Benchmarks`, the asv suite that a plugin package inherits."""

import math
import time
from functools import cached_property
from typing import Any

import numpy as np

from langbench.harness.measure import Measurement, measure
from langbench.registry import Registry
from langbench.target.posterior import Posterior
from langbench.truth.reference import exact

_TRIAL_BUDGET = 10_000


class Benchmarks:
    """An asv suite of one method's time and accuracy on one model. Subclass it, and name the parts to track.

    Every random stream is seeded, so unchanged code gives the same errors, bit for bit.

    Attributes
    ----------
    scheme, estimator, model, prior : str
        Expressions as a study file has them. The model must be able to simulate data.
    sampler : str or None
        A sampler to run in place of the scheme.
    density : str or None
        A density to use in place of the model and the prior. It has one size, so `small` and `large` are ignored.
    observable : str or None
        A function of the values, whose mean is estimated in place of theirs.
    small, large : tuple of int
        The n and p of the two posteriors. Both are timed, and errors are measured on the small one.
    steps : int
        The length of a timed run. A sampler, which has no steps, gets this many gradients.
    budget, replicates : int
        The gradients of each run whose error is measured, and the number of those runs.

    Examples
    --------
    >>> class Suite(langbench.Benchmarks):
    ...     scheme = "heun"
    """

    scheme = "euler"
    estimator = "cesaro"
    sampler: str | None = None
    model = "skew_logistic(b=8)"
    prior = "gaussian(scale=3)"
    density: str | None = None
    observable: str | None = None
    small = (2, 2)
    large = (100, 10)
    steps = 200_000
    budget = 100_000
    replicates = 256

    # These are asv's settings. On a busy machine its default timer, of wall time, misses a twofold slowdown.
    timer = staticmethod(time.process_time)
    repeat, rounds, sample_time, warmup_time, timeout = 10, 2, 0.1, 0.0, 600

    def setup(self) -> None:
        """Compile the kernels, and find the budget that pays for `steps` steps. asv calls this, off the clock."""
        for posterior, _ in self._timed:
            self._run(posterior, _TRIAL_BUDGET)

    def time_small(self) -> None:
        """Do one run on the small posterior, where the method's own arithmetic counts most."""
        self._run(*self._timed[0])

    def time_large(self) -> None:
        """Do one run on the large posterior, where the gradients count most."""
        self._run(*self._timed[1])

    def track_mean_error(self) -> float:
        """Measure the accuracy of the posterior mean.

        Returns
        -------
        float
            The mean squared error, over the posterior's variance.
        """
        truth = exact(self._timed[0][0], self._parts["observable"] or "mean")
        return self._squared_error("mean", truth.mean, np.sqrt(truth.variance))

    def track_variance_error(self) -> float:
        """Measure the accuracy of the posterior variance, which shows noise of the wrong size.

        Returns
        -------
        float
            The mean squared relative error. It is NaN, which asv skips, for a method that estimates no variance.
        """
        truth = exact(self._timed[0][0])
        return self._squared_error("variance", truth.variance, truth.variance)

    @cached_property
    def _parts(self) -> dict[str, Any]:
        registry = Registry.load()
        kinds = ("scheme", "sampler", "estimator", "model", "prior", "density", "observable")
        return {kind: registry.one(kind, named) if (named := getattr(self, kind)) else None for kind in kinds}

    def _posterior(self, n: int, p: int) -> Posterior:
        parts, rng = self._parts, np.random.default_rng(0)
        if self.density:
            return Posterior(parts["density"], data=parts["density"].simulate(rng))
        return Posterior(parts["model"], parts["prior"], parts["model"].simulate(rng, np.zeros(p), n))

    @cached_property
    def _timed(self) -> list[tuple[Posterior, float]]:
        """Each posterior with the budget for `steps` steps, so that a step with an extra gradient shows as slower."""
        timed = []
        for n, p in (self.small, self.large):
            posterior = self._posterior(n, p)
            trial = self._run(posterior, _TRIAL_BUDGET)
            timed.append((posterior, self.steps * (trial.gradients / trial.steps if trial.steps else 1.0)))
        return timed

    def _run(self, posterior: Posterior, budget: float, seed: int = 0, statistic: str = "mean") -> Measurement:
        parts, rng = self._parts, np.random.default_rng(seed)
        method = parts["sampler" if self.sampler else "scheme"]
        target = parts["observable"] if self.observable and statistic == "mean" else statistic
        found = measure(method, posterior, budget=budget, rng=rng, estimator=parts["estimator"], target=target)
        # A run that stops early would otherwise pass for a fast one.
        if found.status != "ok" and (found.status, statistic) != ("skipped", "variance"):
            raise RuntimeError(f"the run of {method} has the status {found.status}: {found.message}")
        return found

    def _squared_error(self, statistic: str, truth: Any, scale: Any) -> float:
        squares = []
        for seed in range(self.replicates):
            estimate = self._run(self._timed[0][0], self.budget, seed, statistic).estimate
            if estimate is None:
                return math.nan
            squares.append(((estimate - truth) / scale) ** 2)
        return float(np.mean(squares))
