"""Stan programs, through BridgeStan's C interface."""

import ctypes
import json
import math
import re
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Built, FileDensity, InputError, call_c
from langbench_standard.bridges.bridgestan import SEED, StanError, StanModel, address
from langbench_standard.bridges.common import first_finite, library, not_finite, versions
from langbench_standard.bridges.stan_data import declared_data
from langbench_standard.bridges.stan_source import COMMENT_OR_STRING, ENDLESS, Source, words

_LIBRARIES = (".so", ".dylib", ".dll")
_INCLUDE = re.compile(r"""^[ \t]*#include[ \t]+(?:["'<](.+?)["'>]|(\S+))""", re.MULTILINE)
_BOOLEANS = {"true": "1", "false": "0"}
_UNSUPPORTED = "stanli compile: "
_UNSUPPORTED_TYPES = {"tuple", "complex", "complex_vector", "complex_row_vector", "complex_matrix"}
_RANDOMNESS_TRIALS = 200
_MOST_TURNS = 250_000
"""Of a while loop, plus one for each number in the data. stanli may keep 600 bytes a turn, and cannot be stopped."""
_FAULTS = (
    ENDLESS,
    "index out of range",
    "element out of range",
    "slice out of range",
    "index out of bounds",
    "range out of bounds",
    "must be the same size",
    "must match in size",
    "size mismatch",
)
"""Words of the errors that are faults of the program. Stan stops at these, where it only rejects at a domain error."""
_ASTRAY = 1e8
"""A chain with a coordinate past this has diverged, and what the program does there is not held against it."""


class _Model(NamedTuple):
    """The addresses of C functions and of BridgeStan's objects, and room for their results."""

    log_density_gradient: int
    constrain: int
    free_error: int
    strstr: int
    strncpy: int
    model: int
    generating: int
    """The model that has the generated quantities."""
    rng: int
    """Null unless the generated quantities are wanted."""
    log_density: Array
    constrained: Array
    reported: Array
    """The positions in `constrained` of the named values."""
    faults: Array
    error: Array
    message: Array
    calls: Array


class _Fault(InputError):
    """What a kernel raises, as it cannot format text. It becomes a plain InputError."""

    def __new__(cls, message: Array, calls: int) -> Any:
        text = bytes(message).partition(b"\0")[0].decode(errors="replace").strip()
        return InputError(
            f'the Stan program failed at 1 of {calls:,} points: "{text}". That is no rejection, and to go on would cut '
            "the posterior short. Mend the program, or bound its parameters."
        )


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
        compiled = Path(self.file).suffix.lower() in _LIBRARIES
        try:
            model, generating = self._library(data or {}) if compiled else self._program(data or {})
        except StanError as error:
            raise InputError(self._refusal(str(error), bool(data))) from None
        if not model.dimension:
            raise InputError(f"{self.file} has no parameters")
        guess, failure = self._guess(model)
        names, rng = generating.names(True, self.generated), generating.new_rng() if self.generated else 0
        reported = _not_random(model, guess, rng, names) if rng and compiled else np.arange(len(names))
        libc = ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None)
        prepared = _Model(
            log_density_gradient=model.address("bs_log_density_gradient"),
            constrain=model.address("bs_param_constrain"),
            free_error=model.address("bs_free_error_msg"),
            strstr=address(libc, "strstr"),
            strncpy=address(libc, "strncpy"),
            model=model.handle,
            generating=generating.handle,
            rng=rng,
            log_density=np.zeros(1),
            constrained=np.zeros(len(names)),
            reported=reported,
            faults=np.array(_FAULTS, dtype="S40").view(np.uint8).reshape(len(_FAULTS), -1),
            error=np.zeros(1, dtype=np.int64),
            message=np.zeros(400, dtype=np.uint8),
            calls=np.zeros(1, dtype=np.int64),
        )
        return Built(
            guess,
            [names[k] for k in reported],
            prepared,
            (model, generating),
            unconstrain=partial(_unconstrain, model, guess),
            failure=failure,
            engine=model.versions() if compiled else versions("stanli"),
            for_thread=partial(_for_thread, prepared, model, generating) if model.takes_threads() else None,
        )

    @staticmethod
    def potential_and_gradient(x: Array, stan: _Model, out: Array) -> float:
        stan.calls[0] += 1
        # The two flags drop the constants and add the Jacobian.
        if call_c(stan.log_density_gradient, stan.model, 1, 1, x, stan.log_density, out, stan.error) != 0:
            if _is_fault(stan) and _is_near(x):
                calls, stan.calls[0] = stan.calls[0], 0
                raise _Fault(stan.message, calls)
            out[:] = math.nan
            return math.inf
        for j in range(out.size):
            out[j] = -out[j]
        return -stan.log_density[0]

    @staticmethod
    def values(x: Array, stan: _Model, out: Array) -> None:
        if stan.rng == 0 or call_c(stan.constrain, stan.generating, 1, 1, x, stan.constrained, stan.rng, 0) != 0:
            if stan.rng != 0:
                stan.constrained[:] = math.nan  # As in Stan, an error there costs only the generated quantities.
            if call_c(stan.constrain, stan.model, 1, 0, x, stan.constrained, 0, 0) != 0:
                stan.constrained[:] = math.nan
        for k in range(out.size):
            out[k] = stan.constrained[stan.reported[k]]

    def stanli_model(self, data: Any) -> Any:
        """The program as a `stanli.Model`, for stanli's own sampler. It has this density's coordinates."""
        source = Source.of(self.copy_on_disk().read_text(encoding="utf-8"))
        fields = declared_data(source, data or {}, _interpreted)
        with warnings.catch_warnings(action="ignore"):
            return library("stanli", "stan", "stan").Model(None, fields, source.without_generated().text, seed=SEED)

    def _library(self, data: Mapping[str, Any]) -> tuple[StanModel, StanModel]:
        # A process opens a path only once, so the copy is what lets a library that was built again take effect.
        path = self.copy_on_disk()
        text = re.sub(r'"(?:\\.|[^"\\])*"|true|false', lambda word: _BOOLEANS.get(word[0], word[0]), json.dumps(data))
        try:
            model = StanModel(ctypes.CDLL(str(path)), text)
        except (OSError, AttributeError) as error:
            cause = str(error).replace(f"{path}: ", "")
            raise InputError(f"{self.file} is not a library that BridgeStan built for this machine: {cause}") from None
        return model, model

    def _program(self, data: Mapping[str, Any]) -> tuple[StanModel, StanModel]:
        """The model without generated quantities, which stanli would run for every gradient, and that with them."""
        stanli, _ = (library(module, "stan", "stan") for module in ("stanli", "bridgestan"))
        text = self.copy_on_disk().read_text(encoding="utf-8")
        try:
            stanli.stan_to_mir(text)
        except RuntimeError as error:
            report = re.sub(r"'(string|[^']*\.stan)'", lambda _: self.file, str(error).strip(), count=1)
            raise InputError(f"{self.file} is not a valid Stan program. {report}") from None

        source = Source.of(text)
        if unsupported := words(source.block_code("data")) & _UNSUPPORTED_TYPES:
            raise StanError(f"{_UNSUPPORTED}unsupported type {min(unsupported)}")
        fields = declared_data(source, data, _interpreted)
        turns = _MOST_TURNS + sum(np.size(value) for value in fields.values())

        def bound(program: Source) -> StanModel:
            try:
                return _interpreted(program.with_bounded_loops(turns), fields)
            except StanError as error:
                if not str(error).startswith(_UNSUPPORTED):
                    raise
                return _interpreted(program.text, fields)  # stanli runs some loops only in the form that they have.

        model = bound(source.without_generated())
        return model, bound(source.without_random()) if self.generated else model

    def _refusal(self, message: str, has_data: bool) -> str:
        if message.startswith(_UNSUPPORTED) and not any(
            fault in message for fault in (*_FAULTS, "out of bounds", "mismatch")
        ):
            return (
                f"stanli cannot run {self.file}: {message.removeprefix(_UNSUPPORTED).partition(' | in: ')[0]}. Build a "
                "library with bridgestan.compile_model, and name that instead, as in stan('m_model.so')."
            )
        message = message.removeprefix(_UNSUPPORTED).removeprefix("stanli MIR check: ")
        return f"{self.file} cannot be set up with {'these' if has_data else 'no'} data: {message}"

    def _guess(self, model: StanModel) -> tuple[Array, str]:
        """A point of finite density. If there is none, Stan's first message names the statement that fails."""
        causes: list[str] = []

        def log_density(point: Array) -> float:
            try:
                return model.log_density(point)
            except StanError as error:
                if ENDLESS in str(error):
                    raise InputError(f"{self.file}: {error}") from None
                causes.append(f": {str(error).rstrip('.!')}")
                return -math.inf

        point = first_finite(zeros := np.zeros(model.dimension), log_density)
        return (zeros, not_finite(self.file, "".join(causes[:1]))) if point is None else (point, "")


def _for_thread(first: _Model, model: StanModel, generating: StanModel) -> _Model:
    twin = model.again()
    generating = twin if generating is model else generating.again()
    fields = first._asdict().items()
    room: dict[str, Any] = {key: value.copy() for key, value in fields if isinstance(value, np.ndarray)}
    rng = generating.new_rng() if first.rng else 0
    return first._replace(model=twin.handle, generating=generating.handle, rng=rng, **room)


def _interpreted(program: str, fields: Mapping[str, Any]) -> StanModel:
    import stanli

    try:
        # stanli's library gets the program among the data. BridgeStan warns of any difference in its version.
        with warnings.catch_warnings(action="ignore"):
            bound = stanli.bridgestan_model(stan_code=program, data=fields, seed=SEED, capture_stan_prints=False)
    except RuntimeError as error:
        raise StanError(str(error).strip()) from None
    return StanModel(bound.stanlib, bound.data)


def _is_fault(stan: _Model) -> bool:
    """Take over the message of the call that failed, and say whether it tells of a fault. This is a kernel."""
    if stan.error[0] == 0:
        return False
    call_c(stan.strncpy, stan.message, stan.error[0], stan.message.size - 1)
    call_c(stan.free_error, stan.error[0])
    stan.error[0] = found = 0
    for k in range(len(stan.faults)):
        found += call_c(stan.strstr, stan.message, stan.faults[k]) != 0
    return found > 0


def _is_near(x: Array) -> bool:
    near = True
    for coordinate in x:
        near &= abs(coordinate) < _ASTRAY
    return near


def _unconstrain(model: StanModel, guess: Array, given: Mapping[str, float]) -> Array:
    names = model.names(False, False)
    try:
        defaults = np.zeros(len(names)) if given.keys() >= set(names) else model.constrain(guess, len(names))
        return model.unconstrain(np.array([given.get(*pair) for pair in zip(names, defaults, strict=True)]))
    except StanError as error:
        raise ValueError(str(error).removeprefix("stanli init: ")) from None


def _with_includes(path: Path, folder: Path, within: tuple[Path, ...]) -> str:
    """The program with each #include replaced by its file, which Stan looks for from the main program's folder."""
    if path.resolve() in within:
        raise InputError(f"{path.name} includes itself")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    comments = [found.span() for found in COMMENT_OR_STRING.finditer(text)]

    def included(match: re.Match[str]) -> str:
        if any(start < match.start() < end for start, end in comments):
            return match[0]
        return _with_includes(folder / (match[1] or match[2]), folder, (*within, path.resolve()))

    return _INCLUDE.sub(included, text)


def _not_random(model: StanModel, point: Array, rng: int, names: list[str]) -> Array:
    """The positions of the variables none of whose entries changes when they are generated again at one point."""
    trials = np.array([model.constrain(point, len(names), rng) for _ in range(_RANDOMNESS_TRIALS)])
    varies = ~np.isclose(trials, trials[0], rtol=0, atol=0, equal_nan=True).all(axis=0)
    variables = np.array([name.partition("[")[0] for name in names])
    return np.flatnonzero(~np.isin(variables, variables[varies]))
