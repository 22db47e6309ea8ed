"""Draws from a posterior, with the tests of their chains."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from langbench.api.arguments import positive, thread_count, whole_seed
from langbench.api.drawn import INDEX, Draws
from langbench.api.posterior import DEFAULT_PRIOR, Start, Values, load_posterior
from langbench.ensemble.diagnostics import LEAST_ESS, Diagnostics, diagnose, too_divergent
from langbench.ensemble.threads import Threads
from langbench.ensemble.values import NO_MEAN_TAIL, no_mean, not_finite, tail_indices
from langbench.errors import Diverged, InputError, NoAnswer, Unfit
from langbench.harness.calling import misfit
from langbench.harness.draws import ChainDraws, draw_chain, is_adjusted
from langbench.kernels import clock
from langbench.parts.base import Array, nested
from langbench.parts.density import Density
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.warmup.consistency import gradient_fault
from langbench.wording import shorten

_MOST_NUMBERS = 10**8
_LEAST_DRAWS = 4
"""The fewest draws in a chain for which R-hat and the effective sample size are defined."""
_STUCK_ACCEPTANCE = 0.01
_FUNNEL = "a funnel"
_DOMINANT_SHARE = 0.05
"""Where there is no mean, the farthest draw makes up more than this of the sum of squares, however many there are."""


def draws(
    data: Any = None,
    model: str | Model | None = None,
    prior: str | Prior = DEFAULT_PRIOR,
    *,
    density: Any = None,
    scheme: str | Method | None = None,
    chains: int = 4,
    draws: int = 1000,
    thin: int | None = None,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    progress: Callable[[str], None] | None = None,
    budget: float | None = None,
    values: Values = None,
    start: Start = None,
    threads: int | None = None,
    **options: Any,
) -> Draws:
    """Draw the named values from independent chains, each of which warms up by itself.

    Where the chains fail a test, the draws are still returned, with a warning and with the cause in `doubts`.

    Parameters
    ----------
    data : path, array, DataFrame or dict
        A table for a model. A density takes a table, the fields of a JSON file, or nothing.
    model, prior : str or part
    density : str, Density or PyMC model, optional
        In place of `model` and `prior`.
    scheme : str or part, optional
        Any method or sampler that gives draws. Weighted ones are resampled. The default is `nuts`.
    chains, draws : int
        How many chains, and how many draws from each.
    thin : int, optional
        The steps from one draw to the next. The default is 1 for a transition, and 100 for an integrator.
    seed : int
    plugins : paths of plugin files
    progress : callable, optional
        It is given lines of text; `print` will do.
    budget : float, optional
        The gradients for each chain, over which its draws are then spread evenly. A method that is not one chain gets
        200 for each draw by default, times `thin`.
    values : str or list of str, optional
        Report and test only these. `theta` stands for all its entries.
    start : path, list or dict, optional
        Coordinates, or parameters as in Stan's inits, or a JSON file of either. No other mode is then sought.
    threads : int, optional
        The most chains that run at once, by default one for each core. The answer does not depend on it.
    **options
        The data keys of a study file, such as `columns`.

    Returns
    -------
    Draws

    Raises
    ------
    NoAnswer
        If a chain leaves the finite numbers, every value is NaN, or the gradient is wrong and the scheme never rejects.
    InputError
        For bad input.
    """
    chains = _whole_number("chains", chains, 1, 1000)
    length = _whole_number("draws", draws, _LEAST_DRAWS, _MOST_NUMBERS)
    thin = None if thin is None else _whole_number("thin", thin, 1, 10**6)
    budget = None if budget is None else positive("the budget", budget, 1e15)
    streams, say = np.random.default_rng(whole_seed(seed)).spawn(chains), progress or (lambda _: None)
    registry, threads = Registry.load(plugins), thread_count(threads)
    method: Method = registry.default("transition") if scheme is None else _named_method(registry, scheme)
    with np.errstate(all="ignore"):
        loaded = load_posterior(registry, data, model, prior, density, options, values, start)
        posterior, names = loaded.posterior, loaded.names
        if reason := misfit(method, None, posterior.model, posterior.prior):
            raise InputError(reason)
        if taken := [name for name in names if name in INDEX]:
            raise InputError(f"the draws have a column `{taken[0]}` of their own. Give that value another name.")
        if (size := chains * length * max(len(names), posterior.p)) > _MOST_NUMBERS:
            advice = ". Choose some values with --values" * (len(names) > posterior.p)
            raise InputError(f"these draws would be {size:,} numbers, past the limit of {_MOST_NUMBERS:,}{advice}")
        if gradient_fault(posterior) and not is_adjusted(method):
            raise NoAnswer(f"there are no draws, because the gradient is wrong and {method} never rejects a step.")
        for line in loaded.lines:
            say(line)
        began, workers = clock.now()[0], Threads(posterior, min(threads, chains), [method])
        posteriors, one = workers.posteriors(chains), partial(draw_chain, method)
        each = zip(posteriors, streams, strict=True)
        tasks = [partial(one, own, rng, length, thin, budget, loaded.start) for own, rng in each]
        try:
            found = workers.run(tasks, posteriors, lambda k, chain: say(f"chain {k + 1}: {_described(chain)}"))
        except Diverged as error:
            raise NoAnswer(f"diverged: {error}") from None
        except Unfit as error:
            raise InputError(str(error)) from None
        result = _collect(found, names, method, registry, clock.now()[0] - began)
    if result.summary["median"].isna().all():
        raise NoAnswer(f"there are no draws to give: {'; '.join(result.doubts)}.")
    if isinstance(posterior.model, Density):
        dims, coords = posterior.model.dims_and_coords(posterior.data)
        result = replace(result, dims=dims, coords=coords)
    for doubt in result.doubts:
        warnings.warn(f"{doubt}.", stacklevel=2)
    return result


def _named_method(registry: Registry, scheme: str | Method) -> Any:
    """The scheme of this name, or else the sampler."""
    if isinstance(scheme, Method):
        return registry.one(scheme.kind, scheme)
    name = scheme.partition("(")[0].strip().lower()
    kinds = {part.kind for part in registry.parts if part.name.lower() == name}
    return registry.one("sampler" if "sampler" in kinds and "scheme" not in kinds else "scheme", scheme)


def _described(chain: ChainDraws) -> str:
    facts = [f"{chain.gradients:,.0f} gradients"]
    facts += [f"at step {chain.step:.3g}"] if chain.step else []
    facts += [f"acceptance {chain.acceptance:.2f}"] if chain.acceptance is not None else []
    facts += [f"{name} {number:.4g}" for name, number in chain.extras.items()]
    facts += [f"only {chain.distinct:,} draws, so some are repeated"] if chain.distinct < len(chain.values) else []
    return ", ".join(facts)


def _whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most or value % 1:
        raise InputError(f"`{name}` must be a whole number from {least} to {most:,}, not {shorten(repr(value))}")
    return round(float(value))


def _collect(chains: list[ChainDraws], names: list[str], method: Method, registry: Registry, seconds: float) -> Draws:
    values, diverging = np.array([chain.values for chain in chains]), np.array([chain.divergences for chain in chains])
    rows, tests = values.reshape(-1, len(names)), _diagnostics(values, names)
    index = pd.DataFrame(np.indices(diverging.shape).reshape(2, -1).T + 1, columns=list(INDEX))
    quantiles = dict(zip(("q5", "median", "q95"), np.quantile(rows, [0.05, 0.5, 0.95], axis=0), strict=True))
    columns = {"mean": rows.mean(axis=0), "sd": rows.std(axis=0, ddof=1)}
    columns = {key: np.where(np.isfinite(moment), moment, np.nan) for key, moment in columns.items()} | quantiles
    columns |= {"ess_bulk": tests.ess_bulk, "ess_tail": tests.ess_tail, "r_hat": tests.r_hat}
    doubts = [*_chain_doubts(chains, tests, method, registry), *_value_doubts(rows, names)]
    frame = pd.concat([index, pd.DataFrame(rows, columns=names)], axis=1)
    summary, gradients = pd.DataFrame(columns, index=names), sum(chain.gradients for chain in chains)
    shared = set.intersection(*(set(chain.statistics) for chain in chains))
    statistics = {name: np.array([chain.statistics[name] for chain in chains]) for name in sorted(shared)}
    return Draws(frame, summary, diverging, doubts, str(method), gradients, seconds, statistics)


def _chain_doubts(chains: list[ChainDraws], tests: Diagnostics, method: Method, registry: Registry) -> Iterator[str]:
    """Each test that the chains fail, with the schemes to try."""
    if all(not np.ptp(chain.values, axis=0).any() and (chain.acceptance or 0) < _STUCK_ACCEPTANCE for chain in chains):
        yield f"the chains did not move: {method} rejected every step"
    divergences, remedies = sum(int(chain.divergences.sum()) for chain in chains), _remedies(method, registry)
    if diverged := too_divergent(divergences, sum(chain.steps for chain in chains)):
        yield diverged + (f", or {remedies[_FUNNEL]}" if _FUNNEL in remedies else "")
    if objection := tests.objection():
        others = [] if diverged else [f"{option} for {purpose}" for purpose, option in remedies.items()]
        yield f"{objection}. Try {', or '.join(['more draws', *others])}"
    if not is_adjusted(method):
        yield f"{method} is not adjusted, so its draws carry a bias that these tests cannot see"


def _remedies(method: Method, registry: Registry) -> dict[str, str]:
    """For each usual cause of failure, the option to try, unless the method has that already."""
    low_rank = {"scheme": registry.default("transition"), "metric": "low_rank"}
    schemes = {
        _FUNNEL: registry.default("transition with local halving"),
        "separate modes": registry.default("method for separate modes"),
        "correlated values": registry.default("learner of a metric").model_copy(update=low_rank),
    }
    used = {type(part) for part in nested(method)}
    options = {cause: str(scheme) for cause, scheme in schemes.items() if type(scheme) not in used}
    return {cause: "--scheme " + (text if text.isidentifier() else f'"{text}"') for cause, text in options.items()}


def _value_doubts(rows: Array, names: list[str]) -> list[str]:
    undefined, squares = np.asarray(np.isnan(rows).any(axis=0)), (rows - rows.mean(axis=0)) ** 2
    heavy = (squares.max(axis=0) > _DOMINANT_SHARE * squares.sum(axis=0)) & (len(rows) >= LEAST_ESS)
    heavy[heavy] = tail_indices(rows[:, heavy]) > NO_MEAN_TAIL
    return [*not_finite(names, undefined, ~undefined & ~np.isfinite(squares.sum(axis=0))), *no_mean(names, heavy)]


def _diagnostics(values: Array, names: list[str]) -> Diagnostics:
    """Compute the diagnostics. A single chain is split into two halves, since R-hat compares chains."""
    half = values.shape[1] // 2
    as_two = len(values) == 1 and half >= _LEAST_DRAWS
    return diagnose(values[0, : 2 * half].reshape(2, half, -1) if as_two else values, names)
