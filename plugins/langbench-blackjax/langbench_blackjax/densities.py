"""A posterior as a function that JAX can trace."""

from functools import lru_cache
from typing import Any

import jax

from langbench.plugin import Array, Callback, JaxModel, Kernels, Model, Posterior


class _NoLikelihood(Model):
    name = "no_likelihood"

    def kernels(self) -> Kernels:
        return Kernels(potential=_zero, gradient=_no_slope)


def _zero(theta: Array, data: Any) -> float:
    return 0.0


def _no_slope(theta: Array, data: Any, out: Array) -> None:
    out[:] = 0.0


def for_jax(posterior: Posterior) -> tuple[Callback, Any]:
    """The callback that counts the calls, and the log density.

    A model that is written in JAX is traced as it stands, where a call would go through Python. The callback then
    gives only the prior.
    """
    model = posterior.model
    if not isinstance(model, JaxModel) or model.own_prior or _has_own_coordinates(posterior):
        callback = posterior.callback()
        return callback, callback.for_jax()
    callback = posterior.with_model(_NoLikelihood()).callback()
    return callback, jax.tree_util.Partial(_with_prior(model), callback.for_jax(), posterior.data)


def _has_own_coordinates(posterior: Posterior) -> bool:
    """Whether it may have been standardised, so that its points are not the model's."""
    return posterior.model.normal_approximation(posterior.data, posterior.prior) is not None


@lru_cache(maxsize=64)
def _with_prior(model: JaxModel) -> Any:
    return lambda prior, data, theta: prior(theta) + model.log_density(theta, data)
