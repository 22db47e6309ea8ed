"""Each fault is one edit to a sound plugin, and `check` must fail for that cause alone."""

import inspect
import json
from pathlib import Path

import pytest

import langbench
from langbench.api.new import new
from langbench.cli.app import main
from langbench_standard.schemes import mala

slow = pytest.mark.slow
HOOK = "\nfrom langbench.plugin import hookimpl\n@hookimpl\ndef langbench_parts():\n    return [Mine]\n"
NOISE = "math.sqrt(2 * h) * noise[j]"
REGRESSION = """
import numpy as np
from langbench.plugin import NumpyModel

class Mine(NumpyModel):
    name = "mine"
    regression = True

    def potential(self, theta, data):
        return ((data[:, -1] - data[:, :-1] @ theta) ** 2).sum() / 2

    def gradient(self, theta, data):
        return (data[:, :-1] @ theta - data[:, -1]) @ data[:, :-1]

    def simulate(self, rng, theta, n):
        covariates = rng.standard_normal((n, len(theta)))
        return np.column_stack([covariates, covariates @ theta + rng.standard_normal(n)])
"""
ONLINE = """
from langbench.plugin import Online

class Mine(Online):
    name = "mine"

    def follow(self, feed):
        while True:
            mode, hessian = feed.posterior(feed.n).mode()
            yield mode, hessian**-0.5
"""


def merging(formula):
    return (
        "    def cost(self, n):",
        "    def noise(self):\n"
        "        from langbench.plugin import Noise\n"
        "        class Merging(Noise):\n"
        "            def merge(self, first, second, step, rng):\n"
        f"                return {formula}\n"
        "        return Merging()\n\n"
        "    def cost(self, n):",
    )


def fault(name, base, old, new, check, cause, *marks):
    return pytest.param(base, old, new, check, cause, id=name, marks=marks)


LAW = "invariant mean and variance"
BOUNDS = "convexity and Lipschitz constants"
FAULTS = [
    fault("half the noise", "scheme", "sqrt(2 * h)", "sqrt(h)", LAW, "sqrt(h) for sqrt(2 h)"),
    fault("no noise", "scheme", NOISE, "0.0", LAW, "no noise", slow),
    fault("noise 5% wide", "scheme", NOISE, f"1.05 * {NOISE}", LAW, "out of balance", slow),
    fault("shared noise", "scheme", "noise[j]", "noise[0]", LAW, "its own noise", slow),
    fault("uphill", "scheme", "- h * g[j]", "+ h * g[j]", "drift", "the drift's sign"),
    fault("order 2", "scheme", "orders = (1, 2, 3)", "orders = (2, 3)", "order of the bias", "order is too high", slow),
    fault("called exact", "scheme", "orders = (1, 2, 3)", "orders = ()", LAW, "declare `orders`", slow),
    fault("reversed MALA", "mala", "< log_ratio", "< -log_ratio", None, "acceptance ratio is reversed", slow),
    fault("no proposal term", "mala", "log_ratio +=", "_ =", LAW, "lacks a term", slow),
    fault("unnormalised merge", "scheme", *merging("first + second"), "law of merged noise", "normalisation"),
    fault("half a merge", "scheme", *merging("first"), "decay of coupled differences", "Brownian path", slow),
    fault("own draws", "scheme", "noise[j]", "__import__('random').gauss()", "no hidden randomness", "draws random"),
    fault("out of range", "scheme", "noise[j]", "noise[j + 1]", "no hidden randomness", "mine.py, line 37"),
    fault(
        "uncompilable", "scheme", "noise[j]", "float(repr(1)) * noise[j]", "compiled and interpreted agree", "repr(1)"
    ),
    fault("limit too high", "scheme", "2 / curvature", "3 / curvature", "stability limit", "too large"),
    fault("limit too low", "scheme", "2 / curvature", "1 / curvature", "stability limit", "too small"),
    fault("wrong cost", "scheme", "return 1\n", "return 2\n", "cost", "count each call"),
    fault("wrong point", "scheme", '= "start"', '= "end"', "offered gradients", "another point", slow),
    fault("gradient doubled", "model", "2 * sigmoid(2 * z) - 1", "4 * sigmoid(2 * z) - 2", "gradient", "factor of 2"),
    fault("wide simulator", "model", "return np.log(", "return 1.1 * np.log(", "simulator", "wrong scale"),
    fault("Lipschitz", "model", "0.0, 1.0", "0.0, 0.9", BOUNDS, "Lipschitz constant is too small"),
    fault("convexity", "model", "0.0, 1.0", "0.1, 1.0", BOUNDS, "convexity constant is too large"),
    fault("overflow", "model", "softplus(2 * z)", "np.log1p(np.exp(2 * z))", "finite far out", "overflows", slow),
    fault("regression noise", "regression", "+ rng.standard", "+ 1.2 * rng.standard", "simulator", "wrong scale"),
    fault("regression sign", "regression", "return (data[:, :-1]", "return -(data[:, :-1]", "gradient", "wrong sign"),
    fault("prior gradient", "prior", "return z /", "return 0.5 * z /", "gradient", "factor of 0.5", slow),
    fault("hidden kink", "prior", "hypot(1.0, z)", "hypot(1e-100, z)", "smooth", "smooth = False", slow),
    fault("seams", "estimator", "total + np.array", "0.5 * total + np.array", "folds a path", "stretches"),
    fault("uncentred", "estimator", " - path.centre", "", "unbiased", "path.centre", slow),
    fault("wrong weights", "sampler", "logs -= run", "logs -= 2 * run", "mean and variance", "another law"),
    fault("variance for sd", "online", "**-0.5", "**-1", "mean and sd", "a variance for the sd", slow),
    fault("own generator", "sampler", "run.rng.standard", "np.random.standard", "no hidden randomness", "run.rng"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sound(base):
    if base == "mala":
        return inspect.getsource(mala).replace("class Mala", "class Mine").replace('"mala"', '"mine"') + HOOK
    written = {"regression": REGRESSION, "online": ONLINE}
    return written[base] + HOOK if base in written else new(base, "mine").read_text()


@pytest.mark.parametrize(("base", "old", "edit", "check", "cause"), FAULTS)
def test_check_fails_with_the_right_cause(base, old, edit, check, cause, capsys):
    source = sound(base)
    assert old in source
    Path("mine.py").write_text(source.replace(old, edit))
    with pytest.raises(SystemExit) as stop:
        main(["check", "mine.py", "--json"])
    [failure] = [found for found in json.loads(capsys.readouterr().out)["results"] if found["status"] == "failed"]
    assert stop.value.code == 1
    assert failure["check"] == (check or failure["check"])
    assert failure["declared"]
    assert cause in f"{failure['measured']} {failure['cause']}"
    assert len(failure["measured"]) < 500


@pytest.mark.parametrize(
    "base",
    [
        "scheme",
        "model",
        "sampler",
        *(pytest.param(b, marks=slow) for b in ("prior", "estimator", "regression", "online")),
    ],
)
def test_the_plugins_pass_before_the_edit(base):
    Path("mine.py").write_text(sound(base))
    report = langbench.check("mine.py")
    assert report
    assert sum(result.status == "passed" for result in report.results) >= 2
