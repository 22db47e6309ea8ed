"""Nanoseconds for a step: Euler beside the peers, and the other schemes beside Euler."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import best_of
from benchmarks.tracked.problems import runner, simulated

SIZES = {
    "logistic": [(10, 2), (100, 10), (1000, 10), (1000, 100), (10000, 20)],
    "pseudo_huber": [(10, 2), (100, 10), (1000, 10), (1000, 100), (10000, 20)],
    "gaussian": [(10, 2), (1000, 10), (1000, 100)],
    "logistic_regression": [(1000, 25)],
}
TABULATED = [(1000, 10), (10000, 20)]
C_FORMS = {
    "logistic": ["logistic_pre", "logistic_pre4"],
    "pseudo_huber": ["huber", "huber_newton"],
    "gaussian": ["gaussian"],
    "logistic_regression": ["logreg"],
}
C_FLAGS = (
    "-O3 -march=native -mprefer-vector-width=512 -ffast-math -funroll-loops -fschedule-insns -fsched-pressure "
    "-fvariable-expansion-in-unroller"
)
STEP_HEADER = [
    "Model",
    "n, p",
    "langbench",
    "NumPy",
    "BlackJAX",
    "JAX scan",
    "C",
    "Best peer / langbench",
    "langbench / C",
]
SCHEMES = ["romberg", "multilevel", "leimkuhler_matthews", "baoab", "ubu", "randomized_midpoint", "mala"]
ROUNDS = 4


def build_c(folder: Path) -> Path:
    source, program = Path(__file__).with_name("limit.c"), folder / "limit"
    subprocess.run(["gcc", *C_FLAGS.split(), source, "-o", program, "-lm"], check=True)
    return program


def per_gradient(method: str, model: str, n: int, p: int, budget: float | None = None) -> Callable[[], float]:
    """Of a whole run, with its mode search, tuning and estimator."""
    run = runner(method, simulated(model, n, p))
    run(1000)
    budget = budget or max(1000, 0.04 * 5000 / run(5000).seconds)
    return lambda: (found := run(budget)).seconds * 1e9 / found.gradients


def step_rows(program: Path, models: list[str]) -> Iterator[list[str]]:
    from benchmarks.peers.arrays import timers

    for model in models:
        for n, p in SIZES[model]:
            forms = [model, "stored"] if model == "logistic" else [model]
            contenders = {(form, *key): timer for form in forms for key, timer in timers(form, n, p).items()}
            for form in C_FORMS[model]:
                command = [str(program), form, str(n), str(p)]
                contenders[model, "C", form] = lambda command=command: float(subprocess.check_output(command))
            contenders[model, "langbench"] = per_gradient("euler", model, n, p)
            if model == "logistic" and (n, p) in TABULATED:
                contenders["table", "langbench"] = per_gradient("euler", "tabulated(logistic)", n, p, 1e6)
            yield from _rows(model, f"{n}, {p}", best_of(contenders, ROUNDS))


def _rows(model: str, size: str, best: dict[tuple, float]) -> Iterator[list[str]]:
    def least(*prefix: object) -> float:
        return min(figure for key, figure in best.items() if key[: len(prefix)] == prefix)

    lines = [(f"`{model}`", model, model)]
    if model == "logistic":
        lines.append(("`logistic`, peers given exp(X)", model, "stored"))
    if ("table", "langbench") in best:
        lines.append(("`tabulated(logistic)`", "table", model))
    for label, ours, theirs in lines:
        own, c = least(ours, "langbench"), least(model, "C")
        peers = [least(theirs, library) for library in ("NumPy", "BlackJAX", "JAX")]
        cells = [f"{figure:,.0f}" for figure in (own, *peers, c)]
        if model == "logistic_regression":
            cells[2] += f" (one chain: {least(model, 'BlackJAX', 1):,.0f})"
        yield [label, size, *cells, f"{min(peers) / own:.1f}", f"{own / c:.2f}"]


def scheme_rows() -> Iterator[list[str]]:
    best = best_of({name: per_gradient(name, "logistic", 100, 10, 1e6) for name in ["euler", *SCHEMES]}, ROUNDS)
    for name, figure in best.items():
        yield [f"`{name}`", f"{figure:.0f}", f"{figure / best['euler']:.2f}"]
