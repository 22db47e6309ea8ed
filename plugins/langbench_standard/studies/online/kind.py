"""The study kind `online`: its cases, and their two measurements."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import (
    Array,
    Case,
    Diverged,
    Feed,
    Findings,
    Model,
    Posterior,
    Study,
    StudyKind,
    Trial,
    Unfit,
    exact,
)
from langbench_standard.studies.online.findings import findings
from langbench_standard.studies.online.tables import tables

if TYPE_CHECKING:
    import pandas as pd

_WINDOW = 4
"""Arrivals before each checkpoint that are answered one by one, to measure the cost of an answer."""


class OnlineStudy(StudyKind):
    """Tracking error of on-line methods, against the number of observations and against cost."""

    name = "online"
    needs_models = True

    methods: Annotated[tuple[str, ...], Field(min_length=1)] = ("taylor", "restart", "warm_euler")
    checkpoints: tuple[Annotated[int, Field(ge=1)], ...] = (30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)

    def cases(self, study: Study) -> Iterator[Case]:
        methods = [method for expression in self.methods for _, method in study.build("online", expression)]
        for problem in study.problems:
            settings = {"checkpoints": sorted({min(n, problem.n) for n in self.checkpoints} | {problem.n})}
            for dataset in range(problem.datasets):
                yield Case("reference", problem, dataset, settings=settings, work=1e5, first=True)
                for method in methods:
                    misfit = method.misfit(problem.model.exact, problem.prior)
                    if problem.model.kernels().values:
                        misfit = f"an on-line method follows coordinates, and {problem.model} has other values"
                    labels, parts = {"method": str(method)}, {"method": method}
                    yield Case("track", problem, dataset, parts, settings, study.replicates, labels, 1e4, misfit)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        problem = trial.case.problem
        assert isinstance(problem.model, Model)
        feed = Feed(problem.model, problem.prior, trial.data.shape[1], trial.rng)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=UserWarning):
            points = list((_references if trial.case.task == "reference" else _track)(trial, feed))
        if not points:
            raise Unfit(feed.improper)
        return {"points": points}

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        return tables(rows)

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        return findings(tables["summary"])


def _references(trial: Trial, feed: Feed) -> Iterator[dict[str, Any]]:
    for n in trial.case.settings["checkpoints"]:
        feed.append(trial.data[feed.n : n])
        if feed.check():
            truth = exact(Posterior(feed.model, feed.prior, trial.data[:n]))
            yield {"observations": n} | {key: getattr(truth, key).tolist() for key in ("mean", "variance", "error")}


def _track(trial: Trial, feed: Feed) -> Iterator[dict[str, Any]]:
    """An arrival's cost is its average over the last few, or since the last checkpoint if that is more."""
    method: Any = trial.case.parts["method"]
    answers = method.follow(feed)

    def meters() -> Array:
        return np.array([feed.n, feed.terms, feed.seconds])

    def per_arrival(since: Array) -> Array:
        spent = meters() - since
        return spent[1:] / spent[0]

    for n in trial.case.settings["checkpoints"]:
        stretch, mean = meters(), None
        for end in range(max(feed.n + 1, n - _WINDOW), n + 1):
            if end <= max(stretch[0] + 2, n - _WINDOW + 1):
                window = meters()
            feed.append(trial.data[feed.n : end])
            mean = np.array(next(answers)[0], dtype=float) if feed.check() else None
        if mean is not None:
            if not np.isfinite(mean).all():
                raise Diverged(f"the answer of {method} at row {n} is not finite")
            terms, seconds = np.maximum(per_arrival(window), per_arrival(stretch)).tolist()
            yield {"observations": n, "estimate": mean.tolist(), "terms": terms, "seconds": seconds}
