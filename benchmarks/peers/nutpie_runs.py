"""nutpie's draws on one of the problems of `benchmarks.peers.nuts`. It needs PyMC and nutpie, and not langbench.

python nutpie_runs.py PROBLEM DATA.npy SEEDS OUT.npz
"""

import inspect
import sys
import time
from typing import Any

import numpy as np
import nutpie
import pyarrow as pa
import pymc as pm

DRAWS = 1000


def build(problem: str, data: np.ndarray) -> tuple[Any, list[str]]:
    """The model, and the variables that are judged."""
    with pm.Model() as model:
        if problem == "schools":
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=len(data)))
            pm.Normal("y", theta, data[:, 1], observed=data[:, 0])
            return model, ["theta", "mu", "tau"]
        if problem == "credit":
            x = pm.Normal("x", shape=data.shape[1] - 1)
            pm.Bernoulli("y", logit_p=data[:, :-1] @ x, observed=data[:, -1])
        else:
            x = pm.Flat("x", shape=len(data))
            pm.Potential("density", -x @ (data @ x) / 2)
    return model, ["x"]


def main() -> None:
    problem, data, seeds, out = sys.argv[1:]
    model, names = build(problem, np.load(data))
    compiled, found = nutpie.compile_pymc_model(model), {}
    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank = {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}
    for metric, options in (("diagonal", {}), ("low_rank", low_rank)):
        draws, costs = [], []
        for seed in range(1, int(seeds) + 1):
            began = time.process_time()
            raw = nutpie.sample(
                compiled,
                chains=1,
                cores=1,
                draws=DRAWS,
                seed=seed,
                progress_bar=False,
                return_raw_trace=True,
                **options,
            )
            seconds = time.process_time() - began
            values, statistics = (pa.record_batch(batches[0]) for batches in raw.get_arrow_trace())
            draws.append(np.column_stack([values[name].to_pylist()[-DRAWS:] for name in names]))
            costs.append([sum(statistics["n_steps"].to_pylist()), seconds])
        found |= {f"{metric}_draws": draws, f"{metric}_costs": costs}
    np.savez(out, **found)


if __name__ == "__main__":
    main()
