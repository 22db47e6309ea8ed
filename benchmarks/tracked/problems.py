"""The posteriors and runs that every benchmark uses."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from langbench.plugin import Measurement, Posterior, measure
from langbench.registry import Registry

registry = cache(Registry.load)


def names(kind: str) -> list[str]:
    """An expression for each registered part of a kind."""
    found = [part.name for part in registry().parts if part.kind == kind]
    return [f"{name}(logistic)" if name == "tabulated" else name for name in found]


def require(expression: str) -> None:
    """Skip a benchmark, in the way that asv asks, if the commit under test lacks a part that the expression names."""
    for name in re.findall(r"(?:^|[(+] ?)([a-z]\w*)\b(?!=)", expression):
        if not registry().kinds_of(name):
            raise NotImplementedError(f"this commit has no {name}")


def simulated(model: str, n: int, p: int) -> Posterior:
    """Data drawn at theta = 0, under a standard Gaussian prior."""
    built = registry().one("model", model)
    data = built.simulate(np.random.default_rng(0), np.zeros(p), n)
    return Posterior(built, registry().one("prior", "gaussian"), data)


def skewed() -> Posterior:
    """Two observations and a long tail: the posterior on which bias shows most."""
    model, prior = registry().one("model", "skew_logistic(b=8)"), registry().one("prior", "gaussian(scale=3)")
    return Posterior(model, prior, np.array([[0.0], [0.5]]))


def credit(path: Path) -> Posterior:
    """Logistic regression on standardised covariates, with an intercept and a standard Gaussian prior."""
    from langbench.data.loading import read_data
    from langbench.data.options import DataOptions

    model = registry().one("model", "logistic_regression")
    data = read_data(path, DataOptions.of(standardize=True, intercept=True), model)
    return Posterior(model, registry().one("prior", "gaussian"), data.values)


def runner(method: str, posterior: Posterior) -> Callable[..., Measurement]:
    """(budget, seed) -> one run of a sampler, or of "scheme" or "scheme + estimator"."""
    name, _, estimator = method.partition(" + ")
    # A scheme comes first, since an installed plugin may have a sampler of the same name.
    kind = "scheme" if name.partition("(")[0] in names("scheme") else "sampler"
    part, folding = registry().one(kind, name), registry().one("estimator", estimator or "cesaro")

    def run(budget: float, seed: Any = 0) -> Measurement:
        return measure(part, posterior, budget=budget, rng=np.random.default_rng(seed), estimator=folding)

    return run
