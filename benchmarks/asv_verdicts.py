"""Whether `asv continuous` judges planted commits rightly: python -m benchmarks.asv_verdicts [own] [package]

It needs asv, virtualenv, git, a package index and `asv machine --yes`, and works on copies of this checkout's HEAD.
It exits with 1 if a verdict is wrong.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import langbench

ROOT = Path(__file__).parent.parent
_ROW = re.compile(r"^\|([^|]*)\|([^|]*)\|([^|]*)\|[^|]*\| *(\w+\.\w+\.\w+.*?) *\|$", re.MULTILINE)
_STEP = "        posterior.gradient(x, g)"
_STEP_TWICE = """        for _ in range(2):
            posterior.gradient(x, g)"""
wrong = []


def git(folder: Path, *arguments: str | Path) -> None:
    identity = ["-c", "user.name=asv", "-c", "user.email=asv@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder: Path, message: str) -> None:
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", message)


def continuous(folder: Path, *options: str) -> tuple[int, dict[str, list[str]]]:
    """The exit status over the last commit, and for each benchmark its mark and its results before and after."""
    command = [sys.executable, "-m", "asv", "continuous", "--factor", "1.5", "--interleave-rounds"]
    done = subprocess.run(
        [*command, "--no-only-changed", *options, "HEAD~1", "HEAD"], cwd=folder, capture_output=True, text=True
    )
    rows = list(_ROW.finditer(done.stdout))
    print("\n".join(row[0] for row in rows) or done.stdout + done.stderr, flush=True)
    return done.returncode, {row[4]: [cell.strip() for cell in row.groups()[:3]] for row in rows}


def judge(claim: str, holds: bool) -> None:
    print(f"{claim}: {'yes' if holds else 'NO'}\n", flush=True)
    if not holds:
        wrong.append(claim)


def own(scratch: Path) -> None:
    """A commit adds a scheme that sorts first, so that every other scheme's position would shift."""
    clone = scratch / "own"
    git(scratch, "clone", ROOT, clone)
    schemes, parts = clone / "plugins" / "langbench_standard" / "schemes", clone / "benchmarks" / "tracked" / "parts.py"
    (schemes / "added.py").write_text((schemes / "euler.py").read_text().replace('name = "euler"', 'name = "added"'))
    parts.write_text(parts.read_text().replace("SCHEMES = [", 'SCHEMES = ["added",'))
    commit(clone, "Add a scheme")
    status, rows = continuous(clone, "--bench", r"track_rmse\('(added|baoab|euler|mala)'\)")
    errors = {name.split("'")[1]: cells[1:] for name, cells in rows.items() if cells[2] != "n/a"}
    added = errors.pop("added", None)
    paired = len(errors) == 3 and all(before == after for before, after in errors.values())
    judge("Each scheme is compared with itself", status == 0 and paired and added == ["n/a", errors["euler"][1]])


def package(scratch: Path) -> None:
    with contextlib.chdir(scratch):
        folder = langbench.new("scheme", "mine", package=True).resolve()
    git(scratch, "clone", ROOT, "source")
    (folder / "requirements.txt").write_text(f"langbench @ {(scratch / 'source').as_uri()}\n")
    git(folder, "init")
    commit(folder, "Start")
    module = folder / "langbench_mine" / "__init__.py"
    original = module.read_text()
    slower = original.replace(_STEP, _STEP_TWICE).replace("return 1\n", "return 2\n")
    for claim, source, expected in [
        ("Nothing is flagged when nothing changed", original + "# A comment.\n", set()),
        ("A step with its gradient taken twice is flagged", slower, {"time_large"}),
        ("Noise that is 5% too large is flagged", original.replace("2 * h)", "2.2 * h)"), {"track_variance_error"}),
    ]:
        module.write_text(source)
        commit(folder, claim)
        status, rows = continuous(folder)
        flagged = {name.rpartition(".")[2] for name, cells in rows.items() if cells[0] == "+"}
        judge(claim, len(rows) == 4 and status == bool(expected) and flagged >= expected)
        git(folder, "reset", "--hard", "HEAD~1")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (own, package)}
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in sys.argv[1:] or checks:
            checks[chosen](Path(temporary))
    sys.exit(f"wrong: {'; '.join(wrong)}" if wrong else 0)
