"""A method's own numbers in a study's tables."""

import math

import pytest

import langbench

PLUGIN = '''
from langbench.plugin import Sampler, hookimpl


class Counting(Sampler):
    """Gives one extra."""

    name = "counting"
    key: str = "log_z"

    def run(self, run):
        return run.outcome_from(run.rng.normal(size=(10, run.p)), extras={self.key: 2 + run.rng.normal()})


@hookimpl
def langbench_parts():
    return [Counting]
'''


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    (folder / "counting.py").write_text(PLUGIN)
    samplers = ["counting", "counting(key='hops')", "counting(key='rmse')", "counting(key='host')"]
    study = {"replicates": 4, "budgets": [10], "samplers": samplers, "problems": [{"density": "mixture"}]}
    return langbench.run(study, folder / "out", workers=0, plugins=[folder / "counting.py"])


def test_an_extra_is_a_column_of_runs_and_its_mean_one_of_summary(results):
    assert results.runs["hops"].notna().tolist() == [False] * 4 + [True] * 4 + [False] * 8
    assert results.summary["hops"][1] == pytest.approx(results.runs["hops"].mean())


def test_a_name_that_is_already_a_column_is_refused(results):
    assert results.summary["status"].tolist() == ["ok", "ok", "failed", "failed"]
    assert "'rmse', which is already a column" in results.runs["message"][8]


def test_the_error_of_log_z_is_shown_where_the_density_declares_it(results):
    errors = results.runs["log_z"][:4] - math.log(4 * math.pi)
    assert results.runs["log_z_error"][:4].tolist() == pytest.approx(errors.tolist())
    assert results.summary["log_z_rmse"][0] == pytest.approx((errors**2).mean() ** 0.5)
    assert "The error of log Z" in results.verdict
