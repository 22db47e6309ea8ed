"""The kernels of a posterior: a model's, completed, plus the prior's, with every call counted."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.potential import Kernel, Kernels, Potential
from langbench.parts.prior import Prior


class _Terms(NamedTuple):
    likelihood: Program
    loc: Array
    inverse_scale: Array
    shape: tuple[float, ...]
    meter: Array
    hessian_cost: float


def likelihood(model: Potential, rows: Array, prepared: Any) -> Program:
    """The model's operations, with those that it leaves out made from the rest."""
    return Program(_completed(model.kernels(), model.separable), (prepared, rows), model.compiled)


def add_prior(inner: Program, prior: Prior, loc: Array, scale: Array, meter: Array, hessian_cost: float) -> Program:
    """The posterior's operations. `meter` counts full gradients, and the single observations of minibatches."""
    kernels = _prior_kernels(prior.u, prior.du, prior.d2u)
    terms = _Terms(inner, loc, 1 / scale, prior.shape(), meter, hessian_cost)
    return Program({name: kernels[name] for name in inner.kernels}, terms, prior.compiled)


def _spacing(x: float) -> float:
    """The spacing of a central difference: small beside a unit scale, but well above the rounding of x."""
    return max(1e-5, 1e-8 * abs(x))


@lru_cache(maxsize=256)
def _completed(kernels: Kernels, separable: bool) -> dict[str, Kernel]:
    value, slope = kernels.potential, kernels.gradient
    both: Any = kernels.potential_and_gradient
    curvature: Any = kernels.hessian
    add_term: Any = kernels.add_term

    def in_turn(theta: Array, data: Any, out: Array) -> float:
        slope(theta, data[0], out)
        return value(theta, data[0])

    def differences(theta: Array, data: Any, out: Array) -> None:
        p = theta.size
        up, down, high, low = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
        for k in range(1 if separable else p):
            for j in range(p):
                shift = _spacing(theta[j]) if separable or j == k else 0.0
                up[j], down[j] = theta[j] + shift, theta[j] - shift
            slope(up, data[0], high)
            slope(down, data[0], low)
            for j in range(p):
                moved = j if separable else k
                out[k * p + j] = (high[j] - low[j]) / (up[moved] - down[moved])

    def sampled(theta: Array, data: Any, picks: Array, out: Array) -> None:
        rows = data[1]
        for j in range(out.size):
            out[j] = 0.0
        for k in range(picks.size):
            i = min(int(picks[k] * len(rows)), len(rows) - 1)
            add_term(theta, data[0], rows[i], len(rows) / picks.size, out)

    def chosen(theta: Array, data: Any, indices: Array, out: Array) -> None:
        rows = data[1]
        for j in range(out.size):
            out[j] = 0.0
        for index in indices:
            if not 0 <= index < len(rows):
                raise IndexError("minibatch_at was given a row that the data do not have")
            add_term(theta, data[0], rows[int(index)], len(rows) / indices.size, out)

    operations: dict[str, Kernel] = {
        "potential": lambda theta, data: value(theta, data[0]),
        "gradient": lambda theta, data, out: slope(theta, data[0], out),
        "potential_and_gradient": (lambda theta, data, out: both(theta, data[0], out)) if both else in_turn,
        "hessian": (lambda theta, data, out: curvature(theta, data[0], out)) if curvature else differences,
    }
    return (operations | {"minibatch": sampled, "minibatch_at": chosen}) if add_term else operations


def prior_curvature(du: Kernel, d2u: Kernel | None) -> Kernel:
    """The prior's u'', by differences if it does not give that."""

    def difference(z: float, shape: Any) -> float:
        return (du(z + _spacing(z), shape) - du(z - _spacing(z), shape)) / (2 * _spacing(z))

    return d2u or difference


@lru_cache(maxsize=256)
def _prior_kernels(u: Kernel, du: Kernel, d2u: Kernel | None) -> dict[str, Kernel]:
    second = prior_curvature(du, d2u)

    def prior_value(theta: Array, terms: _Terms) -> float:
        total = 0.0
        for j in range(theta.size):
            total += u((theta[j] - terms.loc[j]) * terms.inverse_scale[j], terms.shape)
        return total

    def add_prior_slope(theta: Array, terms: _Terms, out: Array) -> None:
        for j in range(theta.size):
            out[j] += du((theta[j] - terms.loc[j]) * terms.inverse_scale[j], terms.shape) * terms.inverse_scale[j]

    def value(theta: Array, terms: _Terms) -> float:
        terms.meter[0] += 1
        return terms.likelihood.potential(theta) + prior_value(theta, terms)

    def slope(theta: Array, terms: _Terms, out: Array) -> None:
        terms.meter[0] += 1
        terms.likelihood.gradient(theta, out)
        add_prior_slope(theta, terms, out)

    def both(theta: Array, terms: _Terms, out: Array) -> float:
        terms.meter[0] += 1
        total = terms.likelihood.potential_and_gradient(theta, out)
        add_prior_slope(theta, terms, out)
        return total + prior_value(theta, terms)

    def curvature(theta: Array, terms: _Terms, out: Array) -> None:
        terms.meter[0] += terms.hessian_cost
        terms.likelihood.hessian(theta, out)
        stride = 1 if out.size == theta.size else theta.size + 1
        for j in range(theta.size):
            z = (theta[j] - terms.loc[j]) * terms.inverse_scale[j]
            out[j * stride] += second(z, terms.shape) * terms.inverse_scale[j] ** 2

    def sampled(theta: Array, terms: _Terms, picks: Array, out: Array) -> None:
        terms.meter[1] += picks.size  # whole observations, so that no rounding builds up
        terms.likelihood.minibatch(theta, picks, out)
        add_prior_slope(theta, terms, out)

    def chosen(theta: Array, terms: _Terms, indices: Array, out: Array) -> None:
        terms.meter[1] += indices.size
        terms.likelihood.minibatch_at(theta, indices, out)
        add_prior_slope(theta, terms, out)

    return {
        "potential": value,
        "gradient": slope,
        "potential_and_gradient": both,
        "hessian": curvature,
        "minibatch": sampled,
        "minibatch_at": chosen,
    }
