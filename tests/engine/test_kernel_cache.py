"""A kernel cache that is damaged, full or unwritable, and its bound."""

import errno
import os
import subprocess
import sys
import warnings

import numba
import pytest
from numba.core import caching

import langbench
from langbench.kernels import compiler
from toy_studies import TOY, Processes, finish, toy, write_study


def triple(x):
    return 3 * x


def halve(x):
    return x / 2


@pytest.fixture
def afresh(tmp_path, monkeypatch):
    """Compiles a function as a new process would, and gives whether it was cached, and the warnings."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def compile_all(*functions):
        monkeypatch.setattr(compiler, "_compiled", {})
        monkeypatch.setattr("langbench.kernels.kernel_cache._warned", [])
        with warnings.catch_warnings(record=True, action="always") as caught:
            dispatchers = [compiler.compile_function(function, "float64(float64)") for function in functions]
        assert [dispatcher(7.0) for dispatcher in dispatchers] == [function(7.0) for function in functions]
        return [bool(dispatcher.stats.cache_hits) for dispatcher in dispatchers], [str(w.message) for w in caught]

    return compile_all


def overwrite_the_code(content):
    start = content.index(b"\x7fELF") + 64 if b"\x7fELF" in content else len(content) // 2
    return content[:start] + b"\xcc" * 16 + content[start + 16 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [("nbi", lambda _: b""), ("nbc", lambda content: content[:100]), ("nbc", overwrite_the_code)],
)
def test_damage_costs_one_warning_and_is_repaired(afresh, tmp_path, suffix, damage):
    assert afresh(triple, halve) == ([False, False], [])
    for file in tmp_path.rglob(f"*.{suffix}"):
        file.write_bytes(damage(file.read_bytes()))
    cached, (warning,) = afresh(triple, halve)
    assert cached == [False, False] and "cannot be read" in warning and str(tmp_path) in warning
    assert afresh(triple, halve) == ([True, True], [])


@pytest.mark.parametrize(
    ("place", "message"),
    [((caching.tempfile, "TemporaryFile"), "no folder"), ((caching.os, "replace"), "No space left")],
)
def test_a_cache_that_cannot_be_written_costs_one_warning(afresh, monkeypatch, place, message):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(*place, fail)
        _, (warning,) = afresh(triple, halve)
    assert message in warning and "NUMBA_CACHE_DIR" in warning


def test_the_least_recently_used_kernels_make_room(afresh, tmp_path, monkeypatch):
    afresh(triple, halve)
    files = [*tmp_path.rglob("*.nb?")]
    others = [files[0].with_name(name) for name in ("theirs.f-3.py311.nbi", "module.cpython-311.pyc")]
    for other in others:
        other.write_bytes(bytes(10**6))
    for file in files + others:
        os.utime(file, (0, 1000 if "halve" in file.name else 0))
    monkeypatch.setattr("langbench.kernels.kernel_cache.MOST_BYTES", 0.75 * sum(f.stat().st_size for f in files))
    assert afresh(triple, lambda x: x + 1) == ([True, False], [])
    assert [file.exists() for file in files] == ["triple" in file.name for file in files]
    assert all(other.exists() for other in others)


@pytest.mark.slow
def test_a_study_on_several_workers_warns_once_and_loses_no_run(tmp_path):
    source = TOY.read_text().replace("trial.data.sum()", 'compile_function(lambda: 3.0, "float64()")()')
    (tmp_path / "toy.py").write_text(f"{source}\nfrom langbench.kernels.compiler import compile_function\n")
    study, cache = write_study(tmp_path / "s.toml", toy(plugins=["toy.py"])), {"NUMBA_CACHE_DIR": str(tmp_path)}
    with Processes(tmp_path) as processes:
        assert finish(processes.langbench("run", study, "--workers", 0, env=cache))[0] == 0
        (index,) = tmp_path.rglob("*.nbi")
        index.unlink()
        index.mkdir()  # Neither worker can repair this for the other.
        status, errors = finish(processes.langbench("run", study, "--workers", 2, "--out", tmp_path / "o", env=cache))
    assert status == 0 and errors.count("cannot be read") == 1
    assert set(langbench.load(tmp_path / "o", [tmp_path / "toy.py"]).rows.total) == {3.0}


PROGRAM = """
import sys
import numpy as np
from langbench.kernels.compiler import compile_function

def shown(x):
    print(np.full(2, x))
    return x

def printing(x):
    return 2 * shown(x)

def hashing(x):
    return x + len({str(int(x)), "other"})

for function in (printing, hashing):
    print(compile_function(function, "float64(float64)")(3.0), "numba.np.linalg" in sys.modules, flush=True)
"""


@pytest.mark.slow
def test_cached_code_prints_and_hashes_without_numbas_whole_library(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for imported in (True, False):
        done = subprocess.run(
            [sys.executable, tmp_path / "program.py"], env=environment, capture_output=True, text=True
        )
        assert done.stdout.splitlines() == ["[3. 3.]", f"6.0 {imported}", f"5.0 {imported}"], done.stderr
