"""Running a study."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langbench.cluster.connection import Cluster
from langbench.cluster.progress import duration
from langbench.cluster.runner import execute
from langbench.errors import InputError
from langbench.registry.files import plugin_paths
from langbench.store.rerun import plan_stored, results_folder
from langbench.store.writer import locked
from langbench.studies.plan import Plan, StudyLike, plan_study
from langbench.wording import note

if TYPE_CHECKING:
    from langbench.api.results import Results

PathLike = str | os.PathLike[str]
_MOST_REASONS = 8


def run(
    study: StudyLike,
    out: PathLike | None = None,
    workers: int | None = None,
    client: Any = None,
    *,
    scheduler: str | None = None,
    scheduler_file: PathLike | None = None,
    plugins: Iterable[PathLike] = (),
    wait: float = Cluster.wait,
    cluster: str | None = None,
    jobs: int | None = None,
    schemes: str | Iterable[str] = (),
) -> "Results":
    """Run what a results folder lacks of a study, and write its report.html.

    Give at most one of `workers`, `client`, `scheduler`, `scheduler_file` and `cluster`.

    Parameters
    ----------
    study
        A study file, the name of a built-in study, or a dict of a study file's keys. Or a results folder,
        whose study is run again into `out`: that runs the plugin and model files which the folder holds.
    out
        The results folder. The default is results/NAME.
    workers
        The size of a local Dask cluster. The default is one worker a core, and 0 runs in this process.
    client
        A `distributed.Client`, whose cluster may be adaptive. It is left open.
    scheduler
        The address of a running Dask scheduler.
    scheduler_file
        The file that a Dask scheduler wrote, or is about to write.
    plugins
        Plugin files to load, besides those that the study names.
    wait
        How many seconds the cluster may have no worker. The time that the jobs of `cluster` queue is not limited.
    cluster
        "slurm", "pbs", "sge" or "lsf": start workers as jobs of that system, as Dask's configuration describes them.
    jobs
        How many such jobs to keep queued or running. The default is one.
    schemes
        Methods to add to the study's own. Its stored runs are reused.

    Returns
    -------
    Results
        The study's runs and tables. A run that failed is a row with its cause.

    Raises
    ------
    InputError
        If the study, its data or an argument is wrong.
    Stopped
        If the cluster is lost or the disk is full. Calling again resumes the study.
    """
    from langbench.api.results import Results

    cluster_options = Cluster(workers, client, scheduler, scheduler_file, wait, cluster, jobs)
    plan, folder = _prepare(study, out, plugins, schemes)
    with locked(folder):
        execute(plan, folder, cluster_options)
        results = Results(folder, plan.registry)
        results.report()
    return results


def describe_run(
    study: StudyLike, out: PathLike | None, cluster: Cluster, plugins: Iterable[PathLike], schemes: Iterable[str] = ()
) -> str:
    """How many runs `run` would do, and roughly how long they would take. Writes nothing."""
    from langbench.cluster.forecast import forecast

    plan, folder = _prepare(study, out, plugins, schemes)
    ahead = forecast(plan, folder)
    text = f"{ahead.runs:,} runs: {ahead.runs - ahead.to_do:,} stored in {folder}, {ahead.to_do:,} to do."
    if ahead.to_do:
        text += f"\nEstimated time: about {duration(ahead.seconds)} on one core"
        if cluster.local and cluster.workers != 0 and (workers := min(cluster.local_workers(), ahead.to_do)) > 1:
            text += f", or {duration(ahead.seconds / workers)} on {workers} workers"
        text += ", plus start-up and compilation."
    if plan.rounds:
        text += "\nThat is the first round. The study sizes itself, so the later ones depend on its results."
    misfits = dict.fromkeys(job.case.misfit for job in plan.jobs if job.case.misfit)
    for reason in list(misfits)[:_MOST_REASONS]:
        note(f"will be skipped: {reason}")
    return text


def _prepare(
    study: StudyLike, out: PathLike | None, plugins: Iterable[PathLike], schemes: str | Iterable[str]
) -> tuple[Plan, Path]:
    files, added = plugin_paths(plugins), [schemes] if isinstance(schemes, str) else list(schemes)
    if (stored := results_folder(study, files)) is None:
        plan = plan_study(study, files, added)
    elif out is None:
        raise InputError(f"{stored} is a results folder. To run its study again, name a new folder with --out.")
    else:
        plan = plan_stored(stored, files, added)
    for line in plan.notes:
        note(line)
    return plan, Path("results", plan.stem) if out is None else Path(out).expanduser()
