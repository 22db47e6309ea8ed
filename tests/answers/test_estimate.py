import json
import math
import time
import warnings

import numpy as np
import pytest

import langbench
from cases import CASES, ORACLES, oracle, part, posterior_of
from langbench import NoAnswer
from langbench.answers.estimate.budget import Budget
from langbench.answers.estimate.rounds import BATCHES, Recipe, Rounds
from langbench.cli.app import main
from langbench.plugin import InputError, NumpyModel, Run, exact
from support import outside

SKEW = ([[0.0], [0.5]], "skew_logistic(a=1, b=8)", "gaussian(scale=3)")


def judge(posterior, mean, variance, seeds, **options):
    """The worst coordinate's coverage, its RMSE in sds, and the worst relative error of an sd."""
    parts = posterior.data, posterior.model, posterior.prior
    with warnings.catch_warnings(action="ignore"):
        answers = [langbench.estimate(*parts, seed=seed, **options) for seed in range(seeds)]
    covered = np.mean([(a.low - 1e-9 <= mean) & (mean <= a.high + 1e-9) for a in answers], axis=0)
    rmse = np.sqrt(np.mean([(a.mean - mean) ** 2 for a in answers], axis=0) / variance)
    return covered.min(), rmse.max(), max(np.abs(a.sd / np.sqrt(variance) - 1).max() for a in answers)


def on_oracle(name, seeds, **options):
    return judge(oracle(name), np.array(CASES[name]["mean"]), np.array(CASES[name]["variance"]), seeds, **options)


def cli(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["estimate", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


@pytest.fixture
def skew(tmp_path):
    (path := tmp_path / "skew.csv").write_text("x\n0\n0.5\n")
    return path, "--model", SKEW[1], "--prior", SKEW[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_each_oracle(name):
    coverage, rmse, sd_error = on_oracle(name, 100)
    assert coverage >= 0.88  # three standard errors below 95%
    assert rmse <= 0.012
    assert sd_error < 0.1


@pytest.mark.slow
def test_intervals_cover_a_skewed_posterior():
    coverage, rmse, _ = on_oracle("skew", 60)
    assert coverage >= 0.86
    assert 0.003 < rmse <= 0.012


@pytest.mark.slow
@pytest.mark.parametrize(
    "scheme", ["euler", "multilevel", "ml2r", "romberg", "ubu", "tamed_euler", "decreasing_euler", "sgld"]
)
def test_biased_schemes_reach_the_tolerance(scheme):
    coverage, rmse, sd_error = on_oracle("skew", 40, scheme=scheme, tolerance=0.03)
    assert coverage >= 0.85
    assert rmse <= 0.036
    assert sd_error < 0.1  # Euler's own chain is up to 20% too wide


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["euler(step=0.15)", "myula(step=0.15)", "leimkuhler_matthews(step=0.15)"])
def test_the_interval_covers_the_bias_at_a_kink(scheme):
    assert on_oracle("gauss_logistic_lasso", 30, scheme=scheme, budget=1e6)[0] >= 0.83


@pytest.mark.parametrize("scheme", ["euler(step=0.2)", "sgld(step=0.2)"])
def test_the_interval_covers_a_bias_that_dominates(scheme):
    coverage, rmse, _ = on_oracle("skew", 20, scheme=scheme, budget=3e5)
    assert coverage >= 0.85
    assert rmse > 0.05


@pytest.mark.parametrize(("scheme", "column"), [("euler(step=0.2)", "euler"), ("romberg(euler(step=0.2))", "romberg2")])
def test_the_measured_bias_is_the_exact_one(scheme, column):
    posterior, cesaro = oracle("skew"), part("estimator", "cesaro")
    limits = Budget(posterior, math.inf, lambda _: None)
    run, recipe = (
        Run(limits.posterior, np.random.default_rng(0), cesaro, batches=BATCHES),
        Recipe(part("scheme", scheme), cesaro),
    )
    bias = Rounds(run, limits, recipe, np.ones(1)).round(recipe, 5e6).bias
    (truth,) = (row[column] for row in ORACLES["bias"]["rows"] if row["h"] == 0.2)
    assert abs(bias.value - truth) < 4 * bias.error + min(bias.remainder, 4e-4) < abs(truth) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("model", "seed", "shape"), [("logistic", 15, (60, 1)), ("laplace", 1, (10, 3))])
def test_a_plateau_between_walls(model, seed, shape):
    """Data spread far beyond the model's scale: the mode's curvature misleads, and MALA sticks in the walls."""
    posterior = posterior_of(model, "flat", 200 * np.random.default_rng(seed).logistic(size=shape))
    truth = exact(posterior)
    coverage, rmse, sd_error = judge(posterior, truth.mean, truth.variance, 40, tolerance=0.02)
    assert coverage >= 0.85
    assert rmse <= 0.024
    assert sd_error < 0.07


def test_shifting_the_data_shifts_the_answer():
    data = np.random.default_rng(0).logistic(size=(10, 1))
    near, far = (langbench.estimate(data + shift, "skew_logistic(b=8)") for shift in (0, 1e9))
    assert abs(far.mean - 1e9 - near.mean) < 0.03 * near.sd


@pytest.mark.slow
def test_a_named_scheme_is_preconditioned_on_unscaled_covariates():
    rng = np.random.default_rng(0)
    x = 1000 + 50 * rng.standard_normal(40)
    rows = np.column_stack([x, np.ones(40), 0.3 * x + rng.standard_normal(40)])
    answer = langbench.estimate(rows, "linear_regression", scheme="euler", tolerance=0.03)
    assert answer.method == "preconditioned(euler)"
    assert (abs(answer.mean - np.linalg.lstsq(rows[:, :2], rows[:, 2])[0]) < 0.12 * answer.sd).all()


@pytest.mark.parametrize("scheme", [None, "euler", "multilevel"])
def test_a_budget_is_spent_and_not_passed(scheme):
    assert 0.99e5 < langbench.estimate(*SKEW, scheme=scheme, budget=1e5).gradients <= 1e5


def test_a_seed_fixes_the_answer_and_a_tighter_tolerance_costs_more():
    first, again, other = (langbench.estimate(*SKEW, seed=seed) for seed in (1, 1, 2))
    assert first.mean == again.mean != other.mean
    assert langbench.estimate(*SKEW, tolerance=0.002).gradients > 5 * first.gradients


@pytest.mark.parametrize(
    ("centre", "prior", "message"),
    [(850, "gaussian", "100% of the"), (25, "gaussian", "moves the mean"), (850, "gaussian(scale=1000)", None)],
)
def test_it_warns_when_the_prior_decides(centre, prior, message, recwarn):
    langbench.estimate(centre + np.random.default_rng(0).logistic(size=100), "skew_logistic(a=1, b=1)", prior)
    assert [message in str(warning.message) for warning in recwarn] == ([True] if message else [])


def test_the_time_limit_stops_a_round_under_way():
    class Slow(NumpyModel):
        name = "slow"

        def potential(self, theta, data):
            return ((theta - data) ** 2).sum() / 2

        def gradient(self, theta, data):
            calls.append(time.sleep(0.002))
            return (theta - data).sum(axis=0)

    calls = []
    with pytest.raises(NoAnswer, match=r"0\.3 s"):
        langbench.estimate([0.0, 1.0], Slow(), max_seconds=0.3)
    assert len(calls) < 300


def test_an_unreached_tolerance_keeps_the_best_answer():
    with pytest.raises(NoAnswer, match="alone is over") as failure:
        langbench.estimate(*SKEW, scheme="euler(step=0.2)")
    assert failure.value.best.low < CASES["skew"]["mean"][0] < failure.value.best.high


def test_the_command_prints_json_or_a_table(capsys, skew):
    status, out, err = cli(capsys, *skew, "--json")
    answer = json.loads(out)
    assert status == 0
    assert list(answer) == ["names", "n", "p", "mean", "low", "high", "sd", "method", "gradients", "seconds"]
    assert answer["method"] in err
    assert float(cli(capsys, *skew)[1].splitlines()[1].split()[1]) == pytest.approx(answer["mean"][0], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "expected", "message"),
    [
        ("--scheme euler(step=2)", 1, "stability limit"),
        ("--scheme mala(step=1e6)", 1, "hardly moved"),
        ("--scheme mala(step=1e6) --budget 1e4", 1, "hardly moved"),
        ("--tolerance 1e-7 --max-seconds 0.3", 1, "0.3 s"),
        ("--budget 1e13 --max-seconds 0.3", 1, "0.3 s"),
        ("--budget 100", 2, "a budget of 100 gradients is too small"),
        ("--scheme euler(step=1e-4) --budget 1e4", 2, "Try "),
        ("--budget 1e4 --tolerance 0.1", 2, "not both"),
        ("--tolerance nan", 2, "positive"),
        ("--budget inf", 2, "positive"),
        ("--max-seconds 0", 2, "positive"),
        ("--seed -1", 2, "seed"),
        ("--estimator last", 2, "time average"),
        ("--scheme romberg(mala)", 2, "can be coupled"),
    ],
)
def test_the_command_says_why_it_has_no_answer(capsys, skew, arguments, expected, message):
    status, out, err = cli(capsys, *skew, *arguments.split())
    assert (status, out) == (expected, "")
    assert message in err.splitlines()[-1]


def test_an_improper_posterior_is_refused():
    with pytest.raises(InputError, match="separated"):
        langbench.estimate([[-1, 0], [1, 1]], "logistic_regression")


@pytest.mark.slow
@pytest.mark.parametrize("index", range(8))
def test_published_problems(index, recwarn):
    problem = json.loads(outside("references.json").read_text())[index]
    options = {key: problem[key] for key in ("response", "standardize", "intercept") if key in problem}
    answer = langbench.estimate(outside(problem["data"]), problem["model"], problem["prior"], **options)
    assert (abs(answer.mean - problem["mean"]) < 0.04 * answer.sd).all()
    assert bool(recwarn) == (problem["name"] in ("michelson_unit_prior", "newcomb_unit_prior"))
