"""The table and the figure of cost against dimension, on a study whose powers are known."""

import math

import pandas as pd
import pytest

import langbench
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.cost.scaling import scaling_items, scaling_table


def summary_of(problems, power):
    """The squared error is p^power / gradients."""
    rows = []
    for model, p in problems:
        for budget in (10, 1000, 100_000):
            rmse = math.sqrt(p**power / budget)
            row = dict.fromkeys(Point.__dataclass_fields__, math.nan) | {"budget": budget, "gradients": budget}
            row |= {"rmse": rmse, "rmse_low": 0.9 * rmse, "rmse_high": 1.1 * rmse, "scale": 1.0, "reference_error": 0.0}
            row |= {"limited": False, "trivial": False, "interpreted": False, "status": "ok", "runs": 8, "failures": 0}
            rows.append(row | {"problem": model, "model": model, "prior": "none", "n": 0, "p": p, "method": "m"})
    return pd.DataFrame(rows)


def test_the_power_is_fitted_over_problems_that_differ_only_in_p():
    problems = [("normal(p=10, condition=4)", 10), ("normal(condition=4)", 100), ("normal(p=1000, condition=4)", 1000)]
    summary = summary_of([*problems, ("normal(p=30, condition=9)", 30)], 0.25)
    table = scaling_table(summary)
    assert set(table["family"]) == {"normal(condition=4)"}
    assert table["accuracy"].tolist() == pytest.approx([0.3, 0.1, 0.03, 0.01])
    assert table["power"].tolist() == pytest.approx([0.25] * 4)
    assert (table["power_low"] < table["power"]).all()
    assert [len(panel.series[0].x) for panel in scaling_items(summary, "sd")[0].panels] == [3] * 4


def test_there_is_none_without_a_sweep_of_p():
    summary = summary_of([("normal(p=10)", 10), ("funnel(p=20)", 20)], 0.25)
    assert scaling_table(summary) is None
    assert scaling_items(summary, "sd") == []


@pytest.mark.slow
def test_an_accept_reject_step_pays_for_the_dimension(tmp_path):
    study = {
        "replicates": 8,
        "schemes": ["mala", "ubu"],
        "budgets": [100, 1000, 10_000],
        "problems": [{"density": "normal(p={10, 100, 1000})"}],
    }
    table = langbench.run(study, tmp_path, workers=0).table("scaling")
    powers = table[table["accuracy"] == 0.1].set_index("method")["power"]
    assert powers["mala"] == pytest.approx(1 / 3, abs=0.12)
    assert powers["ubu"] == pytest.approx(0, abs=0.08)
