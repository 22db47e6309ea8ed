"""Studies that size themselves, and the advice of a race, on samplers whose worth is known."""

import json
import shlex
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import langbench
from langbench import InputError
from langbench.cli.app import main
from langbench.plugin import Problem, Sample
from langbench.store import database
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost import field
from langbench_standard.studies.race.mixing import least_ess, mixing
from langbench_standard.studies.race.timing import unqueued_seconds

PLUGIN = Path(__file__).with_name("entrants.py")
NORMAL = {"name": "Normal", "density": "normal(p=2)"}
QUICK, SLOW = "known(cost=3)", "known(cost=100, pace=0.0001)"


def raced(folder, samplers, problem=NORMAL, **keys):
    study = {"kind": "race", "replicates": 8, "samplers": samplers, "problems": [problem], **keys}
    results = langbench.run(study, folder, workers=0, plugins=[PLUGIN])
    return results, results.table("ranking").set_index("method")


@pytest.fixture
def toy_field(monkeypatch):
    monkeypatch.setattr(field, "SCHEMES", ())
    monkeypatch.setattr(field, "RIVALS", (QUICK, "not_installed"))


@pytest.fixture(autouse=True)
def no_page(monkeypatch, request):
    if "page" not in request.node.name:
        monkeypatch.setattr(langbench.Results, "report", lambda _: None)


def test_a_study_that_names_no_method_gets_the_default_field():
    keys = tomllib.loads(plan_study({"problems": [NORMAL]}, added=["mala"]).text)
    assert keys["schemes"] == [*field.SCHEMES, "mala"]
    assert "stan_nuts" not in keys.get("samplers", [])
    jobs = plan_study({"budgets": [500], "problems": [NORMAL]}).jobs[1:]
    assert {job.case.labels["method"] for job in jobs} >= {"nuts", "walnuts", "mams", "mclmc"}


def test_a_rerun_measures_nothing_and_a_copy_repeats_the_budgets(tmp_path, capsys):
    study = {"replicates": 8, "samplers": ["known(cost=50)", "known(cost=5000)"], "problems": [NORMAL]}
    first = langbench.run(study, tmp_path / "a", workers=0, plugins=[PLUGIN])
    largest = first.summary.groupby("method").last()
    assert largest.loc["known(cost=50)", "b2_avg"] < 0.01 < largest.loc["known(cost=5000)", "b2_avg"]
    before = (tmp_path / "a" / database.FILE).read_bytes()
    capsys.readouterr()
    langbench.run(study, tmp_path / "a", workers=0, plugins=[PLUGIN])
    assert "stored, 0 to do" in capsys.readouterr().err
    assert (tmp_path / "a" / database.FILE).read_bytes() == before
    copy = langbench.run(tmp_path / "a", tmp_path / "b", workers=0)
    assert "round" not in capsys.readouterr().err
    columns = ["method", "budget", "runs", "rmse"]
    pd.testing.assert_frame_equal(copy.summary[columns], first.summary[columns])


def test_an_interrupted_study_goes_on_from_its_round(tmp_path, monkeypatch, capsys):
    from langbench.store.writer import Writer

    begin, rounds = Writer.begin, iter(range(2))

    def interrupted(*arguments):
        if next(rounds, None) is None:
            raise KeyboardInterrupt
        begin(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "begin", interrupted)
        raced(tmp_path, [QUICK])
    early = langbench.load(tmp_path).runs["seconds"].tolist()
    capsys.readouterr()
    results, _ = raced(tmp_path, [QUICK])
    assert capsys.readouterr().err.startswith("round 3")
    assert results.runs["seconds"][: len(early)].tolist() == early


def test_the_page_recommends_only_an_exact_method_whose_draws_follow_the_law(tmp_path):
    biased, wrong = "known(adjusted=False)", "known(shift=0.5)"
    results, ranking = raced(tmp_path, [biased, wrong, SLOW, "known(cost=10)", "broken"])
    assert ranking.index[0] == "known(cost=10)"
    assert ranking["recommended"].tolist() == [True] + [False] * 4
    assert 5000 < ranking["gradients"].iloc[0] < 20_000  # Eight runs give its logarithm an sd of 0.3.
    assert ranking.loc[biased, "note"].startswith("biased")
    assert "misses the true law" in ranking.loc[wrong, "note"]
    assert np.isnan(ranking.loc[wrong, "seconds"])
    assert ranking.loc[SLOW, "budget"] == 1000
    assert (results.runs["method"] == "broken").sum() == 1
    assert "Use known(cost=10)" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("reference", "cause"), [("moments", "has no quantiles"), ("draws", "is too coarse")])
def test_without_a_fine_reference_those_that_pass_their_tests_are_ranked_by_ess(tmp_path, reference, cause):
    pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x[1]", "x[2]"]).to_csv(
        tmp_path / "draws.csv", index=False
    )
    given = {"draws": tmp_path / "draws.csv", "moments": {"names": ["x[1]", "x[2]"], "mean": [0, 0], "sd": [1, 1]}}
    samplers = ["known(wander=1)", "known(shift=0.5)", "known(rho=0.99, walkers=100)", "known(cost=10)"]
    results, ranking = raced(tmp_path, samplers, NORMAL | {"reference": given[reference]})
    assert ranking.index[0] == "known(cost=10)"
    assert not ranking.loc[samplers[:2], "usable"].any()
    assert not ranking.loc[samplers[2], "gradients"] < 30_000  # It needs 150,000, and its own ESS says 1,000.
    assert "R-hat" in ranking.loc[samplers[0], "note"]
    assert ranking["gradients"].iloc[0] == pytest.approx(10_000, rel=0.35)
    assert f"the reference {cause}" in results.verdict


def test_a_reference_that_takes_too_long_is_given_up(tmp_path):
    results, _ = raced(tmp_path, [QUICK], {"model": "logistic", "n": 20, "p": 3}, max_seconds=1e-6)
    assert "no reference, because it would take more than 3e-07 s" in results.verdict


@pytest.mark.parametrize("p", [1, 40])
def test_the_least_ess_is_that_of_the_slowest_value(p):
    values = np.random.default_rng(1).normal(size=(20_000, p))
    values[:, p // 2] = lfilter([1], [1, -0.95], values[:, p // 2])
    problem = Problem("", None, None, 0, p, tuple(f"x{j}" for j in range(p)))
    found = least_ess(Sample(np.exp(values), None, np.zeros(0), np.zeros(0), {}), problem)
    assert found == pytest.approx(20_000 * 0.05 / 1.95, rel=0.3)


@pytest.mark.parametrize(("divergences", "fails"), [(4, False), (12, True)])
def test_divergences_are_counted_among_the_steps_after_the_warm_up(divergences, fails):
    row = {"least_ess": 1e3, "divergences": divergences, "steps": 90_000, "burn_in_steps": 80_000, "quantiles": None}
    assert mixing(pd.DataFrame([row | {"dataset": 0}]), [0])["too_divergent"] == fails


@pytest.mark.parametrize(
    ("cpu", "queued", "other_threads", "seconds"),
    [(1, 2, 0, 1), (1, 2.5, 0, 1), (0.1, 0.5, 0, 2.5), (1, 0.1, 0.9, 1), (1, np.nan, 0, 3)],
    ids=["busy", "waits off the clock", "asleep", "on its own thread", "unknown"],
)
def test_a_run_pays_for_all_its_time_but_the_waits_for_a_core(cpu, queued, other_threads, seconds):
    assert unqueued_seconds({"seconds": 3, "cpu_seconds": cpu, "queued_seconds": queued}, other_threads) == seconds


def test_the_command_that_a_race_prints_draws_with_its_winner(toy_field, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = ["--density", "normal(p=2)", "--plugin", str(PLUGIN), "--values", "x[2]", "--threads", "1"]
    with pytest.raises(SystemExit, match="0"):
        main(["race", *arguments, "--scheme", SLOW, "--json"])
    found = json.loads(capsys.readouterr().out)
    assert [row["method"] for row in found["ranking"]] == [found["best"], SLOW]
    assert found["ranking"][0].keys() >= {"seconds", "gradients", "divergences"}
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(found["command"])[1:], "--json"])
    drawn = json.loads(capsys.readouterr().out)
    assert (drawn["method"], drawn["names"], drawn["doubts"]) == (QUICK, ["x[2]"], [])


def test_a_method_that_hangs_is_cut_off_and_the_others_still_race(toy_field):
    began = time.monotonic()
    found = langbench.race(density="normal(p=2)", schemes="known(pace=1)", plugins=[PLUGIN], max_seconds=6)
    assert time.monotonic() - began < 60  # It would sleep for 1,000 s.
    assert found.ranking[-1]["note"] == "1 of 1 runs timed out"


def test_with_no_time_nothing_is_recommended(toy_field):
    found = langbench.race(density="normal(p=2)", plugins=[PLUGIN], max_seconds=1e-3)
    assert (found.best, found.command) == (None, None)


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("m.stan", "parameters { real x; }", """[DATA] --density "stan('m.stan')\""""),
        ("m.py", "import pymc as pm", """[DATA] --density "pymc('m.py')\""""),
        ("d.json", '{"N": 3}', "d.json --density D"),
        ("funnel(p=3)", None, '[DATA] --density "funnel(p=3)"'),
    ],
)
def test_run_points_to_race(tmp_path, monkeypatch, name, text, arguments):
    monkeypatch.chdir(tmp_path)
    if text:
        Path(name).write_text(text)
    with pytest.raises(InputError) as error:
        langbench.run(name)
    assert f"langbench race {arguments}" in str(error.value)


@pytest.mark.slow
def test_rounds_run_on_a_cluster(tmp_path):
    study = {"kind": "race", "replicates": 4, "samplers": [QUICK], "problems": [NORMAL, {"density": "normal(p=3)"}]}
    results = langbench.run(study, tmp_path, workers=1, plugins=[PLUGIN])
    assert results.table("ranking")["recommended"].tolist() == [True, True]
    assert f"{QUICK} on 2" in results.verdict
