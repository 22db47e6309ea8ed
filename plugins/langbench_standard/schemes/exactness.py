"""Whether a method's draws follow the posterior, whatever its step."""

from langbench.plugin import Method, Part, Scheme, Transition


def biased_part(method: Part) -> Part | None:
    """The part of a method that has a bias, if one has. A sampler counts as exact unless it sets `adjusted = False`."""
    if isinstance(method, Scheme):
        return method if method.orders else None
    if not getattr(method, "adjusted", True):
        return method
    inner = () if isinstance(method, Transition) else (part for _, part in method if isinstance(part, Method))
    return next(filter(None, map(biased_part, inner)), None)
