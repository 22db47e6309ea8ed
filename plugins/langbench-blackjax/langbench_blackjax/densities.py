"""The smooth built-in models and priors as potentials in JAX. Each takes `jax.numpy` first, to import it late."""

from collections.abc import Callable
from typing import Any


def _softplus(jnp: Any, z: Any) -> Any:
    # The value and the gradient share this exponential, where logaddexp would take three.
    rise = jnp.where(z > 0, z, 0.0)
    return rise + jnp.log(1 + jnp.exp(z - 2 * rise))


def _location(u: Callable[..., Any]) -> Callable[..., Any]:
    return lambda jnp, model, theta, columns: u(jnp, model, (columns - theta[:, None]) / model.scale).sum()


def _huber(jnp: Any, model: Any, z: Any) -> Any:
    return jnp.where(abs(z) <= model.delta, z * z / 2, model.delta * (abs(z) - model.delta / 2))


def _gaussian(jnp: Any, model: Any, theta: Any, columns: Any) -> Any:
    offset = theta - columns.mean(axis=1)
    return columns.shape[1] * offset @ model.noise_facts(len(columns)).information @ offset / 2


def _radial(jnp: Any, model: Any, theta: Any, columns: Any) -> Any:
    return jnp.sqrt(1 + (((columns - theta[:, None]) / model.scale) ** 2).sum(axis=0)).sum()


def _probit(jnp: Any, model: Any, theta: Any, columns: Any) -> Any:
    from jax.scipy.special import log_ndtr

    return -log_ndtr((2 * columns[-1] - 1) * (theta @ columns[:-1])).sum()


LIKELIHOODS: dict[str, Callable[..., Any]] = {
    "gaussian": _gaussian,
    "logistic": _location(lambda jnp, m, z: 2 * _softplus(jnp, z) - z),
    "skew_logistic": _location(lambda jnp, m, z: (m.a + m.b) * _softplus(jnp, z) - m.a * z),
    "gauss_logistic": _location(lambda jnp, m, z: m.m * z * z / 2 + 2 * _softplus(jnp, z) - z),
    "pseudo_huber": _location(lambda jnp, m, z: m.delta * jnp.sqrt(m.delta**2 + z * z)),
    "huber": _location(_huber),
    "gumbel": _location(lambda jnp, m, z: z + jnp.exp(-z)),
    "radial": _radial,
    "linear_regression": lambda jnp, m, theta, c: (((c[-1] - theta @ c[:-1]) / m.scale) ** 2).sum() / 2,
    "logistic_regression": lambda jnp, m, theta, c: _softplus(jnp, (1 - 2 * c[-1]) * (theta @ c[:-1])).sum(),
    "poisson_regression": lambda jnp, m, theta, c: (jnp.exp(theta @ c[:-1]) - c[-1] * (theta @ c[:-1])).sum(),
    "probit_regression": _probit,
}
"""(jnp, model, theta, the data's columns) -> minus the log-likelihood."""

PRIORS: dict[str, Callable[..., Any]] = {
    "flat": lambda jnp, z: 0 * z,
    "gaussian": lambda jnp, z: z * z / 2,
    "logistic": lambda jnp, z: 2 * _softplus(jnp, z) - z,
}
