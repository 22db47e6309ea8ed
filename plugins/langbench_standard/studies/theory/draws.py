"""Draws from a posterior, and its mean, cheaply enough to repeat on hundreds of data sets."""

import numpy as np

from langbench.plugin import Array, Diverged, Estimator, Measurement, Posterior, Unfit, exact, marginals, measure
from langbench_standard.estimators.cesaro import Cesaro
from langbench_standard.estimators.control_variate import ControlVariate
from langbench_standard.schemes.mala import Mala
from langbench_standard.schemes.preconditioned import Preconditioned
from langbench_standard.studies.theory.diffusion import support

_DRAWS = 2048


def posterior_mean(posterior: Posterior, rng: np.random.Generator) -> tuple[Array, float]:
    """Return the mean and its squared error. Where a reference would take seconds, use two chains of MALA."""
    least, greatest = posterior.prior.bounds()
    if posterior.separable or (least == greatest and posterior.model.exact.quadratic(posterior.data) is not None):
        truth = exact(posterior)
        return truth.mean, float(truth.error @ truth.error)
    first, second = (np.asarray(_chain(posterior, rng, ControlVariate(), 500).estimate) for _ in range(2))
    return (first + second) / 2, float((first - second) @ (first - second)) / 4


def posterior_draws(posterior: Posterior, rng: np.random.Generator) -> Array:
    """A draw to a row: a Latin hypercube if the posterior is separable, else the path of MALA."""
    if not posterior.separable:
        sample = _chain(posterior, rng, Cesaro(), _DRAWS, keep=2 * _DRAWS).draws
        assert sample is not None
        return sample.values
    columns = []
    for marginal in marginals(posterior):
        edges = np.linspace(*support(marginal), 1001)
        z, _ = stratified(edges, -marginal.rise((edges[:-1] + edges[1:]) / 2), rng, _DRAWS)
        columns.append(marginal.mode + marginal.width * z)
    return np.transpose(columns)


def stratified(edges: Array, logs: Array, rng: np.random.Generator, count: int) -> tuple[Array, float]:
    """Draws in random order from a density with these logarithms between the edges, and the log of its integral."""
    mass = np.append(0, np.cumsum(np.exp(logs - logs.max()) * np.diff(edges)))
    draws = np.interp((np.arange(count) + rng.random(count)) / count, mass / mass[-1], edges)
    return rng.permutation(draws), float(np.log(mass[-1]) + logs.max())


def _chain(
    posterior: Posterior, rng: np.random.Generator, estimator: Estimator, steps: int, keep: int = 0
) -> Measurement:
    posterior = posterior.with_model(posterior.model.exact)
    # The rest pays for Newton's method, at p gradients for each Hessian; a kink takes it many more rounds.
    budget = steps + posterior.p * (30 if posterior.smooth else 300)
    run = measure(Preconditioned(scheme=Mala()), posterior, budget=budget, rng=rng, estimator=estimator, draws=keep)
    if run.estimate is None:
        raise (Unfit if run.status == "skipped" else Diverged)(str(run.message))
    return run
