"""b², the effective sample size, the interval of the bias, and the error along a run."""

import math
import tracemalloc

import numpy as np
import pytest

import langbench
from cost_rows import frame, reference, runs
from langbench.plugin import Posterior, build, measure
from langbench_standard.studies.cost.bias import bias_and_variance
from langbench_standard.studies.cost.curves import cost_to_reach
from langbench_standard.studies.cost.tables import tables


def test_b2_scales_each_value_by_its_own_variance_and_leaves_out_a_constant():
    rows = runs("m", np.random.default_rng(0), budgets=[1000], replicates=2, p=3, jitter=0)
    rows[0]["estimate"], rows[1]["estimate"] = [1.1, 3.0, 1.0], [0.7, 1.0, 1.0]
    point = tables(frame(reference(p=3, reference_variance=[1.0, 100.0, 0.0]), rows))["summary"].iloc[0]
    assert (point["b2_avg"], point["b2_max"]) == pytest.approx(((0.05 + 0.02) / 2, 0.05))
    assert (point["ess_per_gradient"], point["ess_per_second"]) == pytest.approx((1 / 35, 1 / 35e-6))


def test_b2_bias_is_the_floor_and_is_null_without_one():
    rng = np.random.default_rng(1)
    summary = tables(frame(reference(), runs("biased", rng, bias=0.2), runs("fair", rng)))["summary"]
    assert summary["b2_bias"][:3].tolist() == pytest.approx([0.04] * 3, rel=0.15)
    assert summary["b2_bias"][3:].isna().all()
    assert (summary["bias_low"][3:] == 0).all()


@pytest.mark.parametrize("sds", [[1.0], [1.0] * 30, [3.0, 1.0, 0.3, 0.1]])
@pytest.mark.parametrize("bias", [0.0, 0.5, 3.0])
def test_the_interval_of_the_bias_covers_it_and_is_not_idle(sds, bias):
    rng, sds = np.random.default_rng(2), np.array(sds) / np.linalg.norm(sds)
    found = np.array(
        [bias_and_variance([rng.normal(bias / sds.size**0.5, sds, (16, sds.size))], 0)[2:] for _ in range(500)]
    )
    assert ((found[:, 0] <= bias) & (bias <= found[:, 1])).mean() > 0.95 - 3 * 0.01
    assert np.median(found[:, 1] - found[:, 0]) < 4.6 * min(1, 2.5 * sds[0]) / 4


def test_the_crossing_is_the_last_and_is_interpolated():
    gradients = np.array([1.0, 10, 100, 1000])
    assert cost_to_reach(0.01, [1, 0.001, 0.1, 0.001], gradients, gradients) == pytest.approx(10**2.5)
    assert cost_to_reach(0.01, [1, 0.001, 0.1, 0.02], gradients, gradients) == math.inf


@pytest.mark.slow
@pytest.mark.parametrize("target", ["second_moment", "variance"])
def test_progress_ends_on_the_estimate_and_falls_at_the_monte_carlo_rate(tmp_path, target):
    schemes = ["nuts", "mala", "romberg(euler)", "multilevel(euler)"]
    study = {"budgets": [2e4], "schemes": schemes, "replicates": 5, "progress": 12, "target": target}
    results = langbench.run(study | {"problems": [{"density": "normal(p=20)"}]}, tmp_path, workers=0)
    progress = results.table("progress")
    assert progress.groupby("method", sort=False).size().to_dict() == dict.fromkeys(schemes[:3], 12)
    for method, curve in progress.groupby("method"):
        own, gradients = results.runs[results.runs["method"] == method], curve["gradients"].to_numpy()
        b2 = (np.array(own["estimate"].tolist()) - 1) ** 2 / 2
        assert curve.iloc[-1][["median_b2_avg", "median_b2_max"]].tolist() == pytest.approx(
            [np.median(b2.mean(axis=1)), np.median(b2.max(axis=1))]
        )
        assert gradients[-1] == pytest.approx((own["gradients"] - own["warmup_gradients"]).mean(), rel=0.01)
        assert np.ptp(np.diff(np.log(gradients))) < 1e-9
        assert curve["seconds"].is_monotonic_increasing
        assert 0 < curve["seconds"].iloc[-1] < own["seconds"].median()
        if method == "nuts":
            assert np.polyfit(np.log(gradients[5:]), np.log(curve["median_b2_avg"][5:]), 1)[0] == pytest.approx(
                -1, 0.15
            )
    assert "gradients since warm-up" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_following_a_run_changes_neither_its_answer_nor_its_memory():
    def run(budget, progress):
        tracemalloc.start()
        found = measure(nuts, posterior, budget=budget, rng=np.random.default_rng(0), progress=progress)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found, peak

    nuts, posterior = build("scheme", "nuts"), Posterior(build("density", "normal(p=20)"))
    (plain, _), (followed, short), (_, long) = run(1e5, 0), run(1e5, 20), run(1e6, 20)
    assert followed.estimate == pytest.approx(plain.estimate, abs=1e-12)
    assert long < 1.2 * short
