"""What an on-line method is handed: the rows so far, and counted ways to work on them."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from langbench.errors import InputError
from langbench.kernels import clock
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.potential import Kernel
from langbench.parts.prior import Prior
from langbench.target.posterior import Posterior


class Feed:
    """What an on-line method is handed: the rows so far, and counted ways to work on them.

    Parameters
    ----------
    model : Model
        The model.
    prior : Prior
        The prior.
    width : int
        The number of columns of a row.
    rng : numpy.random.Generator
        The source of random numbers.

    Attributes
    ----------
    n : int
        The number of rows so far.
    first : int
        The fewest rows that make the posterior proper.
    improper : str or None
        Why the posterior was improper when `check` last looked, or None once it is proper.
    """

    def __init__(self, model: Model, prior: Prior, width: int, rng: np.random.Generator) -> None:
        self.model, self.prior, self.rng = model.exact, prior, rng
        self.n = self.first = 0
        self.improper: str | None = "there are no rows"
        self.reliable = False
        """A method sets it before it yields, to vouch that the mean is within 0.1 sd and the sd within 20%."""
        self._rows, self._checked = np.empty((64, width)), 0
        self._count = np.zeros(1)
        self._latest: Posterior | None = None
        self._began = clock.now()[0]

    @property
    def data(self) -> Array:
        """The rows so far, read-only."""
        view = self._rows[: self.n]
        view.flags.writeable = False
        return view

    @cached_property
    def p(self) -> int:
        """The number of coordinates."""
        return self.model.dimension(self.data)

    @property
    def terms(self) -> float:
        """The work so far, in gradients of single rows."""
        return self._count.item() + (self._latest.meter.spent * self._latest.n if self._latest else 0.0)

    @property
    def seconds(self) -> float:
        """The time since the feed was made, without compilation."""
        return clock.now()[0] - self._began

    def append(self, rows: Array) -> None:
        """Add rows. Like `check`, this is for whoever drives the method.

        Parameters
        ----------
        rows : ndarray
            One observation a row.
        """
        end = self.n + len(rows)
        if end > len(self._rows):
            grown = np.empty((2 * end, self._rows.shape[1]))
            grown[: self.n] = self.data
            self._rows = grown
        self._rows[self.n : end], self.n = rows, end

    def check(self) -> bool:
        """Test whether the posterior is proper. Until it is, each call reads every row.

        Returns
        -------
        bool
            True once it is proper.
        """
        if self.improper and self.n > self._checked:
            self.improper = self._why_improper(self.n)
            low, high = self._checked, self.n
            while not self.improper and high - low > 1:
                middle = min((low + high) // 2, 2 * low + 1)
                low, high = (middle, high) if self._why_improper(middle) else (low, middle)
            self._checked, self.first = self.n, 0 if self.improper else high
        return not self.improper

    def posterior(self, n: int) -> Posterior:
        """Make the posterior given the first rows.

        Parameters
        ----------
        n : int
            How many rows to use.

        Returns
        -------
        Posterior
            Work on it is counted until the next one is asked for.
        """
        self._count[0] = self.terms
        self._latest = Posterior(self.model, self.prior, self._rows[:n])
        return self._latest

    def bind(self, kernel: Kernel, state: Any, coordinates: tuple[Array, Array] | None = None) -> Callable[[], float]:
        """Compile a kernel that works on the rows.

        Parameters
        ----------
        kernel : callable
            `kernel(terms, rows, state)` returns a number. It may pass `terms` to `row_gradient` and `prior_gradient`.
        state : object
            Numbers, arrays and (named) tuples of them.
        coordinates : (ndarray, ndarray), optional
            An origin and a matrix. Both gradients then take x, where theta = origin + matrix x, and are with respect to
            x.

        Returns
        -------
        callable
            A function of no arguments that runs the kernel on the rows so far.
        """
        terms = self._terms
        if coordinates is not None:
            origin, matrix = (np.array(values, dtype=float) for values in coordinates)
            terms = Program(_MAPPED, (terms, origin, matrix, *np.empty((2, self.p))))
        program = Program({"execute": _routine(kernel)}, (terms, self._rows.shape[1], state))
        return lambda: program.execute(self._rows[: self.n].reshape(-1), self._count, self._count)

    @cached_property
    def _terms(self) -> Program:
        loc, scale = self.model.prior_placement(self.prior, self.p)
        data = (self.model.prepare(self._rows[: self.first]), self._count, loc, 1 / scale, self.prior.shape())
        kernels = _term_kernels(self.model.kernels().add_term, self.prior.du)
        return Program(kernels, data, self.model.compiled and self.prior.compiled)

    def _why_improper(self, n: int) -> str | None:
        try:
            self.model.check_data(self.data[:n], self.prior)
        except InputError as error:
            return str(error)
        return None


def row_gradient(terms: Any, theta: Array, row: Array, out: Array) -> None:
    """Evaluate the gradient of one row's term, in a bound kernel. The model must give `add_term`.

    Parameters
    ----------
    terms : object
        The first argument of the bound kernel.
    theta : ndarray
        The point, of length p.
    row : ndarray
        One observation.
    out : ndarray
        Overwritten with the gradient.
    """
    terms.minibatch(theta, row, out)


def prior_gradient(terms: Any, theta: Array, out: Array) -> None:
    """Evaluate the gradient of minus the log of the prior, in a bound kernel.

    Parameters
    ----------
    terms : object
        The first argument of the bound kernel.
    theta : ndarray
        The point, of length p.
    out : ndarray
        Overwritten with the gradient.
    """
    terms.gradient(theta, out)


@lru_cache(maxsize=256)
def _routine(kernel: Kernel) -> Kernel:
    def routine(cells: Array, data: Any, _: Array, __: Array) -> float:
        terms, width, state = data
        return kernel(terms, cells.reshape((cells.size // width, width)), state)

    return routine


@lru_cache(maxsize=256)
def _term_kernels(add_term: Kernel, du: Kernel) -> dict[str, Kernel]:
    """Make the row and prior gradients a program's operations, so that a method compiles once for all models."""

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


def _to_theta(x: Array, data: Any) -> Array:
    _, origin, matrix, theta, _ = data
    for j in range(x.size):
        offset = 0.0
        for k in range(x.size):
            offset += matrix[j, k] * x[k]
        theta[j] = offset
    for j in range(x.size):  # The origin is added last, so that it is rounded only once.
        theta[j] += origin[j]
    return theta


def _to_x_gradient(data: Any, out: Array) -> None:
    _, _, matrix, _, slope = data
    for k in range(out.size):
        out[k] = 0.0
    for j in range(out.size):
        for k in range(out.size):
            out[k] += matrix[j, k] * slope[j]


def _mapped_row(x: Array, data: Any, row: Array, out: Array) -> None:
    data[0].minibatch(_to_theta(x, data), row, data[4])
    _to_x_gradient(data, out)


def _mapped_prior(x: Array, data: Any, out: Array) -> None:
    data[0].gradient(_to_theta(x, data), data[4])
    _to_x_gradient(data, out)


_MAPPED: dict[str, Kernel] = {"minibatch": _mapped_row, "gradient": _mapped_prior}
