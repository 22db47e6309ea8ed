"""Whether draws from anywhere are from a posterior."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from langbench.answers.agreement import Agreement, agreement
from langbench.api.arguments import thread_count
from langbench.api.posterior import DEFAULT_PRIOR, LoadedPosterior, Start, Values, load_posterior
from langbench.data.draws.names import listed
from langbench.data.draws.reader import OutsideDraws, read_draws
from langbench.ensemble.diagnostics import LEAST_ESS, Diagnostics
from langbench.errors import Diverged, InputError, NoReference
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.parts.truth import Truth, narrowed
from langbench.registry import Registry
from langbench.studies.supplied import chain_doubts, chain_tests, read_supplied
from langbench.target.observed import observable_of
from langbench.truth.reference import exact
from langbench.wording import counted, shorten

Verdict = Literal["consistent", "biased", "too few"]


@dataclass(frozen=True, repr=False)
class Score:
    """How draws compare with the truth. It is true only if they are consistent with it, so it can be asserted.

    Parameters
    ----------
    verdict : str
        "biased" if a test fails; else "too few" if the least effective sample size is under 400; else "consistent".
    reason : str
        The verdict in a sentence, which says how the worst value is wrong.
    worst_value : str
        The value with the strongest evidence of bias.
    law_b2_max : float or None
        The largest law b² of any value: about 1/N for N exact draws. None if the truth has no quantiles.
    values : pandas.DataFrame
        For each name: `mean`, `truth`, the `z` of their gap, `sd`, `true_sd`, `law_b2`, `ess_bulk`, `ess_tail`,
        `r_hat`, and `p`, the least p-value of its tests, corrected for the number of all tests.
    reference : str
        Where the truth came from.
    """

    verdict: Verdict
    reason: str
    worst_value: str
    law_b2_max: float | None
    values: pd.DataFrame
    reference: str

    def __bool__(self) -> bool:
        return self.verdict == "consistent"

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.reason}"


def score(
    draws: Any,
    model: str | Model | None = None,
    prior: str | Prior = DEFAULT_PRIOR,
    *,
    density: Any = None,
    data: Any = None,
    reference: Any = None,
    values: Values = None,
    start: Start = None,
    threads: int | None = None,
    plugins: Iterable[str | Path] = (),
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Score:
    """Test whether draws from any sampler are from a posterior.

    Each value's mean, spread and five quantiles are tested, allowing for autocorrelation, for the reference's error
    and for the number of tests. Right draws are called biased at most once in 200 times. The tests see neither the
    dependence between values nor the far tails.

    Parameters
    ----------
    draws : path, list of paths, DataFrame, dict, array, Draws or ArviZ's data
        Draws of the named values, without warm-up unless CmdStan marks it. Files are read as a study's `reference`
        is. A dict holds an array by chain and draw for each variable. An array is by chain, draw and value.
    model, prior : str or Part
        The likelihood and the prior, as expressions or as instances.
    density : str, Density or PyMC model, optional
        In place of `model` and `prior`.
    data : path, array, DataFrame or dict, optional
        The data of the model or the density.
    reference : path, list of paths or dict, optional
        Trusted draws or moments, in place of the truth that langbench finds.
    values : str or list of str, optional
        Test only these. `theta` stands for all its entries.
    start : path, list or dict, optional
        Where the chains of a reference start, if it needs any. No other mode is then sought.
    threads : int, optional
        The most chains of a reference that run at once. The answer does not depend on it.
    plugins : iterable of path
        Plugin files to load.
    progress : callable, optional
        It is given lines of text; `print` will do.
    **options
        The data keys of a study file, such as `columns`.

    Returns
    -------
    Score
        The verdict, and each value's figures.

    Raises
    ------
    InputError
        For bad input, or if there is no truth.
    """
    threads, say = thread_count(threads), progress or (lambda _: None)
    loaded = load_posterior(Registry.load(plugins), data, model, prior, density, options, values, start)
    found = read_draws(_sources(draws), loaded.all_names, loaded.names)
    _refuse_unfit(found, loaded.names if values is not None else ())
    for line in [*loaded.lines, f"{found.title}: {counted(len(found.values), 'chain')} of {found.values.shape[1]:,}"]:
        say(line)
    names, truth = _truth(loaded, reference, threads, progress)
    true_mean = dict(zip(names, truth.mean, strict=True))
    if broken := [name for name in found.not_finite if np.isfinite(true_mean.get(name, np.nan))]:
        raise InputError(f"{found.title} has missing or infinite draws of {listed(broken, True)}")
    shared = {name: k for k, name in enumerate(names) if name in found.names}
    if not shared:
        raise InputError(f"the reference has {listed(names)}, and {found.title} has none of these")
    found, truth = found.only(list(shared)), narrowed(truth, np.array(list(shared.values())))
    result, tests = agreement(found.values.reshape(-1, len(shared)), truth), chain_tests(found)
    doubts = [*truth.doubts, *found.remarks, *chain_doubts(found, tests)]
    if untested := np.array(found.names)[np.isnan(result.p) & np.isnan(truth.mean)].tolist():
        doubts.append(f"there is no truth for {listed(untested, True)}")
        if np.isnan(result.p).all():
            raise InputError(doubts[-1])
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return _collect(found, truth, result, tests)


def _sources(draws: Any) -> list[Any]:
    files = draws if isinstance(draws, list | tuple) else [draws]
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        return [draws]
    return [Path(file).expanduser() for file in files]


def _refuse_unfit(found: OutsideDraws, required: Sequence[str]) -> None:
    """A study's reference may have some of these faults, with a warning. A gate must not pass them."""
    if found.cut:
        raise InputError(f"{found.cut} ends within a row. Was its sampler stopped, or the disk full?")
    if missing := [name for name in required if name not in {*found.names, *found.not_finite}]:
        raise InputError(f"{found.title} lacks {listed(missing, True)}")
    chains = found.values if found.values.shape[1] > 1 else found.values.swapaxes(0, 1)
    if not np.ptp(chains, axis=1).any():
        raise InputError(f"the draws in {found.title} are constant: the sampler never moved")
    if found.repeats_a_chain:
        raise InputError(f"{found.title} has the same chain twice. Give each chain its own seed, and each file once.")


def _truth(
    loaded: LoadedPosterior, reference: Any, threads: int, progress: Callable[[str], None] | None
) -> tuple[Sequence[str], Truth]:
    """The names of the values that can be judged, and their truth."""
    posterior = loaded.posterior
    if reference is not None:
        known = posterior.model.exact.exact_moments(posterior.data, posterior.prior)
        supplied = read_supplied(reference, lambda file: Path(file).expanduser(), loaded.all_names, known, loaded.names)
        return supplied.truth(observable_of("mean"), loaded.names)
    try:
        return loaded.names, exact(posterior, progress=progress, quantiles=True, threads=threads)
    except (NoReference, Diverged) as error:
        raise InputError(
            f"there is no reference for {posterior}, because {error}. Give trusted draws with --reference."
        ) from None


def _collect(found: OutsideDraws, truth: Truth, result: Agreement, tests: Diagnostics) -> Score:
    rows = found.values.reshape(-1, len(found.names))
    with np.errstate(all="ignore"):
        columns = {"mean": rows.mean(axis=0), "truth": truth.mean, "z": result.z, "sd": rows.std(axis=0, ddof=1)}
    columns |= {"true_sd": truth.variance**0.5, "law_b2": result.law_b2, "p": result.p}
    columns |= {"ess_bulk": tests.ess_bulk, "ess_tail": tests.ess_tail, "r_hat": tests.r_hat}
    table = pd.DataFrame(columns, index=pd.Index(found.names, name="name"))
    law_b2_max = None if table["law_b2"].isna().all() else float(table["law_b2"].max())
    verdict, reason = _verdict(found.names, result, np.minimum(tests.ess_bulk, tests.ess_tail), law_b2_max is not None)
    return Score(verdict, reason, found.names[result.worst], law_b2_max, table, truth.method)


def _verdict(names: Sequence[str], result: Agreement, ess: Any, has_quantiles: bool) -> tuple[Verdict, str]:
    if result.failed:
        others = f" So {'is' if result.failed == 2 else 'are'} {result.failed - 1:,} more." * (result.failed > 1)
        return "biased", f"{shorten(names[result.worst])} is wrong: {result.faults[result.worst]}.{others}"
    if ess.min() < LEAST_ESS:
        return "too few", (
            f"no fault was found, but the effective sample size of {shorten(names[ess.argmin()])} is "
            f"{ess.min():.0f}, and {LEAST_ESS} are needed to see one."
        )
    tested = "means, spreads and quantiles" if has_quantiles else "means and sds"
    return "consistent", f"the {tested} of {counted(len(names), 'value')} agree with the truth."
