"""Writing a density, a transition or an observable: the templates, the checks, bad input, and names."""

import inspect
import math
import re

import numpy as np
import pytest

import langbench
from cases import part
from langbench.plugin import Density, Moments, Posterior, build, measure
from langbench.registry import Registry
from langbench_standard.transitions import nuts
from support import FIXTURES


@pytest.mark.parametrize("kind", ["density", "observable", pytest.param("transition", marks=pytest.mark.slow)])
def test_the_template_passes_its_checks(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert langbench.check(langbench.new(kind, "mine"))


def test_the_template_of_a_sampler_estimates_named_values(tmp_path, monkeypatch):
    """The density's template has log sigma ~ N(0, 0.3), and names sigma itself."""
    monkeypatch.chdir(tmp_path)
    registry = Registry.load([langbench.new("sampler", "mine"), langbench.new("density", "own")])
    posterior = Posterior(registry.one("density", "own"))
    found = measure(registry.one("sampler", "mine"), posterior, budget=40_000, rng=np.random.default_rng(0))
    assert found.estimate[1] == pytest.approx(np.exp(0.3**2 / 2), abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        ("share = math.exp(floor - energy)", "share = 1.0"),
        ("share = math.exp(floor - energy)", "share = math.exp(state.potential[0] - potential)"),
        ("if weight >= threshold:", "if random.uniform() * (i + 1 - points) < 1:"),
    ],
    ids=["equal weights", "no kinetic energy", "a uniform pick in each subtree"],
)
def test_check_fails_a_nuts_with_wrong_weights(change, tmp_path):
    source = inspect.getsource(nuts) + "from langbench.plugin import hookimpl\n"
    assert change[0] in source
    (path := tmp_path / "wrong.py").write_text(
        f"{source.replace(*change)}\n@hookimpl\ndef langbench_parts():\n    return [Nuts]\n"
    )
    assert [failure.check for failure in langbench.check(path).failures] == ["invariant mean and variance"]


def normal(kernel=None, **members):
    def right(x, prepared, out):
        out[0], out[1] = x[0], x[1]
        return (x[0] ** 2 + x[1] ** 2) / 2

    namespace = {"name": "mine", "dimension": lambda self, data: 2, "__module__": __name__, **members}
    return type("Mine", (Density,), namespace | {"potential_and_gradient": staticmethod(kernel or right)})()


def too_long(x, prepared, out):
    out[0], out[1], out[2] = x[0], x[1], 0.0
    return 0.0


def too_short(x, prepared, out):
    out[0] = x[0]
    return 0.0


def whole_vector(x, prepared, out):
    out[:] = np.zeros(3)
    return 0.0


def nowhere(x, prepared, out):
    out[0] = out[1] = 0.0
    return math.inf


def wrong_sign(x, prepared, out):
    out[0], out[1] = x[0], -x[1]
    return (x[0] ** 2 + x[1] ** 2) / 2


@pytest.mark.parametrize(
    ("density", "data", "cause"),
    [
        (normal(too_long), None, "gradient .* should have length 2"),
        (normal(too_short), None, "should have length 2, but its kernel writes only 1"),
        (normal(whole_vector), None, "gradient .* should have length 2"),
        (normal(nowhere), None, "no finite potential"),
        (normal(names=lambda self, data: ["a"]), None, "1 name for 2 coordinates"),
        (normal(prepare=lambda self, data: data["y"]), None, "needs data"),
        ("eight_schools", {"y": [1, 2]}, "lack the field 'sigma'"),
        ("eight_schools", [[1, 2]], "takes a JSON file"),
    ],
)
def test_a_bad_density_is_refused_by_its_cause(density, data, cause):
    for command in (langbench.reference, langbench.estimate):
        with pytest.raises(langbench.InputError, match=cause):
            command(data, density=density)


def test_check_does_not_pass_a_gradient_that_it_cannot_compare():
    def swamped(x, prepared, out):
        return 1e16 + wrong_sign(x, prepared, out)

    results = langbench.check(normal(swamped)).results
    assert [each.status for each in results if each.check == "gradient"] == ["not tested"]


@pytest.mark.parametrize(
    ("density", "failed"),
    [
        (normal(wrong_sign), "gradient"),
        (normal(draw=lambda self, rng, count, data: 1.05 * rng.standard_normal((count, 2))), "exact draws"),
        (normal(moments=lambda self, data: Moments(np.zeros(2), np.array([1, 1.1]))), "exact moments"),
    ],
)
def test_check_names_a_densitys_fault(density, failed):
    assert [failure.check for failure in langbench.check(density).failures] == [failed]


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ({"density": "funnel", "model": "logistic"}, "goes with a model"),
        ({"density": "funnel", "p": 3}, re.escape("funnel(p=20)")),
        ({"density": "funnel", "intercept": True}, "is for a table"),
        ({"density": "funel"}, "Did you mean funnel"),
    ],
)
def test_a_study_names_a_misplaced_key(problem, cause, tmp_path):
    with pytest.raises(langbench.InputError, match=cause):
        langbench.run({"budgets": [100], "schemes": ["euler"], "problems": [problem]}, tmp_path, workers=0)


def test_a_users_part_keeps_a_name_that_is_newly_built_in(tmp_path, monkeypatch, recwarn):
    assert "leapfrogs" in type(part("scheme", "hmc")).model_fields
    assert build("scheme", "hmc", [FIXTURES / "plugins" / "hmc_default_step.py"]).leapfrogs == 5
    (result, *_) = langbench.check("banana", plugins=[FIXTURES / "plugins" / "targets.py"]).results
    assert result.part == "model banana"
    assert not recwarn.list
    monkeypatch.chdir(tmp_path)
    assert langbench.new("scheme", "nuts").exists()
    with pytest.raises(langbench.InputError, match="already exists"):
        langbench.new("scheme", "euler")


def test_workers_get_a_densitys_fields(tmp_path):
    problem = {"density": "eight_schools", "data": {"y": [1, 2, 3, 9], "sigma": [1, 1, 2, 2]}}
    study = {"budgets": [2e3], "schemes": ["hmc"], "replicates": 2, "timeout": 600, "problems": [problem]}
    runs = langbench.run(study, tmp_path, workers=0).runs
    assert [len(estimate) for estimate in runs["estimate"]] == [6, 6]
