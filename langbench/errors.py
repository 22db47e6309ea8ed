"""The ways in which work stops that are not bugs."""


class InputError(ValueError):
    """Bad input. The message names the cause and the place; the command line prints it and exits with 2."""


class Unfit(Exception):
    """The parts do not fit together, or the budget cannot pay for the set-up: the run is `skipped`."""


class Diverged(Exception):
    """The state is not finite, or the step is past the stability limit: the run has `diverged`."""


class CompileError(Exception):
    """A kernel cannot be compiled. The message gives the author's line."""
