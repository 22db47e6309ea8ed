"""Binds a density to its data, and names the cause where the two do not make a usable law."""

import traceback
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from langbench.errors import CompileError, InputError
from langbench.parts.density import Density
from langbench.parts.potential import Kernel
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import first_point
from langbench.warmup.consistency import gradient_fault
from langbench.wording import counted, shorten

MOST_DIMENSION = 100_000
_UNWRITTEN = 1.2345678e-300


def bind_density(density: Density, data: Any, start: Any = None) -> Posterior:
    """The density given its data, once its kernels have been tried. Raises InputError.

    A `start`, which is parameters by name or the coordinates, takes the place of the density's guess.
    """
    try:
        p = density.dimension(data)
        if not isinstance(p, int | np.integer) or not 0 < p <= MOST_DIMENSION:
            raise InputError(f"the dimension of {density} must be a whole number from 1 to {MOST_DIMENSION:,}, not {p}")
        posterior = Posterior(density, None, data)
        names = posterior.names
    except InputError:
        raise
    except CompileError as error:
        raise InputError(f"`prepare` of the density {density}: {error}") from None
    except Exception as error:
        raise InputError(_set_up_failure(density, data, error)) from None
    _check_names(density, posterior, names)
    if start is not None:
        posterior.guess = coordinates_of(start, posterior)
    with np.errstate(all="ignore"):
        _check_length(posterior, density.potential_and_gradient, "gradient", posterior.p)
        if density.values:
            _check_length(posterior, density.values, "values", len(names))
        try:
            first_point(posterior.metered(), np.random.default_rng(0), np.zeros(posterior.p))
        except CompileError as error:
            raise InputError(str(error)) from None
        except InputError as error:
            raise InputError(density.why_not_finite(data) or str(error)) from None
    warn_of_gradient(posterior)
    return posterior


def warn_of_gradient(posterior: Posterior) -> None:
    if fault := gradient_fault(posterior):
        warnings.warn(f"{fault}.", stacklevel=2)


def coordinates_of(start: Any, posterior: Posterior) -> np.ndarray:
    """The point that a user's start stands for. Raises InputError."""
    density, p = posterior.model, posterior.p
    if isinstance(start, Mapping) and isinstance(density, Density):
        return np.array(density.unconstrain(start, posterior.data), dtype=float)
    with suppress(TypeError, ValueError):
        if (point := np.array(start, dtype=float, ndmin=1)).shape == (p,) and np.isfinite(point).all():
            return point
    by_name = "parameters by name, or " * isinstance(density, Density)
    raise InputError(f"the start should be {by_name}a list of {counted(p, 'finite coordinate')}")


def _set_up_failure(density: Density, data: Any, error: Exception) -> str:
    if isinstance(error, KeyError) and isinstance(data, Mapping):
        fields = shorten(", ".join(map(str, data)) or "none", 200)
        return f"the data lack the field {error}, which the density {density} needs. Their fields are: {fields}."
    if data is None and isinstance(error, TypeError | AttributeError) and "NoneType" in str(error):
        return f"the density {density} needs data. Give it a table or a JSON file."
    given = "with no data" if data is None else "on these fields" if isinstance(data, Mapping) else "on a table"
    return f"the density {density} cannot be set up {given}: {_error_with_line(error)}"


def _error_with_line(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {shorten(str(error), 200)} ({Path(frame.filename).name}, line {frame.lineno})"


def _check_names(density: Density, posterior: Posterior, names: tuple[str, ...]) -> None:
    if posterior.guess.shape != (posterior.p,):
        raise InputError(f"`guess` of {density} has shape {posterior.guess.shape}, but its dimension is {posterior.p}")
    if not names or (not density.values and len(names) != posterior.p):
        raise InputError(
            f"the density {density} has {counted(len(names), 'name')} for {counted(posterior.p, 'coordinate')}. "
            "Give one for each, or define `values`."
        )
    for name, count in Counter(names).items():
        if count > 1 or not isinstance(name, str):
            raise InputError(f"the names of {density} must be distinct strings, and {shorten(repr(name))} is not")


def _check_length(posterior: Posterior, kernel: Kernel, what: str, length: int) -> None:
    """Check the output's length by one interpreted call: compiled code would overrun an array unnoticed."""
    out, density = np.full(length, _UNWRITTEN), posterior.model
    point = posterior.guess + 0.1 * np.cos(np.arange(posterior.p))
    # A kernel that calls compiled code of its own cannot be interpreted, and a point may lie outside the support.
    with suppress(NotImplementedError, ArithmeticError):
        try:
            returned = kernel(point, posterior.prepared, out)
        except (IndexError, ValueError) as error:
            if isinstance(error, ValueError) and not any(word in str(error) for word in ("shape", "unpack")):
                return
            raise InputError(
                f"the {what} of the density {density} should have length {length}, and x {posterior.p}; its kernel "
                f"uses another length: {_error_with_line(error)}"
            ) from None
        except (KeyError, TypeError, AttributeError, NameError) as error:
            raise InputError(_set_up_failure(density, posterior.data, error)) from None  # type: ignore[arg-type]
        if what == "gradient" and not isinstance(returned, int | float | np.number):
            raise InputError(f"`potential_and_gradient` of {density} must return the potential, as one number")
        if (missing := int((out == _UNWRITTEN).sum())) and (what != "gradient" or np.isfinite(returned)):
            raise InputError(
                f"the {what} of the density {density} should have length {length}, but its kernel writes only "
                f"{length - missing} of the entries of `out`"
            )
