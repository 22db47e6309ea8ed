"""Samplers of N(0, I) whose effective draws and time are known, and which need no compilation; and a trap."""

import time

from scipy.signal import lfilter

from langbench.plugin import Density, Sampler, hookimpl


class Known(Sampler):
    """A chain of correlation `rho`, with a draw for every `cost` gradients. Each takes `pace` seconds.

    With `walkers`, that many stretches of it take turns, which hides their correlation.
    """

    name = "known"
    cost: int = 1
    pace: float = 2e-6
    rho: float = 0.0
    shift: float = 0.0
    wander: float = 0.0
    walkers: int = 1
    adjusted: bool = True

    def run(self, run):
        budget, end = run.remaining, time.perf_counter() + self.pace * run.remaining
        noise = run.rng.standard_normal((int(budget // self.cost) + 200, run.p))
        points = lfilter([(1 - self.rho**2) ** 0.5], [1, -self.rho], noise, axis=0)[200:]
        points = points[: len(points) // self.walkers * self.walkers].reshape(self.walkers, -1, run.p)
        points = points.swapaxes(0, 1).reshape(-1, run.p)
        run.charge(budget)
        time.sleep(max(end - time.perf_counter(), 0))
        return run.outcome_from(points + self.shift + self.wander * run.rng.standard_normal())


class Broken(Sampler):
    name = "broken"

    def run(self, run):
        raise BaseException("a panic, as from Rust")


class Tilted(Density):
    """Wells near -1 and 1, with a barrier that no chain crosses. The one at -1 is `drop` higher."""

    name = "tilted"
    drop: float = 40.0

    def dimension(self, data):
        return 1

    def prepare(self, data):
        return (self.drop / 2,)

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = 400 * x[0] * (x[0] ** 2 - 1) - prepared[0]
        return 100 * (x[0] ** 2 - 1) ** 2 - prepared[0] * x[0]


@hookimpl
def langbench_parts():
    return [Known, Broken, Tilted]
