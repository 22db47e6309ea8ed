"""Each sampler as one compiled JAX function, from the start to the moments, that counts its own gradients."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation

from langbench.plugin import JaxModel, Model, Outcome, OverBudget, Prior, Run
from langbench_blackjax.densities import LIKELIHOODS, PRIORS

jax.config.update("jax_enable_x64", True)

LogDensity = Callable[[Any], Any]
Moves = dict[int, Callable[[Any, Any], tuple[Any, Any]]]
"""Each maps (key, state) to the next state and its cost, and is listed by the most that it can cost, largest first."""


def log_density(model: Model, prior: Prior, columns: Any, theta: Any) -> Any:
    loc, scale = prior.placement(theta.size)
    value = -PRIORS[prior.name](jnp, (theta - loc) / scale).sum()
    if isinstance(model, JaxModel):
        return value + model.log_density(theta, columns.T)
    return value - LIKELIHOODS[model.name](jnp, model, theta, columns)


def nuts(density: LogDensity, key: Any, start: Any, warmup: int, dense: bool) -> tuple[Any, Moves, Any, Any]:
    """The warm state, the moves, the step and the gradients spent."""
    adaptation = blackjax.window_adaptation(
        blackjax.nuts,
        density,
        is_mass_matrix_diagonal=not dense,
        adaptation_info_fn=lambda state, info, adapted: info.num_integration_steps,
    )
    (state, tuned), counts = adaptation.run(key, start, warmup)
    moves = _nuts_moves(density, tuned["step_size"], tuned["inverse_mass_matrix"])
    return state, moves, tuned["step_size"], 1 + counts.sum()


def laplace_nuts(
    density: LogDensity, key: Any, start: Any, warmup: int, covariance: Any
) -> tuple[Any, Moves, Any, Any]:
    """As `nuts`, with this inverse mass matrix. The warm-up tunes only the step."""
    kernel, (begin, update, final) = blackjax.nuts.build_kernel(), dual_averaging_adaptation(0.8)

    def tune(carry: Any, key: Any) -> Any:
        state, info = kernel(key, carry[0], density, jnp.exp(carry[1].log_step_size), covariance)
        return (state, update(carry[1], info.acceptance_rate)), info.num_integration_steps

    first = blackjax.nuts.init(start, density), begin(start.size**-0.25)
    (state, tuning), counts = jax.lax.scan(tune, first, jax.random.split(key, warmup))
    return state, _nuts_moves(density, final(tuning), covariance), final(tuning), 1 + counts.sum()


def _nuts_moves(density: LogDensity, step: Any, inverse_mass: Any) -> Moves:
    kernel = blackjax.nuts.build_kernel()

    def move(doublings: int, key: Any, state: Any) -> tuple[Any, Any]:
        state, info = kernel(key, state, density, step, inverse_mass, doublings)
        return state, info.num_integration_steps

    # The last trees are cut short, so that none can pass the budget.
    return {2**depth - 1: partial(move, depth) for depth in (10, 5)}


def mclmc(density: LogDensity, key: Any, start: Any, warmup: int) -> tuple[Any, Moves, Any, Any]:
    """As `nuts`. McLachlan's integrator takes two gradients a step."""
    kernel, (first, second) = blackjax.mclmc.build_kernel(), jax.random.split(key)
    state = blackjax.mclmc.init(start, density, first)
    # Its three stages take a tenth of `num_steps` each, the second a third more; a multiple of 30 keeps them whole.
    state, tuned, steps = blackjax.mclmc_find_L_and_step_size(kernel, 30 * (warmup // 10), state, second, density)

    def move(key: Any, state: Any) -> tuple[Any, Any]:
        return kernel(key, state, density, tuned.inverse_mass_matrix, tuned.L, tuned.step_size)[0], 2

    return state, {2: move}, tuned.step_size, 1 + 2 * steps


def moments(warm_up: Callable[..., Any], density: LogDensity, seed: Any, start: Any, budget: Any) -> Any:
    """The sums of the position's offset from the start and of its square, the moves, the gradients and the step."""
    first, key = jax.random.split(jax.random.key(seed))
    state, moves, step, spent = warm_up(density, first, start)

    def advance(move: Any, carry: Any) -> Any:
        state, sums, count, spent = carry
        state, cost = move(jax.random.fold_in(key, count), state)
        offset = state.position - start
        return state, sums + jnp.stack([offset, offset**2]), count + 1, spent + cost

    carry = (state, jnp.zeros((2, start.size)), 0, jnp.int64(spent))
    for most, move in moves.items():
        carry = jax.lax.while_loop(lambda carry, most=most: carry[3] + most <= budget, partial(advance, move), carry)
    return *carry[1:], step


@lru_cache(maxsize=64)
def _compiled(sampler: Any, settings: Any, model: Model, prior: Prior, p: int, shapes: tuple[Any, ...]) -> Any:
    def whole(seed: Any, start: Any, budget: Any, columns: Any, *arrays: Any) -> Any:
        density = partial(log_density, model, prior, columns)
        return moments(lambda *arguments: sampler(*arguments, *settings, *arrays), density, seed, start, budget)

    return jax.jit(whole).lower(0, np.zeros(p), 0, *(jax.ShapeDtypeStruct(shape, float) for shape in shapes)).compile()


def sample(run: Run, sampler: Callable[..., Any], warmup: int, *settings: Any, arrays: tuple[Any, ...] = ()) -> Outcome:
    """The sampler gets the settings, which are compiled in, and then the arrays, which are not."""
    posterior, start = run.posterior, run.start
    with run.compiling():
        given = jax.block_until_ready([jnp.asarray(array) for array in (posterior.data.T, *arrays)])
        shapes = tuple(array.shape for array in given)
        whole = _compiled(sampler, (warmup, *settings), posterior.model, posterior.prior, run.p, shapes)
    budget = int(run.remaining)
    sums, moves, spent, step = jax.device_get(whole(int(run.rng.integers(2**63)), start, budget, *given))
    run.charge(min(int(spent), budget))
    if not moves:
        raise OverBudget(
            f"the warm-up of {sampler.__name__} took {spent} gradients. Raise the budget or lower `warmup`."
        )
    first, second = sums / moves
    variance = second - first**2
    return Outcome(start + first, variance, float(variance.sum()), float(step), int(moves) + warmup, warmup)
