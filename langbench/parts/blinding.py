"""Keeps the true answer from a method while it is being measured."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from langbench.errors import Unfit

P = ParamSpec("P")
R = TypeVar("R")

_measured: ContextVar[object | None] = ContextVar("measured", default=None)


@contextmanager
def blinded(method: object) -> Iterator[None]:
    """Refuse every function that reveals the answer, for as long as this method runs."""
    token = _measured.set(method)
    try:
        yield
    finally:
        _measured.reset(token)


def reveals_answer(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that a method must not call."""

    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> R:
        if (method := _measured.get()) is not None:
            raise Unfit(f"{method} asked for a reference, which no method may see. Evaluate run.posterior instead.")
        return function(*arguments, **keywords)

    return guarded
