"""Rows as the store gives them to the cost study, drawn from error laws that are known exactly."""

import numpy as np
import pandas as pd

BUDGETS = (1_000, 10_000, 100_000)


def reference(problem="toy", dataset=0, p=2, error=0.0, **changes):
    """A posterior of mean 1 in each coordinate, and total variance 1."""
    row = {
        "task": "reference",
        "reference_mean": [1.0] * p,
        "reference_variance": [1 / p] * p,
        "reference_mean_error": [error / p**0.5] * p,
        "reference_variance_error": [0.0] * p,
        "reference_method": "quadrature",
        "statistical_accuracy": 2.0,
        "data_hash": "a",
    }
    return [_shared(problem, dataset, p, 0) | row | changes]


def runs(
    method, rng, *, noise=1.0, power=0.5, bias=0.0, pace=1e-6, jitter=0.05, budgets=BUDGETS, replicates=32, **more
):
    """The MSE at budget N is exactly bias² + (noise N^-power)², and the median time is pace N."""
    problem, dataset, p = more.pop("problem", "toy"), more.pop("dataset", 0), more.pop("p", 2)
    scheme, _, estimator = method.partition(" + ")
    rows = []
    for budget in budgets:
        estimates = 1 + (bias + noise * budget**-power * rng.normal(size=(replicates, p))) / p**0.5
        times = pace * budget * np.exp(jitter * rng.normal(size=replicates))
        for replicate, (estimate, seconds) in enumerate(zip(estimates.tolist(), times.tolist(), strict=True)):
            row = {
                "task": "run",
                "method": method,
                "scheme": scheme,
                "estimator": estimator or "cesaro",
                "budget": budget,
                "target": "mean",
                "estimate": estimate,
                "total_variance": 1.0,
                "step": 0.1,
                "steps": budget,
                "burn_in_steps": 0,
                "gradients": budget,
                "seconds": seconds,
                "cpu_seconds": seconds,
                "queued_seconds": 0.0,
                "yardstick_seconds": 1e-5,
                "compiled": True,
                "levels": [],
            }
            rows.append(_shared(problem, dataset, p, replicate) | row | more)
    return rows


def frame(*groups):
    return pd.DataFrame([row for group in groups for row in group])


def table_of(findings, name):
    """The texts of a table's rows, by method, without the method's notes."""
    (found,) = [item for item in (*findings.verdict, *findings.ranking) if getattr(item, "name", "") == name]
    rows = [dict(zip(found.columns, map(str, row), strict=True)) for row in found.rows]
    return {row["Method"].split(" [")[0]: row for row in rows}


def _shared(problem, dataset, p, replicate):
    names = {"problem": problem, "model": "logistic", "prior": "flat", "n": 10, "p": p}
    machine = {"host": "node", "cpu": "chip", "threads": 1, "seconds": 0.1, "cpu_seconds": 0.1}
    return names | machine | {"dataset": dataset, "replicate": replicate, "status": "ok", "message": ""}
