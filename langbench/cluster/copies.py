"""Independent copies of one method's run, in this process or on a cluster."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from langbench.cluster.backlog import Backlog
from langbench.cluster.connection import MOST_LOCAL_WORKERS, Cluster
from langbench.errors import Diverged, OverBudget, Unfit
from langbench.harness.run import Run
from langbench.parts.base import nested
from langbench.parts.estimator import Estimator
from langbench.parts.method import Method
from langbench.parts.study import Case, Problem, StudyKind, Trial
from langbench.registry import Registry
from langbench.studies.identity import case_digest, run_stream
from langbench.studies.plan import Job, Plan
from langbench.target.posterior import Posterior
from langbench.worker.shipping import pack_study

if TYPE_CHECKING:
    from langbench.cluster.dispatch import Dispatcher

_DATA = "data"


@dataclass(frozen=True)
class Copy:
    """What one copy gave. `status` is that of a study's run."""

    status: str = "ok"
    message: str = ""
    estimate: Sequence[float] = ()
    gradients: float = 0.0
    over_budget: bool = False
    """It was skipped only because its budget was too small."""


class Copies:
    """Runs waves of copies, all of one method and estimator. A wave's results do not depend on where it runs.

    Parameters
    ----------
    posterior : Posterior
        Its meter is charged for every copy, and is consulted while they run, so that it may stop them.
    registry : Registry
    plugins : paths
        The files that the registry was loaded with.
    cluster : Cluster
        It is reached when the first wave is run. With `workers=0` the copies run in this process.
    """

    def __init__(self, posterior: Posterior, registry: Registry, plugins: Sequence[Path], cluster: Cluster) -> None:
        self._posterior, self._registry, self._plugins, self._cluster = posterior, registry, tuple(plugins), cluster
        self._stack = ExitStack()
        self._dispatcher: Dispatcher | None = None

    def wave(self, method: Method, estimator: Estimator, budget: float, count: int, seed: int) -> list[Copy]:
        """Run `count` copies at this budget each, and wait for them all. Those of a lost worker are run again.

        Raises
        ------
        Stopped
            If the cluster cannot be reached, or is lost.
        """
        posterior, data = self._posterior, self._posterior.data
        rows = len(data) if isinstance(data, np.ndarray) else 0
        digest = None if data is None else _DATA
        problem = Problem("", posterior.model, posterior.prior, rows, posterior.p, (), data_digest=digest)
        case = Case(
            "copy", problem, 0, {"method": method, "estimator": estimator}, {"budget": budget}, count, work=budget
        )
        stream = case_digest(seed, "", case)
        if self._cluster.workers != 0:
            return self._remote(Job(case, "", stream, stream))
        found = []
        for replicate in range(count):
            with posterior.meter.allowing(budget):
                found.append(_run_copy(posterior, case, run_stream(stream, replicate)))
        return found

    def close(self) -> None:
        """End whatever was started."""
        self._stack.close()

    def _remote(self, job: Job) -> list[Copy]:
        from langbench.cluster.dispatch import Dispatcher

        posterior, meter, backlog = self._posterior, self._posterior.meter, Backlog([job], {})
        parts = (posterior.model, posterior.prior, *job.case.parts.values())
        kind: Any = _CopyKind
        classes = tuple(dict.fromkeys(type(inner) for part in parts for inner in nested(part)))
        plan = Plan("", "", kind, 0, None, (job,), classes, {_DATA: posterior.data}, {}, self._plugins, self._registry)
        if self._dispatcher is None:
            study = pack_study(plan, in_place=self._cluster.local)
            pool = self._stack.enter_context(self._cluster.connect(MOST_LOCAL_WORKERS))
            self._dispatcher = self._stack.enter_context(closing(Dispatcher(pool, plan, study, backlog)))
        self._dispatcher.assign(plan, backlog)
        found = {}
        for results in self._dispatcher.results():
            for run, record in results:
                row = json.loads(record.row)
                copy = Copy(record.status, **{key: row[key] for key in vars(Copy()).keys() & row.keys()})
                found[run.replicate] = copy
                meter.charge(copy.gradients)
            with meter.uncapped():
                meter.require(0)
        return [found[replicate] for replicate in sorted(found)]


class _CopyKind(StudyKind):
    """To a worker a wave is a study with one case. Nothing is stored, so it needs only `measure`."""

    name: ClassVar[str] = "copy"

    @classmethod
    def measure(cls, trial: Trial) -> dict[str, Any]:
        return dict(vars(_run_copy(trial.posterior.metered(trial.case.settings["budget"]), trial.case, trial.rng)))


def _run_copy(posterior: Posterior, case: Case, rng: np.random.Generator) -> Copy:
    method: Any = case.parts["method"]
    estimator: Any = case.parts["estimator"]
    before = posterior.meter.spent
    try:
        mean = Run(posterior, rng, estimator).call(method).mean
    except (Unfit, Diverged) as error:
        status = "skipped" if isinstance(error, Unfit) else "diverged"
        return Copy(status, str(error), (), posterior.meter.spent - before, isinstance(error, OverBudget))
    return Copy(estimate=mean.tolist(), gradients=posterior.meter.spent - before)
