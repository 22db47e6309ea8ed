"""One chain as a program that another kernel can call: it may go to a new point, and then takes a few steps.

Its operation is `execute(x, totals, request)`. That leaves the new position in x, and returns 1 if the budget paid for
every step.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from langbench.chains.blocks import Mover
from langbench.chains.integrators import NOT_FINITE, OWN_TIMES, Integrators
from langbench.chains.transitions import BUDGET, TransitionChain
from langbench.errors import CompileError, Diverged, Unfit
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.potential import Kernel

MOVED, STEPS, LIMIT, POTENTIAL = range(4)
"""The places of a request, the last of which the chain fills in. `LIMIT` is the most that the meter may count."""
_TAKEN, _ACCEPTED, _DIVERGENCES, _UNEVEN, _LOST = range(5)
"""The places of a chain's totals."""
_MOST_ROUNDS = 1024
_uncompiled: set[Kernel] = set()


class _TransitionWalker:
    rounds = _MOST_ROUNDS
    """The most rounds that it can be prepared for."""

    def __init__(self, chain: TransitionChain) -> None:
        self._chain = chain
        data = (chain.metric.maps(chain.p), chain.loop, chain.program, chain.state, chain.control(math.inf, 0.0, 1))
        self.program = Program({"execute": _walk_transition}, (*data, np.empty(4)))

    def prepare(self, rounds: int) -> None:
        """A transition draws its own random numbers."""

    def settle(self, totals: Array) -> None:
        chain = self._chain
        steps = _count_steps(chain, chain.transition.name, totals)
        chain.tally.add(steps, totals[_ACCEPTED] if chain.transition.adjusted else None, int(totals[_DIVERGENCES]))


class _IntegratorWalker:
    def __init__(self, chain: Integrators, steps: int) -> None:
        self._chain, self._steps, first, meter = chain, steps, chain.first, chain.posterior.meter
        begin = _compiled_begin(chain)
        # Where `begin` has to run as Python, the loop comes back after every round to let it.
        self.rounds = max(1, min(_MOST_ROUNDS, chain.most_steps // steps)) if begin else 1
        self._noise, self._sizes = np.empty((self.rounds * steps, chain.width)), np.empty(self.rounds * steps)
        programs = (chain.metric.maps(chain.p), first.program, begin or first.program)
        arrays = (first.buffer, first.state.x, first.positions, self._noise, self._sizes)
        self.program = Program({"execute": _walk_integrator}, (programs, arrays, meter.counts, meter.rows, chain.cost))

    def prepare(self, rounds: int) -> None:
        chain, count = self._chain, rounds * self._steps
        self._noise[:count] = chain.draw_noise(count)
        self._sizes[:count] = chain.scheme.schedule(chain.step, chain.steps, count)

    def settle(self, totals: Array) -> None:
        steps = _count_steps(self._chain, self._chain.scheme.name, totals)
        if not self._chain.scheme.orders:
            self._chain.tally.add(steps, totals[_ACCEPTED])


def walker_of(mover: Mover, steps: int) -> _TransitionWalker | _IntegratorWalker:
    if isinstance(mover, TransitionChain):
        return _TransitionWalker(mover)
    assert isinstance(mover, Integrators)
    return _IntegratorWalker(mover, steps)


def _count_steps(mover: Mover, name: str, totals: Array) -> int:
    if totals[_LOST]:
        raise Diverged(f"{name} at step {mover.step:.4g} left the finite numbers")
    if totals[_UNEVEN]:
        raise Unfit(f"the steps of {name} differ in time, so its positions cannot be exchanged as draws")
    mover.steps += int(totals[_TAKEN])
    return int(totals[_TAKEN])


def _walk_transition(x: Array, data: Any, totals: Array, request: Array) -> float:
    (to_x, to_z), loop, posterior, (z, g, potential), control, found = data
    if request[MOVED]:
        to_z.execute(x, z, x)
        potential[0] = posterior.potential_and_gradient(z, g)
    taken, control[BUDGET] = 0, request[LIMIT]
    while taken < request[STEPS] and not totals[_LOST] and loop.execute(control, found, control):
        taken += 1
        totals[_ACCEPTED] += found[0]
        totals[_DIVERGENCES] += found[1]
        totals[_UNEVEN] += found[2]
        totals[_LOST] = 1 - found[3]
    to_x.execute(z, x, x)
    totals[_TAKEN] += taken
    request[POTENTIAL] = potential[0]
    return 1.0 if taken == request[STEPS] and not totals[_LOST] else 0.0


def _walk_integrator(x: Array, data: Any, totals: Array, request: Array) -> float:
    ((to_x, to_z), loop, begin), (buffer, z, path, noise, sizes), counts, observations, cost = data
    if request[MOVED]:
        for j in range(buffer.size):
            buffer[j] = 0.0
        to_z.execute(x, z, x)
        begin.execute(z, z, z)
    if counts[0] + counts[1] / observations + request[STEPS] * cost > request[LIMIT]:
        return 0.0
    for _ in range(int(request[STEPS])):
        k = int(totals[_TAKEN])
        outcome = loop.execute(noise[k], sizes[k : k + 1], z)
        accepted = False
        for j in range(z.size):
            accepted |= path[1, j] != path[0, j]
        totals[_TAKEN] += 1
        totals[_ACCEPTED] += accepted
        totals[_UNEVEN] += outcome == OWN_TIMES
        totals[_LOST] += outcome == NOT_FINITE
    to_x.execute(z, x, x)
    request[POTENTIAL] = math.nan
    return 0.0 if totals[_LOST] else 1.0


def _compiled_begin(chain: Integrators) -> Program | None:
    """The scheme's `begin` as a program. None unless it compiles, as it can if it uses neither `self` nor `rng`."""
    kernel = _beginning(type(chain.scheme).begin)
    program = Program({"execute": kernel}, (chain.first.posterior, chain.first.state), chain.scheme.compiled)
    if kernel in _uncompiled or not program.compiled:
        return None
    try:
        program.compile("execute")
    except CompileError:
        _uncompiled.add(kernel)
        return None
    return program


@lru_cache(maxsize=256)
def _beginning(begin: Kernel) -> Kernel:
    def kernel(_: Array, data: Any, __: Array, ___: Array) -> float:
        begin(None, data[0], data[1], None)
        return 0.0

    return kernel
