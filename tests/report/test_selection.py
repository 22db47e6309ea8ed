"""Choosing and labelling methods and problems, and the figures and tables that go into a paper."""

import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

import langbench
from langbench.cli.app import main

STUDY = """
replicates = 8
budgets = [300, 3000]
schemes = ["euler(step={0.05, 0.1})", "mala", "mala + control_variate"]
samplers = ["mode"]

[labels]
"Euler(step=0.10)" = "ULA"
ubu = "A valid method that is not run"

[[problems]]
name = "First"
model = "skew_logistic"
n = 3
p = 1

[[problems]]
name = "Second"
model = "skew_logistic"
n = 5
p = 1
"""
THREE = ["--method", "MALA", "--method", "mala+control_variate", "--method", "ULA", "--problem", "second"]
THREE += ["--label", "mala", "M & 1", "--label", "mala + control_variate", "With a control variate"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY)
    return langbench.run(folder / "study.toml", folder / "results", workers=0)


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


def legend(path):
    picture = ElementTree.parse(path)
    keys = picture.findall(".//{*}g[@class='mark-symbol role-legend-symbol']/{*}path")
    names = picture.findall(".//{*}g[@class='mark-text role-legend-label']/{*}text")
    return {"".join(name.itertext()): (key.get("fill"), key.get("d")) for name, key in zip(names, keys, strict=True)}


def test_chosen_methods_keep_their_looks_under_new_labels_and_the_store_is_untouched(results, tmp_path, capsys):
    before = {path: path.read_bytes() for path in results.folder.iterdir()}
    assert command("report", results.folder, *THREE, "--width", "85mm", "-o", tmp_path / "three.svg") == 0
    verdict = capsys.readouterr().out
    everyone = legend(results.report(output=tmp_path / "all.svg"))
    assert legend(tmp_path / "three.svg") == {
        "ULA": everyone["ULA"],
        "M & 1": everyone["mala"],
        "With a control variate": everyone["mala + control_variate"],
    }
    assert "3 of the study's 5 methods and 1 of the study's 2 problems" in verdict
    assert not re.search("mala|euler|First", verdict)
    assert "ULA [step chosen in hindsight" in verdict
    assert {path: path.read_bytes() for path in results.folder.iterdir()} == before


@pytest.mark.slow
@pytest.mark.parametrize(("title", "texts"), [(True, 2), (None, 1), (False, 0)])
def test_a_column_figure_has_its_width_and_text_of_about_eight_points(results, tmp_path, title, texts):
    chosen = results.select(problems="First", labels={"mala": "a very long name " * 6})
    path = chosen.report(output=tmp_path / "a.svg", figure="error-gradients", width="column", title=title)
    picture = ElementTree.parse(path).getroot()
    assert picture.get("width") == "234pt"
    assert 7.8 < 11 * 234 / float(picture.get("viewBox").split()[2]) < 8.3
    assert len({"Error against gradients", "First"} & set(picture.itertext())) == texts


def test_an_export_holds_the_chosen_rows_under_their_stored_names(results, capsys):
    assert command("export", results.folder, *THREE) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    whole = results.summary.query("problem == 'Second' and method not in ('mode', 'euler(step=0.05)')")
    assert table.rmse.tolist() == pytest.approx(whole.rmse.tolist(), rel=1e-12)
    assert dict(zip(table.method, table.label, strict=True))["mala"] == "M & 1"


def test_latex_tables_have_labels_of_their_own(results):
    labels = re.findall(r"\\label\{(.*?)\}", results.export("latex"))
    assert len(set(labels)) == len(labels) == 10
    assert re.findall(r"\\label\{(.*?)\}", results.export("latex", "gradients")) == [
        "tab:gradients:first",
        "tab:gradients:second",
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "mela"], "no method mela. Did you mean mala"),
        (["--problem", "Frist"], "no problem Frist. Did you mean First"),
        (["--label", "mela", "M"], "no method mela"),
        (["--label", "mala", "mode"], "would both be called 'mode'"),
        (["--label", "mala", " "], "must be text"),
        (["--label", "mala", "--figures", "pdf"], "--label needs a method and its name"),
        (["--width", "column"], "need a file"),
        (["--figures", "pdf", "--width", "85"], "a length such as 85mm"),
        (["--figures", "pdf", "--figure", "level-mean"], "no figure level-mean to draw. Choose from error-seconds"),
        (["-o", "figure.eps"], "must end in"),
        (["-o", "nowhere/figure.pdf"], "its folder does not exist"),
    ],
)
def test_a_bad_choice_is_named(results, capsys, words, cause):
    assert command("report", results.folder, *words) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "cause"),
    [({"mela": "M"}, "Did you mean mala"), ({"mala": 1}, "must be text"), (["M"], "should be a table")],
)
def test_a_faulty_labels_table_is_refused_before_any_run(tmp_path, labels, cause):
    study = {"budgets": [9], "schemes": ["mala"], "labels": labels, "problems": [{"model": "logistic", "n": 3}]}
    with pytest.raises(langbench.InputError, match=f"`labels`: .*{cause}"):
        langbench.run(study, tmp_path / "out", workers=0)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_figure_and_its_tables_compile_into_a_two_column_paper(results, tmp_path):
    assert command("report", results.folder, *THREE, "--width", "column", "-o", tmp_path / "figure.pdf") == 0
    assert command("export", results.folder, *THREE, "-o", tmp_path / "tables.tex") == 0
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}\ref{tab:gradients:second}"
        r"\begin{figure}\includegraphics[width=\linewidth]{figure}\end{figure}\input{tables}\end{document}"
    )
    for _ in range(2):
        log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert log.returncode == 0, log.stdout
    assert not re.search(b"Overfull|undefined", log.stdout)
