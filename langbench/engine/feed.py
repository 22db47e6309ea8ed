"""What an on-line method is handed: the rows so far, and counted ways to work on them."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from langbench.engine import clock
from langbench.engine.meter import Meter
from langbench.engine.posterior import Posterior
from langbench.engine.program import Program
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.potential import Kernel
from langbench.parts.prior import Prior


class Feed:
    """The rows of a stream, of which the first `first` are the fewest that make the posterior proper."""

    def __init__(self, model: Model, prior: Prior, width: int, rng: np.random.Generator) -> None:
        self.model, self.prior, self.rng = model.exact, prior, rng
        self.n = self.first = 0
        self.improper: str | None = "there are no rows"
        """Why the posterior was improper when `check` last looked; None once it is proper."""
        self._rows, self._checked = np.empty((64, width)), 0
        self._count, self._meter = np.zeros(1), Meter(1)
        self._began = clock.now()[0]

    @property
    def data(self) -> Array:
        """One observation a row, read-only."""
        view = self._rows[: self.n]
        view.flags.writeable = False
        return view

    @cached_property
    def p(self) -> int:
        return self.model.dimension(self.data)

    @property
    def terms(self) -> float:
        """The work so far, in gradients of single rows."""
        return self._count.item() + self._meter.spent * self._meter.rows

    @property
    def seconds(self) -> float:
        """Since it was made, leaving out compilation."""
        return clock.now()[0] - self._began

    def append(self, rows: Array) -> None:
        """For whoever drives the method, as is `check`."""
        end = self.n + len(rows)
        if end > len(self._rows):
            grown = np.empty((2 * end, self._rows.shape[1]))
            grown[: self.n] = self.data
            self._rows = grown
        self._rows[self.n : end], self.n = rows, end

    def check(self) -> bool:
        """Whether the posterior is proper. Until it is, each call reads every row."""
        if self.improper and self.n > self._checked:
            self.improper = self._objection(self.n)
            low, high = self._checked, self.n
            while not self.improper and high - low > 1:
                middle = min((low + high) // 2, 2 * low + 1)
                low, high = (middle, high) if self._objection(middle) else (low, middle)
            self._checked, self.first = self.n, 0 if self.improper else high
        return not self.improper

    def posterior(self, n: int) -> Posterior:
        """Given the first n rows. Work on it is counted until the next is asked for."""
        self._count[0] = self.terms
        posterior = Posterior(self.model, self.prior, self._rows[:n])
        self._meter = posterior.meter
        return posterior

    def bind(self, kernel: Kernel, state: Any) -> Callable[[], float]:
        """A function that runs `kernel(terms, rows, state)`, compiled, on the rows so far, and returns its number.

        `state` holds numbers, arrays and (named) tuples of them. `terms` is for `row_gradient` and `prior_gradient`.
        """
        program = Program({"execute": _routine(kernel)}, (self._terms, self._rows.shape[1], state))
        return lambda: program.execute(self._rows[: self.n].reshape(-1), self._count, self._count)

    @cached_property
    def _terms(self) -> Program:
        loc, scale = self.model.prior_placement(self.prior, self.p)
        data = (self.model.prepare(self._rows[: self.first]), self._count, loc, 1 / scale, self.prior.shape())
        kernels = _term_kernels(self.model.kernels().add_term, self.prior.du)
        return Program(kernels, data, self.model.compiled and self.prior.compiled)

    def _objection(self, n: int) -> str | None:
        try:
            self.model.check_data(self.data[:n], self.prior)
        except InputError as error:
            return str(error)
        return None


def row_gradient(terms: Any, theta: Array, row: Array, out: Array) -> None:
    """In a bound kernel: the gradient of one row's term. The model must give `add_term`."""
    terms.minibatch(theta, row, out)


def prior_gradient(terms: Any, theta: Array, out: Array) -> None:
    """In a bound kernel: the gradient of minus the log of the prior."""
    terms.gradient(theta, out)


@lru_cache(maxsize=256)
def _routine(kernel: Kernel) -> Kernel:
    def routine(cells: Array, data: Any, _: Array, __: Array) -> float:
        terms, width, state = data
        return kernel(terms, cells.reshape((cells.size // width, width)), state)

    return routine


@lru_cache(maxsize=256)
def _term_kernels(add_term: Kernel, du: Kernel) -> dict[str, Kernel]:
    """Behind a program's table, so that a method compiles once for every model and prior."""

    def of_row(theta: Array, data: Any, row: Array, out: Array) -> None:
        data[1][0] += 1
        for j in range(out.size):
            out[j] = 0.0
        add_term(theta, data[0], row, 1.0, out)

    def of_prior(theta: Array, data: Any, out: Array) -> None:
        _, _, loc, inverse_scale, shape = data
        for j in range(out.size):
            out[j] = du((theta[j] - loc[j]) * inverse_scale[j], shape) * inverse_scale[j]

    return {"minibatch": of_row, "gradient": of_prior}
