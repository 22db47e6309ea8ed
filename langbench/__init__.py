"""What a Bayesian posterior mean costs with a Langevin diffusion, and which discretisation is cheapest."""

from typing import TYPE_CHECKING

from langbench.errors import InputError
from langbench.lazy import lazy_attributes

if TYPE_CHECKING:
    from langbench.api.available import available
    from langbench.api.check import check
    from langbench.api.compare import compare
    from langbench.api.estimate import NoAnswer, estimate
    from langbench.api.reference import reference
    from langbench.api.results import Results, load
    from langbench.api.run import run
    from langbench.api.stream import stream
    from langbench.api.version import __version__
    from langbench.execution.stopping import Stopped
    from langbench.registry import register

__all__ = [
    "InputError",
    "NoAnswer",
    "Results",
    "Stopped",
    "__version__",
    "available",
    "check",
    "compare",
    "estimate",
    "load",
    "reference",
    "register",
    "run",
    "stream",
]

if not TYPE_CHECKING:  # so that type checkers still notice a misspelt name
    __getattr__ = lazy_attributes(
        __name__,
        {
            "NoAnswer": "langbench.api.estimate",
            "Results": "langbench.api.results",
            "Stopped": "langbench.execution.stopping",
            "__version__": "langbench.api.version",
            "available": "langbench.api.available",
            "check": "langbench.api.check",
            "compare": "langbench.api.compare",
            "estimate": "langbench.api.estimate",
            "load": "langbench.api.results",
            "reference": "langbench.api.reference",
            "register": "langbench.registry",
            "run": "langbench.api.run",
            "stream": "langbench.api.stream",
        },
    )


def __dir__() -> list[str]:
    return __all__
