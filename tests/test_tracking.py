"""The asv suites: langbench's own, and the one that a plugin package gets."""

import importlib
import json
import math
import runpy
import sys

import pytest

import langbench
from langbench.api.new import KINDS
from langbench.registry import Registry
from langbench.registry.catalogue import BUILT_IN
from support import ROOT


def suite(monkeypatch, files=()):
    """The project's suite as asv would import it where these plugins are installed."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    registry = Registry.load(files)
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "load", lambda: registry)
        modules = [importlib.import_module(f"tracked.{name}") for name in ("kernels", "accuracy", "problems")]
    for name in [name for name in sys.modules if name.partition(".")[0] == "tracked"]:
        del sys.modules[name]
    return modules


def test_adding_a_part_moves_no_case_of_the_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    added = [langbench.new(kind, f"another_{kind}") for kind in ("scheme", "model")]
    cases = [
        (kernels.Scheme.params, kernels.Gradient.params, accuracy.Accuracy.params)
        for kernels, accuracy, _ in (suite(monkeypatch), suite(monkeypatch, added))
    ]
    assert cases[0] == cases[1]


def test_a_part_that_a_commit_lacks_is_skipped(monkeypatch):
    kernels, accuracy, problems = suite(monkeypatch)
    problems.require("romberg(euler(step=0.1)) + control_variate")
    for benchmark, case in [
        (kernels.Scheme, ["romberg(absent)"]),
        (kernels.Scheme, ["euler + absent"]),
        (kernels.Gradient, ["absent", "10x2"]),
        (accuracy.Accuracy, ["absent"]),
    ]:
        with pytest.raises(NotImplementedError, match="no absent"):
            benchmark().setup(*case)


def test_every_built_in_scheme_and_model_is_tracked():
    registry, lists = Registry.load(), runpy.run_path(ROOT / "benchmarks" / "tracked" / "parts.py")
    for kind, tracked in (("scheme", lists["SCHEMES"]), ("model", [*lists["MODELS"], "tabulated"])):
        built_in = {part.name for part in registry.parts if part.kind == kind and registry.origins[part] == BUILT_IN}
        assert {name.partition("(")[0] for name in tracked} == built_in, "update benchmarks/tracked/parts.py"


def scaffolded_suite(folder, monkeypatch, kind, old="", new=""):
    """The suite of a new package, whose module is edited and then loaded as if it were installed."""
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    package = langbench.new(kind, "mine", package=True).resolve()
    source = (package / "langbench_mine" / "__init__.py").read_text()
    assert old in source
    (folder / "mine.py").write_text(source.replace(old, new))
    load = Registry.load
    monkeypatch.setattr(Registry, "load", lambda *_, **options: load([folder / "mine.py"], **options))
    benchmarks = runpy.run_path(package / "benchmarks" / "suite.py")["Suite"]()
    benchmarks.replicates, benchmarks.budget, benchmarks.steps = 32, 20_000, 1000
    benchmarks.setup()
    return benchmarks


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_suite_of_each_kind_of_package_runs(kind, tmp_path, monkeypatch):
    benchmarks = scaffolded_suite(tmp_path, monkeypatch, kind)
    assert kind == "study" or getattr(langbench.Benchmarks, kind) != getattr(benchmarks, kind) == "mine"
    assert [getattr(benchmarks, name)() for name in dir(benchmarks) if name.startswith("time_")]
    errors = [getattr(benchmarks, name)() for name in dir(benchmarks) if name.startswith("track_")]
    assert len(errors) == (0 if kind == "study" else 2) and all(0 < error < 0.1 for error in errors)


@pytest.mark.slow
def test_the_tracked_error_repeats_and_shows_noise_of_the_wrong_size(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        right = scaffolded_suite(tmp_path / "right", patch, "scheme")
        error = right.track_variance_error()
        assert right.track_variance_error() == error
    wrong = scaffolded_suite(tmp_path / "wrong", monkeypatch, "scheme", "sqrt(2 * h)", "sqrt(2.2 * h)")
    assert wrong.track_variance_error() > 1.5 * error


@pytest.mark.slow
def test_a_run_that_stops_early_is_a_failure_and_a_missing_variance_is_skipped(tmp_path, monkeypatch):
    with pytest.raises(RuntimeError, match="diverged"):
        type("Suite", (langbench.Benchmarks,), {"scheme": "euler(step=100)"})().setup()
    plain = scaffolded_suite(tmp_path, monkeypatch, "sampler", "variance, total_variance=variance.sum()", "None")
    assert math.isnan(plain.track_variance_error())


def test_a_package_tells_asv_and_its_workflow_where_langbench_comes_from(tmp_path, monkeypatch):
    import yaml
    from packaging.requirements import Requirement

    monkeypatch.chdir(tmp_path)
    package = langbench.new("scheme", "my_scheme", package=True)
    settings = json.loads((package / "asv.conf.json").read_text())
    assert settings["project"] == "langbench-my-scheme" and "requirements.txt" in settings["install_command"][0]
    source = Requirement((package / "requirements.txt").read_text().splitlines()[-1])
    assert source.name == "langbench" and source.url  # By its name alone, pip would fetch some other package.
    workflow = yaml.safe_load((package / ".github" / "workflows" / "ci.yml").read_text())
    assert workflow["jobs"]["regressions"]["env"]["BASE"].startswith("${{ github.event")
    assert '--interleave-rounds "$BASE" HEAD' in workflow["jobs"]["regressions"]["steps"][-1]["run"]
