"""The public API for plugins. The built-in parts use nothing else."""

from langbench.errors import Diverged, InputError, Unfit
from langbench.parts.base import Array, Part, Positive, Vector
from langbench.parts.model import Kernels, Model, NoiseFacts
from langbench.parts.prior import Prior
from langbench.registry.hooks import hookimpl

__all__ = [
    "Array",
    "Diverged",
    "InputError",
    "Kernels",
    "Model",
    "NoiseFacts",
    "Part",
    "Positive",
    "Prior",
    "Unfit",
    "Vector",
    "hookimpl",
]
