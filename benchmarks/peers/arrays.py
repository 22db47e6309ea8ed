"""An Euler step with its running mean, in NumPy and in JAX, each in every form that might be its fastest."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.common import seconds

jax.config.update("jax_enable_x64", True)

CHAINS = 64
Timer = Callable[[], float]
"""Returns nanoseconds for one step of one chain."""


def gradient(form: str, n: int, p: int, by_rows: bool, xp: Any) -> tuple[Callable[[Any, Any], Any], Any]:
    """The gradient, written by hand, for theta of shape (..., p), and the data that it reads."""
    rng, axis = np.random.default_rng(0), -2 if by_rows else -1
    x = rng.normal(size=(n, p)) / np.sqrt(p) if form == "logistic_regression" else rng.logistic(size=(n, p))
    x = np.exp(x) if form == "stored" else x
    data = xp.asarray(x.sum(axis=0) if form == "gaussian" else np.ascontiguousarray(x if by_rows else x.T))

    def summed(du: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda t, d: t - du(d - xp.expand_dims(t, axis)).sum(axis=axis)

    def stored(t: Any, d: Any) -> Any:
        c = xp.exp(t)
        return t - n + 2 * c * (1 / (d + xp.expand_dims(c, axis))).sum(axis=axis)

    def regression(t: Any, d: Any) -> Any:
        rows = d if by_rows else d.T
        return t - (1 / (1 + xp.exp(t @ rows.T))) @ rows

    return {
        "logistic": summed(lambda r: xp.tanh(0.5 * r)),
        "pseudo_huber": summed(lambda r: r / xp.sqrt(1 + r * r)),
        "gaussian": lambda t, d: (n + 1) * t - d,
        "stored": stored,
        "logistic_regression": regression,
    }[form], data


def _numpy(form: str, n: int, p: int, by_rows: bool, chains: int, steps: int) -> Callable[[], Any]:
    (slope, data), h = gradient(form, n, p, by_rows, np), 0.1 / (n + 1)
    rng, shape = np.random.Generator(np.random.SFC64(1)), (chains, p) if chains > 1 else (p,)

    def run() -> Any:
        theta, total = np.zeros(shape), np.zeros(shape)
        for noise in np.sqrt(2 * h) * rng.standard_normal((steps, *shape)):
            theta += noise - h * slope(theta, data)
            total += theta
        return total

    return run


def _jax(form: str, n: int, p: int, by_rows: bool, chains: int, steps: int, bare: bool) -> Callable[[], Any]:
    (slope, data), h = gradient(form, n, p, by_rows, jnp), 0.1 / (n + 1)
    sgld = blackjax.sgld(lambda theta, d: -slope(theta, d))

    def chain(key: Any, start: Any, d: Any) -> Any:
        def advance(carry: Any, given: Any) -> Any:
            theta, total = carry
            theta = theta + given - h * slope(theta, d) if bare else sgld.step(given, theta, d, h)
            return (theta, total + theta), None

        inputs = np.sqrt(2 * h) * jax.random.normal(key, (steps, p)) if bare else jax.random.split(key, steps)
        return jax.lax.scan(advance, (start, jnp.zeros(p)), inputs)[0][1]

    key = jax.random.split(jax.random.key(1), chains) if chains > 1 else jax.random.key(1)
    # From a shared start, the compiler would work out the first gradient once for all the chains.
    start = 0.01 * jax.random.normal(jax.random.key(2), (*key.shape, p))
    compiled = jax.jit(jax.vmap(chain, (0, 0, None)) if chains > 1 else chain).lower(key, start, data).compile()
    return lambda: compiled(key, start, data).block_until_ready()


def timers(form: str, n: int, p: int) -> dict[tuple[str, int, bool], Timer]:
    """By library, number of chains and layout of the data."""
    found: dict[tuple[str, int, bool], Timer] = {}
    for by_rows in (False,) if form == "gaussian" else (False, True):
        for chains in (1, CHAINS):
            work = chains * p * (10 if form == "gaussian" else n + 10)
            steps = int(np.clip(5e6 // work, 1, 4096))
            settings = (form, n, p, by_rows, chains, steps)
            runs = {"NumPy": _numpy(*settings), "BlackJAX": _jax(*settings, False), "JAX": _jax(*settings, True)}
            for library, run in runs.items():
                if not np.isfinite(run()).all():
                    raise FloatingPointError(f"{library} diverged on {form}")
                found[library, chains, by_rows] = lambda run=run, count=steps * chains: seconds(run) * 1e9 / count
    return found
