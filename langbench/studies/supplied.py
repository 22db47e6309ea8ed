"""A reference that the user supplies, as draws or as moments, and its match with a problem's named values."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.documents import is_document, parse_json, read_bytes
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments
from langbench.parts.truth import Truth, derived
from langbench.target.observed import evaluate
from langbench.truth.draws import batch_moments
from langbench.wording import shorten

_LEAST_DRAWS = 20
_MOMENT_KEYS = ("mean", "sd", "se_mean", "mean_square", "var_square")


@dataclass(frozen=True)
class Supplied:
    title: str
    names: tuple[str, ...]
    draws: Array | None = None
    """One column for each name, with each chain's draws together."""
    moments: Mapping[str, Array] | None = None

    def matched(self, names: Sequence[str]) -> Supplied:
        """Keep the values that match these names, and respell them to match. Raises InputError if none does."""
        loose = [_spelling(name) for name in names]
        known = {key: name for key, name in zip(loose, names, strict=True) if loose.count(key) == 1}
        found = [name if name in names else known.get(_spelling(name)) for name in self.names]
        kept = [k for k, name in enumerate(found) if name is not None]
        if not kept:
            raise InputError(
                f"no name in {self.title} matches the problem. It has {_first_few(self.names)}; "
                f"the problem has {_first_few(names)}."
            )
        shared = tuple(str(found[k]) for k in kept)
        if len(set(shared)) < len(shared):
            raise InputError(f"{self.title} gives {next(n for n in shared if shared.count(n) > 1)} twice")
        draws = None if self.draws is None else self.draws[:, kept]
        moments = self.moments and {key: values[kept] for key, values in self.moments.items()}
        for values in [] if moments is None else moments.values():
            _require_finite(self.title, shared, values[None])
        if draws is not None:
            _require_finite(self.title, shared, draws)
        return Supplied(self.title, shared, draws, moments)

    def truth(self, observable: Observable, names: Sequence[str]) -> tuple[Sequence[str], Truth]:
        """The names and moments of the outputs that it can judge, once matched. Raises InputError if there are none."""
        own, draws = self.names, self.draws
        if not (observable.elementwise or observable.evaluate is None):
            if missing := [name for name in names if name not in own]:
                raise InputError(
                    f"the target {observable} needs every value, and {self.title} lacks {_first_few(missing)}"
                )
            own, draws = tuple(names), None if draws is None else draws[:, [own.index(name) for name in names]]
        if draws is not None:
            outputs = evaluate(observable, own, draws)
            truth = batch_moments(np.array_split(outputs, min(len(draws) // 4, 40)), "supplied draws")
            # Few batches can understate the error, and draws are seldom better than independent.
            return observable.names(own), replace(
                truth, error=np.maximum(truth.error, (truth.variance / len(draws)) ** 0.5)
            )
        given = self.moments or {}
        error = given.get("se_mean", np.zeros(len(own)))
        variance = given["sd"] ** 2
        if observable.evaluate is not None and "mean_square" in given:
            variance = np.maximum(given["mean_square"] - given["mean"] ** 2, 0.0)
        moments = Moments(given["mean"], variance, given.get("var_square"), error, 2**0.5 * given["sd"] * error)
        found = derived(Truth.of(moments, "supplied moments"), observable) if own == self.names else None
        if found is None:
            needs = "" if "var_square" in given else ", or moments with `var_square` for a second moment"
            raise InputError(f"the moments in {self.title} cannot judge the target {observable}. Give draws{needs}.")
        return observable.names(own), found


def read_supplied(source: Any, folder: Path) -> Supplied:
    """Read a reference from a file, or from a table of moments in the study. Raises InputError."""
    if isinstance(source, Mapping):
        return _from_json(source, "the reference")
    if not isinstance(source, str | os.PathLike):
        raise InputError("should be the path of a file of draws or moments, or a table with `names`, `mean` and `sd`")
    path = folder / os.path.expanduser(source)
    content = read_bytes(path)
    opening = content[:100].decode("utf-8-sig", "replace").lstrip()
    if path.suffix.lower() == ".json" or (is_document(path) and opening.startswith(("{", "["))):
        return _from_json(parse_json(content, path), path.name)
    table: Any = path
    if is_document(path) or opening.startswith("#"):  # CmdStan has comments above, within and below its draws.
        import pandas as pd

        try:
            table = pd.read_csv(io.BytesIO(content), comment="#")
        except ValueError as error:
            raise InputError(f"cannot read {path}: {error}") from None
    with warnings.catch_warnings(action="ignore"):
        dataset = read_data(table, DataOptions(), Model())
    return _from_draws(path.name, dataset.names, dataset.values)


def _from_draws(title: str, names: Sequence[str], draws: Array) -> Supplied:
    if len(draws) < _LEAST_DRAWS:
        raise InputError(f"{title} has {len(draws)} draws, and a reference needs at least {_LEAST_DRAWS}")
    if "chain" in names:
        draws = draws[np.argsort(draws[:, list(names).index("chain")], kind="stable")]
    return Supplied(title, tuple(names), draws)


def _from_json(content: Any, title: str) -> Supplied:
    try:
        if isinstance(content, list) and content and all(isinstance(chain, Mapping) for chain in content):
            names = list(content[0])
            chains = [np.array([chain[name] for name in names], dtype=float).T for chain in content]
            return _from_draws(title, names, np.concatenate(chains).reshape(-1, len(names)))
        if not isinstance(content, Mapping):
            raise InputError(f"{title} should hold a list of chains, or the keys `names`, `mean` and `sd`")
        names = [str(name) for name in np.atleast_1d(content["names"])]
        wanted = [key for key in _MOMENT_KEYS if key in content or key in _MOMENT_KEYS[:2]]
        moments = {key: np.array(content[key], dtype=float, ndmin=1) for key in wanted}
    except KeyError as error:
        raise InputError(f"{title} lacks the field {error}") from None
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"the values in {title} should be lists of numbers, all of one length") from None
    for key, values in moments.items():
        if values.shape != (len(names),):
            raise InputError(f"{title} has {len(names)} names, but `{key}` has {values.size} values")
        if key != "mean" and (values < 0).any():
            raise InputError(f"`{key}` in {title} has a negative value")
    return Supplied(title, tuple(names), moments=moments)


def _spelling(name: str) -> str:
    """CmdStan's theta.1.2 and theta[1, 2] are both theta[1,2]. Letter case counts only where it tells two apart."""
    dotted = re.sub(r"(?:\.\d+)+$", lambda match: f"[{match[0][1:].replace('.', ',')}]", name.strip())
    return dotted.replace(" ", "").casefold()


def _require_finite(title: str, names: Sequence[str], rows: Array) -> None:
    for k in np.flatnonzero(~np.isfinite(rows).all(axis=0))[:1]:
        raise InputError(f"{title} has a value of {shorten(names[k])} that is not finite")


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(shorten(name, 40) for name in names[:5]) + ", ..." * (len(names) > 5)
