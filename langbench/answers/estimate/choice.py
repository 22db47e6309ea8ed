"""Which method answers, where the user has not said."""

import warnings
from dataclasses import replace
from typing import Any

from langbench.answers.estimate.rounds import Recipe
from langbench.answers.stream.recompute import Recompute
from langbench.errors import InputError
from langbench.harness.run import Run
from langbench.parts.base import nested
from langbench.parts.estimator import Estimator
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.online import Online
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.truth.bulk import probe_slopes
from langbench.warmup.geometry import Geometry

_MOST_CONDITION = 100.0
_MOST_STEEPNESS = 1e12
"""A wall counts as no steeper than this, so that the step stays above zero."""


def unbiased_recipe(registry: Registry, run: Run) -> Recipe:
    """The best method that has no bias.

    Where the posterior ends in a wall, MALA at its usual step seldom enters the wall and then sticks in it, and the
    control variate magnifies both faults; so a plain average is taken, of short steps or of a random walk.
    """

    def recipe(scheme: Method, estimator: str) -> Recipe:
        return Recipe(_preconditioned(registry, scheme), registry.default(estimator))

    steepest, _, _ = probe_slopes(run.posterior, run.mode, run.geometry.root)
    step = 2 / min(max(steepest, 1.0), _MOST_STEEPNESS)
    langevin = registry.default("adjusted Langevin scheme")
    plateau = run.geometry.steepening.max() > 2  # MALA's own step is then already that of the wall
    if not plateau and langevin.natural_step(run.whitened()) < 2 * step:
        return recipe(langevin, "variance reduction")
    shortened = langevin.model_copy(update={"step": float(f"{step:.2g}")})
    return recipe(shortened if step * run.p > 1 else registry.default("gradient-free scheme"), "estimator")


def general_recipe(registry: Registry) -> Recipe:
    """The method for a density that is not known to be convex."""
    return Recipe(registry.default("transition"), registry.default("estimator"))


def _preconditioned(registry: Registry, method: Method) -> Method:
    return registry.default("preconditioner").model_copy(update={"scheme": method})


def named_parts(registry: Registry, scheme: str | Method | None, estimator: str | Estimator | None) -> dict[str, Any]:
    """The fields of a Recipe that the user has settled. Raises InputError where they cannot give an interval."""
    parts = {}
    if scheme is not None:
        parts["method"] = registry.one("scheme", scheme)
    if scheme is not None or estimator is not None:
        parts["estimator"] = registry.one("estimator", estimator or registry.default("estimator"))
        if not parts["estimator"].averages:
            plain = registry.default("estimator")
            raise InputError(f"an interval needs a time average, and {parts['estimator']} is not one. Use {plain}.")
    return parts


def rescaled(registry: Registry, recipe: Recipe, geometry: Geometry) -> Recipe:
    """Precondition the recipe if the scales differ widely, unless a parameter is given in the present units."""
    parts = list(nested(recipe.method))
    given = any(getattr(part, key, None) for part in parts for key in ("step", "friction"))
    whitened = any(isinstance(part, Method) and part.whitens for part in parts)
    if given or whitened or geometry.fastest < _MOST_CONDITION * geometry.slowest:
        return recipe
    return replace(recipe, method=_preconditioned(registry, recipe.method))


def choose_online(registry: Registry, model: Model, prior: Prior, method: str | Online | None) -> Online:
    """Raises InputError where the user's method does not fit. The default falls back on restarting, with a warning."""
    if model.kernels().values:
        if method is not None:
            raise InputError(f"an on-line method follows coordinates, and {model} has other values. Name no method.")
        return Recompute()
    online: Online = registry.one("online", registry.default("on-line method") if method is None else method)
    if not (reason := online.misfit(model.exact, prior)):
        return online
    if method is not None:
        raise InputError(reason)
    fallback = registry.default("general on-line method")
    warnings.warn(f"each answer will be a {fallback}, whose work grows with the rows: {reason}", stacklevel=3)
    return fallback
