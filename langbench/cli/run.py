"""langbench run"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from langbench.cli.options import Plugins, completing
from langbench.cli.report import show

PANEL = "Where to run"


def command(
    study: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="A study file, a built-in study such as quickstart, or a results folder to run again with its code.",
            autocompletion=completing("study file"),
        ),
    ],
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The results folder. Default: results/STUDY.")
    ] = None,
    plugin: Plugins = None,
    scheme: Annotated[
        list[str] | None,
        Option(
            "--scheme",
            metavar="S",
            help="A method to add to the study's own, whose stored runs are reused. May be repeated.",
            autocompletion=completing("scheme"),
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the number of runs and an estimate of the time; store nothing.")
    ] = False,
    workers: Annotated[
        int | None,
        Option(
            "--workers",
            metavar="N",
            help="Workers of a local Dask cluster. Default: one a core. 0 runs in this process, for debuggers.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler.", rich_help_panel=PANEL)
    ] = None,
    scheduler_file: Annotated[
        Path | None,
        Option("--scheduler-file", metavar="FILE", help="The file that a scheduler wrote.", rich_help_panel=PANEL),
    ] = None,
    cluster: Annotated[
        str | None,
        Option(
            "--cluster",
            metavar="SYSTEM",
            help="Start workers as jobs of slurm, pbs, sge or lsf, as Dask's configuration describes them.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            metavar="N",
            help="How many jobs --cluster keeps queued or running. Default: 1.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    wait: Annotated[
        float,
        Option("--wait", metavar="SECONDS", help="How long the cluster may have no worker.", rich_help_panel=PANEL),
    ] = 30,
) -> None:
    """Run what the results folder lacks of a study, print the verdict and write report.html."""
    from langbench.api.run import describe_run, run
    from langbench.cluster.connection import Cluster

    if dry_run:
        cluster_options = Cluster(workers, None, scheduler, scheduler_file, wait, cluster, jobs)
        print(describe_run(study, out, cluster_options, plugin or (), scheme or ()))
        return
    results = run(
        study,
        out,
        workers,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        plugins=plugin or (),
        wait=wait,
        cluster=cluster,
        jobs=jobs,
        schemes=scheme or (),
    )
    show(results)
    if results.failures:
        raise Exit(1)
