import csv
import io
import json
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from cases import registry
from cost_rows import frame, reference, runs
from langbench.plugin import Axis, Figure, Findings, Mark, Panel, Rule, Section, Series, Slope, Table
from langbench.report import export
from langbench.report.charts import file_spec, page_specs
from langbench.report.contents import Report
from langbench.report.files import FORMATS, write_figures
from langbench.report.plot import plots
from langbench.report.style import styles
from langbench.report.terminal import print_verdict, verdict_text
from langbench_standard.studies.cost.kind import Cost
from sample_report import HOSTILE, report_of, sample_report, suite_report

LOG = Axis("log", log=True)


def of_figures(*figures):
    return Report(Findings("title", [], [Section("all", figures)]), pd.DataFrame(), {}, "")


@pytest.mark.parametrize(("format", "magic"), [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<svg")])
def test_figures_of_any_kind_are_written_and_empty_ones_left_out(tmp_path, format, magic):
    series = [
        Series(
            "risk", np.array([1, 10]), pd.Series([1.0, 0.1]), [0, 0.05], [2, math.inf], marks=[Mark("odd", 10, 0.1)]
        ),
        Series("risk", [1, 10], [5, 1], role="bound"),
        Series("limit\x1b", [1, 10], [1, math.nan], role="expected"),
        Series("draws", [2, 3], [1, 2], role="points"),
    ]
    panel = Panel("a", series, [Rule("n", 3, "x"), Rule("none", math.nan)], [Slope("up", 1)])
    report = of_figures(Figure("full", "", LOG, LOG, [panel] * 2), Figure("empty", "", LOG, LOG, [Panel("b", [])]))
    assert write_figures(report, tmp_path / "figures", format) == [tmp_path / "figures" / f"full.{format}"]
    assert (tmp_path / "figures" / f"full.{format}").read_bytes().startswith(magic)


def test_names_stay_text_in_a_figure_file(tmp_path):
    first = write_figures(of_figures(sample_report().figures[0]), tmp_path, "svg")[0]
    assert set(HOSTILE[:2]) <= set(ElementTree.parse(first).getroot().itertext())
    with pytest.raises(ValueError, match="file name"):
        Figure("../up", "", LOG, LOG, [])


def test_a_slope_guide_has_its_slope_and_a_log_axis_drops_zeros():
    panel = Panel("", [Series("a", [1, 1e2, 1e4], [1, 0, 1e-3])], slopes=[Slope("", -1 / 3)])
    (plot,) = plots(Figure("f", "", LOG, LOG, [panel]))
    (guide,) = plot.guides
    assert math.log(guide["y2"] / guide["y"]) / math.log(guide["x2"] / guide["x"]) == pytest.approx(-1 / 3)
    assert [point["x"] for point in plot.points] == [1, 1e4]


def test_a_curve_that_doubles_back_gets_bars_and_no_band():
    curves = [
        Series(name, x, [3, 2, 1], [2, 1, 0.5], [4, 3, 2]) for name, x in (("on", [1, 2, 3]), ("back", [2, 1, 3]))
    ]
    figure = Figure("f", "", LOG, LOG, [Panel("", curves)])
    (spec,) = page_specs(figure, plots(figure), styles([figure]))
    drawn = {layer["mark"]["type"]: {record["name"] for record in layer["data"]["values"]} for layer in spec["layer"]}
    assert (drawn["area"], drawn["rule"]) == ({"on"}, {"on", "back"})


def test_a_bound_at_a_single_point_is_drawn():
    figure = Figure("f", "", LOG, LOG, [Panel("", [Series("a", [2], [1]), Series("a", [2], [5], role="bound")])])
    picture = ElementTree.fromstring(FORMATS["svg"](file_spec(figure, styles([figure]))))
    assert [abs(float(line.get("x2"))) for line in picture.findall(".//{*}line[@stroke-dasharray='6,4']")] == [26]


def test_a_files_legend_shows_each_methods_dashes():
    figure = Figure("f", "", LOG, LOG, [Panel("", [Series(str(i), [1, 2], [1, 2]) for i in range(17)])])
    picture = ElementTree.fromstring(FORMATS["svg"](file_spec(figure, styles([figure]))))
    keys = [key.get("d") for key in picture.findall(".//{*}g[@class='mark-symbol role-legend-symbol']/{*}path")]
    assert len(keys) == len(set(keys)) == 17  # of eight shapes


def test_a_mark_has_neither_the_outline_nor_the_name_of_a_series_symbol():
    marks = [Mark("best", 1, 1), Mark("own", 2, 2)]
    figure = Figure("f", "", LOG, LOG, [Panel("a", [Series("a", [1, 2], [1, 3], marks=marks)])])
    (spec,) = page_specs(figure, plots(figure), styles([figure]))
    assert spec["title"]["subtitle"] == ["[ ] best · * own"]
    outlines = [layer["mark"]["shape"] for layer in spec["layer"] if "shape" in layer["mark"]]
    assert len(set(outlines)) == 2
    assert not any("Z" in outline for outline in outlines)  # A series' symbol is closed.


def test_twenty_methods_differ_without_colour_vision():
    panel = Panel("", [Series(str(i), [1], [1]) for i in range(20)])
    looks = styles([Figure("f", "", LOG, LOG, [panel])]).values()
    assert len({(look.symbol, look.dash) for look in looks}) == 20
    assert len({(look.symbol, look.colour) for look in looks}) == 20
    assert len({look.key for look in looks}) == 20


@pytest.mark.parametrize("terminal", [True, False])
def test_names_stay_text_in_the_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "300")
    report = sample_report()
    print_verdict(replace(report, findings=replace(report.findings, title="\x1b[2J", warnings=["\x1b[2J"])))
    out, err = capsys.readouterr()
    assert all(name in out for name in HOSTILE)
    assert "\x1b[2J" not in out + err
    assert "diverged: 96 runs of euler(step=3)" in err


@pytest.mark.parametrize("width", [60, 80, 100, 130])
def test_a_narrow_terminal_splits_no_name(capsys, monkeypatch, width):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    rng, names = np.random.default_rng(1), ["preconditioned(leimkuhler_matthews)", "preconditioned(multilevel(ubu))"]
    report = report_of(frame(reference(), *(runs(f"{name} + last", rng) for name in names)))
    print_verdict(report)
    out = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert max(map(len, out.splitlines())) <= width
    assert [out.count(name) for name in names] == [verdict_text(report).count(name) for name in names]


def test_the_grid_of_sixteen_targets_fits_100_columns_with_one_number_in_a_cell():
    report = suite_report()
    headline, grid = report.findings.verdict[:2]
    text = verdict_text(report)
    lines = text[text.index(grid.title) : text.index(grid.caption)].splitlines()
    assert headline in text
    assert max(map(len, lines)) <= 100
    assert all(re.fullmatch(r"[a-z]+|[<>≤≥]*[\d.]+\*?†?", str(cell)) for row in grid.rows[:-1] for cell in row[5:])
    for rank, name, *cells in (row for row in grid.rows if len(row[1]) < 20):
        printed = [line.partition(name)[2].split() for line in lines if re.match(f"{rank} +{re.escape(name)} ", line)]
        assert [word for block in printed for word in block] == [str(cell) for cell in cells if cell]


def test_a_kind_that_shows_no_seconds_is_not_warned_of_them():
    report = report_of(frame(reference(), runs("a", np.random.default_rng(1), seconds=1.0)))
    assert report.notices
    assert not replace(report, uses_seconds=False).warnings
    assert [registry().find("study", kind).uses_seconds for kind in ("risk", "order", "total_cost")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seconds": 1.0}, "In 96 of 193 runs the wall time"),
        ({"threads": 4}, "96 runs were timed on multi-threaded workers"),
        ({"cpu": "other"}, "2 kinds of CPU (chip; other)"),
    ],
)
def test_spoiled_timings_are_flagged(change, words):
    rng = np.random.default_rng(1)
    clean = reference() + runs("a", rng)
    assert not report_of(frame(clean)).warnings
    assert words in verdict_text(report_of(frame(clean, runs("b", rng, **change))))


@pytest.mark.parametrize(("count", "warned"), [(2, False), (12, True)])
def test_a_few_spoiled_timings_are_counted_and_warned_of_only_where_they_could_move_a_median(count, warned):
    rows = frame(reference(), runs("a", np.random.default_rng(1), budgets=range(1000, 1020)))
    rows.loc[1:count, "seconds"] = 1.0
    report = report_of(rows)
    assert bool(report.warnings) == warned
    assert report.hosts.rows[0][3] == count


def test_failed_runs_are_named_before_any_number_of_skipped_ones():
    rng = np.random.default_rng(1)
    skipped = [runs(f"m{i}", rng, status="skipped", replicates=1) for i in range(12)]
    text = verdict_text(report_of(frame(*skipped, reference(status="failed", message="out of memory"))))
    assert "failed: 1 run of reference on toy: out of memory" in text
    assert "skipped: runs of 5 more" in text


def test_csv_holds_no_formula_and_keeps_numbers():
    table = pd.DataFrame({"=name": [*HOSTILE, " @x", "-a"], "value": -0.1 - 0.2, "estimate": [[-1.5, 2.0]] * 6})
    header, *rows = csv.reader(io.StringIO(export.to_csv(table)))
    assert header == ["'=name", "value", "estimate"]
    assert [row[0] for row in rows] == [HOSTILE[0], "'=1+1", *HOSTILE[2:], "' @x", "'-a"]
    assert {(float(row[1]), row[2]) for row in rows} == {(-0.1 - 0.2, "[-1.5, 2.0]")}


def test_json_and_parquet_keep_every_bit_and_null():
    for name, table in Cost.tables(sample_report().rows).items():
        records = json.loads(export.to_json(table), parse_constant=pytest.fail)
        stored = pd.read_parquet(io.BytesIO(export.to_parquet(table)))
        assert records == json.loads(export.to_json(stored))
        assert len(records) == len(table) > 0
        if name == "runs":
            assert [row["squared_error"] for row in records[:96]] == table["squared_error"][:96].tolist()
            assert records[-1]["estimate"] is records[-1]["squared_error"] is None


def test_names_stay_text_in_latex():
    latex = export.to_latex(sample_report().findings)
    assert r"a\_b \& 50\%" in latex
    assert r"\ensuremath{<}/script\ensuremath{>}" in latex
    assert latex.isascii()
    for columns, body in re.findall(r"\\begin\{tabular\}\{(.*)\}\n((?s:.*?))\\end\{tabular\}", latex):
        count = len(columns)
        assert {len(re.split(r"(?<!\\)&", line)) for line in body.splitlines() if line.endswith("\\\\")} == {count}


def test_names_stay_text_in_markdown():
    names = [*HOSTILE, "*a* _b_ `c` [d](e) ~~f~~ &amp;"]
    findings = Findings("", [Table("t", ["name", "n"], [[name, 1] for name in names])])
    page = MarkdownIt("gfm-like", {"linkify": False}).render(export.to_markdown(findings))
    cells = ElementTree.fromstring(f"<p>{page}</p>").iter("td")
    assert [cell.text for cell in cells] == [text for name in names for text in (name, "1")]


def test_messages_that_differ_only_in_their_numbers_are_one_cause():
    rows = frame(runs("a", np.random.default_rng(1), status="failed"))
    rows["message"] = [f"ValueError: {i / 7} is too large (a.py, line {3 + i % 2})" for i in range(len(rows))]
    assert [row[3:] for row in report_of(rows).failures.rows] == [
        [48, f"ValueError: {i / 7} is too large (a.py, line {3 + i}) (the numbers vary)", "1,000; 10,000; 100,000"]
        for i in (0, 1)
    ]


def test_an_unfinished_study_says_so_in_the_terminals_title_and_in_each_caption():
    report = replace(sample_report(), done=0.09)
    assert "9% of the runs" in verdict_text(report).splitlines()[0]
    latex = export.to_latex(export.for_paper(report, None))
    assert latex.count(r"9\% of the runs") == latex.count(r"\caption") > 0


@pytest.mark.parametrize("last", [1, 1.3, 2, 2.2, 4, 30, 1e6])
def test_a_logarithmic_axis_of_any_length_has_a_few_ticks(last):
    figure = Figure("f", "", LOG, LOG, [Panel("", [Series("a", [1, last], [1, last])])])
    picture = ElementTree.fromstring(FORMATS["svg"](file_spec(figure, styles([figure]))))
    assert [3 <= len(ticks) <= 10 for ticks in picture.findall(".//{*}g[@class='mark-rule role-axis-tick']")] == [1, 1]
