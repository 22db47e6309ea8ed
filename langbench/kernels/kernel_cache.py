"""numba's disk cache, bounded in size, and made so that a fault in it costs a compilation and never a run."""

import hashlib
import os
import pickle
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

MOST_BYTES = 256 * 2**20
"""The most bytes of kernels in one folder, which is enough for some thousands of them."""
TAG_LENGTH = 24
"""The length of the hash in a kernel's name, by which its files are told from other programs' in the same folder."""
_ENTRY = re.compile(rf"(.*_[0-9a-f]{{{TAG_LENGTH}}}-\d+\.py\w+)\.(?:nbi|\d+\.nbc)(?:\.tmp\.\w+)?")
_warned: list[str] = []


class CacheWarning(UserWarning):
    """The kernel cache could not be read or written. A process gives this warning once."""


class CachedDispatcher(CPUDispatcher):
    """A numba dispatcher whose `enable_caching` uses the tolerant cache."""

    def enable_caching(self) -> None:
        """Load and save this function's code on disk, if there is anywhere to do so."""
        try:
            self._cache = _Cache(self.py_func)
        except (RuntimeError, OSError):  # numba raises the first when it can write to none of its folders.
            _warn("no folder for the kernel cache can be written, so each process compiles its kernels again.")

    @global_compiler_lock
    def load(self, signature: str) -> bool:
        """Take its one signature from the cache, and say whether it was there."""
        self.enable_caching()
        if (result := self._cache.load_overload(signature, self.targetctx)) is not None:
            self._cache_hits[signature] += 1
            self.add_overload(result)
            self.disable_compile()
        return result is not None


class _CheckedPayload(CompileResultCacheImpl):
    """Stores a checksum with the code. Damaged machine code would otherwise load, and crash or give wrong numbers."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        content = dumps(super().reduce(result))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, context: Any, payload: tuple[bytes, bytes]) -> Any:
        checksum, content = payload
        if hashlib.sha256(content).digest() != checksum:
            raise ValueError("the checksum is wrong")
        rtsys.initialize(context)  # numba would import all its library here. Unpickling imports what the code needs.
        return super().rebuild(context, pickle.loads(content))


class _Cache(FunctionCache):
    _impl_class = _CheckedPayload

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._index = Path(self.cache_path, f"{self._impl.filename_base}.nbi")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            result = self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            _warn(f"a kernel in the cache {self.cache_path} cannot be read, so it is compiled again.", advise=False)
            with suppress(OSError):
                self._index.unlink()
            return None
        with suppress(OSError):
            os.utime(self._index)  # `prune` goes by this time.
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            prune(Path(self.cache_path), MOST_BYTES)
        try:
            super().save_overload(signature, result)
        except Exception as error:  # Saving reads the index again, which may be damaged and impossible to remove.
            cause = getattr(error, "strerror", None) or repr(error)
            _warn(f"the kernel cache {self.cache_path} cannot be written ({cause}), so each process compiles again.")


def prune(folder: Path, most_bytes: int) -> None:
    """Delete the least recently used kernels in a folder, until the rest take no more than this many bytes."""
    entries: dict[str, dict[str, os.stat_result]] = defaultdict(dict)
    for name in os.listdir(folder):
        if match := _ENTRY.fullmatch(name):
            with suppress(OSError):  # Another process may be pruning too.
                entries[match[1]][name] = (folder / name).stat()
    total = 0
    for files in sorted(entries.values(), key=lambda files: -max((f.st_mtime for f in files.values()), default=0)):
        total += sum(file.st_size for file in files.values())
        if total > most_bytes:
            for name in files:
                (folder / name).unlink(missing_ok=True)


def _warn(fault: str, advise: bool = True) -> None:
    if not _warned:
        _warned.append(fault)
        advice = " Set NUMBA_CACHE_DIR to a folder that you can write and that has room." if advise else ""
        warnings.warn(fault + advice, CacheWarning, stacklevel=1)
