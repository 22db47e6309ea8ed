"""Measuring one run, in the process that does the work."""

import socket
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS now, so that the limit on threads reaches it)

from langbench.errors import CompileError, Diverged, InputError, Unfit
from langbench.kernels import clock
from langbench.kernels.compiler import compile_listeners
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.study import StudyKind
from langbench.registry.loading import explain
from langbench.store.provenance import cpu_name
from langbench.store.rows import STATUSES, Record, to_json
from langbench.studies.identity import data_stream, run_stream
from langbench.studies.plan import Job
from langbench.target.posterior import Posterior
from langbench.worker.stopping import TimedOut
from langbench.worker.threads import one_thread

_KEPT_VALUES = 20_000_000
_KEPT_DATASETS = 64
_LONGEST_MESSAGE = 4000


@dataclass
class _Dataset:
    """A data set and its posterior, each built on first use."""

    size: int
    data: Array | None = None
    posterior: Posterior | None = None


class Measurer:
    """Measures a study's runs one at a time, keeping the latest data sets and their posteriors."""

    def __init__(self, kind: type[StudyKind], seed: int, data: Mapping[str, Array], threads: int = 1) -> None:
        self._kind, self.seed, self.data = kind, seed, data
        self._machine = {"host": socket.gethostname(), "cpu": cpu_name(), "threads": threads}
        self._kept: dict[tuple[str, int], _Dataset] = {}
        self._streams: dict[tuple[str, int], np.random.Generator] = {}

    @contextmanager
    def ready(self, on_compile: Callable[[bool], None]) -> Iterator[None]:
        """Limit runs to one thread, and call `on_compile` with True as a compilation starts and False as it ends."""
        depth = 0

        def listen(starting: bool) -> None:
            nonlocal depth
            depth += 1 if starting else -1
            if depth == starting:
                on_compile(starting)

        compile_listeners.append(listen)
        try:
            with one_thread():
                yield
        finally:
            compile_listeners.remove(listen)

    def prepare(self, runs: Iterable[tuple[Job, int]]) -> None:
        """Seed the random streams of the coming runs together, which is several times faster than between runs."""
        self._streams = {(job.stream, replicate): run_stream(job.stream, replicate) for job, replicate in runs}

    def measure(self, job: Job, replicate: int) -> Record:
        """Do one run. Whatever goes wrong in it becomes the record's status and message."""
        rng = self._streams.pop((job.stream, replicate), None) or run_stream(job.stream, replicate)
        trial = _Trial(self, job, rng)
        began = clock.now()
        row = self._attempt(trial)
        wall, cpu, compiling = (b - a for a, b in zip(began, clock.now(), strict=True))
        seconds = wall - trial.load_seconds
        common = {
            "seconds": seconds,
            "cpu_seconds": cpu - trial.load_cpu_seconds,
            "load_seconds": trial.load_seconds,
            "compile_seconds": compiling,
            **self._machine,
        }
        status = row.pop("status", "ok")
        try:
            if status not in STATUSES:
                raise ValueError(f"the status must be one of {', '.join(STATUSES)}, not {status!r}")
            return Record(status, seconds, to_json(common | row))
        except (TypeError, ValueError, RecursionError) as error:
            return Record("failed", seconds, to_json(common | {"message": f"the row cannot be stored: {error}"}))

    def _attempt(self, trial: "_Trial") -> dict[str, Any]:
        try:
            return dict(self._kind.measure(trial))
        except Unfit as error:
            status, message = "skipped", str(error)
        except Diverged as error:
            status, message = "diverged", str(error)
        except (CompileError, InputError) as error:
            status, message = "failed", str(error)
        except (KeyboardInterrupt, TimedOut):
            raise
        except BaseException as error:  # A Rust library's panic is no Exception, and neither is sys.exit.
            trace = "".join(traceback.format_exception(error, limit=-8))
            return {
                "status": "failed",
                "message": explain(error)[:_LONGEST_MESSAGE],
                "traceback": trace[-_LONGEST_MESSAGE:],
            }
        return {"status": status, "message": message[:_LONGEST_MESSAGE]}

    def dataset(self, job: Job) -> _Dataset:
        """The cache entry for the case's data set. The least recently used entries are evicted."""
        key, kept = (job.problem, job.case.dataset), self._kept
        if (dataset := kept.pop(key, None)) is None:
            dataset = _Dataset(job.case.problem.n * job.case.problem.p)
            room = _KEPT_VALUES - dataset.size
            while kept and (len(kept) >= _KEPT_DATASETS or sum(other.size for other in kept.values()) > room):
                del kept[next(iter(kept))]
        kept[key] = dataset
        return dataset


class _Trial:
    def __init__(self, measurer: Measurer, job: Job, rng: np.random.Generator) -> None:
        self._measurer, self._job, self.case, self.rng = measurer, job, job.case, rng
        self.load_seconds = self.load_cpu_seconds = 0.0

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Record the time spent inside as loading, which the run's own seconds leave out."""
        wall, cpu, _ = clock.now()
        try:
            yield
        finally:
            now = clock.now()
            self.load_seconds += now[0] - wall
            self.load_cpu_seconds += now[1] - cpu

    @cached_property
    def data(self) -> Any:
        problem = self.case.problem
        if problem.data_digest is not None:
            return self._measurer.data[problem.data_digest]
        if not isinstance(problem.model, Model):
            return None
        dataset = self._measurer.dataset(self._job)
        if dataset.data is None:
            with self._loading():
                rng = data_stream(self._measurer.seed, problem, self.case.dataset)
                values = problem.model.exact.simulate(rng, np.array(problem.theta, dtype=float), problem.n)
                dataset.data = np.ascontiguousarray(values, dtype=float)
                dataset.data.flags.writeable = False
        return dataset.data

    @cached_property
    def posterior(self) -> Posterior:
        problem, data = self.case.problem, self.data
        dataset = self._measurer.dataset(self._job)
        if dataset.posterior is None:
            with self._loading():
                try:
                    if problem.data_digest is None and isinstance(problem.model, Model):
                        problem.model.check_data(data, problem.prior)
                except InputError as error:
                    raise Unfit(f"simulated data set {self.case.dataset}: {error}") from None
                dataset.posterior = Posterior(problem.model, problem.prior, data)
        return dataset.posterior
