"""Faults that a smooth posterior hides show from exact draws of hard targets."""

import inspect

import pytest

from langbench.chains.core_hmc import HalvingHmc
from langbench.conformance import testbed
from langbench.conformance.invariance import hard_targets_claim
from langbench.conformance.verdict import examine
from langbench.parts import halving
from langbench.plugin import build
from langbench.registry import Registry
from langbench_standard.schemes import mala
from langbench_standard.transitions import walnuts

pytestmark = pytest.mark.slow


def verdict(method):
    (result,) = examine("it", [hard_targets_claim(testbed.Testbed(Registry.load(), 0), method)])
    return result


def planted(folder, source, old, new, cls):
    assert old in source
    hook = f"""
from langbench.plugin import hookimpl
class Mine({cls}):
    name = "mine"
@hookimpl
def langbench_parts():
    return [Mine]
"""
    (path := folder / "mine.py").write_text(source.replace(old, new) + hook)
    return build("scheme", "mine", [path])


def test_halving_that_measures_the_energy_from_one_end_fails_on_the_funnel(tmp_path):
    source = inspect.getsource(halving) + inspect.getsource(walnuts).replace("halving_leapfrog, ", "", 1)
    found = verdict(
        planted(tmp_path, source, "highest - lowest > DIVERGENCE", "abs(reached - energy) > 0.5", "Walnuts")
    )
    assert found.status == "failed"
    assert "on a funnel" in found.measured


def test_a_scheme_that_steps_through_a_wall_fails(tmp_path):
    edit = "if log_ratio > 0 or", "if log_ratio > 0 or (potential == math.inf and abs(y[0]) < 0.01) or"
    found = verdict(planted(tmp_path, inspect.getsource(mala), *edit, "Mala"))
    assert found.status == "failed"
    assert "on a wall" in found.measured


def test_the_cores_halving_sampler_is_exact():
    assert verdict(HalvingHmc()).status == "passed"


@pytest.mark.parametrize(
    ("method", "status"), [("adapted(mala)", "passed"), ("adapted(euler)", "skipped"), ("romberg", "skipped")]
)
def test_a_wrapper_is_tested_if_it_is_one_exact_chain(method, status):
    assert verdict(build("scheme", method)).status == status
