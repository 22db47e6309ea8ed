"""The claims of docs/unbiased.md: no bias, a cost free of the dimension, its price, orders, coverage and speed-up.

    python -m benchmarks.unbiased CLAIM... [--credit german_credit.csv] [--write]

Exits with 1 if a target is missed. Only `workers` times anything. The German credit data are not part of the project.
"""

import argparse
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

HEUN = DOCS.parent / "plugins" / "langbench-example" / "langbench_example" / "heun.py"
SKEW = (np.array([[0.0], [0.5]]), "skew_logistic(b=8)", "gaussian(scale=3)")
DIMENSIONS = (10, 100, 1000, 10_000)
PUBLISHED = {4: (4.16, 4.10, 4.20, 4.23), 100: (23.0, 22.9, 22.5, 23.2)}
"""UBUBU's gradients for an effective draw of the worst coordinate, from its authors' repository, UBUBU_JAX."""
PUBLISHED_BUDGET = 85_765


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
    known = registry() if registry().kinds_of("heun") else Registry.load([HEUN])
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


def dimension(options: argparse.Namespace) -> Rows:
    """On a Gaussian the slowest tenth of the coordinates stands for the slowest one.

    A Langevin average's error is inversely as the precision, so each is scaled up by its own. `hmc` whitens them.
    """
    for condition, published in PUBLISHED.items():
        for method in ("unbiased(ubu)", "hmc")[: 2 if condition == 4 else 1]:
            costs = []
            for p in DIMENSIONS:
                normal = Posterior(build("density", f"normal(p={p}, condition={condition}, spacing='linear')"))
                weights = np.linspace(1, condition, p)[: p // 10] if method != "hmc" else np.ones(p)
                costs.append(per_draw(method, normal, exact(normal), weights, PUBLISHED_BUDGET, options.errors))
            yield _growth(f"Gaussian, condition {condition}", method, costs, 1.25 * np.array(published))
        yield [f"Gaussian, condition {condition}", "UBUBU, as published", *map(str, published), ""], True
    truth = exact(skewed_product(1))
    for method in ("unbiased(ubu)", "ubu", "hmc"):
        costs = [
            per_draw(method, skewed_product(p), truth, np.ones(p), PUBLISHED_BUDGET, options.errors) for p in DIMENSIONS
        ]
        yield _growth("product of skewed laws", method, costs, math.inf)


def _growth(title: str, method: str, costs: list[float], most: Any) -> tuple[list[str], bool]:
    power = power_fit(DIMENSIONS, costs).value
    met = not method.startswith("unbiased") or bool(power < 0.05 and (np.array(costs) <= most).all())
    return [title, f"`{method}`", *(f"{cost:.3g}" for cost in costs), f"{power:z.2f}"], met


def accuracy(options: argparse.Namespace) -> Rows:
    """Gradients for an effective draw as the budget grows, where the mean has a bias to remove."""
    posterior, truth = skewed_product(100), exact(skewed_product(1))
    methods = ["euler", "romberg(euler)", "multilevel(euler)", "unbiased(euler)", "ubu", "romberg(ubu)"]
    for method in (*methods, "multilevel(ubu)", "unbiased(ubu)", "mala", "hmc"):
        budgets = ((1e3, 1000), (1e4, 1000), (1e5, 400), (1e6, 200))
        costs = [per_draw(method, posterior, truth, np.ones(100), *each) for each in budgets]
        yield [f"`{method}`", *(f"{cost:.3g}" for cost in costs)], True


def price(options: argparse.Namespace) -> Rows:
    """What an RMSE of 0.1% of the sd costs. Errors are taken about the mean of the unbiased runs, less its noise."""
    posterior = credit(options.credit) if options.credit else simulated("logistic_regression", 1000, 25)
    budget, replicates, methods = 2e6, 3, ("preconditioned(unbiased(ubu))", "preconditioned(multilevel(ubu))")
    total = exact(posterior).variance.sum()
    runs = {}
    for method in methods:
        run = runner(method, posterior)
        run(1e4)
        runs[method] = [run(budget, seed) for seed in range(replicates)]
    unbiased, other = (np.array([each.estimate for each in runs[method]]) for method in methods)
    noise = unbiased.var(axis=0, ddof=1).sum()
    gap = ((other - unbiased.mean(axis=0)) ** 2).sum(axis=1).mean() - noise / replicates
    squares = np.array([noise, gap]) / total
    costs = budget * squares / 1e-6
    for method, square, cost in zip(methods, squares, costs, strict=True):
        seconds = sum(each.cpu_seconds for each in runs[method]) / sum(each.gradients for each in runs[method]) * cost
        yield [f"`{method}`", f"{square**0.5:.3%}", f"{cost:.2g}", f"{seconds:.0f}"], costs[0] <= 2 * costs[1]


def order(options: argparse.Namespace) -> Rows:
    """The built-in study."""
    with tempfile.TemporaryDirectory() as folder:
        rates = langbench.run("order", options.out or folder, workers=0).rates
    for fit in rates.itertuples():
        row = [f"`{fit.scheme}`", f"{fit.order:.2f}", f"{fit.order_low:.2f} to {fit.order_high:.2f}", f"{fit.points}"]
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
    dimension: ["Target", "Method", *(f"p = {p:,}" for p in DIMENSIONS), "Power of p"],
    accuracy: ["Method", "Budget 1e3", "1e4", "1e5", "1e6"],
    price: ["Method", "RMSE / sd at 2e6 gradients", "Gradients for 0.1%", "CPU seconds for 0.1%"],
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
    parser.add_argument("--errors", type=int, default=300, help="for dimension: squared errors behind each figure")
    parser.add_argument("--tolerance", type=float, default=0.001, help="for workers")
    parser.add_argument("--out", type=Path, help="for order: keep its results in this folder")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/unbiased.md")
    options, missed = parser.parse_args(), False
    for claim, header in CLAIMS.items():
        if claim.__name__ in options.claims:
            rows = []
            for row, met in claim(options):
                print(*row, "" if met else "MISSED", sep="  ", file=sys.stderr, flush=True)
                rows.append(row)
                missed |= not met
            publish(f"unbiased-{claim.__name__}", header, rows, options.write)
    sys.exit(missed)


if __name__ == "__main__":
    main()
