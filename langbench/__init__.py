"""What a Bayesian posterior mean costs with a Langevin diffusion, and which discretisation is cheapest."""

from importlib import import_module as _import
from typing import TYPE_CHECKING

from langbench.errors import InputError, Stopped

if TYPE_CHECKING:
    from langbench.api.available import available
    from langbench.api.benchmarks import Benchmarks
    from langbench.api.check import check
    from langbench.api.compare import compare
    from langbench.api.draws import draws
    from langbench.api.estimate import estimate
    from langbench.api.merge import merge
    from langbench.api.new import new
    from langbench.api.race import race
    from langbench.api.reference import reference
    from langbench.api.results import Results, load
    from langbench.api.run import run
    from langbench.api.score import score
    from langbench.api.stream import stream
    from langbench.api.version import __version__
    from langbench.errors import NoAnswer
    from langbench.registry import register

__all__ = [
    "Benchmarks",
    "InputError",
    "NoAnswer",
    "Results",
    "Stopped",
    "__version__",
    "available",
    "check",
    "compare",
    "draws",
    "estimate",
    "load",
    "merge",
    "new",
    "race",
    "reference",
    "register",
    "run",
    "score",
    "stream",
]

_HOMES = {
    "Benchmarks": "api.benchmarks",
    "NoAnswer": "errors",
    "Results": "api.results",
    "load": "api.results",
    "__version__": "api.version",
    "register": "registry",
}
"""The module of each name that is not in `api.NAME`."""

if not TYPE_CHECKING:  # so that type checkers still notice a misspelt name

    def __getattr__(name: str) -> object:
        """Each name is imported on first use, so that `langbench --help` loads no numerical library."""
        if name not in __all__:
            raise AttributeError(f"module 'langbench' has no attribute {name!r}")
        return getattr(_import("langbench." + _HOMES.get(name, f"api.{name}")), name)


def __dir__() -> list[str]:
    return __all__
