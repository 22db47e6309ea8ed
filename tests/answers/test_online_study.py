import pytest

import langbench


def study(**problem):
    methods = ["taylor", "restart(steps=200)", "warm_euler(steps=4)"]
    return {"kind": "online", "replicates": 1, "methods": methods, "checkpoints": [100], "problems": [problem]}


@pytest.mark.slow
def test_it_measures_error_and_work(tmp_path):
    results = langbench.run(study(model="skew_logistic", n=400, p=1, datasets=6), out=tmp_path, workers=0)
    points = results.summary.set_index(["method", "observations"])
    assert set(points["runs"]) == {6}
    assert points.loc[("warm_euler(steps=4)", 400), "terms"] == 4 * 398.5
    assert 200 * 400 < points.loc[("restart(steps=200)", 400), "terms"] < 230 * 400
    assert points.loc[("taylor", 400), "terms"] < 200
    assert points.loc[("taylor", 400), "rmse"] < 0.01 < 0.2 < points.loc[("warm_euler(steps=4)", 400), "rmse"] < 2
    assert "The least work is taylor's" in results.verdict


@pytest.mark.slow
def test_a_method_that_does_not_fit_is_skipped(tmp_path):
    runs = langbench.run(study(model="laplace", n=3, p=1), out=tmp_path, workers=0).runs
    assert list(runs.sort_values("method")["status"]) == ["ok", "skipped", "ok"]
