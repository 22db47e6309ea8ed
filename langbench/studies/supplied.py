"""A reference that the user supplies, as draws or as moments, and its match with a problem's named values."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from langbench.data.documents import parse_json, read_bytes
from langbench.data.draws.names import listed, match
from langbench.data.draws.reader import NotDraws, OutsideDraws, read_draws
from langbench.ensemble.diagnostics import LEAST_ESS, MOST_R_HAT, Diagnostics, diagnose, too_divergent
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments
from langbench.parts.truth import Quantiles, Truth, derived
from langbench.target.observed import evaluate
from langbench.truth.draws import batch_moments
from langbench.wording import nearest, shorten

_MOMENT_KEYS = ("mean", "sd", "se_mean", "mean_square", "var_square")
_LEAST_LENGTH = 8
"""The fewest draws in a chain that can be tested."""
_R_HAT_NOISE = 10
"""Short chains of the right law have an R-hat of up to 1 plus this over their length."""
_FALSE_ALARMS = 1e-3
_ROUNDING = 0.02
"""A gap of this many sds from the exact moments is never reported: typed moments are rounded."""


@dataclass(frozen=True)
class Supplied:
    title: str
    names: tuple[str, ...]
    """Those of the problem's names that it has."""
    draws: Array | None = None
    """By chain, draw and name."""
    moments: Mapping[str, Array] | None = None
    doubted: bool = False

    def truth(self, observable: Observable, names: Sequence[str]) -> tuple[Sequence[str], Truth]:
        """The names and moments of the outputs that it can judge. Raises InputError if there are none."""
        own, draws = self.names, self.draws
        if not (observable.elementwise or observable.evaluate is None):
            if missing := [name for name in names if name not in own]:
                raise InputError(f"the target {observable} needs every value, and {self.title} lacks {listed(missing)}")
            own, draws = tuple(names), None if draws is None else draws[..., [own.index(name) for name in names]]
        source = f"supplied {'moments' if draws is None else 'draws'}" + " that fail their tests" * self.doubted
        if draws is not None:
            truth = _drawn_moments(evaluate(observable, own, draws.reshape(-1, len(own))), source)
            return observable.names(own), replace(truth, quantiles=Quantiles.from_draws(draws))
        given = self.moments or {}
        error = given.get("se_mean", np.zeros(len(own)))
        variance = given["sd"] ** 2
        if observable.evaluate is not None and "mean_square" in given:
            variance = np.maximum(given["mean_square"] - given["mean"] ** 2, 0.0)
        moments = Moments(given["mean"], variance, given.get("var_square"), error, 2**0.5 * given["sd"] * error)
        found = derived(Truth.of(moments, source), observable) if own == self.names else None
        if found is None:
            needs = "" if "var_square" in given else ", or moments with `var_square` for a second moment"
            raise InputError(f"the moments in {self.title} cannot judge the target {observable}. Give draws{needs}.")
        return observable.names(own), found


def read_supplied(
    source: Any,
    locate: Callable[[Any], Path],
    names: Sequence[str],
    known: Moments | None,
    wanted: Sequence[str] | None = None,
) -> Supplied:
    """Read a problem's reference from files, or from a table of moments, and warn of any doubt. Raises InputError.

    `known` are the problem's own exact moments, and `wanted` those of its names that are to be read.
    """
    files = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Mapping):
        supplied, doubts = _from_moments(source, "the reference", names, wanted), list[str]()
        for key in source.keys() - {"names", *_MOMENT_KEYS}:
            advice = "Did you mean se_mean?" if key == "se" else nearest(str(key), _MOMENT_KEYS)
            raise InputError(f"the reference has the unknown key `{shorten(str(key))}`. {advice}")
    elif files and all(isinstance(file, str | os.PathLike) for file in files):
        supplied, doubts = _from_files(list(map(locate, files)), names, wanted)
    else:
        raise InputError(
            "should be a file of draws or moments, a list of files, or a table with `names`, `mean` and `sd`"
        )
    if known is not None:
        doubts += _disagreement(supplied, known, names)
    _warn(doubts)
    return replace(supplied, doubted=bool(doubts))


def chain_tests(draws: OutsideDraws) -> Diagnostics:
    """Chains that are too short to be tested are joined, and a single chain is compared with itself, in halves."""
    values = draws.values
    if len(values) == 1 or values.shape[1] < _LEAST_LENGTH:
        rows = values.reshape(-1, len(draws.names))
        values = rows[: len(rows) // 2 * 2].reshape(2, -1, len(draws.names))
    return diagnose(values, draws.names)


def chain_doubts(draws: OutsideDraws, tests: Diagnostics | None = None) -> Iterator[str]:
    """Why draws from elsewhere should not be believed. To be few is no fault, since their error allows for it."""
    values, (chains, length) = draws.values, draws.values.shape[:2]
    if divergent := too_divergent(draws.divergences, chains * length):
        yield f"in {draws.title}, {divergent.partition('. ')[0]}"
    if draws.repeats_a_chain:
        yield f"{draws.title} has the same chain twice, so its error is understated"
    if length < _LEAST_LENGTH:
        return
    tests = tests or chain_tests(draws)
    worst, slowest = int(tests.r_hat.argmax()), int(tests.ess_bulk.argmin())
    if tests.r_hat[worst] >= max(MOST_R_HAT, 1 + _R_HAT_NOISE / length):
        cause = _odd_chain(values[..., worst]) if chains > 1 else "its one chain drifts, as in a warm-up"
        name = shorten(draws.names[worst])
        yield f"in {draws.title}, {name} has an R-hat of {tests.r_hat[worst]:.3f}: {cause}"
    elif (ess := tests.ess_bulk[slowest]) < min(LEAST_ESS, chains * length / 10):
        yield f"in {draws.title}, {shorten(draws.names[slowest])} has an effective sample size of only {ess:.0f}"


def _odd_chain(series: Array) -> str:
    """Describe the chain whose quartiles are farthest from the typical ones."""
    quartiles = np.quantile(series, [0.25, 0.5, 0.75], axis=1).T
    odd = int(np.abs(quartiles - np.median(quartiles, axis=0)).sum(axis=1).argmax())
    own, others = series[odd], np.delete(series, odd, axis=0)
    return (
        f"chain {odd + 1} of {len(series)} is stuck or has not converged. Its mean is {own.mean():.6g} and its sd "
        f"{own.std():.3g}, and the others' are {others.mean():.6g} and {others.std():.3g}"
    )


def _disagreement(supplied: Supplied, known: Moments, names: Sequence[str]) -> Iterator[str]:
    """Say so if a mean or an sd is farther from the density's own than the errors of both explain."""
    position = {name: k for k, name in enumerate(names)}
    places = [position[name] for name in supplied.names]
    exact = Truth.of(known, "exact")
    if supplied.draws is None:
        given = supplied.moments or {}
        mean, sd, error = given["mean"], given["sd"], given.get("se_mean", 0.0)
        variance_error, freedom = 4 * sd * error, 1e6  # It allows for tails that are heavier than a normal law's.
    else:
        found = _drawn_moments(rows := supplied.draws.reshape(-1, len(places)), "")
        mean, sd, error, variance_error = found.mean, found.variance**0.5, found.error, found.variance_error
        freedom = _batches(rows) - 1
    true_mean, true_sd = exact.mean[places], exact.variance[places] ** 0.5
    most = -special.stdtrit(freedom, _FALSE_ALARMS / (4 * len(places)))
    with np.errstate(all="ignore"):
        sd_error = np.hypot(variance_error, exact.variance_error[places]) / (sd + true_sd)
        for what, theirs, ours, noise in (
            ("mean", mean, true_mean, np.hypot(error, exact.error[places])),
            ("sd", sd, true_sd, np.maximum(sd_error, 2 * true_sd * np.where(sd > 0, error / sd, 0))),
        ):
            for k in np.flatnonzero(np.abs(theirs - ours) > most * noise + _ROUNDING * true_sd + 1e-9 * abs(ours))[:1]:
                yield (
                    f"{supplied.title} disagrees with the problem's exact moments: the {what} of "
                    f"{shorten(supplied.names[k])} is {ours[k]:.6g}, and it gives {theirs[k]:.6g}"
                )
                return


def _batches(rows: Array) -> int:
    return min(len(rows) // 4, 40)


def _drawn_moments(rows: Array, source: str) -> Truth:
    truth = batch_moments(np.array_split(rows, _batches(rows)), source)
    # Few batches can understate the error, and draws are seldom better than independent.
    return replace(truth, error=np.maximum(truth.error, (truth.variance / len(rows)) ** 0.5))


def _from_files(paths: list[Path], names: Sequence[str], wanted: Sequence[str] | None) -> tuple[Supplied, list[str]]:
    try:
        draws = read_draws(paths, names, wanted)
    except NotDraws:
        if len(paths) > 1:
            raise
        content, title = parse_json(read_bytes(paths[0]), paths[0]), paths[0].name
        # Programs write other keys beside the moments. One of them may be the standard error, under another name.
        if "se_mean" not in content and (unused := [key for key in content if key not in ("names", *_MOMENT_KEYS)]):
            _warn([f"{title} has no `se_mean`, so it counts as exact. Its keys {listed(unused)} are not used"])
        return _from_moments(content, title, names, wanted), []
    _warn(draws.remarks)
    return Supplied(draws.title, draws.names, draws.values), list(chain_doubts(draws))


def _from_moments(
    content: Mapping[str, Any], title: str, names: Sequence[str], wanted: Sequence[str] | None
) -> Supplied:
    try:
        given = [str(name) for name in np.atleast_1d(content["names"])]
        keys = [key for key in _MOMENT_KEYS if key in content or key in _MOMENT_KEYS[:2]]
        moments = {key: np.array(content[key], dtype=float, ndmin=1) for key in keys}
    except KeyError as error:
        raise InputError(f"{title} lacks the field {error}") from None
    except (TypeError, ValueError):
        raise InputError(f"the values in {title} should be lists of numbers, all of one length") from None
    matched = match(given, names, title, wanted)
    for key, values in moments.items():
        if values.shape != (len(given),):
            raise InputError(f"{title} has {len(given)} names, but `{key}` has {values.size} values")
        if key != "mean" and (values < 0).any():
            raise InputError(f"`{key}` in {title} has a negative value")
        for name in (name for name, k in matched.columns.items() if not np.isfinite(values[k])):
            raise InputError(f"{title} has a value of {shorten(name)} that is not finite")
    _warn(matched.remarks)
    places = list(matched.columns.values())
    return Supplied(title, tuple(matched.columns), moments={key: values[places] for key, values in moments.items()})


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=2)
