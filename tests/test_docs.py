"""Runs each page's `sh` and `python` blocks in order, in an empty folder, after writing its titled files."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


RUNNABLE = [page for page in PAGES if any(kind in ("sh", "python") for kind, _, _ in blocks(page))]
QUICK = {"README.md", "data.md", "estimate.md"}
NEEDS = {"libraries.md": ["walnutpie"], "languages.md": ["stanli", "pymc"]}


def case(page):
    missing = [name for name in NEEDS.get(page.name, []) if not importlib.util.find_spec(name)]
    marks = [pytest.mark.slow, pytest.mark.skipif(bool(missing), reason=f"an extra is not installed: {missing}")]
    return pytest.param(page, id=page.name, marks=[] if page.name in QUICK else marks)


@pytest.mark.parametrize("page", [case(page) for page in RUNNABLE])
def test_the_examples_run(page, tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for kind, title, text in blocks(page):
        if title:
            (tmp_path / title).write_text(text, encoding="utf-8")
        elif kind in ("sh", "python"):
            command = ["bash", "-eo", "pipefail", "-c", text] if kind == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
