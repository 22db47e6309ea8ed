"""Advances the chain of a transition: a step with its own state, its own random numbers and a varying cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from langbench.chains.blocks import Block, block_gradients, block_rows
from langbench.chains.integrators import is_finite, record
from langbench.chains.tally import Tally
from langbench.errors import Diverged, OverBudget
from langbench.kernels.move import tuning_and_energy
from langbench.kernels.program import Program
from langbench.kernels.random_stream import random_stream
from langbench.parts.base import Array
from langbench.parts.potential import Kernel
from langbench.parts.transition import ChainState, Transition
from langbench.target.metric import IDENTITY, Metric
from langbench.target.posterior import Posterior


class Steps(NamedTuple):
    """k consecutive steps, in the coordinates that the chain moves in. Its arrays are reused."""

    positions: Array
    """The k + 1 positions, one a row."""
    gradients: Array
    """This field and the later ones have an entry for each position but the last."""
    potentials: Array
    acceptances: Array
    divergent: Array
    energies: Array
    """NaN for a transition that reports none."""
    times: Array
    log_steps: Array


class StepTuning(NamedTuple):
    """A Robbins-Monro search for the step whose mean acceptance is as given. A gain of zero holds the step."""

    acceptance: float = 0.0
    gain: float = 0.0
    most: float = math.inf
    """The most gradients that one step may take."""


_HOLD = StepTuning()
STEP, UNTIL, BUDGET, ROWS, LEAST, _ADAPTING, _ACCEPTANCE, GAIN, _MOST, _KEEPS_GRADIENTS = range(10)
"""The places of what the loop is told. It leaves the step there as it has tuned it."""
_ACCEPTED, _DIVERGENCES, _UNEVEN, FINITE = range(4)
"""The places of a block's totals."""


class TransitionChain:
    """One chain. Since a step's cost varies, the length that it is asked to advance is counted in gradients."""

    levels, cost, trapezoid = 1, 1.0, False

    def __init__(self, posterior: Posterior, transition: Transition, start: Array, rng: np.random.Generator) -> None:
        p = self.p = posterior.p
        self.posterior, self.tally, self.keeps_gradients = posterior, Tally(posterior.meter), False
        self.untuned = transition
        """The transition as the user gave it. `transition` has the parameters in use."""
        self.step, self.steps = transition.step or 1.0, 0
        self._buffer = np.empty(2 * p + 1)
        self._x, self._g, self._potential = self._buffer[:p], self._buffer[p:-1], self._buffer[-1:]
        self.state = (self._x, self._g, self._potential)
        self._own, self._random = transition.workspace(p, rng), random_stream(rng)
        rows = int(min(block_rows(p), max(posterior.meter.remaining, 1)))
        self._positions, self._gradients = np.empty((rows + 1, p)), np.empty((rows, p))
        self._moves = np.empty((6, rows))
        self.recorded = (self._positions, self._gradients, self._moves)
        """Where the loop writes a block, as the fields of `Steps`."""
        self._block, self._totals = block_gradients(posterior, transition.compiled), np.empty(4)
        self.transition, self.metric, self.program = transition, IDENTITY, posterior.program
        self.move_to(start)

    def end_warm_up(self, tally: Tally) -> None:
        """Count the steps from now on as this run's."""
        self.tally = tally
        tally.workspaces.append((self.transition, self._own))
        tally.end_warm_up()

    def move_to(self, x: Array) -> None:
        self.posterior.meter.require(1)
        self._x[:] = self.metric.to_z(self.posterior.point(x))
        self._potential[0] = self.program.potential_and_gradient(self._x, self._g)

    @property
    def gradient(self) -> Array:
        """The gradient at the chain's position, in the density's coordinates."""
        return self.metric.gradient_to_x(self._g)

    @property
    def travelled(self) -> float:
        return self.posterior.meter.spent

    def change(self, transition: Transition, metric: Metric) -> None:
        """Go on from the same point with other parameters or another metric."""
        if metric is not self.metric:
            self._x[:] = metric.to_z(self.metric.to_x(self._x))
            self._g[:] = metric.gradient_to_z(self.gradient)
            self.program = metric.program(self.posterior.program)
        same_code = metric is self.metric and type(transition) is type(self.transition)
        if "loop" in vars(self) and not (same_code and self.loop.replace_last(transition.constants())):
            del self.loop
        self.transition, self.metric = transition, metric

    @cached_property
    def loop(self) -> Program:
        """Takes a block of steps, as `control` tells it to."""
        meter, transition = self.posterior.meter, self.transition
        data = (self.program, self._random, (*self.state, self._own), meter.counts, float(meter.rows), self.recorded)
        return Program({"execute": _loop(transition.advance)}, (*data, transition.constants()), transition.compiled)

    def can_step(self) -> bool:
        return self.posterior.meter.remaining >= self.transition.least_cost()

    def advance(self, until: float, steps: float = math.inf, tuning: StepTuning | None = None) -> Iterator[Steps]:
        """Step until the meter reads `until`, `steps` steps are taken, or the budget can pay for no more."""
        last = self.steps + steps
        self.keeps_gradients = True
        while count := self.take(until, last - self.steps, tuning):
            yield Steps(self._positions[: count + 1], self._gradients[:count], *self._moves[:, :count])

    def take(self, until: float, steps: float, tuning: StepTuning | None = None, loop: Program | None = None) -> int:
        """Take up to one block of those steps, and return their number. `loop` is one that wraps the chain's own."""
        meter, name, least = self.posterior.meter, self.transition.name, self.transition.least_cost()
        before, counted, remaining = meter.spent, meter.counted, meter.remaining
        if not (before < until and steps > 0 and remaining >= least):
            return 0
        meter.require(0)
        # The kernel reads the meter's own counts, which leave out its children's work.
        until = min(until - (before - counted), counted + self._block)
        control = self.control(until, counted + remaining, min(len(self._gradients), steps), tuning)
        count = int((loop or self.loop).execute(control, self._totals, control))
        spent = meter.counted - counted
        if not self._totals[FINITE]:
            raise Diverged(f"{name} at step {self.step:.4g} left the finite numbers")
        if spent > remaining + 1e-9:
            raise RuntimeError(f"a step of {name} takes more gradients than `state.most` allows")
        if not spent and count > 100:
            raise RuntimeError(f"the steps of {name} do not evaluate the posterior")
        self.step, self.steps = control.item(STEP), self.steps + count
        return count

    def control(self, until: float, budget: float, steps: float, tuning: StepTuning | None = None) -> Array:
        """What `loop` is told."""
        limits = (until, budget, steps, self.transition.least_cost())
        return np.array([self.step, *limits, tuning is not None, *(tuning or _HOLD), self.keeps_gradients], dtype=float)

    def skip(self, length: int) -> None:
        until = self.posterior.meter.spent + length
        while self.take(until, math.inf):
            pass

    def blocks(self, length: int, batches: int) -> Iterator[Block]:
        began = self.posterior.meter.spent
        for batch in range(batches):
            if not self.can_step():
                raise OverBudget(f"the budget leaves {self.transition.name} too few steps. Use a larger budget.")
            until = max(began + length * (batch + 1) / batches, math.nextafter(self.posterior.meter.spent, math.inf))
            while count := self.take(until, math.inf):
                yield self._tallied(count, batch)

    def next_block(self, steps: int) -> Block | None:
        return self._tallied(count, 0) if (count := self.take(math.inf, steps)) else None

    def _tallied(self, count: int, batch: int) -> Block:
        positions, moves = self.metric.path_to_x(self._positions[: count + 1]), self._moves[:, :count]
        accepted, divergences, uneven, _ = self._totals.tolist()
        self.tally.add(count, accepted if self.transition.adjusted else None, int(divergences))
        if divergences:
            self.tally.add_divergent(self.posterior, positions[:-1][moves[2] > 0])
        gradients = self.metric.gradient_to_x(self._gradients[:count]) if self.keeps_gradients else positions[:0]
        points = positions[: len(gradients)]
        return Block(0, positions, moves[4], points, gradients, [(batch, 0, count)], not uneven, moves[:4])

    def positions(self) -> Array:
        return np.array([self.metric.to_x(self._x)])

    def states(self) -> list[Array]:
        return [self._buffer]


@lru_cache(maxsize=256)
def _loop(advance: Kernel) -> Kernel:
    def loop(control: Array, data: Any, totals: Array, _: Array) -> float:
        posterior, random, (x, g, potential, own), counts, observations, recorded, constants = data
        positions, gradients, moves = recorded
        potentials, acceptances, divergent = moves[0], moves[1], moves[2]
        energies, times, log_steps = moves[3], moves[4], moves[5]
        totals[_ACCEPTED] = totals[_DIVERGENCES] = totals[_UNEVEN] = 0.0
        h, until, budget, rows, least = control[STEP], control[UNTIL], control[BUDGET], control[ROWS], control[LEAST]
        adapting, acceptance, gain = control[_ADAPTING] > 0, control[_ACCEPTANCE], control[GAIN]
        most, keeps_gradients = min(max(control[_MOST], least), 1e15), adapting or control[_KEEPS_GRADIENTS] > 0
        k = 0
        while k < rows:
            spent = counts[0] + counts[1] / observations
            if spent >= until or budget - spent < least:
                break
            record(x, positions, k)
            if keeps_gradients:
                record(g, gradients, k)
            potentials[k] = potential[0]
            state = ChainState(x, g, potential, own, int(min(budget - spent, most)), adapting)
            move = advance(posterior, state, random, h, constants)
            acceptances[k] = min(move[0], 1.0) if move[0] > 0 else 0.0
            divergent[k], times[k] = move[1], move[2]
            tuning, energies[k] = tuning_and_energy(move)
            totals[_ACCEPTED] += acceptances[k]
            totals[_DIVERGENCES] += divergent[k]
            totals[_UNEVEN] += times[k] != 1
            if gain > 0:
                statistic = acceptances[k] if math.isnan(tuning) else min(max(tuning, 0.0), 1.0)
                log_steps[k] = math.log(h)
                h = min(max(h * math.exp(gain * (statistic - acceptance)), 1e-100), 1e100)
            k += 1
        record(x, positions, k)
        control[STEP], totals[FINITE] = h, is_finite(x)
        return float(k)

    return loop
