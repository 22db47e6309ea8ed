"""How often our chains agree on generated Stan models, beside stanli's own.

    python -m benchmarks.warm_ups [COUNT] [SEED]

The models are regressions and hierarchical models whose parameters have wide bounds, which make steep walls at a start.
Four chains of 1,000 draws agree if every R-hat is under 1.05.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import stanli
from arviz_stats.base import array_stats

import langbench

MOST_R_HAT = 1.05
LIKELIHOODS = {
    "poisson": ("array[N] int y", "y ~ poisson_log(eta)"),
    "logit": ("array[N] int y", "y ~ binomial_logit(20, eta)"),
    "normal": ("vector[N] y", "y ~ normal(eta, sigma)"),
    "gamma": ("vector[N] y", "y ~ gamma(5, 5 * exp(-eta))"),
}
EFFECTS = {
    "none": ("", "", ""),
    "centred": ("vector[J] e; real<lower=0, upper=5> s;", " + e[group]", "e ~ normal(0, s);"),
    "scaled": ("vector[J] e; real<lower=0, upper=5> s;", " + s * e[group]", "e ~ std_normal();"),
}
PROGRAM = """
data {{ int N; int K; int J; real bound; matrix[N, K] X; array[N] int group; {response}; }}
parameters {{
  real<lower=-2 * bound, upper=2 * bound> a; vector<lower=-bound, upper=bound>[K] b;
  real<lower=0, upper=100> sigma; {effects}
}}
model {{ vector[N] eta = a + X * b{term}; {prior} {likelihood}; }}
"""


def generated(index: int, rng: np.random.Generator) -> tuple[str, str, dict[str, Any]]:
    """The name, the program and the data of one model."""
    family, effect = list(LIKELIHOODS)[index % 4], list(EFFECTS)[index % 3]
    n, k, groups, bound = 40, int(rng.integers(1, 4)), 8, float(rng.choice([5, 10, 30]))
    design, group = rng.standard_normal((n, k)) * rng.choice([0.3, 1, 3], k), np.arange(n) % groups
    eta = design @ (rng.normal(0, 0.4, k) / design.std(axis=0)) + rng.normal(0, 0.6 * (effect != "none"), groups)[group]
    y = {
        "poisson": rng.poisson(np.exp(3 + eta)),
        "logit": rng.binomial(20, 1 / (1 + np.exp(-eta))),
        "normal": 4 + eta + rng.choice([0.01, 0.3]) * rng.standard_normal(n),
        "gamma": rng.gamma(5, np.exp(eta) / 5),
    }[family]
    (response, likelihood), (effects, term, prior) = LIKELIHOODS[family], EFFECTS[effect]
    program = PROGRAM.format(response=response, effects=effects, term=term, prior=prior, likelihood=likelihood)
    data = {"N": n, "K": k, "J": groups, "bound": bound, "X": design, "group": group + 1, "y": y}
    return f"{family}, {effect}, bound {bound:g}", program, data


def ours(file: Path, data: dict[str, Any], seed: int) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(langbench.draws(data, density=f"stan({str(file)!r})", seed=seed).summary["r_hat"].max())
    except langbench.NoAnswer:
        return np.inf


def theirs(file: Path, data: dict[str, Any], seed: int) -> float:
    fit = stanli.Model(stan_file=str(file), data=data).sample(seed=seed + 1, refresh=0, parallel_chains=1)
    r_hat = array_stats.rhat(np.asarray(fit.draws()).transpose(2, 0, 1))
    return float(np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf).max())


def main(count: int = 36, seed: int = 0) -> None:
    rng, agreed = np.random.default_rng(seed), np.zeros(2, dtype=int)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            name, program, data = generated(index, rng)
            (file := Path(folder, f"model{index}.stan")).write_text(program)
            found = [sampler(file, data, seed + index) for sampler in (ours, theirs)]
            agreed += np.less(found, MOST_R_HAT)
            print(f"{name:32} R-hat {found[0]:.3f}, and {found[1]:.3f} for stanli", flush=True)
    print(f"Of {count}, our chains agree on {agreed[0]}, and stanli's on {agreed[1]}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
