"""The runner with compiled kernels."""

import pytest

import langbench
from toy_studies import Processes, estimates

pytestmark = pytest.mark.slow

MODEL = """
from langbench.plugin import Kernels, Model, hookimpl
from centre import CENTRE

def potential(theta, data):
    return 0.5 * ((theta - CENTRE) ** 2).sum()

def gradient(theta, data, out):
    for j in range(theta.size):
        out[j] = theta[j] - CENTRE

class Fixed(Model):
    name = "fixed"
    def kernels(self):
        return Kernels(potential, gradient)

@hookimpl
def langbench_parts():
    return [Fixed]
"""


def test_estimates_are_equal_bit_for_bit_wherever_they_run(tmp_path):
    (tmp_path / "d.csv").write_text("x\n0.1\n2\n-0.4\n")
    (tmp_path / "fixed.py").write_text(MODEL)
    (tmp_path / "centre.py").write_text("CENTRE = 10.0")
    study = {
        "replicates": 4,
        "budgets": [5000],
        "schemes": ["euler", "romberg(euler)"],
        "plugins": [tmp_path / "fixed.py"],
        "problems": [{"model": "logistic", "n": 20, "p": 2}, {"model": "fixed", "data": tmp_path / "d.csv"}],
    }
    serial = estimates(langbench.run(study, tmp_path / "0", 0))
    assert len({tuple(estimate) for estimate in serial.values()}) == 16
    assert estimates(langbench.run(study, tmp_path / "2", 2)) == serial
    with Processes(tmp_path) as processes:
        processes.scheduler()
        processes.worker()
        before = langbench.run(study, tmp_path / "far", scheduler=processes.address, wait=120)
        assert estimates(before) == serial
        (tmp_path / "centre.py").write_text("CENTRE = 20.0")
        after = langbench.run(study, tmp_path / "far", scheduler=processes.address)
    edited = after.runs.model == "fixed"
    assert all(estimate == pytest.approx([20], abs=1) for estimate in after.runs.estimate[edited])
    assert list(after.runs.seconds[~edited]) == list(before.runs.seconds[~edited])
