"""Effective draws a second, beside nutpie and the other samplers. It needs nutpie, and the extras `pymc` and `stan`.

The effective draws of a run are 1 / b^2, where b^2 is the squared error against the truth over the posterior variance,
averaged over the values and the seeds. The warm-up is counted, and the contenders take turns.
"""

import argparse
import importlib.util
import pickle
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.common import best_of, one_core, publish
from benchmarks.peers.contenders import (
    METRICS,
    PROBLEMS,
    Contender,
    Problem,
    cmdstan_contender,
    nutpie_contenders,
    ours,
    problem,
)
from langbench.plugin import Array, Posterior, exact

PLAIN = "adapted(mams, metric='low_rank')"
BEST = f"{PLAIN} + control_variate(degree=2)"
BLACKJAX = "sampler:nuts(warmup=100, laplace=True)"
SHARED = PROBLEMS[:3]
"""The problems on which `nuts` also runs the PyMC model."""
LONG_DRAWS = 20_000
MOST_RATIO = 1000
"""A ratio counts as no more than this in a geometric mean: on a Gaussian the control variate is exact."""
EXACT = 1e12
"""A ratio past this is of an error that is only rounding."""


@dataclass
class Race:
    """For each contender, a row for each run: its mean squared error in variances, its gradients and its seconds."""

    label: str
    runs: dict[str, Array]
    gradient_ns: dict[str, float] = field(default_factory=dict)

    def speed(self, name: str) -> float:
        """Effective draws a second."""
        error, _, seconds = self.runs[name].mean(axis=0)
        return 1 / (error * seconds)

    def rate(self, name: str) -> float:
        """Gradients a second."""
        return self.runs[name][:, 1].sum() / self.runs[name][:, 2].sum()

    def ratio(self, name: str, peer: str) -> str:
        """Of speeds, with the factor by which two standard errors would change it."""
        errors = [self.runs[each][:, 0] for each in (name, peer)]
        spread = np.sqrt(sum(error.var(ddof=1) / error.mean() ** 2 / error.size for error in errors))
        ratio = self.speed(name) / self.speed(peer)
        return f"{_figure(ratio)} ×/ {np.exp(2 * spread):.1f}" if ratio < EXACT else "exact"

    def better_metric(self) -> str:
        return max(METRICS, key=lambda metric: self.speed(f"nutpie {metric}"))


def race(name: str, task: Problem, rounds: int) -> Race:
    """Each of ours gets the gradients that nutpie spends with its defaults, under the metric that it is set beside."""
    truth, peers = exact(task.built_in), nutpie_contenders(task)
    contenders: dict[str, Contender] = {}
    bridged = task.bridged("pymc") if name in SHARED else None
    for metric, peer in peers.items():
        budget = float(np.mean([peer(10**6 + k).gradients for k in range(task.runs)]))
        nuts = f"adapted(nuts, metric='{metric}')"
        contenders[f"nutpie {metric}"] = peer
        if bridged:
            contenders[f"pymc {metric}"] = ours(nuts, bridged, budget, task.variables)
            contenders[f"nuts {metric}"] = ours(nuts, task.built_in, budget)
        contenders[f"plain {metric}"] = ours(PLAIN, task.built_in, budget)
        contenders[f"best {metric}"] = ours(BEST, task.built_in, budget)
    if name == "credit" and importlib.util.find_spec("langbench_blackjax"):
        contenders["BlackJAX"] = ours(BLACKJAX, task.built_in, budget)
        contenders["laplace"] = ours("preconditioned(nuts)", task.built_in, budget)
    if cmdstan := cmdstan_contender(task):
        contenders["CmdStan"] = cmdstan
    runs: dict[str, list[list[float]]] = {key: [] for key in contenders}
    for seed in range(1, rounds * task.runs + 1):
        for key, contender in contenders.items():
            mean, gradients, seconds = contender(seed)
            runs[key].append([np.mean((mean - truth.mean) ** 2 / truth.variance), gradients, seconds])
    found = Race(task.label, {key: np.array(rows) for key, rows in runs.items()})
    if bridged:
        forms = {"built in": task.built_in, "stan": task.bridged("stan"), "pymc": bridged}
        found.gradient_ns = best_of({key: lambda form=form: _gradient_ns(form) for key, form in forms.items()}, 3)
    return found


def long_run_rows() -> Iterator[list[str]]:
    """Nanoseconds a gradient on eight schools, over a run that is long enough for its set-up not to count."""
    task = problem("schools", None)
    peer = nutpie_contenders(task, LONG_DRAWS)["diagonal"]
    budget = peer(0).gradients
    contenders = {"nutpie": peer, "`nuts`": ours("nuts", task.built_in, budget)}
    best = best_of({key: lambda run=run: (one := run(1)).seconds / one.gradients for key, run in contenders.items()}, 5)
    yield [f"{budget:,}", *(f"{value * 1e9:,.0f}" for value in best.values()), _figure(best["nutpie"] / best["`nuts`"])]


def _gradient_ns(posterior: Posterior) -> float:
    """From a compiled loop."""
    points = 0.1 * np.random.default_rng(0).standard_normal((2000, posterior.p))
    posterior.gradients(points[:1])
    began = time.process_time()
    posterior.gradients(points)
    return (time.process_time() - began) / len(points) * 1e9


def _figure(value: float) -> str:
    return "exact" if value > EXACT else f"{float(f'{value:.2g}'):,.10g}"


def same_model_rows(races: Mapping[str, Race]) -> Iterator[list[str]]:
    for found in (races[name] for name in SHARED if name in races):
        for metric in METRICS:
            peer, bridged, built_in = (f"{key} {metric}" for key in ("nutpie", "pymc", "nuts"))
            rates = [_figure(found.rate(key) / found.rate(peer)) for key in (bridged, built_in)]
            speeds = [_figure(found.speed(key)) for key in (peer, bridged)]
            yield [found.label, metric.replace("_", " "), *speeds, found.ratio(bridged, peer), *rates]


def best_method_rows(races: Mapping[str, Race]) -> Iterator[list[str]]:
    factors = []
    for found in races.values():
        metric = found.better_metric()
        peer, plain, best = (f"{key} {metric}" for key in ("nutpie", "plain", "best"))
        gradient = found.rate(plain) / found.rate(peer)
        without, whole = (found.speed(key) / found.speed(peer) for key in (plain, best))
        factors.append(
            [gradient, without / gradient, without, min(whole, MOST_RATIO) / without, min(whole, MOST_RATIO)]
        )
        estimator = "exact" if whole > EXACT else _figure(whole / without)
        cells = [_figure(gradient), _figure(without / gradient), found.ratio(plain, peer), estimator]
        yield [
            found.label,
            f"{_figure(found.speed(peer))} ({metric.replace('_', ' ')})",
            *cells,
            found.ratio(best, peer),
        ]
    yield ["Geometric mean", "", *map(_figure, np.exp(np.log(factors).mean(axis=0)))]


def other_peer_rows(races: Mapping[str, Race]) -> Iterator[list[str]]:
    for found in races.values():
        for peer, own in (("BlackJAX", "laplace"), ("CmdStan", "nuts diagonal")):
            if peer in found.runs:
                rate = _figure(found.rate(own) / found.rate(peer))
                yield [
                    found.label,
                    peer,
                    *(_figure(found.speed(key)) for key in (peer, own)),
                    found.ratio(own, peer),
                    rate,
                ]


def gradient_rows(races: Mapping[str, Race]) -> Iterator[list[str]]:
    for found in races.values():
        if found.gradient_ns:
            yield [found.label, *map(_figure, found.gradient_ns.values())]


TABLES = {
    "same model": (
        ["Problem", "Metric", "nutpie", "`nuts`", "Ratio", "Ratio of gradients a second", "The same, built in"],
        same_model_rows,
    ),
    "best method": (
        ["Problem", "nutpie's better mode", "Gradient", "Sampler", "Plain average", "Estimator", "In all"],
        best_method_rows,
    ),
    "other peers": (["Problem", "Peer", "Its NUTS", "`nuts`", "Ratio", "Ratio of gradients a second"], other_peer_rows),
    "gradients": (["Problem", "Built in", "`stan`", "`pymc`"], gradient_rows),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.speed", description=__doc__)
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--keep", type=Path, help="a file that gathers the problems of several calls")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    options = parser.parse_args()
    one_core()
    kept = pickle.loads(options.keep.read_bytes()) if options.keep and options.keep.exists() else {}
    for name in options.problems:
        kept[name] = vars(race(name, problem(name, options.credit), options.rounds))
        print(f"{name} is done", file=sys.stderr, flush=True)
        if options.keep:
            options.keep.write_bytes(pickle.dumps(kept))
    races = {name: Race(**kept[name]) for name in PROBLEMS if name in kept}
    for name, (header, rows) in TABLES.items():
        publish(name, header, rows(races), options.write)
    publish("long run", ["Gradients", "nutpie, ns", "`nuts`, ns", "Ratio"], long_run_rows(), options.write)


if __name__ == "__main__":
    main()
