"""Workers from a batch system, through dask-jobqueue: jobs are submitted, replaced as they end, and cancelled."""

import copy
import importlib.util
import itertools
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langbench.cluster import canceller
from langbench.errors import InputError, Stopped
from langbench.wording import note

SYSTEMS = {
    "slurm": ("SLURMCluster", ["squeue", "--me", "--all", "--noheader", "--format=%i"]),
    "pbs": ("PBSCluster", ["qstat"]),
    "sge": ("SGECluster", ["qstat"]),
    "lsf": ("LSFCluster", ["bjobs"]),
}
"""For each batch system, dask-jobqueue's class, and a command whose lines begin with the ids of unfinished jobs."""
_EXTRA = 'Install the extra: pip install ".[cluster]" in a clone of langbench.'
_GIGABYTES_A_CORE = 2
_MOST_FAILED_STARTS = 3
_RESTART_SECONDS = 120
"""How long a job that is still listed may be without the workers that it had. Its nannies restart them sooner."""
_NOTE_SECONDS = 5
_COMMAND_SECONDS = 60
_NO_JOBS = re.compile(r"No (unfinished )?job found")


@dataclass
class _Job:
    id: str
    seen: float | None = None
    """When one of its workers was last connected."""


class JobQueue:
    """A scheduler in this process, and a thread that keeps a number of jobs submitted for it.

    dask-jobqueue writes and submits the job scripts, from Dask's configuration. Its own scaling is not used, because
    it replaces no job that reaches its wall time, and does not report a job that is rejected or fails to start.

    Parameters
    ----------
    system
        A key of `SYSTEMS`.
    jobs
        How many jobs to keep queued or running.
    tasks
        How many tasks there are, so that no job is submitted only to be idle.

    Raises
    ------
    InputError
        If dask-jobqueue or the batch system is missing, or the configuration is wrong.
    """

    def __init__(self, system: str, jobs: int, tasks: int) -> None:
        self._system = system
        self.cluster = _start_scheduler(system)
        self._wanted = min(jobs, math.ceil(tasks / self.cluster.new_spec["options"]["processes"]))
        self._jobs: dict[str, _Job] = {}
        self._names = map("job{}".format, itertools.count())
        self._failed_starts = 0
        self._failure: str | None = None
        self._status = self._shown = ""
        self._next_note = 0.0
        self._closing = threading.Event()
        self._canceller = subprocess.Popen(
            [sys.executable, "-I", canceller.__file__, *shlex.split(self.cluster.job_cls.cancel_command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Neither Ctrl-C nor a closed terminal reaches it.
        )
        self._thread = threading.Thread(target=self._supervise, daemon=True, name="langbench-jobs")
        self._thread.start()

    def check(self) -> None:
        """Print the state of the jobs if it has changed. Raises Stopped if none is left and no more can be had."""
        if self._failure and not self._jobs:
            raise Stopped(self._failure)
        if self._status != self._shown and time.monotonic() >= self._next_note:
            self._shown, self._next_note = self._status, time.monotonic() + _NOTE_SECONDS
            note(self._shown)

    def close(self) -> None:
        """Cancel every job. The caller closes `cluster`."""
        self._closing.set()
        try:
            self._thread.join(_COMMAND_SECONDS)  # A job that is being submitted has no id to cancel yet.
        finally:
            with suppress(subprocess.TimeoutExpired):
                self._canceller.communicate(timeout=_COMMAND_SECONDS)

    def _supervise(self) -> None:
        changed = listed = time.monotonic()
        try:
            while True:
                absent, now = self._without_workers(), time.monotonic()
                # The batch system is shared, so it is asked less often the longer nothing happens.
                if absent and now - listed > min(max((now - changed) / 4, 2), 30):
                    self._forget_ended(absent)
                    listed = now
                self._top_up()
                if (status := self._describe()) != self._status:
                    self._status, changed = status, now
                if self._closing.wait(1):
                    return
        except Exception as error:
            self._failure = f"The {self._system} jobs cannot be followed: {error!r}."
            self._jobs = {}

    def _without_workers(self) -> list[str]:
        async def connected() -> set[str]:
            return {str(name).partition("-")[0] for name in self.cluster.scheduler.aliases}

        present = self.cluster.sync(connected)
        for name in present & self._jobs.keys():
            if self._jobs[name].seen is None:
                self._failed_starts = 0
            self._jobs[name].seen = time.monotonic()
        return [name for name in self._jobs if name not in present]

    def _forget_ended(self, absent: list[str]) -> None:
        unfinished = self._unfinished()
        for name in absent:
            job = self._jobs[name]
            if job.seen is not None and time.monotonic() - job.seen > _RESTART_SECONDS:
                _output([*shlex.split(self.cluster.job_cls.cancel_command), job.id])
            elif unfinished is None or job.id in unfinished:
                continue
            elif job.seen is None:
                self._count_failure(
                    f"The {self._system} jobs end before their workers connect to {self.cluster.scheduler_address}. "
                    f"The log of job {job.id} should say why."
                )
            else:
                self._failed_starts = 0  # A job that has done its work leaves room under a limit on jobs.
            del self._jobs[name]
        self._tell_canceller()

    def _unfinished(self) -> set[str] | None:
        """The ids that the batch system lists, or None if it did not answer."""
        listing = _output(SYSTEMS[self._system][1])
        return None if listing is None else set(re.findall(r"^\s*(\d+)", listing, re.MULTILINE))

    def _top_up(self) -> None:
        if not self._failed_starts:
            self._failure = None
        while len(self._jobs) < self._wanted and not (self._failure or self._closing.is_set()):
            name = next(self._names)
            try:
                self._jobs[name] = _Job(self._submit(name))
            except (ValueError, OSError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                self._count_failure(f"{self._system} rejected a job: {cause}.")
                return
            self._tell_canceller()

    def _submit(self, name: str) -> str:
        """Submit a job and return its id. dask-jobqueue's own way would discard LSF's reason for a refusal."""
        spec, scheduler = self.cluster.new_spec, self.cluster.scheduler
        options = spec["options"] | {"security": _quoted_paths(spec["options"].get("security"))}
        job = spec["cls"](scheduler.contact_address or scheduler.address, name=name, **options)
        piped = getattr(job, "use_stdin", False)
        with job.job_file() as file:
            command = shlex.split(job.submit_command) + ([] if piped else [file])
            done = subprocess.run(command, input=job.job_script() if piped else "", capture_output=True, text=True)
        if done.returncode or not (receipt := re.search(job.job_id_regexp, done.stdout)):
            raise ValueError(done.stderr or done.stdout or f"`{command[0]}` gave no reason")
        return receipt["job_id"]

    def _count_failure(self, message: str) -> None:
        """Count a failed start. After a few in a row, no job is submitted until an earlier one connects or ends."""
        self._failed_starts += 1
        if self._failed_starts >= _MOST_FAILED_STARTS:
            self._failure = message

    def _tell_canceller(self) -> None:
        print(*(job.id for job in self._jobs.values()), file=self._canceller.stdin, flush=True)

    def _describe(self) -> str:
        if not self._jobs:
            return self._status
        waiting = sum(job.seen is None for job in self._jobs.values())
        text = f"{self._system} jobs: {len(self._jobs) - waiting} running, {waiting} waiting in the queue or starting."
        return f"{text} {self._failure}" if self._failure else text


def _quoted_paths(security: Any) -> Any:
    """dask-jobqueue pastes the paths of the keys into a shell script. One with `~` or `$` is left for that shell."""
    security = copy.copy(security)
    for key in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        if (path := getattr(security, key, None)) and os.path.isfile(path):
            setattr(security, key, shlex.quote(path))
    return security


def _output(command: list[str]) -> str | None:
    """What a command prints, or None if it fails. Some versions of `bjobs` fail merely because there is no job."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    return None if done.returncode and not _NO_JOBS.search(done.stdout + done.stderr) else done.stdout


def _start_scheduler(system: str) -> Any:
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError(f"a {system} cluster needs dask-jobqueue. {_EXTRA}") from None
    cluster_class = getattr(dask_jobqueue, SYSTEMS[system][0])
    submit = shlex.split(cluster_class.job_cls.submit_command)[0]
    if not shutil.which(submit):
        raise InputError(f"there is no `{submit}` on this machine. Run the command on a login node of the cluster.")
    try:
        return cluster_class(**_options(system), silence_logs=False)
    except (ValueError, TypeError, RuntimeError, OSError) as error:
        raise InputError(f"Dask's configuration of jobqueue.{system} does not work: {error}") from None


def _options(system: str) -> dict[str, Any]:
    """Fill in what Dask's configuration leaves unset: one thread a worker, no open HTTP port, and TLS."""
    import dask.config

    def configured(key: str) -> Any:
        return dask.config.get(f"jobqueue.{system}.{key}", None)

    cores = int(configured("cores") or 1)
    if system == "sge":  # The names of its resources differ from site to site, so none can be requested by default.
        directives = " ".join(configured("job-extra-directives") or ())
        if cores > 1 and "-pe " not in directives:
            advice = f'add a parallel environment to job-extra-directives, such as "-pe smp {cores}"'
            note(f"warning: `cores` reserves nothing on SGE, so workers may share a core and spoil timings: {advice}.")
        if configured("memory") and not configured("resource-spec") and "-l " not in directives:
            note('warning: `memory` reserves nothing on SGE: add a resource-spec, such as "m_mem_free=2G".')
    no_dashboard = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options = {
        "cores": cores,
        "processes": int(configured("processes") or cores),
        "memory": configured("memory") or f"{_GIGABYTES_A_CORE * cores}GB",
        "python": configured("python") or shlex.quote(sys.executable),
        "worker_extra_args": [*no_dashboard, *(configured("worker-extra-args") or ())],
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        | (configured("scheduler-options") or {}),
    }
    if dask.config.get("distributed.comm.require-encryption") or dask.config.get("distributed.comm.tls.ca-file"):
        return options | {"protocol": "tls://"}
    if importlib.util.find_spec("cryptography"):
        # dask-jobqueue writes a temporary key, which only this user can read, where the jobs will find it.
        return options | {"security": True, "shared_temp_directory": configured("shared-temp-directory") or os.getcwd()}
    note(f"warning: without TLS, anyone on the cluster's network can run code as you. {_EXTRA}")
    return options
