"""What every density from a file shares, tested with a C library that has BridgeStan's interface, so with no extra."""

import ctypes
import json
import pickle
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

import langbench
from langbench import InputError
from langbench.plugin import Posterior, build, call_c
from langbench.studies.plan import plan_study

# sigma has the law Gamma(SHAPE, rate), where the data give the rate.
LIBRARY = r"""
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
void *bs_model_construct(const char *data, unsigned seed, char **error) {
  if (!strstr(data, "\"rate\"")) { *error = strdup("variable does not exist: rate"); return 0; }
  double *rate = malloc(sizeof *rate);
  *rate = atof(strchr(strstr(data, "\"rate\""), ':') + 1);
  return rate;
}
void bs_free_error_msg(char *error) { free(error); }
int bs_param_unc_num(void *model) { return 1; }
const char *bs_param_names(void *model, bool tp, bool gq) { return tp ? "sigma,power.1.2" : "sigma"; }
int bs_log_density_gradient(double *rate, bool propto, bool jacobian, double *x, double *lp, double *g, char **error) {
  if (x[0] > 50) return -1;
  *lp = (SHAPE - 1 + jacobian) * x[0] - *rate * exp(x[0]);
  g[0] = SHAPE - 1 + jacobian - *rate * exp(x[0]);
  return 0;
}
int bs_param_constrain(void *model, bool tp, bool gq, double *x, double *out, void *rng, char **error) {
  out[0] = exp(x[0]);
  out[1] = exp(2 * x[0]);
  return 0;
}
"""
STUDY = """
replicates = 4
budgets = [2e4]
schemes = ["nuts"]

[[problems]]
density = "stan('models/gamma.so')"
data = "data.json"
reference = { names = ["sigma"], mean = [1.5], sd = [0.866] }
"""


def compile_library(folder, shape):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to build a library with")
    (folder / "models").mkdir(exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-DSHAPE={shape}", "-x", "c", "-", "-o", folder / "models/gamma.so", "-lm"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return str(folder / "models/gamma.so")


@pytest.fixture
def study(tmp_path):
    compile_library(tmp_path, 3)
    (tmp_path / "data.json").write_text(json.dumps({"rate": 2}))
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.mark.slow
def test_call_c_passes_the_same_arguments_compiled_and_interpreted():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_double), ctypes.c_double, ctypes.c_int64, ctypes.c_bool)
    def function(out, real, whole, flag):
        out[0], out[1], out[2] = real, whole, flag
        return -7

    def kernel(address, out):
        return call_c(address, out, 2.5, 2**40, True)

    for form in (kernel, numba.njit(kernel)):
        assert form(ctypes.cast(function, ctypes.c_void_p).value, out := np.zeros(3)) == -7
        assert out.tolist() == [2.5, 2**40, 1]


@pytest.mark.slow
def test_a_library_gives_its_density_with_the_jacobian_and_its_failures_are_rejections(tmp_path):
    posterior = Posterior(build("density", f"stan({compile_library(tmp_path, 3)!r})"), None, {"rate": 2})
    potential, gradient = posterior.potential_and_gradient([0.5])
    assert (potential, *gradient) == pytest.approx([2 * np.exp(0.5) - 1.5, 2 * np.exp(0.5) - 3])
    assert posterior.program.compiled
    assert posterior.names == ("sigma", "power[1,2]")
    assert posterior.values(np.array([[0.5]]))[0] == pytest.approx(np.exp([0.5, 1]))
    assert posterior.potential([60.0]) == np.inf


@pytest.mark.slow
def test_the_file_reaches_a_worker_and_an_edit_reruns_its_runs(study, tmp_path):
    def mean(out, workers):
        runs = langbench.run(study, out=tmp_path / out, workers=workers).runs
        assert set(runs["status"]) == {"ok"}
        return np.mean(runs["estimate"].tolist())

    assert mean("first", 1) == pytest.approx(3 / 2, abs=0.04)
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    compile_library(tmp_path, 5)
    assert mean("second", 0) == pytest.approx(5 / 2, abs=0.05)
    with pytest.raises(InputError, match="model_hash"):
        langbench.merge([tmp_path / "first", tmp_path / "second"], out=tmp_path / "both")


@pytest.mark.slow
def test_the_content_and_not_the_place_of_a_study_decides_its_keys(study, tmp_path_factory):
    moved = shutil.copytree(study.parent, tmp_path_factory.mktemp("elsewhere") / "copy") / study.name
    assert [job.key for job in plan_study(moved).jobs] == [job.key for job in plan_study(study).jobs]


def test_a_density_carries_its_file_and_its_helpers(tmp_path):
    (tmp_path / "m.py").write_text("from helper import VALUE\n")
    (tmp_path / "helper.py").write_text("VALUE = 1\n")
    first = pickle.dumps(build("density", f"pymc({str(tmp_path / 'm.py')!r})"))
    (tmp_path / "helper.py").write_text("VALUE = 2\n")
    second = build("density", f"pymc({str(tmp_path / 'm.py')!r})")
    assert (pickle.loads(first).module().VALUE, second.module().VALUE) == (1, 2)
    assert pickle.loads(first).digest != second.digest
    shutil.rmtree(tmp_path)
    assert second.module().VALUE == 2


def test_an_included_file_is_part_of_a_stan_program(tmp_path):
    (tmp_path / "m.stan").write_text('/*\n#include absent.stan\n*/\n  #include "parts/a.stan"\n')
    (tmp_path / "parts").mkdir()
    digests = set()
    for text in ("model {}", "model { }"):
        (tmp_path / "parts/a.stan").write_text("#include parts/b.stan")
        (tmp_path / "parts/b.stan").write_text(text)
        density = build("density", f"stan({str(tmp_path / 'm.stan')!r})")
        assert density.copy_on_disk().read_text().endswith(f"*/\n{text}\n")
        digests.add(density.digest)
    assert len(digests) == 2
    (tmp_path / "parts/b.stan").write_text("#include m.stan")
    with pytest.raises(InputError, match=r"m\.stan includes itself"):
        build("density", f"stan({str(tmp_path / 'm.stan')!r})")


@pytest.mark.parametrize(
    ("density", "module", "extra"),
    [("stan('m.stan')", "stanli", "stan"), ("pymc('m.py')", "pymc", "pymc"), ("numpyro('m.py')", "numpyro", "jax")],
)
def test_a_missing_extra_is_named(density, module, extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / density.split("'")[1]).write_text(f"import {module}")
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        langbench.estimate(density=density)


def test_bad_files_and_data_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.so").write_text("not a library")
    with pytest.raises(InputError, match=r"cannot read absent\.stan: No such file"):
        langbench.estimate(density="stan('absent.stan')")
    with pytest.raises(InputError, match=r"text\.so is not a library that BridgeStan built"):
        langbench.estimate(density="stan('text.so')")
    with pytest.raises(InputError, match="cannot be set up with these data: variable does not exist: rate"):
        langbench.estimate({"scale": 1}, density=f"stan({compile_library(tmp_path, 3)!r})")
