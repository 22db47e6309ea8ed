"""What lets a combinator wrap a scheme that it has never seen."""

import ast
import inspect
from pathlib import Path

import pytest

import langbench
from cases import once, oracle, part, registry
from langbench.plugin import Kernels, Model, Scheme, misfit
from langbench_standard.schemes import coupled

METHODS = [found for found in registry().parts if found.kind == "scheme" and "langbench_standard" in found.__module__]
SCHEMES = [found for found in METHODS if issubclass(found, Scheme)]


def test_the_driver_and_the_combinators_name_no_scheme():
    core = Path(langbench.__file__).parent
    files = [file for layer in ("target", "chains", "warmup", "harness") for file in (core / layer).glob("*.py")]
    files.append(Path(coupled.__file__))
    files += [Path(inspect.getfile(found)) for found in METHODS if found not in SCHEMES]
    files += Path(coupled.__file__).parent.glob("*/*.py")
    names = {name for scheme in SCHEMES for name in (scheme.name, scheme.__name__)}
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            words = {getattr(node, key, None) for key in ("id", "attr", "name")}
            assert not names & {*words, node.value if isinstance(node, ast.Constant) else None}, file


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_step_loops_over_coordinates_alone(scheme):
    nodes = list(ast.walk(ast.parse("if True:\n" + inspect.getsource(scheme.update))))
    assert not any(isinstance(node, ast.While) for node in nodes)
    assert {ast.unparse(node.iter) for node in nodes if isinstance(node, ast.For)} <= {"range(x.size)", "range(p)"}


@pytest.mark.parametrize(
    ("scheme", "estimator", "names"),
    [
        ("romberg(mala)", "cesaro", ["romberg", "mala"]),
        ("multilevel(sgld)", "cesaro", ["multilevel", "sgld"]),
        ("ml2r(decreasing_euler)", "cesaro", ["ml2r", "decreasing_euler"]),
        ("romberg(multilevel)", "cesaro", ["romberg", "multilevel"]),
        ("preconditioned(romberg)", "last", ["romberg", "last"]),
        ("romberg(tamed_euler)", "control_variate", ["control_variate", "tamed_euler"]),
    ],
)
def test_a_misfit_is_skipped_before_any_work(scheme, estimator, names):
    run = once(scheme, oracle("skew"), 1e3, estimator=estimator)
    assert (run.status, run.gradients, run.estimate) == ("skipped", 0, None)
    assert all(name in run.message for name in names)


def test_minibatches_need_each_observations_gradient():
    class Whole(Model):
        name = "whole"

        def kernels(self):
            return Kernels(lambda theta, data: 0.0, lambda theta, data, out: None)

    reason = misfit(part("scheme", "preconditioned(sgld)"), None, Whole(), part("prior", "flat"))
    assert "sgld" in reason
    assert "whole" in reason
    assert misfit(part("scheme", "euler"), None, Whole(), part("prior", "flat")) is None


def test_weights_come_from_the_declared_orders():
    assert coupled.richardson(part("scheme", "euler"), 3) == pytest.approx((1 / 3, -2, 8 / 3))
    assert coupled.richardson(part("scheme", "ubu"), 3) == pytest.approx((1 / 45, -20 / 45, 64 / 45))
    assert sum(coupled.richardson(part("scheme", "euler"), 4)[1:]) == pytest.approx(22 / 21)
