"""The families of hard posteriors. Each potential is written out here, apart from the model that langbench runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from benchmarks.hard.quadrature import lowest, on_a_line, on_a_plane
from langbench.plugin import Array, Kernels, LocationModel, Model

Scalar = Callable[[Array], Array]


class Cauchy(LocationModel):
    """Clusters of rows give it a mode each."""

    name = "hard_cauchy"

    @staticmethod
    def u(z: float, shape: tuple[()]) -> float:
        return math.log1p(z * z)

    @staticmethod
    def du(z: float, shape: tuple[()]) -> float:
        return 2 * z / (1 + z * z)


def _normal_potential(theta: Array, data: Array) -> float:
    return len(data) * theta[0] + np.exp(-2 * theta[0]) * ((data[:, 0] - theta[1]) ** 2).sum() / 2


def _normal_gradient(theta: Array, data: Array, out: Array) -> None:
    out[0] = len(data) - np.exp(-2 * theta[0]) * ((data[:, 0] - theta[1]) ** 2).sum()
    out[1] = np.exp(-2 * theta[0]) * (theta[1] - data[:, 0]).sum()


class UnknownScale(Model):
    """Normal rows with the parameter (log sd, mean). A few rows make a funnel."""

    name = "hard_funnel"

    def dimension(self, data: Array) -> int:
        return 2

    def kernels(self) -> Kernels:
        return Kernels(_normal_potential, _normal_gradient)


@dataclass(frozen=True)
class Hard:
    """A posterior as langbench is given it, with its true means and sds."""

    family: str
    model: str | Model
    prior: str
    rows: Array
    mean: Array
    sd: Array

    limits: ClassVar[dict[str, float]] = {"max_seconds": 10}

    @property
    def arguments(self) -> dict[str, Any]:
        return {"data": self.rows, "model": self.model, "prior": self.prior}

    @property
    def convex(self) -> bool:
        return isinstance(self.model, str)


_NOISES: dict[str, Scalar] = {
    "laplace": np.abs,
    "logistic": lambda z: 2 * np.logaddexp(0, z) - z,
    "huber(delta=1)": lambda z: np.where(np.abs(z) < 1, z * z / 2, np.abs(z) - 0.5),
    "gumbel": lambda z: z + np.exp(np.minimum(-z, 600)),
    "skew_logistic(a=1, b=30)": lambda z: np.logaddexp(0, -z) + 30 * np.logaddexp(0, z),
}


def _prior(rng: np.random.Generator, scales: list[float], flat: bool = True) -> tuple[str, Scalar]:
    scale, name = rng.choice(scales), rng.choice(["gaussian", "gaussian", "laplace", "flat"][: 3 + flat])
    if name == "flat":
        return "flat", np.zeros_like
    return f"{name}(scale={scale:g})", lambda t: np.abs(t / scale) if name == "laplace" else (t / scale) ** 2 / 2


def _location(family: str, model: str | Model, noise: Scalar, rows: Array, prior: tuple[str, Scalar]) -> Hard:
    def potential(column: Array, t: Array) -> Array:
        return noise(column - t[:, None]).sum(axis=1) + prior[1](t)

    found = []
    for column in rows.T:
        own = partial(potential, column)
        anchors = np.concatenate([lowest(own, 1), [0.0], np.unique(column)[:: 1 + len(column) // 50]])
        found.append(on_a_line(own, anchors))
    return Hard(family, model, prior[0], rows, *np.array(found)[:, :, 0].T)


def _logistic_regression(family: str, rows: Array, prior: tuple[str, Scalar]) -> Hard:
    signed = rows[:, :-1] * (1 - 2 * rows[:, -1:])

    def potential(*theta: Array) -> Array:
        return np.logaddexp(0, np.column_stack(theta) @ signed.T).sum(axis=1) + sum(map(prior[1], theta))

    moments = on_a_plane(potential) if signed.shape[1] == 2 else on_a_line(potential, lowest(potential, 1))
    return Hard(family, "logistic_regression", prior[0], rows, *moments)


def _design(rng: np.random.Generator, slope: float) -> Array:
    """One covariate, usually an intercept, and a response."""
    x = rng.normal(0, 1.5, rng.choice([12, 25, 40, 60, 120]))
    y = rng.random(x.size) < 1 / (1 + np.exp(np.minimum(-slope * x, 600)))
    return np.column_stack([x, np.ones(x.size), y] if rng.random() < 0.8 else [x, y])


def outliers(rng: np.random.Generator) -> Hard:
    """A mistyped covariate makes a wall, which may cut the bulk or lie far from it."""
    rows = _design(rng, rng.choice([0.0, 0.2, 1.0]))
    rows[rng.integers(len(rows)), 0] = rng.choice([-1, 1]) * 10 ** rng.uniform(1.3, 12 if rng.random() < 0.5 else 4)
    return _logistic_regression("outliers", rows, _prior(rng, [1, 10, 100], flat=False))


def near_separation(rng: np.random.Generator) -> Hard:
    rows = _design(rng, rng.choice([3.0, 10.0, 1e3]))
    return _logistic_regression("near separation", rows, _prior(rng, [3, 30, 1e3, 1e4], flat=False))


def ties(rng: np.random.Generator) -> Hard:
    """Ratings on a scale of a few points."""
    model, size = str(rng.choice(["laplace", "laplace", "huber(delta=1)"])), (rng.integers(2, 200), rng.integers(1, 3))
    rows = rng.integers(1, rng.integers(3, 7), size) * rng.choice([1.0, 1.0, 10.0])
    return _location("ties", model, _NOISES[model], rows, _prior(rng, [1, 30]))


def plateaus(rng: np.random.Generator) -> Hard:
    """Rows far wider apart than the model's scale."""
    model, size = str(rng.choice(["logistic", "huber(delta=1)"])), (rng.choice([2, 3, 4, 10, 30, 61, 150]), 1)
    rows = rng.normal(size=size) * 10 ** rng.uniform(0.7, 4)
    return _location("plateaus", model, _NOISES[model], rows, _prior(rng, [1e4, 1e5]))


def heavy_skew(rng: np.random.Generator) -> Hard:
    model, size = str(rng.choice(list(_NOISES)[3:])), (rng.choice([1, 1, 2, 3, 8, 25, 60]), rng.integers(1, 3))
    rows = rng.normal(size=size) * rng.choice([1, 5, 30])
    return _location("heavy skew", model, _NOISES[model], rows, _prior(rng, [3, 100]))


def funnels(rng: np.random.Generator) -> Hard:
    rows, scale = rng.normal(size=(rng.choice([2, 3, 4, 8, 20]), 1)) * rng.choice([0.01, 0.3, 2]), rng.choice([1, 3])

    def potential(log_sd: Array, mean: Array) -> Array:
        # Far down the neck the exponential is continued by its tangent, so that it rises without overflowing.
        precision = np.exp(np.minimum(-2 * log_sd, 200)) * np.maximum(1, -2 * log_sd - 199)
        squares = ((rows.T - mean[:, None]) ** 2).sum(axis=1) * precision
        return len(rows) * log_sd + squares / 2 + (log_sd**2 + mean**2) / (2 * scale**2)

    return Hard("funnels", UnknownScale(), f"gaussian(scale={scale})", rows, *on_a_plane(potential))


def two_modes(rng: np.random.Generator) -> Hard:
    each, p = rng.choice([1, 2, 4, 10]), rng.integers(1, 3)
    rows = np.repeat([[0.0], [10 ** rng.uniform(0.5, 2.3)]], each, axis=0) + 0.3 * rng.normal(size=(2 * each, p))
    prior = "gaussian(scale=300)", lambda t: (t / 300) ** 2 / 2
    return _location("two modes", Cauchy(), lambda z: np.log1p(z * z), rng.permutation(rows), prior)


FAMILIES = (outliers, near_separation, ties, plateaus, heavy_skew, funnels, two_modes, outliers)


def generate(index: int) -> Hard:
    """The families take turns, and the index is the seed."""
    with np.errstate(all="ignore"):
        return FAMILIES[index % len(FAMILIES)](np.random.default_rng(index))
