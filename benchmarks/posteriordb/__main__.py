"""Hold `estimate` to posteriordb's reference draws. It needs the extras `stan` and `pymc`.

The data and references are not part of this project. Give the folder `posterior_database` of a clone of
stan-dev/posteriordb, or a folder with `data/NAME.json` and a `references.json` of each posterior's `names`, `mean` and
`mcse_mean`.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import langbench
from benchmarks.common import publish

MODELS = Path(__file__).with_name("models")
POSTERIORS = """
eight_schools-eight_schools_noncentered eight_schools-eight_schools_centered kidiq-kidscore_momiq
earnings-logearn_interaction mesquite-logmesquite kilpisjarvi_mod-kilpisjarvi sblrc-blr diamonds-diamonds arK-arK
arma-arma11 garch-garch11 gp_pois_regr-gp_regr gp_pois_regr-gp_pois_regr low_dim_gauss_mix-low_dim_gauss_mix
hmm_example-hmm_example hudson_lynx_hare-lotka_volterra
""".split()  # noqa: SIM905
MAY_DECLINE = ("eight_schools-eight_schools_centered", "hudson_lynx_hare-lotka_volterra")
SUFFIXES = {"stan": ".stan", "pymc": ".py"}
HEADER = ["Posterior", "In", "p", "Largest z", "Chains set aside", "Gradients"]
MOST_Z = 5


def locate(folder: Path, posterior: str) -> tuple[Path, dict]:
    """The posterior's data file, and its reference's `names`, `mean` and `mcse_mean`."""
    data = posterior.partition("-")[0]
    if (folder / "references.json").exists():
        return folder / "data" / f"{data}.json", json.loads((folder / "references.json").read_text())[posterior]
    name = json.loads((folder / "posteriors" / f"{posterior}.json").read_text())["reference_posterior_name"]
    means = folder / "reference_posteriors/summary_statistics/mean_value/mean_value" / f"{name}.json"
    reference = json.loads(means.read_text())
    return folder / "data/data" / f"{data}.json.zip", reference | {"mean": reference["mean_value"]}


def rows(options: argparse.Namespace, faults: list[str]) -> Iterator[list[str]]:
    for language in options.languages:
        for posterior in POSTERIORS:
            file = MODELS / (posterior.partition("-")[2] + SUFFIXES[language])
            if file.exists() and re.search(options.only, posterior):
                cells, passed = judge(f"{language}({str(file)!r})", posterior, options)
                faults += [] if passed else [f"{posterior} in {language}"]
                print(posterior, language, *cells, file=sys.stderr, flush=True)
                yield [f"`{file.stem}`", f"`{language}`", *cells]


def judge(density: str, posterior: str, options: argparse.Namespace) -> tuple[list[str], bool]:
    """A row's cells, and whether it passes. z is a gap between means over their combined standard error."""
    data, reference = locate(options.folder, posterior)
    settings = {"tolerance": options.tolerance, "seed": options.seed, "max_seconds": options.max_seconds}
    try:
        found = langbench.estimate(data, density=density, **settings)
    except langbench.NoAnswer as error:
        print(error, file=sys.stderr)
        return ["", "declined", "", ""], posterior in MAY_DECLINE
    shared = [found.names.index(name) for name in reference["names"]]
    error = np.hypot((found.high - found.low)[shared] / (2 * 1.96), reference["mcse_mean"])
    z = float(np.max(np.abs(found.mean[shared] - reference["mean"]) / error))
    aside = re.search(r"(\d+) set aside", found.method)
    cells = [str(found.p), f"{z:.1f}", aside[1] if aside else "0", f"{found.gradients:,.0f}"]
    return cells, z < MOST_Z


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.posteriordb", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression that the posterior's name must contain")
    parser.add_argument("--languages", nargs="+", choices=list(SUFFIXES), default=list(SUFFIXES))
    parser.add_argument("--tolerance", type=float, default=0.03)
    parser.add_argument("--max-seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options, faults = parser.parse_args(), []
    publish("posteriordb", HEADER, list(rows(options, faults)), options.write)
    sys.exit(f"These failed: {', '.join(faults)}" if faults else 0)


if __name__ == "__main__":
    main()
