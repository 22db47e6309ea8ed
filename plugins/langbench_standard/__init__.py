"""langbench's built-in parts, registered through the same hooks as anyone's."""

import importlib
import pkgutil
from pathlib import Path

from langbench.plugin import Part, hookimpl
from langbench_standard.bridges.stan import Stan
from langbench_standard.estimators.cesaro import Cesaro
from langbench_standard.estimators.control_variate import ControlVariate
from langbench_standard.online.restart import Restart
from langbench_standard.online.taylor import Taylor
from langbench_standard.priors.product import Gaussian
from langbench_standard.schemes.adapted import Adapted
from langbench_standard.schemes.mala import Mala
from langbench_standard.schemes.preconditioned import Preconditioned
from langbench_standard.schemes.random_walk import RandomWalk
from langbench_standard.schemes.tempered.method import Tempered
from langbench_standard.schemes.unbiased.method import Unbiased
from langbench_standard.studies.race.kind import Race
from langbench_standard.transitions.nuts import Nuts
from langbench_standard.transitions.walnuts import Walnuts

_RESERVED = {
    "model": (
        "gauss_logistic gaussian gumbel huber laplace linear_regression logistic logistic_regression "
        "pseudo_huber radial skew_logistic tabulated"
    ),
    "prior": "flat gaussian laplace logistic",
    "scheme": (
        "baoab decreasing_euler euler leimkuhler_matthews mala ml2r multilevel myula preconditioned "
        "random_walk randomized_midpoint romberg sgld sgld_cv tamed_euler ubu"
    ),
    "estimator": "cesaro control_variate last",
    "sampler": "mode",
    "online": "restart taylor warm_euler",
    "study": "contraction cost ergodic horizon online poincare risk total_cost",
}
"""The names that no plugin can take. Users may already have parts under any other, so this list never grows."""


def _named_parts() -> list[type[Part]]:
    """Every named part in this package, so that adding a file adds a part."""
    modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    parts = [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Part)
        and member.__module__ == module.__name__
        and "name" in vars(member)
    ]
    for part in parts:  # All keep their scratch space in `prepared` or in a chain's workspace.
        part.thread_safe = True
    return parts


def _is_reserved(part: type[Part]) -> bool:
    return part.name in _RESERVED.get(part.kind, "").split()


@hookimpl
def langbench_parts() -> list[type[Part]]:
    return [part for part in _named_parts() if _is_reserved(part)]


@hookimpl
def langbench_fallback_parts() -> list[type[Part]]:
    return [part for part in _named_parts() if not _is_reserved(part)]


@hookimpl
def langbench_defaults() -> dict[str, type[Part]]:
    """What the commands use when the user names no part."""
    return {
        "adjusted Langevin scheme": Mala,
        "gradient-free scheme": RandomWalk,
        "preconditioner": Preconditioned,
        "learner of a metric": Adapted,
        "transition": Nuts,
        "transition with local halving": Walnuts,
        "method for separate modes": Tempered,
        "unbiased scheme": Unbiased,
        "estimator": Cesaro,
        "variance reduction": ControlVariate,
        "on-line method": Taylor,
        "general on-line method": Restart,
        "proper prior": Gaussian,
        "race": Race,
        "reader of Stan programs": Stan,
    }


@hookimpl
def langbench_studies() -> list[Path]:
    """The study files that `langbench run` knows by name."""
    return sorted((Path(__file__).parent / "studies").glob("*.toml"))
