"""What differs between users' machines: file locks, libraries and their threads."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata

import pytest

import langbench
from toy_studies import TOY, Processes, finish, toy, write_study

WITHOUT_LOCKS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

int flock(int file, int operation) { errno = CODE; return -1; }

int fcntl64(int file, int command, ...) {
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) { errno = CODE; return -1; }
    va_list rest;
    va_start(rest, command);
    return ((int (*)(int, int, void *)) dlsym(RTLD_NEXT, "fcntl64"))(file, command, va_arg(rest, void *));
}
int fcntl(int file, int command, ...) __attribute__((alias("fcntl64")));
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and LD_PRELOAD")
@pytest.mark.parametrize("code", ["ENOLCK", "ENOSYS"])
def test_a_folder_without_locks_is_named_as_such(code, tmp_path):
    build = ["gcc", "-shared", "-fPIC", f"-DCODE={code}", "-x", "c", "-", "-o", tmp_path / "nolock.so"]
    subprocess.run(build, input=WITHOUT_LOCKS, text=True, check=True)
    study = write_study(tmp_path / "s.toml", toy())
    langbench.run(study, tmp_path / "old", 0)
    (tmp_path / "old" / "run.lock").unlink(missing_ok=True)
    with Processes(tmp_path) as processes:
        for command in (["run", study, "--out", tmp_path / "new"], ["report", tmp_path / "old"]):
            status, errors = finish(processes.langbench(*command, env={"LD_PRELOAD": str(tmp_path / "nolock.so")}))
            assert status == 2 and "without file locks" in errors and "--out" in errors and "damaged" not in errors
    assert langbench.run(study, tmp_path / "new", 0).failures == 0


def toy_with(folder, total, imports=""):
    """The toy study, with another expression in its column `total`."""
    (folder / "toy.py").write_text(f"{TOY.read_text().replace('trial.data.sum()', total)}\n{imports}")
    return toy(plugins=[str(folder / "toy.py")], acts=["a"], replicates=1)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_runs_see_the_limits_that_jax_and_accelerate_read(workers, tmp_path, monkeypatch):
    monkeypatch.setenv("NPROC", "8")
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    study = toy_with(tmp_path, '[os.environ.get(name) for name in ("NPROC", "VECLIB_MAXIMUM_THREADS")]')
    assert langbench.run(study, tmp_path / "out", workers).rows.total[0] == ["1", "1"]
    assert os.environ["NPROC"] == "8" and "VECLIB_MAXIMUM_THREADS" not in os.environ


COUNT_THREADS = """
import glob

def jax_threads():
    import jax.numpy as jnp
    (jnp.ones((500, 500)) @ jnp.ones((500, 500))).block_until_ready()
    return sum("eigen" in Path(name).read_text().lower() for name in glob.glob("/proc/self/task/*/comm"))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads in /proc")
def test_jax_computes_on_one_thread_and_its_version_is_recorded(tmp_path):
    pytest.importorskip("jax")
    results = langbench.run(toy_with(tmp_path, "jax_threads()", COUNT_THREADS), tmp_path / "out", 1)
    assert results.rows.total[0] == 1
    assert results.provenance["packages"]["jaxlib"] == metadata.version("jaxlib")


def test_provenance_has_the_libraries_that_a_plugin_file_imports(tmp_path):
    study = toy_with(tmp_path, "0", "def later():\n    from jinja2.nodes import Node")
    packages = langbench.run(study, tmp_path / "out", 0).provenance["packages"]
    assert {name: packages[name] for name in ("jinja2", "markupsafe")} == {
        name: metadata.version(name) for name in ("jinja2", "markupsafe")
    }
    assert "pytest" not in packages


@pytest.mark.slow
def test_provenance_has_the_libraries_that_a_plugin_package_requires(tmp_path):
    record = tmp_path / "toy-1.dist-info"
    record.mkdir()
    needs = ["Jinja2>=3", "pytest; extra == 'test'", "not-installed"]
    (record / "METADATA").write_text("Name: toy\nVersion: 1\n" + "".join(f"Requires-Dist: {n}\n" for n in needs))
    (record / "entry_points.txt").write_text("[langbench]\ntoy = installed_toy\n")
    shutil.copy(TOY, tmp_path / "installed_toy.py")
    study = toy(plugins=[])
    script = f"import json, langbench; print(json.dumps(langbench.run({study}, 'out', 0).provenance['packages']))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.PIPE)
    packages = json.loads(done.stdout)
    assert packages["toy"] == "1" and packages["markupsafe"] == metadata.version("markupsafe")
    assert "pytest" not in packages
