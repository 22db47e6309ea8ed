"""The compiler, its cache, and the vectorised maths."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from langbench.errors import CompileError
from langbench.kernels.normals import normals
from langbench.kernels.program import Program
from langbench.plugin import exp, log, rsqrt

FACTOR = 2.0


def apply(function, x):
    def loop(x, data, out, extra):
        for i in range(x.size):
            out[i] = function(x[i])
        return 0.0

    Program({"execute": loop}, ()).execute(x, out := np.empty_like(x), x)
    return out


def test_the_vectorised_functions_are_good_to_a_few_ulp():
    x = np.random.default_rng(0).uniform(-700, 700, 20_000) * np.repeat([1, 1e-3], 10_000)
    assert apply(exp, x) == pytest.approx(np.exp(x), rel=5e-16, abs=0)
    assert apply(log, np.exp(x)) == pytest.approx(np.log(np.exp(x)), rel=7e-16, abs=0)
    assert apply(rsqrt, np.exp(x)) == pytest.approx(np.exp(x) ** -0.5, rel=5e-16, abs=0)
    assert np.isnan(apply(exp, np.array([np.nan]))).all()
    assert np.isnan(apply(log, np.array([np.nan, -1, 0, np.inf]))).all()


def test_normals_are_normal_and_independent():
    rng = np.random.default_rng(0)
    draws = np.array([normals(rng, 10_001, 3).ravel() for _ in range(100)])
    flat, half = draws.ravel(), 15_002
    assert stats.kstest(flat, "norm").pvalue > 1e-3
    assert stats.binomtest(int((np.abs(flat) > 4).sum()), flat.size, 2 * stats.norm.sf(4)).pvalue > 1e-3
    # Neighbours, the two halves of a Box-Muller pair, and successive blocks.
    for a, b in [(flat[1:], flat[:-1]), (draws[:, : half - 1], draws[:, half:]), (draws[1:], draws[:-1])]:
        for power in (1, 2):
            assert stats.pearsonr(a.ravel() ** power, b.ravel() ** power).pvalue > 1e-3


def test_a_kernel_follows_a_global_that_changes(monkeypatch):
    def scaled(x, data, out, extra):
        return FACTOR * x[0]

    x = np.ones(1)
    assert Program({"execute": scaled}, ()).execute(x, x, x) == 2
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert Program({"execute": scaled}, ()).execute(x, x, x) == 3


def test_an_exception_passes_through_nested_kernels():
    def refuses(theta, data):
        if theta[0] > 0:
            raise ValueError("not here")
        return 1.0

    outer = Program(
        {"execute": lambda x, data, out, extra: data[0].potential(x)}, (Program({"potential": refuses}, ()),)
    )
    assert outer.execute(*[np.zeros(1)] * 3) == 1
    with pytest.raises(ValueError, match="not here"):
        outer.execute(*[np.ones(1)] * 3)


def factorial(n):
    return n * factorial(n - 1) if n > 1 else 1.0


def test_a_kernel_that_recurses_is_told_that_it_cannot():
    with pytest.raises(CompileError, match=r"test_kernels.py, line \d+, .*factorial calls itself"):
        apply(factorial, np.ones(1))


def test_the_disk_cache_is_used_and_never_stale(tmp_path):
    (tmp_path / "main.py").write_text(
        "import helper, numpy\n"
        "from langbench.kernels.program import Program\n"
        "def kernel(x, data, out, extra):\n"
        "    return helper.value()\n"
        "print(Program({'execute': kernel}, ()).execute(*[numpy.ones(1)] * 3))\n"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    for value, compiles in [(1.0, True), (1.0, False), (2.0, True)]:
        (tmp_path / "helper.py").write_text(f"def value():\n    return {value}\n")
        output = subprocess.check_output([sys.executable, "main.py"], cwd=tmp_path, env=env, text=True)
        assert output.endswith(f"{value}\n")
        assert ("data saved" in output) == compiles
