"""The results folder: what it holds, and what opening it may and may not do."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import langbench
from langbench.cli.app import main
from langbench.store.rows import to_json
from support import FIXTURES
from toy_studies import PROBLEM, TOY, toy, write_study


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def alter(folder, script):
    with closing(sqlite3.connect(folder / "results.sqlite")) as db:
        db.executescript(script)


@pytest.fixture
def folder(tmp_path):
    return langbench.run(toy(), tmp_path / "out", 0).folder


def test_a_folder_of_format_1_opens(tmp_path):
    """Never make this folder again: it stands for those that users have kept."""
    results = langbench.load(shutil.copytree(FIXTURES / "format1", tmp_path / "old"))
    with closing(sqlite3.connect(tmp_path / "old" / "results.sqlite")) as db:
        rows = [json.loads(text) for (text,) in db.execute("SELECT row FROM runs ORDER BY case_id, replicate")]
    mean, estimates = rows[0]["reference_mean"], [row["estimate"] for row in rows[1:5]]
    assert (results.kind, len(results.runs), results.provenance["seed"]) == ("cost", 24, "1")
    assert set(results.runs.status) == {"ok", "diverged"}
    point = results.summary.query("method == 'euler' and budget == 1000")
    assert point.rmse.item() == pytest.approx(np.sqrt(np.mean((np.array(estimates) - mean) ** 2)))
    assert "romberg(euler)" in results.verdict
    assert "romberg(euler)" in results.report().read_text(encoding="utf-8")


def test_numbers_keep_every_bit():
    values = np.array([0.1 + 0.2, 5e-324, -0.0, np.inf, np.nan])
    row = json.loads(to_json({"values": values, "count": np.int64(2**62), "single": np.float32(0.5)}))
    assert np.array(row["values"]).tobytes() == values.tobytes() and (row["count"], row["single"]) == (2**62, 0.5)


def test_a_column_of_mixed_values_keeps_them(folder):
    for replicate, value in enumerate(["1.5", '"text"', "null"]):
        alter(folder, f"""UPDATE runs SET row = '{{"mixed": {value}}}' WHERE replicate = {replicate}""")
    assert list(langbench.load(folder).rows.mixed) == [1.5, "text", None] * 2


def test_opening_results_runs_none_of_their_code(tmp_path):
    out, mark = tmp_path / "out", tmp_path / "imported"
    out.mkdir()
    (out / "toy.py").write_text(TOY.read_text() + f"Path({str(mark)!r}).touch()\n")
    study = write_study(out / "s.toml", toy(plugins=["toy.py"]))
    assert command("run", study, "--out", out, "--workers", 1) == 0
    mark.unlink()
    results = langbench.load(out)
    assert len(results.table("rows")) == 6
    with pytest.raises(langbench.InputError, match="kind 'toy', whose plugin is not loaded"):
        results.table("summary")
    assert not mark.exists()
    with closing(sqlite3.connect(out / "results.sqlite")) as db:
        assert not any("X'" in statement for statement in db.iterdump())
        (plugins,) = db.execute("SELECT plugins FROM sessions").fetchone()
    assert json.loads(plugins) == {"toy.py": {"toy.py": (out / "toy.py").read_text()}}
    assert command("report", out, "--plugin", out / "toy.py") == 0


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 2", "has format 2, and this langbench reads up to 1"),
        ("PRAGMA application_id = 0", "is not a langbench store"),
        ("ALTER TABLE runs RENAME TO old; CREATE VIEW runs AS SELECT * FROM old", "is not a langbench store"),
    ],
)
def test_a_foreign_store_is_refused_and_left_alone(folder, script, message):
    alter(folder, script)
    before = (folder / "results.sqlite").read_bytes()
    for attempt in (lambda: langbench.load(folder), lambda: langbench.run(toy(replicates=5), folder, 0)):
        with pytest.raises(langbench.InputError, match=message):
            attempt()
    assert (folder / "results.sqlite").read_bytes() == before


def test_what_is_not_a_store(folder, tmp_path):
    with pytest.raises(langbench.InputError, match="not a results folder"):
        langbench.load(tmp_path)
    with pytest.raises(langbench.InputError, match="it is a file"):
        langbench.run(toy(), folder / "report.html", 0)
    alter(folder, "UPDATE runs SET row = '{' WHERE replicate = 1")
    with pytest.raises(langbench.InputError, match="is damaged"):
        langbench.load(folder)
    (folder / "results.sqlite").write_text("some text " * 50)
    with pytest.raises(langbench.InputError, match="is damaged"):
        langbench.load(folder)
    (folder / "results.sqlite").write_text("")  # as a kill before the first commit leaves it
    assert len(langbench.run(toy(), folder, 0).rows) == 6


def test_bad_input_touches_nothing(folder, tmp_path, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    study = write_study(tmp_path / "s.toml", toy(problems=[PROBLEM | {"model": "noise(scal=2)"}]))
    capsys.readouterr()
    assert command("run", study, "--out", folder) == command("run", study, "--out", tmp_path / "new") == 2
    assert capsys.readouterr().err.count("error: ") == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before and not (tmp_path / "new").exists()


def test_a_dry_run_counts_and_estimates_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = write_study(tmp_path / "s.toml", toy(replicates=18_000, pause=0.3))
    assert command("run", study, "--dry-run", "--workers", 3) == 0
    count, estimate = capsys.readouterr().out.splitlines()
    assert count == "36,000 runs: 0 stored in results/s, 36,000 to do."
    assert float(estimate.split("about ")[1].split(" h on one core")[0]) >= 3 and "on 3 workers" in estimate
    assert not (tmp_path / "results").exists()
