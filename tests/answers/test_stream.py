import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import langbench
from cases import part, posterior_of
from langbench.cli.app import main
from langbench.plugin import Feed, InputError, NumpyModel, Online, exact


def drawn(model, theta, seed, n=1000):
    return part("model", model).simulate(np.random.default_rng(seed), np.array(theta, dtype=float), n)


def errors(model, prior, streams, **options):
    """The RMS error of the mean, in sds, and the worst relative error of an sd."""
    squares, worst = [], 0.0
    for seed, rows in enumerate(streams):
        state, truth = langbench.stream(model, prior, seed=seed, **options), exact(posterior_of(model, prior, rows))
        state.update(rows)
        squares.append((state.mean - truth.mean) ** 2 / truth.variance)
        worst = max(worst, np.abs(state.sd / np.sqrt(truth.variance) - 1).max())
    return np.sqrt(np.mean(squares)), worst


def cli(capsys, tmp_path, text, *arguments):
    (path := tmp_path / "rows.csv").write_text(text)
    with pytest.raises(SystemExit) as stop:
        main(["stream", str(path), *arguments])
    out, err = capsys.readouterr()
    return stop.value.code, [json.loads(line) for line in out.splitlines()], err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "theta", "target"),
    [
        ("skew_logistic", [0], 0.005),  # the mode is 0.007 away
        pytest.param("logistic_regression", [0.87] * 3, 0.03, marks=pytest.mark.slow),  # and here 0.05
        pytest.param("logistic", [1e9, -1e9], 0.005, marks=pytest.mark.slow),
        pytest.param("huber", [0, 3], 0.03, marks=pytest.mark.slow),
        pytest.param("gumbel", [0], 0.01, marks=pytest.mark.slow),
        pytest.param("radial", [0, 1], 0.01, marks=pytest.mark.slow),
        pytest.param("linear_regression", [5, -2], 1e-6, marks=pytest.mark.slow),
    ],
)
def test_it_tracks_the_exact_mean(model, theta, target):
    rms, sd_error = errors(model, "flat", [drawn(model, theta, seed) for seed in range(8)])
    assert rms < target
    assert sd_error < 0.05


def test_a_prior_that_is_not_gaussian_counts():
    streams = [drawn("skew_logistic", [1], seed, 200) for seed in range(5)]
    assert errors("skew_logistic", "logistic(scale=0.1)", streams)[0] < 0.02


@pytest.mark.parametrize("direction", [1, -1])
def test_sorted_rows_are_tracked_with_a_warning(direction):
    streams = [np.sort(drawn("skew_logistic", [0], seed), axis=0)[::direction] for seed in range(5)]
    with pytest.warns(UserWarning, match="order of the rows matters"):
        assert errors("skew_logistic", "flat", streams)[0] < 0.05


@pytest.mark.slow
def test_rows_sorted_by_the_response():
    streams = [drawn("logistic_regression", [0.87] * 2, seed) for seed in range(5)]
    with warnings.catch_warnings(action="ignore"):
        assert (
            errors("logistic_regression", "gaussian", [r[np.argsort(r[:, -1], kind="stable")] for r in streams])[0]
            < 0.05
        )


@pytest.mark.slow
@pytest.mark.parametrize("n", [60, 300])
def test_data_far_wider_than_the_model(n):
    """One or two rows then carry all the curvature, which a small batch misses."""
    streams = [200 * np.random.default_rng(seed).logistic(size=(n, 1)) for seed in range(16)]
    assert errors("logistic", "flat", streams)[0] < 0.1


def test_the_work_for_each_row_does_not_grow():
    rows = drawn("skew_logistic", [0], 0, 50_500)
    feed = Feed(part("model", "skew_logistic"), part("prior", "flat"), 1, np.random.default_rng(0))
    answers, spent = part("online", "taylor").follow(feed), []
    for n in (1000, 1500, 50_000, 50_500):
        feed.append(rows[feed.n : n])
        feed.check()
        next(answers)
        spent.append(feed.terms)
    assert 0 < spent[3] - spent[2] <= 1.1 * (spent[1] - spent[0]) < 500 * 100


def test_the_answer_does_not_depend_on_how_rows_are_grouped():
    rows = drawn("skew_logistic", [0], 0, 400)
    whole, singly = langbench.stream("skew_logistic"), langbench.stream("skew_logistic")
    whole.update(rows)
    for row in rows:
        singly.update(row)
    assert (whole.n, whole.mean, whole.sd) == (singly.n, singly.mean, singly.sd)


@pytest.mark.slow
def test_there_is_no_answer_until_the_posterior_is_proper():
    state = langbench.stream("linear_regression", intercept=True)
    state.update([[1, 1], [1, 3]])
    assert (state.n, state.mean, state.sd) == (2, None, None)
    state.update([2, 5])
    assert state.names == ["x1", "intercept"]
    assert state.mean == pytest.approx([3, -1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1.0, np.nan]], "missing"),
        ([[1.0, 2.0], [3.0]], "differ in length"),
        ([[1.0, 2.0, 3.0]], "earlier ones had a, b"),
        (pd.DataFrame({"b": [1.0], "a": [2.0]}), "earlier ones had a, b"),
        ("rows.csv", "not str"),
    ],
)
def test_bad_rows_change_nothing(rows, message):
    state = langbench.stream("skew_logistic")
    state.update(pd.DataFrame({"a": [1.0], "b": [2.0]}))
    with pytest.raises(InputError, match=message):
        state.update(rows)
    state.update([])
    state.update([3.0, 4.0])
    assert (state.n, state.names) == (2, ["a", "b"])


def test_a_flat_list_is_refused_until_its_meaning_is_known():
    state = langbench.stream("skew_logistic")
    with pytest.raises(InputError, match="one row or one column"):
        state.update([1.0, 2.0])
    state.update(0.5)
    state.update([1.0, 2.0])
    assert state.n == 3


@pytest.mark.slow
def test_a_kink_falls_back_on_restarting():
    with pytest.warns(UserWarning, match="restart"):
        assert errors("laplace", "flat", [drawn("laplace", [0], 0, 50)])[0] < 0.05
    with pytest.raises(InputError, match="has a kink"):
        langbench.stream("laplace", method="taylor")


def test_a_model_in_plain_python():
    class Normal(NumpyModel):
        name = "normal"

        def potential(self, theta, data):
            return ((theta - data) ** 2).sum() / 2

        def gradient(self, theta, data):
            return (theta - data).sum(axis=0)

    rows, state = drawn("gaussian", [3], 0, 25), langbench.stream(Normal())
    state.update(rows)
    assert (*state.mean, *state.sd) == pytest.approx((rows.mean(), 0.2))


def test_a_method_from_a_plugin():
    class Average(Online):
        name = "average"

        def follow(self, feed):
            while True:
                yield feed.data.mean(axis=0), np.full(feed.p, feed.n**-0.5)

    state = langbench.stream("gaussian", method=Average())
    state.update([[1.0], [2.0], [3.0], [6.0]])
    assert (state.mean, state.sd, state.method) == (3.0, 0.5, "average")


def test_the_command_answers_every_so_many_rows_and_at_the_end(capsys, tmp_path):
    status, lines, err = cli(
        capsys, tmp_path, "x\n1\n2\nNA\n3\n4\n5\n", "--model", "skew_logistic", "--every", "2", "--drop-missing"
    )
    assert (status, [line["n"] for line in lines]) == (0, [2, 4, 5])
    assert list(lines[0]) == ["n", "mean", "sd", "reliable"]
    assert "dropped 1 row " in err


@pytest.mark.parametrize(
    ("model", "text"),
    [("skew_logistic", "x\n1\n2\n3\nfour\n5\n"), ("logistic_regression", "x,y\n1,1\n2,1\n3,1\n4,2\n5,0\n")],
)
def test_a_bad_row_stops_it_after_the_last_good_answer(capsys, tmp_path, model, text):
    status, lines, err = cli(capsys, tmp_path, text, "--model", model, "--every", "2")
    assert (status, [line["n"] for line in lines]) == (2, [2, 3])
    assert "line 5" in err


def test_an_improper_posterior_is_null_and_explained(capsys, tmp_path):
    status, lines, err = cli(capsys, tmp_path, "x,y\n1,1\n-1,0\n", "--model", "logistic_regression")
    assert (status, lines[-1]) == (0, {"n": 2, "mean": None, "sd": None, "reliable": False})
    assert "separated" in err


@pytest.mark.slow
def test_a_file_can_be_standardized(capsys, tmp_path):
    arguments = "--model", "linear_regression", "--standardize", "--intercept"
    assert cli(capsys, tmp_path, "x,y\n10,1\n30,5\n", *arguments)[1][-1]["mean"] == pytest.approx([2, 3])


def test_each_row_of_a_pipe_is_answered_before_the_next_is_sent():
    command = [sys.executable, "-m", "langbench", "stream", "-", "--model", "skew_logistic"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for n, text in enumerate(["x\n0.5\n", "1.5\n", "-1\n"], 1):
            process.stdin.write(text)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["n"] == n
        process.stdin.close()
    assert process.returncode == 0
