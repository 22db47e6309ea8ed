"""Stan programs, through BridgeStan's C interface."""

import ctypes
import json
import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Built, FileDensity, InputError, call_c
from langbench_standard.bridges.bridgestan import SEED, StanError, StanModel
from langbench_standard.bridges.common import library, trial_points

_LIBRARIES = (".so", ".dylib", ".dll")
_INCLUDE = re.compile(r"""^[ \t]*#include[ \t]+(?:["'<](.+?)["'>]|(\S+))""", re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_RANDOMNESS_TRIALS = 200


class _Model(NamedTuple):
    """The addresses of BridgeStan's functions and objects, and room for their results."""

    log_density_gradient: int
    constrain: int
    model: int
    rng: int
    """Null unless the generated quantities are wanted."""
    log_density: Array
    constrained: Array
    reported: Array
    """The positions in `constrained` of the named values."""


class Stan(FileDensity):
    """A Stan program, which stanli runs with no compiler, or a library that BridgeStan built.

    A program needs the extra `stan`. The values are the parameters and transformed parameters. `generated` adds the
    generated quantities that use no random numbers.
    """

    name = "stan"
    columns_as_fields = True
    generated: bool = False

    def read(self, path: Path) -> Mapping[str, bytes]:
        if path.suffix.lower() in _LIBRARIES:
            return super().read(path)
        return {path.name: _with_includes(path, path.parent, ()).encode()}

    def build(self, data: Any) -> Built:
        try:
            model = self._library(data) if Path(self.file).suffix.lower() in _LIBRARIES else self._program(data)
        except StanError as error:
            raise InputError(f"{self.file} cannot be set up with {'these' if data else 'no'} data: {error}") from None
        if not model.dimension:
            raise InputError(f"{self.file} has no parameters")
        guess, names = np.zeros(model.dimension), model.names(self.generated)
        point, rng = self._finite_point(model, guess), model.new_rng() if self.generated else 0
        reported = _not_random(model, point, rng, names) if rng else np.arange(len(names))
        functions = model.address("bs_log_density_gradient"), model.address("bs_param_constrain")
        prepared = _Model(*functions, model.handle, rng, np.zeros(1), np.zeros(len(names)), reported)
        return Built(guess, [_bracketed(names[k]) for k in reported], prepared, model)

    @staticmethod
    def potential_and_gradient(x: Array, stan: _Model, out: Array) -> float:
        # The two flags drop the constants and add the Jacobian. An error, as from `reject`, is a density of zero.
        if call_c(stan.log_density_gradient, stan.model, 1, 1, x, stan.log_density, out, 0) != 0:
            out[:] = math.nan
            return math.inf
        for j in range(out.size):
            out[j] = -out[j]
        return -stan.log_density[0]

    @staticmethod
    def values(x: Array, stan: _Model, out: Array) -> None:
        failed = call_c(stan.constrain, stan.model, 1, stan.rng != 0, x, stan.constrained, stan.rng, 0) != 0
        for k in range(out.size):
            out[k] = math.nan if failed else stan.constrained[stan.reported[k]]

    def _library(self, data: Any) -> StanModel:
        # A process opens a path only once, so the copy is what lets a library that was built again take effect.
        path = self.copy_on_disk()
        try:
            return StanModel(ctypes.CDLL(str(path)), json.dumps(data or {}))
        except (OSError, AttributeError) as error:
            cause = str(error).replace(f"{path}: ", "")
            raise InputError(f"{self.file} is not a library that BridgeStan built for this machine: {cause}") from None

    def _program(self, data: Any) -> StanModel:
        stanli, _ = (library(module, "stan", "stan") for module in ("stanli", "bridgestan"))
        try:
            translated = stanli.stan_to_mir(self.copy_on_disk().read_text(encoding="utf-8"))
        except RuntimeError as error:
            report = re.sub(r"'(string|[^']*\.stan)'", lambda _: self.file, str(error).strip(), count=1)
            raise InputError(f"{self.file} is not a valid Stan program. {report}") from None
        try:
            # stanli's library gets the program among the data. BridgeStan warns of any difference in its version.
            with warnings.catch_warnings(action="ignore"):
                bound = stanli.bridgestan_model(mir=translated, data=data, seed=SEED, capture_stan_prints=False)
        except RuntimeError as error:
            raise StanError(str(error).strip()) from None
        return StanModel(bound.stanlib, bound.data)

    def _finite_point(self, model: StanModel, guess: Array) -> Array:
        """Find a point of finite density. If there is none, Stan's message names the statement that fails."""
        causes = []
        for point in trial_points(guess):
            try:
                if math.isfinite(model.log_density(point)):
                    return point
            except StanError as error:
                causes.append(f": {error}")
        raise InputError(f"{self.file} has no finite density at any point that was tried{''.join(causes[:1])}")


def _with_includes(path: Path, folder: Path, within: tuple[Path, ...]) -> str:
    """The program with each #include replaced by its file, which Stan looks for from the main program's folder."""
    if path.resolve() in within:
        raise InputError(f"{path.name} includes itself")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    comments = [found.span() for found in _COMMENT_OR_STRING.finditer(text)]

    def included(match: re.Match[str]) -> str:
        if any(start < match.start() < end for start, end in comments):
            return match[0]
        return _with_includes(folder / (match[1] or match[2]), folder, (*within, path.resolve()))

    return _INCLUDE.sub(included, text)


def _not_random(model: StanModel, point: Array, rng: int, names: list[str]) -> Array:
    """The positions of the variables none of whose entries changes when they are generated again at one point."""
    trials = np.array([model.generate(point, rng, len(names)) for _ in range(_RANDOMNESS_TRIALS)])
    varies = ~np.isclose(trials, trials[0], rtol=0, atol=0, equal_nan=True).all(axis=0)
    variables = np.array([name.partition(".")[0] for name in names])
    return np.flatnonzero(~np.isin(variables, variables[varies]))


def _bracketed(name: str) -> str:
    return re.sub(r"(?:\.\d+)+", lambda match: f"[{match[0][1:].replace('.', ',')}]", name)
