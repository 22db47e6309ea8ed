"""A file is replaced only once it is whole, and a study survives a limit on virtual memory."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

import langbench
from langbench.cli.app import main
from langbench.data.writing import replacing, write_whole

QUICK = 'replicates = 2\nbudgets = [300]\nschemes = ["euler"]\n[[problems]]\nmodel = "logistic"\nn = 5\np = 1\n'


@contextmanager
def full_disk():
    """A write stops halfway."""

    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with mock.patch.object(Path, "write_bytes", write_half):
        yield


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writing")
    (folder / "quick.toml").write_text(QUICK)
    return langbench.run(folder / "quick.toml", folder / "out", workers=0)


@pytest.mark.filterwarnings("ignore:the chains disagree")
@pytest.mark.parametrize("name", ["page.html", "figure.svg", "draws.csv", "draws.parquet"])
def test_a_write_that_fails_leaves_the_old_file_and_names_it(name, results, tmp_path):
    (path := tmp_path / name).write_text("old")
    write = (
        langbench.draws(density="normal(p=1)", chains=1).save
        if name.startswith("draws")
        else lambda path: results.report(output=path)
    )
    with pytest.raises(OSError, match=f"cannot write {path}: .*The old file is unchanged"), full_disk():
        write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    write(path)
    assert path.stat().st_size > 100


def test_export_and_new_leave_no_part_of_a_file(results, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(SystemExit, match="1"), full_disk():
        main(["export", str(results.folder), "-o", "table.csv"])
    assert "cannot write table.csv" in capsys.readouterr().err
    with pytest.raises(langbench.InputError, match=r"cannot write mine\.py"), full_disk():
        langbench.new("scheme", "mine")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="it needs links and named pipes")
def test_links_permissions_and_pipes_stay_what_they_are(tmp_path):
    file, link, pipe = (tmp_path / name for name in ("f" * 250, "link", "pipe"))
    file.touch(0o600)
    link.symlink_to(file)
    write_whole(link, "new")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "new", 0o600)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_whole(pipe, "through")
        assert (reader.read(), pipe.is_fifo()) == ("through", True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_study_under_a_limit_on_memory_gives_its_verdict_and_its_page(tmp_path):
    def limited(*arguments):
        command = ["sh", "-c", 'ulimit -v 8000000; exec "$@"', "sh", sys.executable, "-m", "langbench", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    (tmp_path / "quick.toml").write_text(QUICK)
    study = limited("run", "quick.toml", "--out", "out", "--workers", "0")
    assert (study.returncode, "euler" in study.stdout, "has no figures" in study.stderr) == (0, True, True)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "ulimit -v" in page and "<table" in page and "<figure" not in page
    figure = limited("report", "out", "-o", "a.pdf")
    assert figure.returncode == 1 and "cannot draw the figures" in figure.stderr
