"""A crowded page as it is read: on paper, on a phone, by keyboard, and by someone who was sent its address."""

import io
import itertools
import subprocess
import sys
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import langbench
from cost_rows import frame, reference, runs
from langbench.plugin import Axis, Figure, Findings, Panel, Section, Series
from langbench.report.contents import Report
from langbench.report.export import to_csv
from langbench.report.page import write_page
from langbench_standard.studies.cost.kind import Cost
from sample_report import report_of

pytestmark = pytest.mark.slow

LONG = "skew_logistic(a=1, b=8), gaussian(scale=3) prior, theta=0.5, with a name that goes on and on, n="
NAMES = [f"preconditioned(leimkuhler_matthews(option={i})) + control_variate" for i in range(9)]
A4 = 703
"""In pixels, between the page's margins."""
BOXES = "all => all.map(one => one.getBoundingClientRect().toJSON())"
OVERFLOWING = """() =>
    [...document.querySelectorAll("body, table, td, th, pre, p, .scroll, .plot, .plot svg, .plot text")]
    .filter(one => one.getBoundingClientRect().right > innerWidth + 1
        || (one instanceof HTMLElement && one.clientWidth && one.scrollWidth > one.clientWidth + 1))
    .map(one => one.tagName + one.textContent.slice(0, 40))"""


@cache
def crowded_report():
    rng, groups = np.random.default_rng(3), []
    levels = [{"level": i, "step": 0.5**i, "mean": 0.5**i, "variance": 0.25**i, "cost": 2**i} for i in range(3)]
    for problem in (f"{LONG}10", f"{LONG}20"):
        shared = {"problem": problem, "replicates": 8}
        groups += [
            reference(problem, error=3e-4, reference_variance=[2.0, 4.25]),
            runs("mala", rng, noise=0.7, **shared),
        ]
        groups += [runs(name, rng, noise=2 + 3 * i, **shared) for i, name in enumerate(NAMES)]
        groups += [runs(f"multilevel({name})", rng, noise=40, levels=levels, **shared) for name in ("euler", "ubu")]
        groups += [runs(f"euler(step={step})", rng, noise=50, bias=step, **shared) for step in (0.1, 0.2)]
        groups += [runs(name, rng, status="diverged", **shared) for name in ("wild", "wilder", "wildest")]
    return report_of(frame(*groups), {"digest": "f" * 200}, f"schemes = {NAMES}")


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """Opens a report, by default the crowded one. Nothing may be logged or thrown."""
    folder, complaints = tmp_path_factory.mktemp("pages"), []
    write_page(crowded_report(), folder / "crowded.html")

    def visit(report=None, address=None, **options):
        path = folder / ("other.html" if report else "crowded.html")
        if report:
            write_page(report, path)
        page = browser.new_context(offline=True, **options).new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(address or path.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body[data-drawn]")
        return page

    yield visit
    assert complaints == []


@pytest.fixture(scope="module")
def desktop(visit):
    return visit()


@pytest.fixture
def page(desktop):
    """With every method shown."""
    desktop.locator("#error-gradients [data-show=all]").click()
    return desktop


def drawn(page, figure):
    symbols = page.locator(f"#{figure} .mark-symbol path")
    return set(symbols.evaluate_all("all => all.map(one => one.__data__.datum.name)"))


def switch(page, figure, name):
    return page.locator(f"#{figure} .legend").get_by_role("button", name=name, exact=True)


def places(page, name, figure="error-gradients"):
    """The centres of a method's symbols in the figure's first panel."""
    panel = page.locator(f"#{figure} .plot").first
    panel.evaluate("one => one.scrollIntoView({block: 'end'})")
    script = "(all, name) => all.filter(one => one.__data__.datum.name == name).map(one => one.getBoundingClientRect())"
    boxes = panel.locator(".mark-symbol path").evaluate_all(f"{script}.map(box => box.toJSON())", name)
    return sorted((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes)


def tooltip(page):
    shown = page.locator("#vg-tooltip-element.visible")
    lines = zip(shown.locator("dt").all_inner_texts(), shown.locator("dd").all_inner_texts(), strict=True)
    return {"name": shown.locator("b").inner_text(), **dict(lines)}


def overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def assert_equals_export(tip, budget):
    summary = pd.read_csv(io.StringIO(to_csv(Cost.tables(crowded_report().rows)["summary"])))
    row = summary[(summary.method == tip["name"]) & (summary.budget == budget)].iloc[0]
    expected = {
        "RMSE, in the target's units": [row.rmse],
        "its 95% interval": [row.rmse_low, row.rmse_high],
        "RMSE / sd": [row.rmse / 2.5],
        "95% interval": [row.rmse_low / 2.5, row.rmse_high / 2.5],
        "divided by (scale)": [2.5],
        "budget, in gradients": [budget],
        "gradients": [row.gradients],
        "seconds (median)": [row.seconds],
    }
    for key, values in expected.items():
        assert [float(text.replace(",", "")) for text in tip[key].split(" to ")] == pytest.approx(values, rel=5e-4), key


def test_tooltips_equal_the_export_on_plain_ringed_and_best_points(page):
    switch(page, "error-gradients", "mala").dblclick()
    for figure in ("error-gradients", "error-seconds"):
        page.mouse.move(*places(page, "mala", figure)[0])
        assert_equals_export(tooltip(page), 1000)
        page.mouse.move(*places(page, "mala", figure)[-1])
        assert_equals_export(tooltip(page), 100_000)
        assert tooltip(page)["note"] == "limited by the reference"
    page.mouse.move(*places(page, "budget 100,000", "step-sweep")[0])
    assert tooltip(page)["note"] == "best, chosen in hindsight"
    assert_equals_export(tooltip(page) | {"name": "euler(step=0.1)"}, 100_000)
    assert "sd = 2.5" in page.locator("#verdict").inner_text()


def test_keys_reach_a_points_values_and_figures_have_names(page):
    page.locator("#error-gradients .legend button").last.focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    assert tooltip(page)["name"] == NAMES[0]
    assert_equals_export(tooltip(page), 10_000)
    assert page.get_by_role("figure", name="Error against gradients").count() == 1
    names = page.locator(".plot").evaluate_all("all => all.map(one => one.ariaLabel)")
    assert len(set(names)) == len(names)
    assert f"{LONG}10. RMSE / sd against seconds" in names[0]


def test_nothing_overflows_on_a4(page):
    size = page.viewport_size
    page.emulate_media(media="print")
    page.evaluate("addEventListener('resize', event => event.stopImmediatePropagation(), {capture: true, once: true})")
    page.set_viewport_size({"width": A4, "height": 1000})  # Printing does not wait for the figures to be redrawn.
    found = page.evaluate(OVERFLOWING)
    page.emulate_media(media="screen")
    page.set_viewport_size(size)
    assert found == []


def test_a_dark_phone_shows_everything_and_a_tap_gives_the_tooltip(visit):
    page = visit(viewport={"width": 390, "height": 800}, has_touch=True, color_scheme="dark")
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator(".plot text").first.bounding_box()["height"] >= 10
    assert page.locator(".legend").first.bounding_box()["height"] < 200
    key = page.locator("#error-gradients .key").last
    assert key.is_visible()
    assert set(key.locator("span").all_inner_texts()) == drawn(page, "error-gradients")
    x, y = places(page, "mala")[-1]
    page.touchscreen.tap(x - 6, y + 6)
    assert_equals_export(tooltip(page), 100_000)
    box = page.locator("#vg-tooltip-element").bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(23, 25, 28)"
    assert page.locator(".plot text").first.evaluate("one => getComputedStyle(one).fill") == "rgb(228, 228, 228)"


def test_it_opens_on_the_best_few_and_a_choice_travels_in_the_address(page):
    opening = page.url.partition("#")[0]
    page.goto("about:blank")
    page.goto(opening)
    page.wait_for_selector("body[data-drawn]")
    assert drawn(page, "error-seconds") >= {"mala", *NAMES[:2]}
    assert page.locator("#error-seconds .count").inner_text() == "Showing 6 of 17"
    page.locator("#spread [data-show=none]").click()
    assert drawn(page, "error-seconds") == set()
    for name in (NAMES[8], "wild"):
        switch(page, "error-seconds", name).click()
    page.get_by_role("link", name="Ranking").click()
    page.wait_for_function("() => location.hash.startsWith('#hide=')")
    address = page.url
    page.locator("#spread [data-show=all]").click()
    everything = page.url
    page.goto("about:blank")
    page.goto(address)
    page.wait_for_selector("body[data-drawn]")
    assert drawn(page, "error-gradients") == {NAMES[8], "wild"}
    page.goto(everything)
    page.wait_for_function("() => !document.querySelector('.count').textContent")
    assert len(drawn(page, "error-seconds")) == 17


def test_a_double_click_in_a_figure_that_lacks_some_methods_shows_one_alone_everywhere(page):
    switch(page, "error-seconds", "mala").click()
    switch(page, "level-variance", "multilevel(ubu)").dblclick()
    assert drawn(page, "error-seconds") == drawn(page, "spread") == {"multilevel(ubu)"}
    assert len(drawn(page, "step-sweep")) == 3


def test_axes_fit_what_is_shown(page):
    (_, high), _, (_, low) = places(page, NAMES[5])
    switch(page, "error-gradients", NAMES[5]).dblclick()
    (_, top), _, (_, bottom) = places(page, NAMES[5])
    assert bottom - top > max(1.7 * (low - high), 200)
    labels = page.locator("#error-gradients .plot").first.locator(".role-axis-label").last.locator("text")
    assert labels.count() >= 4


def test_a_panel_is_saved_as_it_is_shown(page):
    switch(page, "error-gradients", "mala").dblclick()
    files = {}
    for format in ("svg", "png"):
        with page.expect_download() as download:
            page.locator(f"#error-gradients [data-save={format}]").first.click()
        assert download.value.suggested_filename.endswith(f"n=10.{format}")
        files[format] = download.value.path().read_bytes()
    picture = ElementTree.fromstring(files["svg"])
    assert {"mala", "RMSE / sd"} <= set(picture.itertext())
    assert NAMES[0] not in set(picture.itertext())
    assert files["png"].startswith(b"\x89PNG")
    assert int.from_bytes(files["png"][16:20]) == 3 * int(picture.get("width"))


@pytest.mark.parametrize(("width", "points"), [("column", 234), ("page", 486)])
def test_a_panel_is_saved_for_a_paper_with_8_point_text_and_a_key_to_what_is_shown(page, width, points):
    switch(page, "error-gradients", NAMES[5]).dblclick()
    page.locator("#error-gradients select").first.select_option(width)
    with page.expect_download() as download:
        page.locator("#error-gradients [data-save=svg]").first.click()
    page.locator("#error-gradients select").first.select_option("")
    picture = ElementTree.fromstring(download.value.path().read_bytes())
    assert picture.get("width") == f"{points}pt"
    scale = points / float(picture.get("viewBox").split()[2])
    sizes = [scale * float(text.get("font-size").removesuffix("px")) for text in picture.findall(".//{*}text")]
    assert min(sizes) == pytest.approx(8, abs=0.05)
    key = " ".join(text.text for text in picture.findall("{*}text"))
    assert key == NAMES[5]  # The panel's marks are all on other methods.
    assert "diverged" not in "".join(picture.itertext())


def test_a_panel_with_nothing_shown_is_not_printed(page):
    switch(page, "error-seconds", "mala").dblclick()
    page.emulate_media(media="print")
    visible = [page.locator(f"#{figure}").is_visible() for figure in ("error-seconds", "level-variance")]
    page.emulate_media(media="screen")
    assert visible == [True, False]


def test_titles_are_whole_and_crosses_and_labels_stand_clear(page):
    titles = page.locator("#error-gradients .role-title-text").all_text_contents()
    assert ["".join(title.split()) for title in titles] == ["".join(f"{LONG}{n}".split()) for n in (10, 20)]
    panel = page.locator("#error-gradients .plot").first
    heights = sorted({round(y) for name in ("wild", "wilder", "wildest") for _, y in places(page, name)})
    assert heights[-1] - heights[0] >= 19
    for alone in (False, True):
        if alone:
            switch(page, "error-gradients", "mala").dblclick()
        floor = panel.get_by_text("reference's floor").evaluate_all(BOXES)
        guides = panel.get_by_text("slope").evaluate_all(BOXES)
        lines = panel.locator(".mark-rule.role-mark line[stroke='#6b6b6b']").evaluate_all(BOXES)
        guides += [line for line in lines if line["height"] > 5]
        assert (len(floor), len(guides)) == (2, 6)
        assert not any(overlap(*pair) for pair in itertools.product(floor, guides))


def test_a_legends_key_is_drawn_as_its_curve(visit):
    series = [Series(str(i), [1, 2], [i, i], role=role) for i in range(9) for role in ("measured", "bound")]
    figure = Figure("f", "", Axis("x"), Axis("y"), [Panel("", series)])
    page = visit(Report(Findings("", [], [Section("s", [figure])]), pd.DataFrame(columns=["status"]), {}, ""))
    assert page.locator(".mark-line path[stroke-dasharray='1,0']").count() == 9
    keys = page.locator(".legend path").evaluate_all("all => all.map(one => one.getAttribute('d'))")
    assert {key.count("v.5") for key in keys} == {1}


def test_doubts_stand_above_the_verdict_and_missing_figures_are_explained(visit):
    rows = frame(reference(), runs("a", np.random.default_rng(1), seconds=1.0))
    report = replace(report_of(rows), done=0.09, cautions=["The study is unfinished."])
    page = visit(report, java_script_enabled=False)
    notice = page.locator("#verdict .notice")
    assert all(words in notice.inner_text() for words in ("9% of the runs", "unfinished", "wall time"))
    assert notice.bounding_box()["y"] < min(400, page.locator("#verdict table").first.bounding_box()["y"])
    assert page.locator("figure .notice:visible").count() == page.locator("figure").count() > 0


def test_a_study_with_a_plugin_and_a_table_is_run_again_from_its_page(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plugin = langbench.new("sampler", "mine")
    fault = "if run.remaining > 500: raise KeyError('large') if run.remaining > 900 else OSError('middling')"
    plugin.write_text(plugin.read_text().replace("# Whatever goes", f"{fault}\n        # Whatever goes"))
    (tmp_path / "my data.csv").write_text("x\n0.1\n0.7\n")
    problem = {"model": "logistic", "data": "my data.csv"}
    study = {"replicates": 2, "budgets": [200, 600, 1000], "samplers": ["mine"], "problems": [problem]}
    results = langbench.run(study, "first", workers=0, plugins=[plugin])
    page = visit(address=results.report().resolve().as_uri())
    causes = [row.split("\t")[3:] for row in page.locator("#warnings tbody tr").all_inner_texts()]
    assert [(count, cause.split(":")[0], budget) for count, cause, budget in causes] == [
        ("2", "OSError", "600"),
        ("2", "KeyError", "1,000"),
    ]
    (again := tmp_path / "again").mkdir()
    for link in page.locator("#provenance a[download]").all():
        with page.expect_download() as download:
            link.click()
        download.value.save_as(again / link.inner_text())
    for name in page.locator(".wanted li").all_inner_texts():
        (again / name).write_bytes((tmp_path / name).read_bytes())
    command = f"{sys.executable} -m {page.locator('.command').inner_text()} --workers 0"
    subprocess.run(command, shell=True, cwd=again, capture_output=True)
    assert langbench.load(again / "results" / "study").runs.estimate.tolist() == results.runs.estimate.tolist()
