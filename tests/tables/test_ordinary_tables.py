"""Tables from courses and textbooks, from the file to the answer.

The values are from least squares, quadrature or 300,000 importance draws, which are good to 0.003 sd.
"""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import langbench
from langbench import InputError
from langbench.cli.app import main
from support import FIXTURES, outside

pytestmark = pytest.mark.filterwarnings("ignore:the residuals")

TABLES = FIXTURES / "tables"
LINEAR, LOGISTIC, POISSON = "linear_regression", "logistic_regression", "poisson_regression"


def located(name):
    return outside(name) if name.startswith("raw/") else TABLES / name


@pytest.mark.parametrize(
    ("name", "options", "means"),
    [
        ("text_covariate.csv", {}, {"soil[b]": 6.075, "soil[c]": 1.75, "water": 1.793333}),
        ("wide_residuals.csv", {}, {"area": 1867.489}),
        ("missing_code.csv", {"missing": -999, "drop_missing": True}, {"temp": -1.201082}),
        ("spaces_with_text.txt", {"columns": "water"}, {"water": 1.793333}),
        ("spaces_then_tab.txt", {"response": "crop", "columns": "water"}, {"water": 1.793333}),
        ("spaces_then_tab.txt", {"response": "crop", "sep": "space"}, {"note[plot b]": 6.075}),
        ("raw/Carseats.csv", {"response": "Sales"}, {"ShelveLoc[Good]": 4.850183, "Price": -0.095358}),
        ("raw/usedcars.csv", {"response": "price", "columns": "year,mileage"}, {"year": 780.345}),
        ("raw/mesquite.dat", {"columns": "diam1,diam2,total_height"}, {"diam1": 397.0742}),
        (
            "raw/auto-mpg.data",
            {"response": "mpg", "columns": "horsepower,weight", "drop_missing": True},
            {"horsepower": -0.04730286},
        ),
    ],
)
def test_a_linear_regression_is_least_squares(name, options, means):
    answer = langbench.reference(located(name), LINEAR, intercept=True, **options)
    assert {key: answer.mean[answer.names.index(key)] for key in means} == pytest.approx(means, rel=2e-6)


@pytest.mark.parametrize(
    ("name", "model", "options", "mean", "sd"),
    [
        ("yes_no.csv", LOGISTIC, {}, 0.4861, 0.191),
        ("one_two.csv", LOGISTIC, {}, 0.4861, 0.191),
        ("trials.csv", LOGISTIC, {"trials": "sown"}, 0.09777, 0.01893),
        ("counts.csv", POISSON, {}, 0.3092, 0.0702),
        ("raw/bioassay.txt", LOGISTIC, {"trials": "n"}, 11.636, 5.773),
        ("raw/salamanders.csv", POISSON, {"response": "SALAMAN", "columns": "PCTCOVER"}, 0.03325, 0.00553),
        pytest.param(
            "raw/Smarket.csv", LOGISTIC, {"columns": "Lag1,Lag2,Volume"}, -0.0739, 0.0502, marks=pytest.mark.slow
        ),
        pytest.param(
            "raw/UCBadmit.csv",
            LOGISTIC,
            {"response": "admit", "trials": "applications", "columns": "dept,applicant.gender"},
            -0.0434,
            0.110,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_outcomes_and_counts_give_the_right_posterior(name, model, options, mean, sd):
    answer = langbench.reference(located(name), model, intercept=True, **options)
    assert (answer.mean[0], answer.variance[0] ** 0.5) == pytest.approx((mean, sd), abs=0.01 * sd)


def test_a_stream_finds_a_files_levels_and_needs_a_pipes(capsys, monkeypatch):
    path = TABLES / "text_covariate.csv"
    options = ["--model", LINEAR, "--intercept", "--every", "12"]

    def streamed(*arguments):
        with open(path) as file:
            monkeypatch.setattr(sys, "stdin", file)
            monkeypatch.setattr(sys, "argv", ["langbench", "stream", *arguments, *options])
            with pytest.raises(SystemExit):
                main()
        return capsys.readouterr()

    for source in ([str(path)], ["-", "--levels", "soil=a,b,c"]):
        out, err = streamed(*source)
        assert json.loads(out)["mean"][:3] == pytest.approx([6.075, 1.75, 1.793333], abs=1e-5)
        assert "baseline: soil[a]" in err
    assert "--levels soil=" in streamed("-").err
    assert "line 4, column soil: 'c' is a new level" in streamed("-", "--levels", "soil=a,b").err


def test_a_streams_first_rows_fix_its_levels():
    frame, state = pd.read_csv(TABLES / "text_covariate.csv"), langbench.stream(LINEAR, intercept=True)
    state.update(frame[:6])
    with pytest.raises(InputError, match="'d' is a new level"):
        state.update(frame[6:].replace("c", "d"))
    for _, row in frame[6:].iterrows():
        state.update(row)
    assert state.names == ["soil[b]", "soil[c]", "water", "intercept"]
    assert state.mean[:3] == pytest.approx([6.075, 1.75, 1.793333], abs=1e-5)


def test_a_stream_takes_trials():
    state = langbench.stream(LOGISTIC, intercept=True, trials="sown")
    state.update(pd.read_csv(TABLES / "trials.csv"))
    assert (state.mean[0], state.sd[0]) == pytest.approx((0.09777, 0.01893), abs=0.1 * 0.01893)


def test_a_study_file_takes_the_same_keys(tmp_path):
    (tmp_path / "seeds.csv").write_text("bed,sown,sprouted\n1,20,2\n1,25,7\n2,20,9\n2,30,21\n2,-1,-1\n")
    (tmp_path / "study.toml").write_text(
        'budgets = [1e4]\nreplicates = 2\nschemes = ["preconditioned(mala)"]\n[[problems]]\ndata = "seeds.csv"\n'
        'model = "logistic_regression"\ntrials = "sown"\ncategorical = "bed"\nmissing = -1\n'
        "drop_missing = true\nintercept = true\n"
    )
    runs = langbench.run(tmp_path / "study.toml", out=tmp_path / "out", workers=0).runs
    # Under a flat prior a bed's log odds have the mean digamma(successes) - digamma(failures).
    assert np.mean(list(runs["estimate"]), axis=0) == pytest.approx([1.8373, -1.4289], abs=0.06)
