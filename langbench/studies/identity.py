"""What makes a run the same run, and the random streams that follow from it.

Stored results and published seeds depend on every byte hashed here.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from langbench.parts.study import Case, Problem
from langbench.registry.model_files import FileDensity


def problem_identity(problem: Problem) -> list[Any]:
    identity = [str(problem.model), str(problem.prior), problem.n, problem.p, problem.theta, problem.data_digest]
    return identity + list(file_columns(problem).values())


def file_columns(problem: Problem) -> dict[str, str]:
    """The hash of the file that defines the problem's density, if one does."""
    return {"model_hash": problem.model.digest[:32]} if isinstance(problem.model, FileDensity) else {}


def problem_digest(problem: Problem) -> str:
    return digest(problem_identity(problem))


def case_digest(seed: int, problem: str, case: Case) -> str:
    """Hash what fixes a case's random numbers. `problem` is the digest of its problem, which many cases share."""
    parts = {key: str(part) for key, part in case.parts.items()}
    return digest(["run", seed, case.task, problem, case.dataset, parts, case.settings])


def run_stream(case: str, replicate: int) -> np.random.Generator:
    """Return the random stream of one replicate of the case with this digest."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(int(case, 16), spawn_key=(replicate,))))


def data_stream(seed: int, problem: Problem, dataset: int) -> np.random.Generator:
    """Return the stream that simulates a data set. All methods and priors share it, as do a model's approximations."""
    return run_stream(digest(["data", seed, str(problem.model.exact), problem.n, problem.p, problem.theta]), dataset)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    """Normalise a value, so that 1000, 1e3 and NumPy's forms of them hash alike."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
