"""Densities that a file defines. The file is read once, when the density is named, and then travels with it."""

from __future__ import annotations

import hashlib
import pickle
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
from pydantic import PrivateAttr

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.density import Density
from langbench.parts.inits import entries
from langbench.registry.files import digest, import_file, unpacked
from langbench.registry.imports import plugin_sources
from langbench.wording import shorten

_MOST_BYTES = 2**28
_MOST_STORED_BYTES = 2**20
"""The report shows a stored file whole."""
_locate: ContextVar[Callable[[str], Path]] = ContextVar("locate", default=lambda file: Path(file).expanduser())
_built: dict[tuple[type, str, bytes], Built] = {}
"""Never emptied, since kernels hold the addresses of what is in it."""


@dataclass(frozen=True)
class Built:
    """A file's model, bound to its data in this process.

    Attributes
    ----------
    guess : ndarray
        Where the warm-up begins. Its length is the dimension.
    names : sequence of str
        The names of the values.
    prepared : object
        What the kernels read.
    owner : object
        Whatever must stay alive for the addresses in `prepared` to be valid.
    unconstrain : callable, optional
        From the numbers of some entries, such as `{"theta[2]": 1.0}`, to the coordinates. It may raise ValueError.
    failure : str
        Why the density was finite at no point that was tried. It is not yet refused, since a start may be given.
    engine : mapping
        The version of each program that runs the model, for the provenance.
    dims, coords : mapping
        The names of each variable's axes, and the labels along each axis.
    for_thread : callable, optional
        It gives `prepared` again, for one more thread. Without it, chains take turns.
    """

    guess: Array
    names: Sequence[str]
    prepared: Any
    owner: Any = None
    unconstrain: Callable[[Mapping[str, float]], Array] | None = None
    failure: str = ""
    engine: Mapping[str, str] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    for_thread: Callable[[], Any] | None = None


class FileDensity(Density):
    """A density whose first parameter is the path of a file. Give `build` and the kernels.

    In a study the path is relative to the study file. The file's content reaches every worker, and is part of each
    run's key.

    Parameters
    ----------
    file : str
        The path of the model's file.
    """

    file: str
    _sources: Mapping[str, bytes] = PrivateAttr()
    _origin: Path | None = PrivateAttr()
    _digest: str = PrivateAttr()
    _given_start: Sequence[float] | None = PrivateAttr(None)

    def model_post_init(self, context: Any) -> None:
        path = _locate.get()(self.file)
        try:
            if path.stat().st_size > _MOST_BYTES:
                raise InputError(f"the file {path} is past the limit of {_MOST_BYTES // 2**20} MiB")
            self._hold(self.read(path), path.absolute())
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None

    def _hold(self, sources: Mapping[str, bytes], origin: Path | None) -> None:
        self._sources, self._origin, self._digest = sources, origin, digest(sources)

    @classmethod
    def holding(cls, file: str, content: bytes) -> Self:
        """Make the density of a file that exists only in memory.

        Parameters
        ----------
        file : str
            A name for it, without a folder.
        content : bytes

        Returns
        -------
        FileDensity
        """
        with located_by(lambda _: unpacked({file: content})):
            density = cls(file=file)
        density._hold(density._sources, None)
        return density

    def __str__(self) -> str:
        return super().__str__().replace("(file=", "(", 1)

    @property
    def digest(self) -> str:
        """A hash of what was read."""
        return self._digest

    def read(self, path: Path) -> Mapping[str, bytes]:
        """Read all that defines the model. By default that is the file, and the helpers that a Python file imports.

        Parameters
        ----------
        path : Path

        Returns
        -------
        mapping
            The content of each file by its path from the first one's folder, beginning with that one.
        """
        return plugin_sources(path) if path.suffix.lower() == ".py" else {path.name: path.read_bytes()}

    def copy_on_disk(self) -> Path:
        """Write what was read to a temporary folder, once in each process, and return the first file's path.

        Returns
        -------
        Path
        """
        return unpacked(self._sources)

    def texts(self) -> dict[str, str]:
        """What was read, for a results folder to keep. Nothing if it is long or not text, as a library is not."""
        with suppress(UnicodeDecodeError):
            if sum(map(len, self._sources.values())) <= _MOST_STORED_BYTES:
                return {name: content.decode() for name, content in self._sources.items()}
        return {}

    def module(self) -> ModuleType:
        """Import a Python file as it was read: where it lies if it is unchanged, so that it finds files beside it.

        Returns
        -------
        module
        """
        unchanged = False
        with suppress(OSError):
            unchanged = self._origin is not None and self.read(self._origin) == self._sources
        return import_file(self._origin if self._origin and unchanged else self.copy_on_disk())

    @abstractmethod
    def build(self, data: Any) -> Built:
        """Compile the model for these data. Each process does so once, and that time counts as compilation.

        Parameters
        ----------
        data : None, array or dict

        Returns
        -------
        Built

        Raises
        ------
        InputError
            If the model or the data are unsuitable. Any other error is reported with its line in the file.
        """

    def _build_once(self, data: Any) -> Built:
        """Return what `build` gave for these data, calling it if this process has not yet."""
        key = type(self), f"{self} {self._digest}", hashlib.sha256(pickle.dumps(data)).digest()
        if key not in _built:
            from langbench.kernels.compiler import compiling

            try:
                with compiling():
                    _built[key] = self.build(data)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                raise InputError(self._explain(error, data)) from None
        return _built[key]

    def _explain(self, error: BaseException, data: Any) -> str:
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        cause = f"{type(error).__name__}: {shorten(' '.join(str(error).split()), 400)}"
        if isinstance(error, SyntaxError):
            frames, cause = [(error.filename or "", error.lineno)], f"SyntaxError: {error.msg}"
        elif isinstance(error, KeyError) and isinstance(data, Mapping):
            cause = f"the data lack the field {error}. Their fields are: {shorten(', '.join(data) or 'none', 200)}."
        elif data is None and "NoneType" in cause:
            cause = "the model needs data. Give it a JSON file or a table."
        homes = [self.copy_on_disk().parent, *([self._origin.parent] if self._origin else [])]
        own = {(home / relative).resolve() for home in homes for relative in self._sources}
        lines = [f"{Path(file).name}, line {line}" for file, line in frames if Path(file) in own]
        return f"{lines[-1] if lines else self.file}: {cause}"

    def dimension(self, data: Any) -> int:
        return len(self._build_once(data).guess)

    def guess(self, data: Any) -> Array:
        built = self._build_once(data)
        return (
            np.array(self._given_start, dtype=float)
            if self._given_start and len(self._given_start) == len(built.guess)
            else built.guess
        )

    def with_guess(self, point: Sequence[float]) -> Self:
        """A copy that begins at this point in every process, as its reference then does too."""
        twin = self.model_copy()
        twin._given_start = tuple(point)
        return twin

    def names(self, data: Any) -> Sequence[str]:
        return self._build_once(data).names

    def prepare(self, data: Any) -> Any:
        return self._build_once(data).prepared

    def prepare_for_thread(self, data: Any) -> Any:
        again = self._build_once(data).for_thread
        return again() if again else None

    def dims_and_coords(self, data: Any) -> tuple[Mapping[str, Sequence[str]], Mapping[str, Sequence[Any]]]:
        built = self._build_once(data)
        return built.dims, built.coords

    def unconstrain(self, parameters: Mapping[str, Any], data: Any) -> Array:
        if (built := self._build_once(data)).unconstrain is None:
            return super().unconstrain(parameters, data)
        given, outside = entries(parameters, built.names), f"the start is not within the bounds of {self}"
        try:
            with np.errstate(all="ignore"):
                point = built.unconstrain(given)
        except ValueError as error:
            raise InputError(f"{outside}: {error}") from None
        if not np.isfinite(point).all():
            raise InputError(outside)
        return point

    def why_not_finite(self, data: Any) -> str:
        return self._build_once(data).failure

    def engine(self, data: Any) -> Mapping[str, str]:
        """Give the version of each program that runs the model.

        Parameters
        ----------
        data : None, array or dict

        Returns
        -------
        mapping
        """
        return self._build_once(data).engine

    def work(self, data: Any) -> int:
        # Small data sets tend to come with loops and special functions, and large ones with products of matrices.
        numbers = _count(data)
        return 100 * min(numbers, 200) + numbers + 20 * self.dimension(data)


@contextmanager
def located_by(locate: Callable[[str], Path]) -> Iterator[None]:
    """Find the files of the densities that are named within by this function."""
    token = _locate.set(locate)
    try:
        yield
    finally:
        _locate.reset(token)


def _count(data: Any) -> int:
    if isinstance(data, Mapping):
        return sum(map(_count, data.values()))
    if isinstance(data, list):
        return len(data) * _count(data[0]) if data else 0
    return data.size if isinstance(data, np.ndarray) else 1
