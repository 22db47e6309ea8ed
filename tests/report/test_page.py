import pytest

from langbench.report.page import notebook_html, write_page
from sample_report import HOSTILE, sample_report


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """The page, drawn with no network, and whatever it logged, threw, alerted or asked for."""
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_page(sample_report(), path)
    page, events = browser.new_context(offline=True).new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]")
    return page, events


def symbols(page, figure):
    drawn = page.locator(f"#{figure} .mark-symbol path")
    return sorted(drawn.evaluate_all("all => all.map(one => one.getAttribute('fill'))"))


def test_every_figure_draws_offline_without_a_complaint(opened):
    page, events = opened
    names = page.locator("figure").evaluate_all("all => all.map(one => one.id)")
    assert names == [figure.name for figure in sample_report().figures]
    assert all(symbols(page, name) for name in names)
    assert page.locator(".panel").count() == page.locator(".panel svg .role-frame").count() >= len(names)
    assert events == []


def test_the_page_opens_with_the_answer_and_ends_with_the_study(opened):
    page, _ = opened
    assert "Cheapest" in page.locator("section").first.inner_text()
    assert "past the stability limit" in page.locator("#warnings").inner_text()
    assert page.locator("pre").inner_text() == sample_report().study


def test_a_method_keeps_its_colour_and_is_switched_in_every_figure(opened):
    page, events = opened
    figures = ("error-seconds", "error-gradients", "level-variance", "spread")
    button = page.locator("#error-seconds").get_by_role("button", name="multilevel(euler)")
    colour = button.locator("path").get_attribute("fill")
    before = [symbols(page, figure) for figure in figures]
    assert all(colour in drawn for drawn in before)
    button.click()
    assert [symbols(page, figure) for figure in figures] == [[c for c in drawn if c != colour] for drawn in before]
    button.click()
    assert [symbols(page, figure) for figure in figures] == before
    button.dblclick()
    assert set(symbols(page, "error-seconds")) == {colour}
    button.dblclick()
    assert symbols(page, "error-seconds") == before[0]
    assert events == []


def test_users_text_stays_text(opened):
    page, events = opened
    for name in HOSTILE:
        for place in ("#verdict", "#error-gradients .legend", "#ranking", "#provenance"):
            assert name in page.locator(place).text_content()
    assert HOSTILE[0] in page.locator("#error-seconds .panel svg.marks").text_content()
    colour = page.locator("#error-seconds button").filter(has_text=HOSTILE[0]).locator("path").get_attribute("fill")
    page.locator(f"#error-seconds .mark-symbol path[fill='{colour}']").first.dispatch_event("pointermove")
    assert HOSTILE[0] in page.locator("#vg-tooltip-element.visible").text_content()
    assert page.locator("img").count() == 0
    assert events == []


def test_a_notebook_shows_the_verdict_and_figures_without_scripts(browser):
    page = browser.new_context(offline=True).new_page()
    page.set_content(notebook_html(sample_report()))
    widths = page.locator("img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) == len(sample_report().figures)
    assert min(widths) > 300
    assert page.locator("script").count() == 0
    assert all(name in page.locator("body").inner_text() for name in HOSTILE)
