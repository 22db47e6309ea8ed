"""Each rival's seconds inside langbench, over those of the same library alone; and walnuts beside walnutpie.

It needs PyMC, langbench-blackjax, and langbench-rivals with all its extras. The library runs one chain with its
defaults and 1,000 draws, and langbench then gives it as many gradients, on the same PyMC model or Stan program.
BlackJAX alone has the density in JAX, and inside langbench the built-in one.
"""

import argparse
import ctypes
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import one_core, publish
from benchmarks.peers.problems import DRAWS, PROGRAMS, compiled_by_nutpie, nutpie_alone, program_data
from benchmarks.peers.speed import figure, ratio, speeds
from benchmarks.tracked.problems import credit, simulated
from langbench.plugin import Posterior, build, measure

Alone = Callable[[int], tuple[float, float]]
"""From a seed to the seconds and the gradients of a run outside langbench."""

FUNNEL = {"problems": [{"density": "funnel(p=10)"}], "budgets": [3e5], "replicates": 192}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def bridged(posterior: Posterior, language: str) -> Posterior:
    file = PROGRAMS[posterior.model.name].with_suffix(".py" if language == "pymc" else ".stan")
    fields = {key: np.asarray(value).tolist() for key, value in program_data(posterior).items()}
    return Posterior(build("density", f"{language}({str(file)!r})"), None, fields)


def nutpie(posterior: Posterior) -> Alone:
    import pyarrow as pa

    def run(seed: int) -> tuple[float, float]:
        seconds, raw = timed(lambda: nutpie_alone(compiled_by_nutpie(posterior)[0], "diagonal", seed))
        return seconds, pa.record_batch(raw.get_arrow_trace()[1][0])["n_steps"].to_numpy().sum()

    return run


def walnutpie(posterior: Posterior) -> Alone:
    """On the C function that nutpie compiles from the PyMC model. It counts nothing, so a second run is counted."""
    from walnutpie import walnuts_pyfunc
    from walnutpie._ffi import logp_cfunc_type

    model = compiled_by_nutpie(posterior)[0]
    function, data = logp_cfunc_type(model.compiled_logp_func.address), ctypes.c_void_p(model.user_data.ctypes.data)
    lengths = {"min_warmup_iter": 1000, "min_sampling_iter": DRAWS, "max_sampling_iter": DRAWS}

    def run(seed: int) -> tuple[float, float]:
        calls = []
        counting = logp_cfunc_type(lambda *given: calls.append(1) or function(*given))
        options = {"num_params": posterior.p, "num_chains": 1, "seed": seed, "init_radius": 1.0, **lengths}
        walnuts_pyfunc((counting, data), **options)
        return timed(lambda: walnuts_pyfunc((function, data), **options))[0], len(calls)

    return run


def stan_nuts(posterior: Posterior) -> Alone:
    import stanli

    model = stanli.Model(stan_file=PROGRAMS[posterior.model.name].with_suffix(".stan"), data=program_data(posterior))

    def run(seed: int) -> tuple[float, float]:
        seconds, fit = timed(lambda: model.sample(chains=1, seed=seed, samples=DRAWS, save_warmup=True, refresh=0))
        return seconds, fit["n_leapfrog__"].sum()

    return run


def blackjax(posterior: Posterior) -> Alone:
    import blackjax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    data = program_data(posterior)

    def log_density(x: Any) -> Any:
        if "design" in data:
            return -jnp.logaddexp(0, (1 - 2 * data["y"]) * (data["design"] @ x)).sum() - x @ x / 2
        z, mu, tau = x[:8], x[8], jnp.exp(x[9])
        misses = (data["y"] - mu - tau * z) / data["sigma"]
        return -(z @ z + misses @ misses + mu**2 / 25) / 2 - jnp.log1p(tau**2 / 25) + x[9]

    @jax.jit
    def chain(key: Any) -> Any:
        first, second, third = jax.random.split(key, 3)
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, log_density, adaptation_info_fn=lambda _, info, __: info.num_integration_steps
        )
        (state, tuned), warm_up = adaptation.run(first, jax.random.normal(second, (posterior.p,)))

        def step(state: Any, key: Any) -> Any:
            state, info = blackjax.nuts(log_density, **tuned).step(key, state)
            return state, (state.position, info.num_integration_steps)

        _, (draws, counts) = jax.lax.scan(step, state, jax.random.split(third, DRAWS))
        return draws, warm_up.sum() + counts.sum()

    def run(seed: int) -> tuple[float, float]:
        key = jax.random.key(seed)
        seconds, (_, gradients) = timed(lambda: jax.block_until_ready(chain(key)))
        return seconds, int(gradients)

    return run


RIVALS = {
    "nutpie": (nutpie, "pymc"),
    "walnutpie": (walnutpie, "pymc"),
    "stan_nuts": (stan_nuts, "stan"),
    "nuts": (blackjax, None),
}


def rows(posteriors: list[tuple[Posterior, int]], names: list[str]) -> Iterator[list[str]]:
    """The two take turns, and each keeps the least time for a gradient over its runs."""
    for name in names:
        (prepare, language), sampler, cells = RIVALS[name], build("sampler", name), []
        for posterior, rounds in posteriors:
            alone, inside = prepare(posterior), bridged(posterior, language) if language else posterior
            alone(0), measure(sampler, inside, budget=2000, rng=np.random.default_rng(0))
            times = []
            for seed in range(1, rounds + 1):
                seconds, gradients = alone(seed)
                found = measure(sampler, inside, budget=gradients, rng=np.random.default_rng(seed))
                times.append([seconds / gradients, found.seconds / found.gradients])
            outside, ours = np.min(times, axis=0)
            cells += [f"{figure(outside * 1e6)} µs", f"{ours / outside:.2f}"]
        yield [f"`{name}`" if language else "BlackJAX's `nuts`", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.fairness", description=__doc__)
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--funnel", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--write", action="store_true", help="put the table in docs/performance.md")
    given = parser.parse_args()
    threadpool_limits(1)
    if given.funnel:  # This comes first, so that walnutpie has a core for the thread that its warm-up keeps busy.
        with tempfile.TemporaryDirectory() as folder:
            found = speeds(FUNNEL | {"schemes": ["walnuts"], "samplers": ["walnutpie"]}, Path(folder), "seconds")
        print(found[["seconds", "law_b2_avg", "law_b2_max", "speed"]].to_string())
        print(f"walnuts / walnutpie on the funnel: {ratio(found.loc['walnuts'], found.loc['walnutpie'])}", flush=True)
    one_core()
    regression = credit(given.credit) if given.credit else simulated("logistic_regression", 1000, 25)
    posteriors = [(Posterior(build("density", "eight_schools")), 12), (regression, 2)]
    header = ["Rival", "Eight schools, alone", "Inside / alone", "Logistic regression, alone", "Inside / alone"]
    publish("fairness", header, rows(posteriors, given.rivals), given.write)


if __name__ == "__main__":
    main()
