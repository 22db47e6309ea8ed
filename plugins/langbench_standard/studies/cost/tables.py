"""From stored rows to the tables `runs`, `summary`, `rates`, `by_value`, `levels` and `progress`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.law.sketch import unpack
from langbench_standard.studies.cost.points import BY_VALUE, Point, summarise
from langbench_standard.studies.cost.progress import progress_table
from langbench_standard.studies.cost.references import references
from langbench_standard.studies.cost.scaling import scaling_table

if TYPE_CHECKING:
    import pandas as pd

NAMES = ["problem", "model", "prior", "n", "p", "method", "scheme", "estimator"]
RUNS = """dataset budget replicate status message estimate squared_error spread step steps burn_in_steps gradients
    seconds cpu_seconds host compile_seconds queued_seconds yardstick_seconds interpreted target statistic
    scale reference_error reference_method data_hash acceptance divergences warmup_gradients""".split()  # noqa: SIM905
MEASURED = """total_variance step gradients seconds cpu_seconds compile_seconds queued_seconds yardstick_seconds
    acceptance warmup_gradients""".split()  # noqa: SIM905
SUMMARISED = """dataset budget status message squared_error spread step gradients seconds scale reference_error
    statistical_accuracy trivial interpreted acceptance divergences truth variances judged
    variances_of_f reference_b2 outputs steady law quantiles judge gives_draws mean_is_mode""".split()  # noqa: SIM905
LEVELS = ["step", "steps", "weight", "mean", "variance", "cost", "gradients"]
POINT = [field.name for field in fields(Point)]
KEPT = {"draws": "values", "draw_weights": "weights", "divergent_draws": "divergent"}
"""The columns of `runs` that `keep_draws` adds, each with its stored key."""
TAKEN = frozenset([*NAMES, *RUNS, *POINT, *KEPT, "log_z_error", "log_z_rmse", "cpu", "label"])
"""The names that no method's extra may have."""
_BLOCK = 10_000


def tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    runs = judged_runs(rows)
    extras = extras_table(runs)
    summary, by_value = summary_tables(runs, extras)
    found = {
        "runs": runs[NAMES + RUNS].assign(**extras.to_dict("series"), **_kept_draws(runs)),
        "summary": summary,
        "by_value": by_value,
        "rates": rates_table(summary),
        "levels": levels_table(runs),
    }
    if (scaling := scaling_table(summary)) is not None:
        found["scaling"] = scaling
    if "checkpoints" in rows:
        found["progress"] = progress_table(runs, (at for _, at in sorted(_positions(runs).items())), NAMES)
    return found


def judged_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """The methods' runs, each joined to the reference of its data set. Without one, its errors are null."""
    wanted = dict.fromkeys(
        ["task", *NAMES, *RUNS, *MEASURED, "compiled", "levels", "plain_variance", "progress", "gives_draws"]
    )
    runs = rows.reindex(columns=[*wanted, *(key for key in ("extras", "draws", "quantiles", "judge") if key in rows)])
    is_run = (runs["task"] == "run").to_numpy()
    first = len(runs) - is_run.sum()
    runs = (runs.iloc[first:] if is_run[first:].all() else runs[is_run]).reset_index(drop=True)  # A slice is no copy.
    counts = dict.fromkeys(["steps", "burn_in_steps", "divergences"], "Int64")
    runs = runs.astype(dict.fromkeys(MEASURED, float) | counts | {"budget": int})
    statistic = "variance" if runs[["statistic", "target"]].eq("variance").any(axis=None) else "mean"
    truths = references(rows, statistic)
    runs = runs.drop(columns=truths.columns, errors="ignore").join(truths, on=["problem", "dataset"])

    ok, judged = (runs["status"] == "ok").to_numpy(), runs["judged"].to_numpy()
    # A large study's estimates are packed, and stay so unless a reference chooses among their entries.
    if runs["estimate"].dtype == object or runs["estimate"].isna().all() or runs["judged"].notna().any():
        runs["estimate"] = np.fromiter(
            map(_judged_part, _vectors(runs["estimate"].array), judged, ok), object, len(runs)
        )
    plain = map(_judged_part, _vectors(runs["plain_variance"].array), judged, ok)
    whole = runs["total_variance"].where(runs["judged"].isna())
    totals = (total if each is None else sum(each) for total, each in zip(whole, plain, strict=True))
    errors = map(_error, _vectors(runs["estimate"].array), runs["truth"].to_numpy())
    # On a Gaussian posterior the gradient is linear, and the control variate is exact from any state at all.
    gaussian = (runs["reference_method"] == "closed form") & runs["target"].isin(["mean", "variance"])
    return runs.assign(
        statistic=statistic,
        squared_error=np.fromiter((math.nan if error is None else error @ error for error in errors), float, len(runs)),
        spread=(np.fromiter(totals, float, len(runs)) / runs["posterior_variance"]).where(ok),
        interpreted=runs["compiled"].eq(False),
        # It is stored only where the spread would mislead: most methods give both or neither.
        gives_draws=np.where(runs["gives_draws"].isna(), runs["total_variance"].notna(), runs["gives_draws"].eq(True)),
        trivial=gaussian & runs["estimator"].astype("str").str.match(r"control_variate\b"),
    )


def _vectors(column: Any) -> Iterator[Any]:
    """The cells of a column of vectors. Only a block of them is unpacked at a time: each then takes 200 bytes."""
    for start in range(0, len(column), _BLOCK):
        yield from column[start : start + _BLOCK].to_numpy()


def _matrix(vectors: Iterable[Any], count: int) -> Any:
    """One row for each vector, which is NaN where the vector is None."""
    matrix = None
    for index, vector in enumerate(vectors):
        if vector is not None:
            matrix = np.full((count, len(vector)), math.nan) if matrix is None else matrix
            matrix[index] = vector
    return np.empty((count, 0)) if matrix is None else matrix


def _error(estimate: Any, truth: Any) -> Any:
    known = isinstance(estimate, np.ndarray | list) and isinstance(truth, np.ndarray)
    return np.subtract(estimate, truth) if known else None


def _judged_part(values: Any, judged: Any, ok: bool) -> Any:
    """The entries that the reference has, in its order; None unless the run gave any."""
    if not (ok and isinstance(values, np.ndarray | list)):
        return None
    return [values[int(k)] for k in judged] if isinstance(judged, np.ndarray | list) else values


def _spreads(plain: Any, variances: Any) -> Any:
    """The chains' variance over the posterior's, for each value; NaN for one that does not vary."""
    if plain is None or not isinstance(variances, np.ndarray):
        return None
    return np.asarray(plain) / np.where(variances > 0, variances, math.nan)


def extras_table(runs: pd.DataFrame) -> pd.DataFrame:
    """The methods' own numbers for each run, and the error of `log_z` where the density declares the truth."""
    import pandas as pd

    given = runs.reindex(columns=["extras"])["extras"].dropna()
    extras = pd.DataFrame(given.tolist(), index=given.index, dtype=float).reindex(runs.index)
    extras = extras.drop(columns=list(TAKEN), errors="ignore")
    if "log_z" in extras and runs["true_log_z"].notna().any():
        extras["log_z_error"] = extras["log_z"] - runs["true_log_z"]
    return extras


def _kept_draws(runs: pd.DataFrame) -> dict[str, Any]:
    """Rows are lists of arrays, since Parquet holds no array of two dimensions."""
    kept = [each if isinstance(each, dict) else {} for each in runs.get("draws", ())]
    return {
        column: np.fromiter((list(unpack(each[key])) if key in each else None for each in kept), object)
        for column, key in KEPT.items()
        if kept
    }


def summary_tables(runs: pd.DataFrame, extras: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables `summary` and `by_value`."""
    import pandas as pd

    absent = np.full(len(runs), None)
    columns = {key: runs[key].to_numpy() if key in runs else absent for key in SUMMARISED}
    columns["divergences"] = runs["divergences"].to_numpy(float, na_value=math.nan)
    columns |= {key: runs[key].array for key in ("estimate", "plain_variance")}
    groups = [at for _, at in sorted(_positions(runs).items())]
    found = [summarise(_with_matrices({key: values[at] for key, values in columns.items()})) for at in groups]
    shown = POINT if "judge" in runs else POINT[: POINT.index("judge")]
    numbers = pd.DataFrame([vars(point) for point, _ in found], columns=shown)
    summary = pd.concat([runs[NAMES].iloc[[at[0] for at in groups]].reset_index(drop=True), numbers], axis=1)
    for name, column in extras.items():
        summary[name] = [column.iloc[at].mean() for at in groups]
    if "log_z_error" in extras:
        summary["log_z_rmse"] = [(extras["log_z_error"].iloc[at] ** 2).mean() ** 0.5 for at in groups]
    labels = summary[[*NAMES, "budget"]].iloc[np.repeat(summary.index, [len(each["name"]) for _, each in found])]
    values = {key: np.concatenate([each[key] for _, each in found] or [np.empty(0)]) for key in BY_VALUE}
    return summary, labels.reset_index(drop=True).assign(**values)


def _with_matrices(point: dict[str, Any]) -> dict[str, Any]:
    """Add `error` and `spreads`, with a row for each of a point's runs. They last only for its summary."""
    ok = point["status"] == "ok"
    plain = map(_judged_part, _vectors(point["plain_variance"]), point["judged"], ok)
    return point | {
        "error": _matrix(map(_error, _vectors(point["estimate"]), point["truth"]), ok.size),
        "spreads": _matrix(map(_spreads, plain, point["variances"]), ok.size),
    }


def rates_table(summary: pd.DataFrame) -> pd.DataFrame:
    fits = [curve.exponent for along in curves(summary).values() for curve in along]
    return (
        summary[NAMES]
        .drop_duplicates(["problem", "method"], ignore_index=True)
        .assign(
            exponent=[fit.value for fit in fits],
            exponent_low=[fit.low for fit in fits],
            exponent_high=[fit.high for fit in fits],
        )
    )


def levels_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each level's figures, averaged over the `runs` that used it: a pilot may choose more levels in some runs."""
    import pandas as pd

    each = runs.loc[runs["status"] == "ok", "levels"].explode().dropna()
    numbers = pd.DataFrame(each.tolist(), index=each.index, columns=["level", *LEVELS], dtype=float)
    levels = numbers.astype({"level": int}).join(runs[[*NAMES, "budget"]])
    groups = levels.groupby([*NAMES, "budget", "level"], dropna=False, sort=False)
    return groups.agg(runs=("step", "size"), **{key: (key, "mean") for key in LEVELS}).reset_index()


def _positions(runs: pd.DataFrame) -> dict[Any, Any]:
    """The rows of each point, under keys that sort problems and methods as the study lists them, then by budget."""
    return dict(runs.groupby([runs["problem"].factorize()[0], runs["method"].factorize()[0], "budget"]).indices)
