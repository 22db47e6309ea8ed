"""The problems on which samplers are compared: each as a study names it, and as a program for PyMC or Stan."""

import inspect
import pickle
import runpy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from langbench.plugin import Posterior

DRAWS = 1000
MODELS = Path(__file__).with_name("models")
PROGRAMS = {
    "eight_schools": MODELS.parent.parent / "posteriordb" / "models" / "eight_schools_noncentered",
    "logistic_regression": MODELS / "credit",
    "normal": MODELS / "gaussian",
    "banana": MODELS / "banana",
    "rosenbrock": MODELS / "rosenbrock",
    "brownian_motion": MODELS / "brownian",
}
"""For each built-in name, the stem of its programs. They have the same coordinates, in the same order."""


def problems(credit: Path | None) -> dict[str, dict[str, Any]]:
    """Without the German credit data, simulated data of the same size stand in."""
    regression = {"model": "logistic_regression", "prior": "gaussian"}
    if credit:
        regression |= {"name": "German credit", "data": str(credit), "standardize": True, "intercept": True}
    else:
        regression |= {"name": "Logistic regression", "n": 1000, "p": 25}
    return {
        "schools": {"name": "Eight schools", "density": "eight_schools"},
        "credit": regression,
        "gaussian": {"name": "Rotated Gaussian", "density": "normal(p=100, condition=1e4, rotate=True)"},
        "banana": {"name": "Banana", "density": "banana"},
        "rosenbrock": {"name": "Rosenbrock", "density": "rosenbrock"},
        "brownian": {"name": "Brownian motion", "density": "brownian_motion"},
    }


def program_data(posterior: Posterior) -> dict[str, Any]:
    """The data of a built-in posterior, as its programs take them."""
    prepared, p = posterior.prepared, posterior.p
    match posterior.model.name:
        case "eight_schools":
            return {"J": 8, "y": prepared.y, "sigma": prepared.precision**-0.5}
        case "logistic_regression":
            design, y = np.ascontiguousarray(posterior.data[:, :-1]), posterior.data[:, -1].astype(int)
            return {"n": posterior.n, "p": p, "design": design, "y": y}
        case "normal":
            return {"p": p, "precision": prepared.matrix}
        case "brownian_motion":
            seen = np.flatnonzero(prepared.seen)
            return {"times": p - 2, "seen": seen, "y": prepared.y[seen]}
    return {}


def compiled_by_nutpie(posterior: Posterior) -> tuple[Any, list[str]]:
    """The PyMC model as nutpie compiles it, and the names of its unconstrained variables."""
    return _compiled(posterior.model.name, pickle.dumps(program_data(posterior)))


@cache
def _compiled(name: str, data: bytes) -> tuple[Any, list[str]]:
    import nutpie

    model = runpy.run_path(str(PROGRAMS[name].with_suffix(".py")))["model"](pickle.loads(data))
    return nutpie.compile_pymc_model(model), [variable.name for variable in model.value_vars]


def nutpie_alone(model: Any, metric: str, seed: int) -> Any:
    """The trace of one chain with nutpie's defaults. No objects are built for ArviZ."""
    import nutpie

    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank = {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}
    options = {"chains": 1, "cores": 1, "progress_bar": False, "return_raw_trace": True}
    options |= low_rank if metric == "low_rank" else {}
    # A blocking call would swallow Ctrl-C.
    return nutpie.sample(model, draws=DRAWS, seed=seed, blocking=False, **options).wait()
