import math

import numpy as np
import pandas as pd
import pytest

from cost_rows import frame, reference, runs
from langbench_standard.studies.cost.bias import bias_and_variance
from langbench_standard.studies.cost.tables import tables

NAMES = "problem model prior n p method scheme estimator"
CONTRACT = {
    "runs": "dataset budget replicate status message estimate squared_error spread step steps burn_in_steps gradients "
    "seconds cpu_seconds host",
    "summary": "budget runs failures rmse rmse_low rmse_high bias variance spread gradients seconds",
    "rates": "exponent exponent_low exponent_high",
    "levels": "budget level mean variance cost",
}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_every_table_has_its_columns_however_few_rows_are_stored(rng):
    skipped = [
        {k: v for k, v in row.items() if k not in ("estimate", "gradients", "levels", "steps")}
        for row in runs("a", rng, status="skipped")
    ]
    for rows in (pd.DataFrame(), frame(reference()), frame(runs("a", rng)), frame(reference(), skipped)):
        found = tables(rows)
        for name, columns in CONTRACT.items():
            assert set(f"{NAMES} {columns}".split()) <= set(found[name].columns)
        assert found["summary"]["rmse"].isna().all()


def test_a_small_summary_by_hand(rng):
    rows = runs("euler", rng, budgets=[10], replicates=3, total_variance=3.0)
    for row, estimate, seconds in zip(rows, ([2, 1], [1, 3], [0, -1]), (1, 2, 9), strict=True):
        row.update(estimate=estimate, seconds=seconds)
    found = tables(frame(reference(reference_variance=[1.0, 3.0]), rows))
    assert found["runs"]["squared_error"].tolist() == [1, 4, 5]
    point = found["summary"].iloc[0]
    assert point["rmse"] == pytest.approx(math.sqrt(10 / 3))
    assert point[["runs", "failures", "variance", "spread", "seconds", "scale"]].tolist() == [3, 0, 5, 0.75, 2, 2]
    assert math.isnan(point["bias"])


def test_the_target_variance_is_judged_by_the_reference_variance(rng):
    rows = runs("euler", rng, budgets=[10], replicates=1, target="variance", estimate=[3.0, 5.0])
    point = tables(frame(reference(reference_variance=[3.0, 4.0]), rows))["summary"].iloc[0]
    assert point[["rmse", "scale"]].tolist() == [1, 5]
    assert point[["rmse_low", "rmse_high", "variance", "statistical_accuracy"]].isna().all()


def test_biases_of_different_data_sets_do_not_cancel(rng):
    groups = [runs("euler", rng, bias=sign * 0.1, dataset=d, budgets=[10_000]) for d, sign in enumerate((1, -1))]
    point = tables(frame(reference(), reference(dataset=1), *groups))["summary"].iloc[0]
    assert point["bias"] == pytest.approx(0.1, abs=0.005)
    assert point["variance"] == pytest.approx(1e-4, rel=0.4)


@pytest.mark.parametrize(("replicates", "sds"), [(4, [1]), (32, [1]), (16, [1] * 40), (32, [1, 0.1, 0.1, 0.1])])
def test_a_bias_is_seldom_reported_where_there_is_none(rng, replicates, sds):
    found = [bias_and_variance([rng.normal(0, sds, (replicates, len(sds)))], 0)[0] for _ in range(1500)]
    assert np.isfinite(found).mean() < 0.02


def test_a_bias_within_the_references_error_is_null(rng):
    errors = [rng.normal(0.01, 1e-4, (32, 1))]
    assert bias_and_variance(errors, 1e-4)[0] == pytest.approx(0.01, rel=0.01)
    assert math.isnan(bias_and_variance(errors, 0.01)[0])


def test_exponents_cover_the_truth_and_are_null_on_a_plateau(rng):
    budgets = [10**k for k in range(2, 7)]
    laws = {"third": {"power": 1 / 3}, "half": {}, "flat": {"bias": 1.0}, "levels off": {"bias": 0.005}}
    groups = [runs(f"{law}#{i}", rng, budgets=budgets, **laws[law]) for law in laws for i in range(60)]
    rates = tables(frame(reference(), *groups))["rates"]
    by_law = dict(iter(rates.groupby(rates["method"].str.split("#").str[0])))
    for law, truth in (("third", 3), ("half", 2)):
        assert ((by_law[law]["exponent_low"] < truth) & (truth < by_law[law]["exponent_high"])).mean() > 0.87
    assert by_law["flat"]["exponent"].isna().all()
    assert by_law["levels off"]["exponent"].isna().mean() > 0.9


def test_one_diverged_run_takes_its_point_out_of_the_fit(rng):
    good, bad = runs("euler", rng, replicates=200), runs("euler", rng, budgets=[100], noise=1e3)
    bad[0].update(status="diverged", estimate=None)
    found = tables(frame(reference(), good, bad))
    point = found["summary"].iloc[0]
    assert point[["budget", "status", "failures"]].tolist() == [100, "diverged", 1]
    assert math.isnan(point["rmse"])
    assert found["rates"]["exponent"].item() == pytest.approx(2, abs=0.15)


def test_points_near_the_references_error_are_marked_and_not_fitted(rng):
    rows = runs("euler", rng, budgets=[100, 10_000, 10**6, 10**8], bias=5e-4, replicates=200)
    found = tables(frame(reference(error=5e-4), rows))
    assert found["summary"]["limited"].tolist() == [False, False, True, True]
    assert found["rates"]["exponent"].item() == pytest.approx(2, abs=0.15)


def test_levels_are_averaged_over_the_runs_that_used_them(rng):
    rows = runs("multilevel(euler)", rng, budgets=[100], replicates=2)
    level = {"step": 0.1, "steps": 5, "weight": 1, "mean": 1, "cost": 10, "gradients": 50}
    rows[0]["levels"] = [level | {"level": 0, "variance": 2}]
    rows[1]["levels"] = [level | {"level": 0, "variance": 4}, level | {"level": 1, "variance": 1}]
    levels = tables(frame(reference(), rows, runs("euler", rng)))["levels"]
    assert levels[["level", "runs", "variance"]].to_numpy().tolist() == [[0, 2, 3], [1, 1, 1]]
