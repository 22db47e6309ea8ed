"""Parts by name, and the oracle posteriors, for the tests of the numerics."""

import json
from functools import cache

import numpy as np

from langbench.plugin import Posterior, measure
from langbench.registry import Registry
from support import FIXTURES

ORACLES = json.loads((FIXTURES / "oracles.json").read_text())
CASES = {case["name"]: case for case in ORACLES["cases"]}
registry = cache(Registry.load)


def part(kind, expression):
    return registry().one(kind, expression)


def oracle(name):
    case = CASES[name]
    model = registry().find("model", case["model"])(**case["model_params"])
    prior = registry().find("prior", case["prior"])(**case["prior_params"])
    return Posterior(model, prior, np.array(case["data"], dtype=float))


def posterior_of(model, prior, data):
    return Posterior(part("model", model), part("prior", prior), np.array(data, dtype=float))


def simulated(model, n, p, prior="gaussian", seed=0):
    return posterior_of(model, prior, part("model", model).exact.simulate(np.random.default_rng(seed), np.zeros(p), n))


def once(scheme, posterior, budget, seed=0, estimator="cesaro", **options):
    rng = np.random.default_rng(seed)
    return measure(
        part("scheme", scheme), posterior, budget=budget, rng=rng, estimator=part("estimator", estimator), **options
    )


def estimates(scheme, posterior, budget, replicates, **options):
    runs = [once(scheme, posterior, budget, seed=[seed, int(budget)], **options) for seed in range(replicates)]
    assert {run.status for run in runs} == {"ok"}, {run.message for run in runs}
    return np.array([run.estimate for run in runs])
