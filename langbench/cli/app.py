"""The `langbench` program: its commands, and the exit status for each kind of error."""

import atexit
import functools
import gc
import importlib
import io
import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

import langbench
from langbench.cli.help import PlainCommand, PlainGroup
from langbench.errors import CompileError, Diverged, InputError, NoAnswer, Unfit
from langbench.wording import note

COMMANDS = (
    "race",
    "run",
    "report",
    "export",
    "merge",
    "compare",
    "reference",
    "estimate",
    "draws",
    "score",
    "stream",
    "list",
    "new",
    "check",
)
_WATCHED = ("race", "reference", "estimate", "draws", "score")
"""The commands that run a user's model in this process. A study has its own timeout."""
_YOUNG_OBJECTS = 100_000
"""Importing and compiling make many objects that last. Looking for cycles among each 700 would take a tenth longer."""


def _watched(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        usual = gc.get_threshold()
        gc.set_threshold(_YOUNG_OBJECTS)
        try:
            from langbench.kernels.watchdog import watched

            with watched(options.get("max_seconds") or math.inf):
                command(**options)
        finally:
            gc.set_threshold(*usual)

    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"langbench {langbench.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """What a Bayesian posterior mean costs with a Langevin diffusion, and which discretisation is cheapest.

    Start with: langbench run quickstart
    """


def _hyphenate(option: str) -> str:
    """Let a study file's key, such as drop_missing, serve as an option as it is spelt."""
    return option.replace("_", "-")


def build_app() -> typer.Typer:
    """Build the program from a module for each command, which has a function `command` and may have a `Command`."""
    app = typer.Typer(
        name="langbench",
        cls=PlainGroup,
        callback=_program,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": _hyphenate},
    )
    for name in COMMANDS:
        module = importlib.import_module(f"langbench.cli.{name}")
        command = _watched(module.command) if name in _WATCHED else module.command
        app.command(name, cls=getattr(module, "Command", PlainCommand))(command)
    return app


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {message}")


def _run(arguments: list[str] | None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            build_app()(arguments, prog_name="langbench")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # typer makes it exit 1, which here means a failure
            raise stop.__context__ from None
        sys.stdout.flush()
        raise


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 when something failed, 2 on bad input and 130 when interrupted."""
    atexit.register(gc.freeze)  # Python's last search for cycles would only delay the exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be outside the terminal's encoding
    try:
        _run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        sys.exit(141)  # as a shell reports SIGPIPE
    except (InputError, Unfit) as error:
        note(f"error: {error}")
        sys.exit(2)
    except (CompileError, Diverged, NoAnswer, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
