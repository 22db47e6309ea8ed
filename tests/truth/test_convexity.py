"""A potential that is not convex is found out, and a convex one is never suspected."""

import numpy as np
import pytest

import langbench
from cases import CASES, oracle, posterior_of
from langbench.cli.app import main
from langbench.plugin import Posterior, build
from langbench.warmup.convexity import bends_down, is_convex
from langbench.warmup.geometry import measure_geometry

STUDENT = """
import numpy as np
from langbench.plugin import NumpyModel, hookimpl

class Student(NumpyModel):
    name = "student"

    def potential(self, theta, data):
        return 2 * np.log1p((data - theta) ** 2 / 3).sum()

    def gradient(self, theta, data):
        return (4 * (theta - data) / (3 + (data - theta) ** 2)).sum(axis=0)

    def guess(self, data):
        return data[0]

@hookimpl
def langbench_parts():
    return [Student]
"""
TWO_MODES = np.array([[-20, 1], [-20.5, 2], [20, 0], [21, 1.5]])


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "student.py").write_text(STUDENT)
    return [tmp_path / "student.py"]


def bends(posterior):
    with np.errstate(all="ignore"):
        mode, hessian = posterior.mode()
        return bends_down(posterior, mode, measure_geometry(posterior, mode, hessian))


@pytest.mark.parametrize("name", CASES)
def test_no_oracle_is_suspected(name):
    assert not bends(oracle(name))


@pytest.mark.parametrize("model", ["logistic", "laplace", "huber", "pseudo_huber", "gumbel", "radial"])
@pytest.mark.parametrize("rows", [TWO_MODES * 1e3, TWO_MODES + 1e9, np.vstack([TWO_MODES, [1e100, 0]])])
def test_plateaus_shifts_and_outliers_are_not_suspected(model, rows):
    assert not bends(posterior_of(model, "flat", rows))


@pytest.mark.parametrize("p", [1, 2])
def test_estimate_does_not_stay_in_one_mode(plugins, p):
    assert not is_convex(Posterior(build("model", "student", plugins), None, TWO_MODES[:, :p]))
    with pytest.raises(langbench.NoAnswer, match="separate modes"):
        langbench.estimate(TWO_MODES[:, :p] * 50, "student", budget=3e4, plugins=plugins)


def test_a_stream_warns(plugins, tmp_path, capsys):
    rows = TWO_MODES[:, :1]
    np.savetxt(tmp_path / "rows.csv", rows)
    with pytest.raises(SystemExit):
        main(["stream", str(tmp_path / "rows.csv"), "--model", "student", "--plugin", str(plugins[0]), "--every", "4"])
    assert "warning: the potential is not convex" in capsys.readouterr().err
