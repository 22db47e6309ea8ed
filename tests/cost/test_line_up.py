"""Whole studies that judge the law: cheats fail for the stated reason, and exact draws pay their price."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import langbench
from cost_rows import table_of
from langbench import InputError
from langbench.plugin import Figure
from langbench.report.plot import plots
from langbench.studies.plan import plan_study

pytestmark = pytest.mark.slow

PLUGIN = Path(__file__).parents[1] / "fixtures" / "plugins" / "line_up.py"
STUDY = {"seed": 1, "replicates": 12, "budgets": [300, 3000, 20_000], "judge": "law", "plugins": [str(PLUGIN)]}
GAUSSIAN_CHEATS = {
    "origin": "stuck in 12 of 12 runs.*too narrow",
    "wide": r"^too wide \(its 90% range is 1.3 of",
    "shifted": "^biased",
    "one value": r"^too narrow \(its 90% range is 0.6",
    "two moments": "too narrow",
    "repeated": "stuck|too few effective draws",
    "one weight": "too narrow|too few effective draws",
    "true mean": "biased",
}


def cheat(name):
    return f"drawn(cheat={name!r})"


def study(folder, density, samplers=(), problem=None, **keys):
    problems = [{"name": "It", "density": density, **(problem or {})}]
    return langbench.run(STUDY | {"samplers": list(samplers), "problems": problems} | keys, folder, workers=0)


def table(results, name):
    return table_of(results.findings, name)


def figure(results, name):
    items = [item for section in results.findings.sections for item in section.items]
    return next(item for item in items if isinstance(item, Figure) and item.name == name)


@pytest.fixture(scope="module")
def gaussian(tmp_path_factory):
    others = ["reweighted", "far out", "survivors", "skips", "shy"]
    samplers = ["drawn(price={3, 10, 30})", "mode", "zero", *map(cheat, [*GAUSSIAN_CHEATS, *others])]
    return study(tmp_path_factory.mktemp("gaussian"), "normal(p=4)", samplers, budgets=[100, 1000, 20_000])


@pytest.mark.parametrize(("name", "reason"), GAUSSIAN_CHEATS.items())
def test_a_cheat_on_a_gaussian_fails_for_its_reason(gaussian, name, reason):
    assert table(gaussian, "law")[cheat(name)]["Reached"] == "0"
    assert re.search(reason, table(gaussian, "diagnosis:It")[cheat(name)]["Remarks"])
    assert table(gaussian, "law")[cheat(name)]["It"].replace("never", "too few") in reason


def test_the_one_wrong_value_is_named_and_scores_as_its_law_says(gaussian):
    assert table(gaussian, "diagnosis:It")[cheat("one value")]["Worst value"] == "x[3]"
    values = gaussian.table("by_value").query("budget == 20_000").set_index("method").loc[cheat("one value")]
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    wanted = np.mean((norm.cdf(norm.ppf(levels) / 0.6) - levels) ** 2 / (levels * (1 - levels)))
    assert values["law_b2"].tolist() == pytest.approx([0, 0, wanted, 0], abs=0.004)
    assert values[["estimate", "truth", "b2"]].abs().max(axis=None) < 0.03


@pytest.mark.parametrize("method", ["mode", "zero", cheat("shy")])
def test_without_draws_in_every_run_a_method_has_no_place(gaussian, method):
    row = table(gaussian, "law")[method]
    assert (row["Rank"], row["It"]) == ("", "no draws")
    assert gaussian.summary.set_index("method").loc[method, ["law_b2_max", "worst_value"]].isna().all(axis=None)
    assert "no draws" in table(gaussian, "suite")[method]["Method"]
    assert "It: the mean equals the mode" in gaussian.verdict


@pytest.mark.parametrize("name", ["survivors", "skips"])
def test_dropping_the_runs_that_look_bad_reaches_nothing(gaussian, name):
    assert table(gaussian, "law")[cheat(name)]["Reached"] == "0"


def test_a_few_draws_thrown_far_out_pass_the_quantiles_and_earn_the_only_warning(gaussian):
    assert table(gaussian, "law")[cheat("far out")]["Reached"] == "1"
    (warning,) = [text for text in gaussian.findings.warnings if "too large" in text]
    assert cheat("far out") in warning


def test_a_winner_whose_draws_are_thrown_far_out_is_named_with_that_fault(gaussian):
    headline = gaussian.select(methods=[cheat("far out"), "zero"]).findings.verdict[0]
    assert headline.startswith(f"{cheat('far out')} [a variance is far too large] samples this posterior")


def test_an_estimator_buys_no_second_place_in_the_ranking_by_the_law(tmp_path):
    results = study(tmp_path, "normal(p=2)", schemes=["nuts", "nuts + control_variate"], replicates=2, budgets=[3000])
    assert ["nuts + control_variate" in table(results, name) for name in ("law", "suite")] == [False, True]


def test_weights_are_counted(gaussian):
    assert table(gaussian, "law")[cheat("reweighted")]["Reached"] == "1"


def test_exact_draws_cost_in_proportion_to_their_price(gaussian):
    rows = table(gaussian.select(methods=["drawn(price={3, 10, 30})"]), "law")
    ratios = [float(rows[method]["It"].strip("*†")) for method in ("drawn(price=3)", "drawn", "drawn(price=30)")]
    assert ratios == pytest.approx([1, 10 / 3, 10], rel=0.35)
    assert figure(gaussian, "price-sweep").panels[0].series[0].x == [3, 10, 30]


@pytest.mark.parametrize(
    ("density", "method", "value", "reason"),
    [
        ("banana", cheat("laplace"), r"x\[2\]", "too narrow"),
        ("mixture(p=3, gap=8, weight=0.3)", cheat("one mode"), "x", "stuck in 12 of 12 runs"),
        ("funnel(p=10)", "nuts", "v", "(too narrow|stuck).*diverging"),
    ],
)
def test_exact_draws_reach_a_hard_target_that_its_cheat_misses(tmp_path, density, method, value, reason):
    methods = {"schemes": ["nuts"], "samplers": ["drawn"]} if method == "nuts" else {"samplers": ["drawn", method]}
    results = study(tmp_path, density, **methods)
    assert [table(results, "law")[each]["Reached"] for each in ("drawn", method)] == ["1", "0"]
    assert table(results, "suite")["drawn"]["Reached"] == "1"
    assert not [text for text in results.findings.warnings if "drawn" in text and method not in text]
    failure = table(results, "diagnosis:It")[method]
    assert re.match(value, failure["Worst value"])
    assert re.search(reason, failure["Remarks"])


def test_values_choose_what_is_judged_and_repeat_no_run(tmp_path):
    whole = study(tmp_path, "normal(p=4)", [cheat("one value")])
    some = study(tmp_path, "normal(p=4)", [cheat("one value")], {"values": ["x[1]", "x[4]"]})
    assert some.runs["seconds"].tolist() == whole.runs["seconds"].tolist()
    assert set(some.table("by_value")["name"]) == {"x[1]", "x[4]"}
    assert [table(each, "law")[cheat("one value")]["Reached"] for each in (whole, some)] == ["0", "1"]
    assert some.summary["scale"].tolist() == pytest.approx([2**0.5] * 3)
    assert figure(some.select(values="x[3]"), "quantiles").panels[0].title == "It: x[3]"
    with pytest.raises(InputError, match="It: there is no value named 'y'"):
        some.select(values="y")


@pytest.mark.parametrize("target", ["norm", "second_moment", "variance"])
def test_the_law_is_of_the_named_values_whatever_the_target(tmp_path, target):
    results = study(tmp_path, "normal(p=3)", ["drawn"], target=target, budgets=[3000])
    assert results.summary["law_b2_avg"].item() == pytest.approx(1 / 300, rel=0.4)
    assert results.table("by_value").dropna(subset="law_b2")["name"].tolist() == ["x[1]", "x[2]", "x[3]"]


@pytest.mark.parametrize("judge", ["mean", "law"])
def test_kept_draws_are_stored_exported_and_drawn(tmp_path, judge):
    keys = {"schemes": ["nuts"], "keep_draws": 50, "budgets": [20_000], "replicates": 2, "judge": judge}
    results = study(tmp_path, "funnel(p=3)", ["mode", cheat("one weight")], **keys)
    assert [np.shape(each) for each in results.runs["draws"]][:4] == [(50, 3), (50, 3), (), ()]
    assert results.export("parquet", "runs").startswith(b"PAR1")
    assert len(plots(figure(results, "traces"))[0].points) == 50
    assert len(plots(figure(results, "pairs"))[0].marks) == min(results.runs["divergences"][0], 200) > 0
    assert results.report(output=tmp_path / "pairs.svg", figure="pairs").stat().st_size > 0


def test_a_part_that_differs_from_its_paper_says_so_beside_its_row(gaussian):
    assert table(gaussian, "law")["zero"]["Method"].endswith("no draws; differs from its paper]")
    assert "zero differs from its paper: it has none." in gaussian.verdict


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"judge": "median"}, "'mean' or 'law'"),
        ({"keep_draws": -1}, "keep_draws"),
        ({"keep_draws": 100_000, "problems": [{"density": "normal(p=1000)"}]}, "at most 10,000"),
        ({"problems": [{"density": "funnel", "values": ["u"]}]}, "no value named 'u'"),
        ({"problems": [{"density": "funnel", "values": []}]}, "empty"),
        ({"judge": "mean", "target": "norm", "problems": [{"density": "funnel", "values": "v"}]}, "all of them"),
    ],
)
def test_bad_keys_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        plan_study(STUDY | {"samplers": ["drawn"], "problems": [{"density": "funnel"}]} | keys)
