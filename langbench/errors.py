"""The ways in which work stops that are not bugs."""

from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the place; the command line prints it and exits with 2."""


class Stopped(OSError):
    """A study could not go on. The message says why, what is stored and how to resume."""


class NoAnswer(RuntimeError):
    """No answer can be trusted, or the tolerance was not reached.

    Parameters
    ----------
    message : str
        The cause.
    best : Estimate, optional
        The last sound estimate, which is kept as the attribute `best`.
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best


class Unfit(Exception):
    """The parts do not fit together: the run is `skipped`."""


class OverBudget(Unfit):
    """The budget cannot pay for the set-up: the run is `skipped`, and `estimate` tries a larger one."""


class Uncoupled(Unfit):
    """Chains that were to share a Brownian path turned out not to."""


class NoChain(Unfit):
    """A method was asked for its one chain, and has none."""


class NoReference(Unfit):
    """No source could give a reference that passes its own tests. The message names the cause."""


class Diverged(Exception):
    """The state is not finite, or the step is past the stability limit: the run has `diverged`."""


class CompileError(Exception):
    """A kernel cannot be compiled. The message gives the author's line."""
