"""Warnings about a table that can be read, but is likely to give a misleading answer."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from langbench.data.levels import Coding
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import shorten

SPREAD_FACTOR = 2.0
"""The factor, beyond chance, by which the residuals' spread may differ from that of the model's noise."""
_SAMPLE = 2_000
"""Residual degrees of freedom that suffice to measure a spread."""


def column_warnings(values: Array, coding: Coding, options: DataOptions) -> Iterator[str]:
    """Warn about the columns as they were read, before they are standardized or replaced by indicators."""
    selection = coding.selection
    for position, label in enumerate(selection.labels):
        place = f"{selection.source}, column {shorten(label)}"
        if column := coding.levels.get(position):
            if column.merged:
                yield (
                    f"{place}: {shorten('; '.join(column.merged), 200)} are read as one level. "
                    "To keep them apart, list each in --levels."
                )
        elif label != selection.trials:
            for value, count in _stray_values(np.ascontiguousarray(values[:, position])):
                yield (
                    f"{place}: {value:.15g} occurs {count:,} times, far from every other value. "
                    f"If it marks a missing value, use --missing {value:.15g} --drop-missing."
                )
    if selection.response and not options.intercept:
        if options.standardize:
            yield (
                "standardize centres the covariates, and there is no intercept, so the fit is forced through zero at "
                "their means and the slopes may be far off. Add --intercept."
            )
        elif len(coding.numeric()) < len(selection.covariates) and (np.ptp(values[:, :-1], axis=0) > 0).all():
            yield "there is no intercept, so the baseline level's effect is forced to be zero. Add --intercept."


def _stray_values(column: Array) -> Iterator[tuple[float, int]]:
    """Yield each extreme that repeats far from the rest, with its count. A code such as -999 needs a smaller gap."""
    ends = [float(column.min()), float(column.max())]
    nines = [end for end in ends if re.fullmatch(r"-9|-?99+(\.9+)?|-9\.9+", f"{end:.15g}")]
    for end in ends:
        if not 1 < (count := np.count_nonzero(column == end)) < len(column):
            continue
        rest = column[~np.isin(column, [end, *nines])]
        if rest.size:
            low, high = float(rest.min()), float(rest.max())
            gap = max(low - end, end - high)
            varied = high > low if end in nines else ((rest > low) & (rest < high)).any()
            if varied and gap > (1 if end in nines else 10) * (high - low):
                yield end, int(count)


def scale_warnings(rows: Array, coding: Coding, model: Model) -> Iterator[str]:
    """Compare the residuals of a model's rows with noise that is simulated at its fixed `scale`."""
    model, p = model.exact, len(coding.names)
    scale = getattr(model, "scale", None)
    if not isinstance(scale, float) or model.binary or model.dimension(rows) != p:
        return
    rng = np.random.default_rng(0)
    if len(rows) > (size := _SAMPLE + p * model.regression):
        rows = rows[rng.choice(len(rows), size, replace=False)]
    with np.errstate(all="ignore"):
        residuals, freedom = _residuals(rows, model)
        if freedom < 2:
            return
        noise, factor = _noise(model, p, rng), SPREAD_FACTOR
        if noise is None:
            # Gaussian noise stands in for a law that may be quite different, so the margin is wider.
            noise, factor = scale * rng.standard_normal((_SAMPLE, 1)), 3 * SPREAD_FACTOR
        # Outliers mislead the sd and ties mislead the median deviation, so the two must agree.
        ratios = _spreads(residuals) / _spreads(noise).mean(axis=1, keepdims=True) * math.sqrt(len(rows) / freedom)
    low, high = ratios.min(axis=0), ratios.max(axis=0)
    chance = 3 / math.sqrt(2 * freedom)
    excess = np.maximum(low / (factor * (1 + chance)), math.exp(-2 * chance) / factor / np.maximum(high, 1e-300))
    excess = np.where(high > 1e-12 * np.abs(rows[:, -len(high) :]).max(axis=0) / scale, excess, 0)  # an exact fit
    if excess[worst := int(excess.argmax())] > 1:
        ratio = ratios[0, worst]
        remedy = f'--model "{model.model_copy(update={"scale": float(f"{scale * ratio:.2g}")})}"'
        with suppress(ValueError):
            remedy = f'--model "{type(model)(**dict(model) | {"scale": "fit"})}", or fix the scale with {remedy}'
        where = "" if model.regression else f" in the column {shorten(coding.names[worst])}"
        spread = residuals[:, worst].std() * math.sqrt(len(rows) / freedom)
        yield (
            f"the residuals' sd{where} is {float(f'{spread:.3g}'):,.15g}, but {model.name} has its scale fixed at "
            f"{scale:g}, so the posterior sds may be {float(f'{max(ratio, 1 / ratio):.2g}'):,.15g} times too "
            f"{'small' if ratio > 1 else 'large'}. Use {remedy}."
        )


def _residuals(rows: Array, model: Model) -> tuple[Array, int]:
    """Return the least-squares residuals, with a column for each response, and their degrees of freedom."""
    if not model.regression:
        return rows - rows.mean(axis=0), len(rows) - 1
    design = rows[:, :-1] / np.maximum(np.abs(rows[:, :-1]).max(axis=0), 1e-300)
    fit, _, rank, _ = np.linalg.lstsq(design, rows[:, -1:], rcond=1e-14)
    return rows[:, -1:] - design @ fit, len(rows) - int(rank)


def _noise(model: Model, p: int, rng: np.random.Generator) -> Array | None:
    """Draws of what the residuals should look like; None for a model that cannot simulate."""
    with suppress(InputError):
        if model.regression:
            return model.simulate(rng, np.zeros(1), _SAMPLE)[:, -1:]
        return model.simulate(rng, np.zeros(p), max(50, _SAMPLE // p))
    return None


def _spreads(residuals: Array) -> Array:
    """Each column's sd, and its median absolute deviation."""
    return np.array([residuals.std(axis=0), np.median(np.abs(residuals - np.median(residuals, axis=0)), axis=0)])
