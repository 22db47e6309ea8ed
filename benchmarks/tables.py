"""What reading levels and testing for separation cost, and the answers on public tables beside statsmodels.

python -m benchmarks.tables [levels] [separation] [public]
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import langbench
from benchmarks.common import best_of
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.plugin import InputError, build

RAW = Path(__file__).parent.parent.parent / "shared" / "data" / "raw"
# The file, the model, the response, the trials and the covariates.
PUBLIC = [
    ("Carseats.csv", "linear", "Sales", None, "CompPrice,Income,Advertising,Population,Price,ShelveLoc,Age,Urban,US"),
    ("usedcars.csv", "linear", "price", None, "year,model,mileage,color,transmission"),
    ("mesquite.dat", "linear", "weight", None, "group,diam1,diam2,total_height"),
    ("auto-mpg.data", "linear", "mpg", None, "horsepower,weight"),
    ("penguins_raw.csv", "linear", "Body Mass (g)", None, "Species,Island,Sex,Culmen Length (mm)"),
    ("Smarket.csv", "logistic", "Direction", None, "Lag1,Lag2,Volume"),
    ("Smarket.csv", "probit", "Direction", None, "Lag1,Lag2,Volume"),
    ("UCBadmit.csv", "logistic", "admit", "applications", "dept,applicant.gender"),
    ("bioassay.txt", "logistic", "y", "n", "x"),
    ("salamanders.csv", "poisson", "SALAMAN", None, "PCTCOVER"),
]


def _cpu_seconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def levels() -> None:
    """A million rows of five columns, of which two are digits in one file and words in the other."""
    rng, model = np.random.default_rng(0), build("model", "linear_regression")
    frame = pd.DataFrame(rng.standard_normal((1000, 3)).round(4), columns=["a", "b", "y"])
    for count in (3, 10):
        codes = rng.integers(count, size=(2, 1000))
        with tempfile.TemporaryDirectory() as folder:
            contenders = {}
            for kind, cells in ("numbers", codes), ("levels", np.char.add("variety", codes.astype(str))):
                head, _, body = frame.assign(g=cells[0], h=cells[1]).to_csv(index=False).partition("\n")
                (path := Path(folder, kind)).write_text(f"{head}\n{body * 1000}")
                read = partial(read_data, path, DataOptions(response="y", intercept=True), model)
                contenders[kind] = partial(_cpu_seconds, read)
            best = best_of(contenders, 3)
        print(f"{count} levels: {best['levels']:.2f} s, {best['levels'] / best['numbers']:.2f} times numbers alone")


def separation() -> None:
    """On 6000 rows by 1000 columns, from a weak signal to one that separates the data."""
    model, flat = build("model", "logistic_regression"), build("prior", "flat")

    def verdict(rows: np.ndarray) -> str:
        with suppress(InputError):
            model.check_data(rows, flat)
            return "proper"
        return "separated"

    for size in (0.03, 0.1, 0.2, 1.0):
        rows, began = model.simulate(np.random.default_rng(0), np.full(1000, size), 6000), time.process_time()
        print(f"coefficients of {size}: {verdict(rows)} in {time.process_time() - began:.1f} s")


def public() -> None:
    """pandas reads each table and statsmodels gives the likelihood, whose mean is found by importance sampling."""
    import statsmodels.api as sm
    from scipy.stats import multivariate_t

    for name, kind, response, trials, columns in PUBLIC:
        sep = r"\s+" if not name.endswith(".csv") else None
        frame = pd.read_csv(RAW / name, sep=sep, engine="c" if sep else "python", na_values="?")
        frame = frame[[*columns.split(","), *filter(None, [trials]), response]].dropna()
        design = pd.get_dummies(frame[columns.split(",")], drop_first=True, dtype=float, prefix_sep="[")
        design = design.rename(columns=lambda column: column + "]" * ("[" in column)).assign(intercept=1.0)
        y = frame[response] == "Up" if response == "Direction" else frame[response]
        y = np.column_stack([y, frame[trials] - y]) if trials else y.astype(float)
        model = "linear_regression(scale='fit')" if kind == "linear" else f"{kind}_regression"
        options = {"response": response, "trials": trials, "columns": columns, "intercept": True, "drop_missing": True}
        answer = langbench.reference(RAW / name, model, **options)
        if kind == "linear":
            fit = sm.OLS(y, design).fit()
            mean, sd = fit.params.to_numpy(), fit.bse.to_numpy() * np.sqrt(fit.df_resid / (fit.df_resid - 2))
        else:
            link = sm.families.links.Probit() if kind == "probit" else None
            glm = sm.GLM(y, design, sm.families.Poisson() if kind == "poisson" else sm.families.Binomial(link))
            fit = glm.fit()
            proposal = multivariate_t(fit.params, 1.5 * fit.cov_params(), df=4, seed=0)
            points = proposal.rvs(60_000)
            logs = np.array([glm.loglike(point) for point in points]) - proposal.logpdf(points)
            weights = np.exp(np.nan_to_num(logs - np.nanmax(logs), nan=-np.inf))
            mean = np.average(points, axis=0, weights=weights)
            sd = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
        order = [answer.names.index(column) for column in design]
        gaps = np.abs([answer.mean[order] - mean, np.sqrt(answer.variance[order]) - sd] / sd).max(axis=1)
        print(f"{name}, {model}: p = {len(order)}, means within {gaps[0]:.1g} sd and sds within {gaps[1]:.1g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for task in sys.argv[1:] or ["levels", "separation"]:
        {"levels": levels, "separation": separation, "public": public}[task]()
