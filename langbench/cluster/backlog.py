"""The runs still to do: in what order, how many to a batch, and how long they should take."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence

from langbench.store.database import Finished
from langbench.store.rows import Records, RunId
from langbench.studies.plan import Job

BATCH_SECONDS = 0.5
"""A batch's length on one or two threads. A Dask task costs about 10 ms, and a lost worker wastes one batch."""
_LONGEST_BATCH_SECONDS = 20.0
_BATCH_RUNS = 1000


def batch_seconds(slots: int) -> float:
    """How long a batch should take on a cluster of this many threads: about two then reach the client each second."""
    return min(BATCH_SECONDS * max(slots - 1, 1), _LONGEST_BATCH_SECONDS)


def guess_seconds(job: Job) -> float:
    """Guess how long a run takes, as if its model were compiled, before any like it has finished."""
    problem = job.case.problem
    return 1e-3 + job.case.work * (1e-7 + 1e-8 * problem.p + 1e-9 * problem.n * problem.p)


class RunTimes:
    """Predicts a run's seconds from the most similar runs that have finished."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._guesses = [guess_seconds(job) for job in jobs]
        totals: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._totals = [[totals[group] for group in _similarity_groups(job)] for job in jobs]

    def observe(self, job: int, seconds: float) -> None:
        for total in self._totals[job]:
            total[0] += seconds
            total[1] += self._guesses[job]

    def knows(self, job: int) -> bool:
        """Say whether a run of the same parts on the same problem has finished."""
        return bool(self._totals[job][1][1])

    def seconds(self, job: int) -> float:
        for seconds, guessed in self._totals[job]:
            if guessed:
                return self._guesses[job] * seconds / guessed
        return self._guesses[job]


def _similarity_groups(job: Job) -> list[Hashable]:
    """The groups of runs that a job belongs to, from the most alike to the least."""
    case = job.case
    parts = tuple(map(str, case.parts.values()))
    return [
        (case.task, job.problem, parts, case.work),
        (case.task, job.problem, parts),
        (case.task, job.problem),
        case.task,
    ]


class Backlog:
    """The queue of runs: references first, then long runs. At like lengths on one data set, methods take turns."""

    def __init__(self, jobs: Sequence[Job], finished: Finished) -> None:
        self.times = RunTimes(jobs)
        self.left: dict[int, int] = {}
        """For each job with runs to do, how many are not yet stored."""
        self.misfits: list[RunId] = []
        self._jobs, self._finished = jobs, finished
        for index, job in enumerate(jobs):
            stored = finished.get(job.key, {})
            if job.case.misfit is not None:
                self.misfits += [RunId(index, r) for r in range(job.case.replicates) if r not in stored]
            elif count := job.case.replicates - sum(r < job.case.replicates for r in stored):
                self.left[index] = count
            for seconds in filter(None, stored.values()):
                self.times.observe(index, seconds)
        self.waiting = sum(self.left.values())
        """How many runs have not been handed out."""
        self.unfinished = self.waiting
        """How many runs are waiting or under way."""
        self._returned: deque[RunId] = deque()
        self._isolated: deque[RunId] = deque()
        self._fresh = self._in_order(list(self.left))

    def take(self, slots: int) -> list[RunId]:
        """The next batch, for one of this many threads. Batches shrink at the end, so that all finish together."""
        if self._isolated:
            self.waiting -= 1
            return [self._isolated.popleft()]
        batch: list[RunId] = []
        seconds, longest = 0.0, batch_seconds(slots)
        # On a large cluster they shrink only to a quarter, or the last small batches would swamp the client.
        shortest = (longest - BATCH_SECONDS) / 4
        shrunk = math.ceil(self.waiting / (2 * slots))
        most = min(_BATCH_RUNS, self.waiting, math.ceil(self.unfinished / slots))
        while len(batch) < most:
            run = self._returned.popleft() if self._returned else next(self._fresh)
            seconds += self.times.seconds(run.job)
            limit = longest if len(batch) < shrunk else shortest if self.times.knows(run.job) else 0.0
            if batch and seconds > limit:
                self._returned.appendleft(run)
                break
            batch.append(run)
        self.waiting -= len(batch)
        return batch

    def batches(self, slots: int, most: int) -> int:
        """Roughly how many batches the waiting runs will make on this many threads, counting no further than `most`."""
        longest, share, total = batch_seconds(slots), self.waiting / max(self.unfinished, 1), 0.0
        for job, count in self.left.items():
            total += share * count * min(max(self.times.seconds(job) / longest, 1 / _BATCH_RUNS), 1)
            if total >= most:
                return most
        return math.ceil(total)

    def put_back(self, runs: Sequence[RunId], alone: bool = False) -> None:
        """Return runs to the queue. `alone` gives each a batch of its own, to find the one that kills workers."""
        (self._isolated if alone else self._returned).extendleft(reversed(runs))
        self.waiting += len(runs)

    def done(self, results: Records) -> None:
        """Count these runs as finished, and learn from their times."""
        self.unfinished -= len(results)
        for run, record in results:
            if record.status in ("ok", "diverged"):
                self.times.observe(run.job, record.seconds)
            self.left[run.job] -= 1
            if not self.left[run.job]:
                del self.left[run.job]

    def seconds_left(self) -> float:
        """Predict the seconds that the remaining runs take on one core."""
        return sum(count * self.times.seconds(job) for job, count in self.left.items())

    def _in_order(self, indices: Iterable[int]) -> Iterator[RunId]:
        groups: dict[tuple[bool, int, str, int], list[int]] = defaultdict(list)
        for index in indices:
            job = self._jobs[index]
            groups[job.case.first, round(math.log2(guess_seconds(job))), job.problem, job.case.dataset].append(index)
        for key in sorted(groups, key=lambda key: (not key[0], -key[1])):
            group, replicate = groups[key], 0
            while group := [index for index in group if replicate < self._jobs[index].case.replicates]:
                # Rotated, so that no method is always the one that finds the caches cold.
                turn = replicate % len(group)
                for index in group[turn:] + group[:turn]:
                    if replicate not in self._finished.get(self._jobs[index].key, ()):
                        yield RunId(index, replicate)
                replicate += 1
