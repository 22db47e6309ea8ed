"""The suite's page, as someone meets it who wants the answer and then its evidence."""

from dataclasses import replace

import pytest

from langbench.report.page import write_page
from sample_report import suite_report

pytestmark = pytest.mark.slow

LAPTOP, A4 = {"width": 1280, "height": 800}, {"width": 703, "height": 1032}
"""In pixels; the paper is without its margins."""


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """With one figure, since drawing them all takes half a minute."""
    report, path = suite_report(), tmp_path_factory.mktemp("suite") / "report.html"
    write_page(replace(report, findings=replace(report.findings, sections=report.findings.sections[:1])), path)
    page, errors = browser.new_context(offline=True, viewport=LAPTOP).new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]")
    yield page
    assert errors == []


@pytest.fixture
def page(opened):
    opened.emulate_media(media="screen")
    opened.set_viewport_size(LAPTOP)
    opened.evaluate("scrollTo(0, 0)")
    return opened


def in_sight(page, locator):
    box, size = locator.bounding_box(), page.viewport_size
    return all(0 <= box[start] <= size[side] - box[side] for start, side in (("x", "width"), ("y", "height")))


def shown(page):
    return page.locator(".legend button[aria-pressed=true]").all_text_contents()


def test_the_first_screen_names_the_winner_and_the_unsolved_target(page):
    headline = page.locator("#verdict > p").first
    assert in_sight(page, headline)
    assert headline.inner_text().startswith("walnuts wins: it finds the mean of 15 of the 16 posteriors")
    assert headline.inner_text().endswith("No method reaches Unequal widths.")
    assert "nuts" in shown(page)
    assert len(shown(page)) == 6


@pytest.mark.parametrize(("media", "size"), [("screen", LAPTOP), ("print", A4)])
def test_one_grid_shows_all_sixteen_targets_on_a_laptop_and_on_a4(page, media, size):
    page.emulate_media(media=media)
    page.set_viewport_size(size)
    grid = page.locator("#verdict table")
    assert grid.count() == 1
    assert grid.locator("th").all_text_contents()[5:] == list(suite_report().rows["problem"].unique())
    assert grid.locator("th").count() == 5 + 16
    assert in_sight(page, grid)
    assert grid.evaluate("one => one.offsetWidth <= one.parentNode.clientWidth")
    assert grid.locator("td").nth(1).bounding_box()["width"] > 100


def test_a_failed_cell_is_one_click_from_its_cause_and_back_keeps_the_chosen_methods(page):
    row = page.locator("#verdict tr").filter(has=page.get_by_role("cell", name="hmc", exact=True))
    row.locator("[data-column=Funnel]").get_by_role("link", name="biased").click()
    cause = page.locator("tr:has(> :target)")
    assert in_sight(page, cause)
    assert cause.locator("td").first.inner_text() == "hmc"
    assert "of its b² is a floor" in cause.inner_text()
    assert cause.evaluate("one => one.closest('table').caption.textContent").startswith("Funnel")

    assert "hmc" not in shown(page)
    cause.get_by_role("link").first.click()
    assert page.locator(".panel:target").get_attribute("data-title") == "Funnel"
    chosen = shown(page)
    assert "hmc" in chosen
    for _ in range(2):
        page.go_back()
        page.wait_for_function("() => location.hash.startsWith('#hide=')")
    assert shown(page) == chosen
    assert "hide=hmc&" not in page.url + "&"
