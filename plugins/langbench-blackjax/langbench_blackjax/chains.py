"""Each sampler as a compiled JAX loop that fills a block of draws. Lengths are data, so it compiles once for each p."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.window_adaptation import base, build_schedule

from langbench.plugin import Array, Run

jax.config.update("jax_enable_x64", True)

LogDensity = Callable[[Any], Any]
Move = Callable[[LogDensity, Any, Any, Any], tuple[Any, Any]]
"""From the density, a key, the chain's state and a row of the schedule to the next state and its Row."""

_STEP_ONLY, _SAMPLING = 0, 2
"""Stages of the schedule. BlackJAX's own are 0, and 1 for a window that learns the metric."""
_USUAL_WARMUP, _LEAST_WARMUP = 1000, 10
"""In iterations. The first is BlackJAX's default."""
_USUAL_COST = 8
"""The gradients in an iteration of a tuned sampler, on an easy posterior."""
_BLOCK_NUMBERS, _LEAST_ROWS, _MOST_ROWS = 2**17, 64, 2048
_MOST_NUMBERS = 2**27
"""Every draw is kept in memory, so a run ends early once they fill a gigabyte."""


class Row(NamedTuple):
    cost: Any
    diverging: Any
    acceptance_rate: Any
    lp: Any
    energy: Any


@dataclass
class Chain:
    """A sampler's state between blocks. That is a pair: BlackJAX's state, and its tuning."""

    run: Run
    density: LogDensity
    move: Move
    state: Any
    step: float = math.nan
    warmup: int = 0
    tuned_on: tuple[Array, Row] | None = None
    """The warm-up's own iterations, where its length was not the user's choice."""

    def advance(self, schedule: Array | None = None) -> tuple[Array, Row]:
        """Follow the schedule, or else sample, as far as the budget pays. The rows' costs are the run's so far."""
        run, budget = self.run, self.run.spent + self.run.remaining
        rows = int(np.clip(_BLOCK_NUMBERS // run.p, _LEAST_ROWS, _MOST_ROWS))
        wanted = _MOST_NUMBERS // run.p if schedule is None else len(schedule)
        blocks, done, spent = [(np.empty((0, run.p)), np.empty((0, len(Row._fields))))], 0, run.spent
        while done < wanted and spent < budget:
            stages, count = np.full((rows, 2), [_SAMPLING, 0]), min(rows, wanted - done)
            if schedule is not None:
                stages[:count] = schedule[done : done + count]
            given = self.density, _seed(run), self.state, stages, count, spent, budget
            self.state, points, table, count, spent = _call(run, _block(self.move), *given)
            blocks.append((points[:count], table[:count]))
            done += int(count)
        points, table = map(np.vstack, zip(*blocks, strict=True))
        paid = table[:, 0] <= budget  # The budget may have cut the last trajectory short.
        return points[paid], Row(*table[paid].T)


@cache
def _block(move: Move) -> Callable[..., Any]:
    def block(density: LogDensity, seed: Any, state: Any, stages: Any, count: Any, spent: Any, budget: Any) -> Any:
        key = jax.random.key(seed)

        def step(carry: Any) -> Any:
            state, points, table, k, spent = carry
            state, row = move(density, jax.random.fold_in(key, k), state, stages[k])
            spent += row.cost
            row = jnp.array(row._replace(cost=spent), dtype=float)
            return state, points.at[k].set(state[0].position), table.at[k].set(row), k + 1, spent

        points, table = (jnp.zeros((len(stages), width)) for width in (state[0].position.size, len(Row._fields)))
        first = state, points, table, 0, spent
        return jax.lax.while_loop(lambda carry: (carry[3] < count) & (carry[4] < budget), step, first)

    return block


def _call(run: Run, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function under `jit`, with its compilation set apart from the run's seconds."""
    leaves, tree = jax.tree.flatten(arguments)
    shapes = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
    with run.compiling():
        compiled = _compiled(function, tree, shapes)
    return jax.tree.map(np.asarray, compiled(*arguments))


@lru_cache(maxsize=64)
def _compiled(function: Callable[..., Any], tree: Any, shapes: tuple[Any, ...]) -> Any:
    return jax.jit(function).lower(*tree.unflatten([jax.ShapeDtypeStruct(*shape) for shape in shapes])).compile()


def _seed(run: Run) -> int:
    return int(run.rng.integers(2**63))


@cache
def _adaptation(dense: bool) -> Any:
    """The three functions of `blackjax.window_adaptation`, whose own loop would compile anew for each length."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return base(not dense)


@cache
def _schedule(length: int) -> Array:
    return np.asarray(build_schedule(length), dtype=int)


@cache
def _nuts(dense: bool) -> tuple[Callable[..., Any], Move]:
    kernel, (init, update, _) = blackjax.nuts.build_kernel(), _adaptation(dense)

    def begin(density: LogDensity, start: Any) -> Any:
        return blackjax.nuts.init(start, density), init(start, 1.0)

    def move(density: LogDensity, key: Any, both: Any, stage: Any) -> Any:
        state, tuning = both
        state, info = kernel(key, state, density, tuning.step_size, tuning.inverse_mass_matrix)
        tuned = partial(update, tuning, (stage[0], stage[1] > 0), state.position, info.acceptance_rate)
        tuning = jax.lax.cond(stage[0] == _SAMPLING, lambda: tuning, tuned)
        row = Row(info.num_integration_steps, info.is_divergent, info.acceptance_rate, state.logdensity, info.energy)
        return (state, tuning), row

    return begin, move


def nuts(run: Run, density: LogDensity, start: Array, warmup: int | None, dense: bool, metric: Array | None) -> Chain:
    """A warm chain. With an inverse mass matrix as `metric`, only its step is tuned."""
    begin, move = _nuts(dense)
    state, tuning = _call(run, begin, density, start)
    chain = Chain(
        run, density, move, (state, tuning if metric is None else tuning._replace(inverse_mass_matrix=metric))
    )
    # A pilot would measure the iterations before any metric is learnt, and leave too short a warm-up to learn one.
    length = warmup or max(min(_USUAL_WARMUP, run.warmup_length(_USUAL_WARMUP, _USUAL_COST)), _LEAST_WARMUP)
    with run.compiling():
        schedule = _schedule(length) if metric is None else np.full((length, 2), _STEP_ONLY)
    iterations = chain.advance(schedule)
    chain.tuned_on = None if warmup else iterations
    state, tuning = chain.state
    chain.step, chain.warmup = np.exp(tuning.ss_state.log_step_size_avg), length
    chain.state = state, tuning._replace(step_size=chain.step)
    return chain


@cache
def _tune_mclmc(warmup: int) -> Callable[..., Any]:
    def tune(density: LogDensity, seed: Any, start: Any) -> Any:
        kernel, (first, second) = blackjax.mclmc.build_kernel(), jax.random.split(jax.random.key(seed))
        state = blackjax.mclmc.init(start, density, first)
        # Its three stages take a tenth of `num_steps` each, the second a third more. A multiple of 30 keeps them whole.
        return blackjax.mclmc_find_L_and_step_size(kernel, 30 * (warmup // 10), state, second, density)[:2]

    return tune


def _mclmc_move(density: LogDensity, key: Any, both: Any, _: Any) -> Any:
    state, tuned = both
    state = blackjax.mclmc.build_kernel()(key, state, density, tuned.inverse_mass_matrix, tuned.L, tuned.step_size)[0]
    # McLachlan's integrator takes two gradients a step.
    return (state, tuned), Row(2, math.nan, math.nan, state.logdensity, math.nan)


def mclmc(run: Run, density: LogDensity, start: Array, warmup: int) -> Chain:
    """A warm chain. BlackJAX's tuning compiles anew for each length."""
    state, tuned = _call(run, _tune_mclmc(warmup), density, _seed(run), start)
    return Chain(run, density, _mclmc_move, (state, tuned), tuned.step_size, warmup)
