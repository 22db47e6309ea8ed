"""Hold `race` to an independent study, on 16 posteriors of posteriordb. It needs the extra `stan`.

`layout` makes a posteriordb of them in WORK, from our programs, the data in FOLDER, and reference draws that it
computes. `study` races them all there. `races` gives each to `langbench race`, with another seed and with no reference,
and runs the command that it prints. `tables` compares the two. Each part goes on from what WORK holds.
"""

import argparse
import contextlib
import io
import json
import math
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pandas as pd

import langbench
from benchmarks.common import publish
from benchmarks.grid import draw_grid
from benchmarks.posteriordb.__main__ import MODELS, POSTERIORS, locate
from langbench.cli.app import main as command_line
from langbench.data.documents import read_fields
from langbench.kernels import clock
from langbench.plugin import Table
from langbench_standard.studies.race.standings import ranking_table

STUDY = 'kind = "race"\nseed = 1\nreplicates = 16\nmax_seconds = 90\n\n[[problems]]\nposteriordb = "."\n'
BORROWED = {"eight_schools-eight_schools_centered": "eight_schools-eight_schools_noncentered"}
SAMPLER = "adapted(walnuts, metric='low_rank')"
THIN = {"eight_schools-eight_schools_noncentered": 6, "gp_pois_regr-gp_pois_regr": 16}
"""For the others, every second draw is nearly independent."""
HEADINGS = {
    "Fastest, in ms": "Fastest (ms)",
    "adapted(nuts, metric='low_rank')": "nuts low-rank",
    "nutpie(metric='low_rank')": "nutpie low-rank",
    "tempered(hmc)": "tempered",
}
MOST_RATIO, LEAST_WITHIN, MAX_SECONDS = 2, 14, 120


def write_zipped(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(path.stem, json.dumps(content))


def files(work: Path, posterior: str) -> tuple[Path, Path]:
    """Its data and its program."""
    data, _, model = posterior.partition("-")
    root = work / "posterior_database"
    return root / f"data/data/{data}.json.zip", root / f"models/stan/{model}.stan"


def layout(options: argparse.Namespace, posterior: str) -> None:
    root, (data, program) = options.work / "posterior_database", files(options.work, posterior)
    for folder in (program.parent, root / "posteriors"):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(MODELS / program.name, program)
    source, published = locate(options.folder, posterior)
    write_zipped(data, read_fields(source))
    reference = BORROWED.get(posterior, posterior)
    entry = {
        "data_name": posterior.partition("-")[0],
        "model_name": program.stem,
        "reference_posterior_name": reference,
    }
    (root / f"posteriors/{posterior}.json").write_text(json.dumps(entry))
    if (
        reference == posterior
        and not (path := root / f"reference_posteriors/draws/draws/{posterior}.json.zip").exists()
    ):
        found = langbench.draws(
            data, density=f"stan({str(program)!r})", scheme=SAMPLER, draws=2500, thin=THIN.get(posterior, 2), seed=2
        )
        chains = [chain[published["names"]].to_dict("list") for _, chain in found.frame.groupby("chain")]
        write_zipped(path, chains)
        own = found.summary.loc[published["names"]]
        z = (own["mean"] - published["mean"]) / (
            own["sd"] ** 2 / own["ess_bulk"] + pd.Series(published["mcse_mean"], own.index) ** 2
        ) ** 0.5
        print(f"{posterior}: least ESS {own[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}, |z| to {z.abs().max():.1f}")


def printed(arguments: list[str]) -> dict:
    """The JSON of a command. It runs in this process, whose clock leaves out its own compilation."""
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.suppress(SystemExit):
        command_line([*arguments, "--json"])
    return json.loads(out.getvalue())


def race(options: argparse.Namespace, posterior: str) -> None:
    if (path := options.work / "races" / f"{posterior}.json").exists():
        return
    (data, program), began = files(options.work, posterior), clock.elapsed()
    found = printed(["race", str(data), "--density", f"stan({str(program)!r})"])
    found["seconds"] = clock.elapsed() - began
    if found["command"]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            found["doubts"] = printed(shlex.split(found["command"])[1:])["doubts"]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(found))


def by_least_ess(summary: pd.DataFrame) -> pd.DataFrame:
    """The study's ranking by each run's own ESS, where the races went by the law."""
    ends = {f"effective_draws{end}": summary[f"least_ess{end}"] for end in ("", "_low", "_high")}
    return ranking_table(summary.assign(**ends)).set_index(["problem", "expression"])


def draw(grid: Table) -> None:
    """The page's grid, with each posterior under the name of its model."""
    cells = [
        (str(problem).partition("-")[2], HEADINGS.get(column, column), cell)
        for problem, *row in grid.rows
        for column, cell in zip(grid.columns[1:], row, strict=True)
    ]
    draw_grid("race", grid.title, grid.caption, cells)


def tables(options: argparse.Namespace) -> None:
    study = langbench.load(options.work / "study")
    if options.write:
        draw(next(item for item in study.findings.verdict if isinstance(item, Table)))
    ranking, rows, within, faults = by_least_ess(study.summary), [], 0, []
    for path in sorted((options.work / "races").glob("*.json")):
        found, own = json.loads(path.read_text()), ranking.loc[path.stem]
        exact = own.loc[own["exact"], "seconds"].dropna()
        ratio = own["seconds"].get(found["best"], math.nan) / exact.min()
        within += ratio <= MOST_RATIO
        faults += [path.stem] * (found.get("doubts") != [] or found["seconds"] > MAX_SECONDS)
        cells = [found["best"], found["judged_by"], f"{found['seconds']:.0f}", found.get("doubts"), f"{ratio:.2f}"]
        rows.append(list(map(str, [path.stem, *cells, exact.idxmin() if len(exact) else ""])))
    publish("race", ["Posterior", "Winner", "By", "Seconds", "Doubts", "Over the best", "The best"], rows, False)
    print(f"Within {MOST_RATIO} times the best: {within} of {len(rows)}. Too slow, or with doubts: {faults or 'none'}.")
    sys.exit(1 if faults or within < LEAST_WITHIN else 0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("part", choices=["layout", "study", "races", "tables"])
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--folder", type=Path, help="for `layout`: as for benchmarks.posteriordb")
    parser.add_argument("--only", default="", help="a regular expression that the posterior's name must contain")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--write", action="store_true", help="for `tables`: put the study's figure in the docs")
    options = parser.parse_args()
    if options.part == "study":
        (options.work / "study.toml").write_text(STUDY)
        print(langbench.run(options.work / "study.toml", options.work / "study", options.workers).verdict)
    elif options.part == "tables":
        tables(options)
    else:
        for posterior in filter(re.compile(options.only).search, POSTERIORS):
            {"layout": layout, "races": race}[options.part](options, posterior)


if __name__ == "__main__":
    main()
