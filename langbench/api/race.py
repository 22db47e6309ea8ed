"""Which sampler suits a posterior."""

import os
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langbench.api.arguments import positive, thread_count, whole_seed
from langbench.api.posterior import DEFAULT_PRIOR, Start, Values, load_posterior
from langbench.api.results import Results
from langbench.cluster.connection import MOST_LOCAL_WORKERS, Cluster
from langbench.cluster.runner import execute
from langbench.kernels import clock
from langbench.parts.base import Part
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.registry.files import plugin_paths
from langbench.store.writer import locked
from langbench.studies.plan import plan_study
from langbench.wording import note

_RUNS_SHARE = 0.75
"""Of the time, for the runs that are planned. The rest is for judging the rounds, and for runs that take longer."""
_DEADLINE_SHARE = 0.9
"""Of the time, after which no run goes on. The rest is for the verdict."""
_TIMEOUT_SHARE = 1 / 3
"""Of the time, for any one run, so that a method that hangs does not take the others' turn."""
_LEAST_SECONDS_FOR_WORKERS = 30
"""A worker takes seconds to start, so a shorter race runs in this process."""
_SHOWN = """method seconds gradients divergences seconds_low seconds_high extrapolated exact tied usable
    note""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Race:
    """The outcome of a race.

    Parameters
    ----------
    best : str or None
        The expression of the method to use. It is None if no exact method passed its tests in time.
    command : str or None
        The `langbench draws` line that uses it. A word in capitals stands for what was given as a Python object.
    ranking : list of dict
        For each `method`, the `seconds` and `gradients` that a thousand effective draws cost, which are NaN if it
        dropped out, and its `divergences` in a run. Those that are `usable` come first, the fastest at their head.
    judged_by : {"law", "least ESS"}
        How the effective draws were counted.
    verdict : str
        The table and the advice, as the command prints them.
    results : Results
        The study behind it.
    """

    best: str | None
    command: str | None
    ranking: list[dict[str, Any]] = field(repr=False)
    judged_by: str
    verdict: str = field(repr=False)
    results: Results = field(repr=False)


def race(
    data: Any = None,
    model: str | Model | None = None,
    prior: str | Prior = DEFAULT_PRIOR,
    *,
    density: Any = None,
    schemes: str | Method | Iterable[str | Method] = (),
    max_seconds: float = 120,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    values: Values = None,
    start: Start = None,
    threads: int | None = None,
    plugins: Iterable[str | Path] = (),
    **options: Any,
) -> Race:
    """Find the exact sampler that is fastest to a thousand effective draws of a posterior, warm-up included.

    Parameters
    ----------
    data : path, array, DataFrame or dict
        A table for a model. A density takes a table, the fields of a JSON file, or nothing.
    model, prior : str or part
    density : str, Density or PyMC model, optional
        In place of `model` and `prior`.
    schemes : str or iterable of str
        Methods to add to the default field.
    max_seconds : float
        The most time to take, compilation apart. The race ends sooner once the leaders are separated.
    out : path, optional
        A results folder for the runs and their report. By default none is kept.
    seed : int
    values : str or list of str, optional
        Judge only these. `theta` stands for all its entries.
    start : path, list or dict, optional
        Coordinates, or parameters as in Stan's inits, or a JSON file of either. No other mode is then sought.
    threads : int, optional
        The most runs at once, by default one for each core. More end the same race sooner.
    plugins : paths of plugin files
    **options
        The data keys of a study file, such as `columns`.

    Returns
    -------
    Race

    Raises
    ------
    InputError
        For bad input.
    """
    began, seconds = clock.elapsed(), positive("max_seconds", max_seconds, 1e8)
    workers, files = min(thread_count(threads), MOST_LOCAL_WORKERS), plugin_paths(plugins)
    registry = Registry.load(files)
    loaded = load_posterior(registry, data, model, prior, density, options, values, start)
    problem = {"density": density} if model is None else {"model": model, "prior": prior}
    study = {
        "kind": registry.default_class("race").name,
        "seed": whole_seed(seed),
        "max_seconds": _RUNS_SHARE * seconds,
        "timeout": _TIMEOUT_SHARE * seconds,
        "start": loaded.start,
        "problems": [problem | {"data": data, "values": None if values is None else loaded.names} | options],
    }
    plan = plan_study(study, files, [schemes] if isinstance(schemes, str | Method) else list(schemes))
    for line in loaded.lines:
        note(line)
    cluster = Cluster(workers if workers > 1 and seconds >= _LEAST_SECONDS_FOR_WORKERS else 0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out).expanduser()
        stack.enter_context(locked(folder))
        execute(plan, folder, cluster, _DEADLINE_SHARE * seconds - (clock.elapsed() - began))
        results = Results(folder, plan.registry)
        if out is not None:
            results.report()
    given = {**problem, **options, "values": values, "start": start, "plugin": files}
    return _outcome(results, data, given | {"prior": None if prior == DEFAULT_PRIOR else prior})


def _outcome(results: Results, data: Any, options: Mapping[str, Any]) -> Race:
    rows = results.table("ranking").to_dict("records")
    best = command = None
    if rows and (winner := rows[0])["recommended"]:
        # The budget is one that was raced, since a warm-up's length follows from it.
        best, budget = winner["expression"], max(winner["budget"], round(float(f"{winner['gradients']:.2g}")))
        start = winner["chosen_start"] or options["start"]
        words = _words({**options, "start": start, "scheme": best, "budget": budget, "output": "draws.csv"})
        command = " ".join(["langbench draws", *[_word("data", data)] * (data is not None), *words])
    ranking = [{key: row[key] for key in _SHOWN} | {"method": row["expression"]} for row in rows]
    return Race(best, command, ranking, rows[0]["judged_by"] if rows else "", results.verdict, results)


def _words(options: Mapping[str, Any]) -> Iterable[str]:
    """The command line that gives these keyword arguments."""
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if key == "levels" and isinstance(value, Mapping):
            value = [f"{column}={','.join(map(str, levels))}" for column, levels in value.items()]
        elif key in ("columns", "categorical") and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if isinstance(value, bool):
            yield from [flag] * value
        elif value is not None:
            repeated = isinstance(value, list | tuple) and key != "start"
            yield from (f"{flag} {_word(key, each)}" for each in (value if repeated else [value]))


def _word(key: str, value: Any) -> str:
    if not isinstance(value, str | int | float | os.PathLike | Part):
        return key.upper()
    # An expression's own single quotes would be escaped past reading.
    text = str(value)
    return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)
