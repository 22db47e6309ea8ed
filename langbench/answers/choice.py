"""Which method answers, where the user has not said."""

import warnings
from dataclasses import replace

from langbench.answers.rounds import Recipe
from langbench.engine.geometry import Geometry
from langbench.engine.measure import misfit
from langbench.errors import InputError
from langbench.parts.base import nested
from langbench.parts.estimator import Estimator
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.online import Online
from langbench.parts.prior import Prior
from langbench.registry import Registry

_WRAPPER = "preconditioned"
_MOST_CONDITION = 100.0


def exact_recipe(registry: Registry) -> Recipe:
    """The best method that has no bias."""
    return Recipe(registry.one("scheme", "preconditioned(mala)"), registry.one("estimator", "control_variate"))


def choose(
    registry: Registry, model: Model, prior: Prior, scheme: str | Method | None, estimator: str | Estimator | None
) -> Recipe:
    """Raises InputError where the user's choice cannot give an interval."""
    recipe = exact_recipe(registry)
    if scheme is not None:
        recipe = Recipe(registry.one("scheme", scheme), registry.one("estimator", "cesaro"))
    if estimator is not None:
        recipe = replace(recipe, estimator=registry.one("estimator", estimator))
    if not recipe.estimator.averages:
        raise InputError(f"an interval needs a time average, and {recipe.estimator.name} is not one. Use cesaro.")
    if reason := misfit(recipe.method, recipe.estimator, model, prior):
        raise InputError(reason)
    return recipe


def rescaled(registry: Registry, recipe: Recipe, geometry: Geometry) -> Recipe:
    """Preconditioned if the posterior's scales differ widely, unless a parameter is given in the present units."""
    parts = list(nested(recipe.method))
    given = any(getattr(part, key, None) for part in parts for key in ("step", "friction"))
    if given or any(part.name == _WRAPPER for part in parts) or geometry.fastest < _MOST_CONDITION * geometry.slowest:
        return recipe
    return replace(recipe, method=registry.one("scheme", _WRAPPER).model_copy(update={"scheme": recipe.method}))


def choose_online(registry: Registry, model: Model, prior: Prior, method: str | Online | None) -> Online:
    """Raises InputError where the user's method does not fit. The default falls back on restarting, with a warning."""
    online: Online = registry.one("online", "taylor" if method is None else method)
    if not (reason := online.misfit(model.exact, prior)):
        return online
    if method is not None:
        raise InputError(reason)
    warnings.warn(f"each answer will be a restart, whose work grows with the rows: {reason}", stacklevel=3)
    return registry.one("online", "restart")
