"""A model's simulator against its density, and against what it declares of its noise."""

import math

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Fault, Skip
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.location import LocationModel
from langbench.parts.model import Model
from langbench.target.posterior import Posterior

DRAWS = 200_000
GROUPS, GROUP_ROWS = 2500, 8
DECLARED = "`simulate` draws from the density that the potential defines"


def unit(model: Model) -> float:
    """The model's `scale`, where that is a number."""
    scale = getattr(model, "scale", 1.0)
    return float(scale) if isinstance(scale, int | float) else 1.0


def _draw(testbed: Testbed, model: Model, theta: Array, n: int) -> Array:
    try:
        return np.asarray(model.simulate(testbed.rng(3), theta, n), dtype=float)
    except InputError:
        raise Skip("it cannot simulate") from None


def matches_density(testbed: Testbed, model: Model, theta: Array) -> str:
    rows = _draw(testbed, model, theta, 50)
    if rows.ndim != 2 or len(rows) != 50 or model.dimension(rows) != len(theta) or not np.isfinite(rows).all():
        raise Fault("n finite rows", f"an array of shape {rows.shape} for n = 50, p = {len(theta)}", "a wrong size")
    if not np.array_equal(rows, _draw(testbed, model, theta, 50)):
        raise Fault("data follow from the seed", "two draws from one seed differ", "hidden randomness: use `rng`")
    return (
        _distribution(testbed, model) if isinstance(model, LocationModel) else _likelihood_ratios(testbed, model, theta)
    )


def _distribution(testbed: Testbed, model: Model) -> str:
    """Kolmogorov and Smirnov's test, against the density integrated on a grid."""
    draws = np.sort(_draw(testbed, model, np.zeros(2), DRAWS // 2).ravel())
    single = Posterior(model, testbed.registry.one("prior", "flat"), np.zeros((1, 1)))
    grid = unit(model) * 1e-2 * np.sinh(np.linspace(-14, 14, 40_001))
    potential = np.nan_to_num(single.potentials(-grid[:, None]), nan=math.inf, posinf=math.inf)
    density = np.exp(potential.min() - potential)
    cumulative = np.append(0.0, np.cumsum(np.diff(grid) * (density[1:] + density[:-1])))
    cumulative /= cumulative[-1]
    gap = np.abs(np.interp(draws, grid, cumulative) - (np.arange(DRAWS) + 0.5) / DRAWS).max()
    measured = f"the distribution functions of {DRAWS:,} draws and of the density differ by {gap:.2g}"
    if gap < (SIGMAS / 2 + 0.1) / math.sqrt(DRAWS):
        return measured
    quartiles = [0.25, 0.5, 0.75]
    found, wanted = np.quantile(draws, quartiles), np.interp(quartiles, cumulative, grid)
    ratio = np.ptp(found) / np.ptp(wanted)
    if abs(ratio - 1) > 0.015:
        cause = f"the simulator has the wrong scale: its draws are {ratio:.3g} times as wide as the density"
    else:
        cause = "the draws are shifted or mirrored, or come from another family"
    raise Fault(DECLARED, f"{measured}; the quartiles are {numbers(found)} for {numbers(wanted)}", cause)


def _likelihood_ratios(testbed: Testbed, model: Model, theta: Array) -> str:
    """On data drawn at theta, the likelihood ratio of any other point has mean 1."""
    groups = _draw(testbed, model, theta, GROUPS * GROUP_ROWS).reshape(GROUPS, GROUP_ROWS, -1)
    potential, prepared = model.kernels().potential, [model.prepare(group) for group in groups]

    def rises(shift: Array, count: int) -> Array:
        values = np.array([[potential(theta + k * shift, data) for k in (1, -1, 0)] for data in prepared[:count]])
        return values[:, :2] - values[:, 2:]

    for direction in testbed.rng(4).standard_normal((2, len(theta))):
        # A shift of a third of an sd keeps the ratios' tails light.
        shift = 1e-2 * unit(model) * direction
        found = rises(shift * 0.3 / rises(shift, 100).std(), GROUPS)
        ratios = np.exp(-found)
        (odd, even), errors = mean_and_error(np.column_stack([ratios @ [0.5, -0.5], ratios.mean(axis=1) - 1]))
        if not abs(odd) <= SIGMAS * errors[0]:
            raise Fault(
                DECLARED,
                f"the score at the true parameter is {abs(odd / errors[0]):.0f} standard errors from zero",
                "the draws are shifted or have the wrong scale, or the potential lacks a term that depends on theta",
            )
        balance = 1 + even / found.mean(axis=1).mean()
        if not abs(even) <= SIGMAS * errors[1]:
            raise Fault(
                DECLARED,
                f"the score's variance is {balance:.2g} times the information, which it should equal",
                "the simulator has the wrong scale",
            )
    return f"the score has mean zero, and {balance:.2f} times the information as its variance"


def matches_facts(testbed: Testbed, model: Model, theta: Array) -> str:
    p, facts = len(theta), model.noise_facts(len(theta))
    if facts is None:
        raise Skip("it declares none")
    rows = _draw(testbed, model, theta, DRAWS)
    centred = rows - rows.mean(axis=0)
    # One observation's posterior gives every score at once, since the data are theta plus noise.
    scores = Posterior(model, testbed.registry.one("prior", "flat"), np.zeros((1, p))).gradients(theta - rows)
    samples = {
        "mean": rows - theta,
        "covariance": centred[:, :, None] * centred[:, None, :],
        "information": scores[:, :, None] * scores[:, None, :],
    }
    declared = {name: value for name in samples if (value := getattr(facts, name)) is not None}
    for name, value in declared.items():
        found, error = mean_and_error(samples[name])
        if not (np.abs(found - value) <= SIGMAS * error + 1e-9 * np.abs(value).max()).all():
            raise Fault(f"{name} {numbers(value)}", numbers(found), f"`noise_facts` gives the wrong {name}")
    widest = np.linalg.eigvalsh(samples["covariance"].mean(axis=0))[-1]
    if facts.poincare is not None and facts.poincare < 0.97 * widest:
        raise Fault(
            f"a Poincaré constant of {facts.poincare:.4g}",
            f"a variance of {widest:.4g}, which the constant bounds from above",
            "`noise_facts` gives too small a constant",
        )
    return f"{DRAWS:,} draws agree with its {', '.join(declared) or 'Poincaré constant'}"
