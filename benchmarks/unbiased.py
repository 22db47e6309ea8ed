"""The claims of docs/unbiased.md: no bias, a cost free of the dimension, its price, orders, coverage and speed-up.

    python -m benchmarks.unbiased CLAIM... [--credit german_credit.csv] [--write]

Exits with 1 if a target is missed. Only `workers` times anything. The German credit data are not part of the project.
"""

import argparse
import importlib
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import langbench
from benchmarks.common import DOCS, publish
from benchmarks.tracked.problems import credit, registry, runner, simulated
from langbench.plugin import Posterior, Run, build, exact, measure, power_fit
from langbench.registry import Registry

Rows = Iterator[tuple[list[str], bool]]
"""Each row of a claim's table, and whether it meets its target."""

EXAMPLE = DOCS.parent / "plugins" / "langbench-example"
SKEW = (np.array([[0.0], [0.5]]), "skew_logistic(b=8)", "gaussian(scale=3)")
DIMENSIONS = (10, 100, 1000, 10_000)
PUBLISHED = {4: (4.16, 4.10, 4.20, 4.23), 100: (23.0, 22.9, 22.5, 23.2)}
"""UBUBU's gradients for an effective draw of the worst coordinate, from its authors' repository, UBUBU_JAX."""
PUBLISHED_BUDGET = 85_765
BAOAB_ORDER = {
    "kind": "order",
    "seed": 1,
    "replicates": 8,
    "schemes": ["baoab"],
    "steps": [0.3, 0.45, 0.6, 0.8],
    "budget": 2e7,
    "problems": [{"model": "skew_logistic(a=1, b=6)", "n": 1, "p": 32}],
}


def skew() -> Posterior:
    return Posterior(build("model", SKEW[1]), build("prior", SKEW[2]), SKEW[0])


def regression() -> Posterior:
    """Few rows and a weak prior, so that it is far from Gaussian."""
    model = build("model", "logistic_regression")
    data = model.simulate(np.random.default_rng(0), np.array([1.5, -1.0]), 20)
    return Posterior(model, build("prior", "gaussian(scale=3)"), data)


def skewed_product(p: int) -> Posterior:
    return Posterior(build("model", "skew_logistic(b=3)"), build("prior", "flat"), np.zeros((1, p)))


def bias(options: argparse.Namespace) -> Rows:
    """From a start 10 sd away, at each scheme's natural step. Each figure is the worst coordinate's."""
    if not registry().kinds_of("heun"):
        sys.path.append(str(EXAMPLE))
        langbench.register(importlib.import_module("langbench_example.heun").Heun)
    known = Registry.load()
    for title, posterior in (("skewed", skew()), ("logistic regression", regression())):
        truth = exact(posterior)
        sd = np.sqrt(truth.variance)
        for name in options.schemes:
            run = Run(posterior.metered(), np.random.default_rng(0), build("estimator", "cesaro"))
            scheme = f"{name}(step={known.one('scheme', name).tuned(run).natural_step(run):.2g})"
            budget, row, off = 2000 * known.one("scheme", name).cost(1), [title, f"`{scheme}`"], []
            for expression in (scheme, f"unbiased({scheme})"):
                method, rng = known.one("scheme", expression), np.random.default_rng(1)
                runs = [
                    measure(method, posterior, budget=budget, rng=rng, start=truth.mean + 10 * sd)
                    for _ in range(options.runs)
                ]
                done = [each for each in runs if each.status == "ok"]
                errors = (np.array([each.estimate for each in done]) - truth.mean) / sd
                z = np.abs(errors.mean(axis=0)) / errors.std(axis=0, ddof=1) * math.sqrt(len(done))
                off.append(z.max())
                row.append(f"{z.max():.1f} ({abs(errors.mean(axis=0))[z.argmax()]:.4f} sd)")
            cost = np.mean([each.gradients for each in done]) / budget
            yield [*row, f"{cost:.2f}", f"{len(runs) - len(done)}"], off[0] > 10 and off[1] < 4 and abs(cost - 1) < 0.1


def per_draw(method: str, posterior: Posterior, truth: Any, weights: np.ndarray, budget: float, errors: int) -> float:
    """Gradients for an effective draw, from about so many weighted squared errors of the first coordinates.

    The cost of `unbiased` is its expected one.
    """
    run, count = runner(method, posterior), weights.size
    runs = [run(budget, [seed, posterior.p]) for seed in range(math.ceil(errors / count))]
    squares = ((np.array([each.estimate for each in runs]) - truth.mean) ** 2 / truth.variance)[:, :count]
    return budget * float((squares * weights).mean())


def gaussian(options: argparse.Namespace) -> Rows:
    """The slowest tenth of the coordinates stands for the slowest one.

    A Langevin average's squared error is inversely as the precision, so each is scaled up by its own.
    """
    for condition in options.conditions:
        costs, title = [], f"condition {condition}"
        for p in DIMENSIONS:
            normal = Posterior(build("density", f"normal(p={p}, condition={condition}, spacing='linear')"))
            weights = np.linspace(1, condition, p)[: p // 10]
            costs.append(per_draw("unbiased(ubu)", normal, exact(normal), weights, PUBLISHED_BUDGET, options.errors))
        row, met = _growth("unbiased(ubu)", costs, 1.25 * np.array(PUBLISHED[condition]))
        yield [title, *row], met
        yield [title, "UBUBU, as published", *map(str, PUBLISHED[condition]), ""], True


def dimension(options: argparse.Namespace) -> Rows:
    """On a product of skewed laws, whose coordinates are all alike."""
    truth = exact(skewed_product(1))
    for method in ("unbiased(ubu)", "hmc", "mala"):
        costs = [per_draw(method, skewed_product(p), truth, np.ones(p), 2e4, options.errors) for p in DIMENSIONS]
        yield _growth(method, costs, math.inf)
    warm = "hmc(warmup=30000)"  # That is half of the budget, so half of the cost is the sampling's.
    costs = [per_draw(warm, skewed_product(p), truth, np.ones(p), 6e4, options.errors) / 2 for p in DIMENSIONS]
    yield ["`hmc`, warm-up left out", *_growth(warm, costs, math.inf)[0][1:]], True


def _growth(method: str, costs: list[float], most: Any) -> tuple[list[str], bool]:
    power = power_fit(DIMENSIONS, costs).value
    met = not method.startswith("unbiased") or bool(power < 0.05 and (np.array(costs) <= most).all())
    return [f"`{method}`", *(f"{cost:.3g}" for cost in costs), f"{power:z.2f}"], met


def accuracy(options: argparse.Namespace) -> Rows:
    """Gradients for an effective draw as the budget grows, where the mean has a bias to remove."""
    posterior, truth = skewed_product(100), exact(skewed_product(1))
    for method in ("euler", "multilevel(euler)", "ubu", "romberg(ubu)", "multilevel(ubu)", "unbiased(ubu)", "hmc"):
        budgets = ((2e3, 400), (1e5, 200), (1e6, 100))
        costs = [per_draw(method, posterior, truth, np.ones(100), *each) for each in budgets]
        yield [f"`{method}`", *(f"{cost:.3g}" for cost in costs)], True


def price(options: argparse.Namespace) -> Rows:
    """What 0.1% of the sd costs, from the spread of runs. That leaves out multilevel's bias, and so favours it."""
    posterior = credit(options.credit) if options.credit else simulated("logistic_regression", 1000, 25)
    budget, costs = 1e5, []
    for method in ("preconditioned(multilevel(ubu))", "preconditioned(unbiased(ubu))"):
        run = runner(method, posterior)
        runs = [run(budget, seed) for seed in range(8)]
        noise = np.var([each.estimate for each in runs], axis=0, ddof=1).sum()
        square = noise / np.mean([each.total_variance for each in runs])
        costs.append(budget * square / 1e-6)
        seconds = float(np.median([each.cpu_seconds / each.gradients for each in runs])) * costs[-1]
        yield [f"`{method}`", f"{square**0.5:.2%}", f"{costs[-1]:.2g}", f"{seconds:.0f}"], costs[-1] <= 2 * costs[0]


def order(options: argparse.Namespace) -> Rows:
    """The built-in study, and a longer one for BAOAB, whose bias is too small for it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.out or Path(temporary)
        short = langbench.run("order", folder / "order", workers=0).rates
        long = langbench.run(BAOAB_ORDER, folder / "baoab", workers=0).rates
    for fit in (*short[short.scheme != "baoab"].itertuples(), *long.itertuples()):
        row = [f"`{fit.scheme}`", f"{fit.order:.2f}", f"{fit.order_low:.2f} to {fit.order_high:.2f}", f"{fit.points}"]
        row[1:3] = row[1:3] if fit.points > 1 else ["not resolved", ""]
        yield row, abs(fit.order - (1 if fit.scheme == "euler" else 2)) <= 0.3


def coverage(options: argparse.Namespace) -> Rows:
    """Of the 95% intervals of `estimate` on the skewed posterior, at the default tolerance."""
    mean = exact(skew()).mean[0]
    found = [langbench.estimate(*SKEW, scheme="unbiased(ubu)", seed=seed) for seed in range(300)]
    covered = np.mean([each.low[0] <= mean <= each.high[0] for each in found])
    rmse = math.sqrt(np.mean([((each.mean[0] - mean) / each.sd[0]) ** 2 for each in found]))
    yield ["`unbiased(ubu)`", f"{len(found)}", f"{covered:.1%}", f"{rmse:.4f}"], bool(covered >= 0.92)


def workers(options: argparse.Namespace) -> Rows:
    """The whole call is timed, the start of the cluster included. Both counts do the same work, from one seed."""
    data = simulated("logistic_regression", 1000, 10).data
    arguments: dict[str, Any] = {"model": "logistic_regression", "prior": "gaussian", "scheme": "unbiased(ubu)"}
    langbench.estimate(data, tolerance=0.1, **arguments)
    import distributed  # noqa: F401  (so that neither count pays for it)

    times = []
    for count in (1, 2):
        began = time.perf_counter()
        found = langbench.estimate(data, tolerance=options.tolerance, workers=count, **arguments)
        times.append(time.perf_counter() - began)
        speed_up = times[0] / times[-1]
        yield (
            [f"{count}", f"{found.gradients:.3g}", f"{times[-1]:.1f}", f"{speed_up:.2f}"],
            count == 1 or speed_up >= 1.7,
        )


CLAIMS = {
    bias: ["Posterior", "Scheme", "Plain: standard errors off", "Unbiased", "Mean cost / budget", "Declined"],
    gaussian: ["Gaussian", "Method", *(f"p = {p:,}" for p in DIMENSIONS), "Power of p"],
    dimension: ["Method", *(f"p = {p:,}" for p in DIMENSIONS), "Power of p"],
    accuracy: ["Method", "Budget 2e3", "1e5", "1e6"],
    price: ["Method", "Error / sd at 1e5 gradients", "Gradients for 0.1%", "CPU seconds for 0.1%"],
    order: ["Scheme", "Order", "95% interval", "Steps resolved"],
    coverage: ["Scheme", "Seeds", "Covered", "RMSE / sd"],
    workers: ["Workers", "Gradients", "Seconds", "Speed-up"],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unbiased", description=__doc__)
    parser.add_argument("claims", nargs="+", choices=[claim.__name__ for claim in CLAIMS])
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--schemes", nargs="+", default=["euler", "ubu", "heun"], help="for bias")
    parser.add_argument("--runs", type=int, default=10_000, help="for bias")
    parser.add_argument("--errors", type=int, default=1000, help="for gaussian and dimension: errors in each figure")
    parser.add_argument("--conditions", type=int, nargs="+", choices=PUBLISHED, default=PUBLISHED, help="for gaussian")
    parser.add_argument("--tolerance", type=float, default=0.001, help="for workers")
    parser.add_argument("--out", type=Path, help="for order: keep its results in this folder")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/unbiased.md")
    options, missed = parser.parse_args(), False
    for name in options.claims:
        claim, rows = next(claim for claim in CLAIMS if claim.__name__ == name), []
        for row, met in claim(options):
            print(*row, "" if met else "MISSED", sep="  ", file=sys.stderr, flush=True)
            rows.append(row)
            missed |= not met
        publish(f"unbiased-{name}", CLAIMS[claim], rows, options.write)
    sys.exit(missed)


if __name__ == "__main__":
    main()
