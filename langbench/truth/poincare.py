"""The Poincaré constant: the least C with Var f <= C E|grad f|^2, which is the diffusion's relaxation time."""

import numpy as np

from langbench.parts.base import Array
from langbench.parts.blinding import reveals_answer
from langbench.target.posterior import Posterior
from langbench.truth.closed_form import gaussian_form
from langbench.truth.marginal import Marginal, marginals
from langbench.truth.subject import unapproximated
from langbench.warmup.convexity import is_convex

_TOLERANCE = 2e-5
"""The relative error allowed in the spectral gap, before extrapolation."""
_NARROWEST = 1e-5
"""The narrowest cell, in sd. The matrix holds its inverse square, whose rounding must stay far below the gap."""


@reveals_answer
def poincare(posterior: Posterior) -> float | None:
    """Compute a posterior's Poincaré constant, which is the diffusion's relaxation time.

    Parameters
    ----------
    posterior : Posterior
        The posterior.

    Returns
    -------
    float or None
        It is exact for a Gaussian posterior, good to 1e-4 for a separable and convex one, and None for any other.
    """
    posterior = unapproximated(posterior)
    if (form := gaussian_form(posterior)) is not None:
        return float(form.root.max() if form.root.ndim == 1 else np.linalg.norm(form.root, 2)) ** 2
    if not (posterior.separable and is_convex(posterior)):
        return None
    return max(marginal.width**2 / _gap(marginal) for marginal in marginals(posterior))


def _gap(marginal: Marginal) -> float:
    """Find the gap in units of the marginal's width, on a mesh that is refined where the eigenfunction bends."""
    low, high = np.arcsinh(marginal.edges[[0, -1]])
    mesh = np.sinh(np.linspace(low, high, int(16 * (high - low))))
    while True:
        fine = np.insert(mesh, np.arange(1, mesh.size), (mesh[:-1] + mesh[1:]) / 2)
        rises = marginal.rise(fine)
        gap, psi = _ground_state(fine, rises)
        errors = _errors(fine, rises, psi) * (np.diff(mesh) > _NARROWEST)
        if errors.sum() < 4 * _TOLERANCE * gap:
            return (4 * gap - _ground_state(mesh, rises[::2])[0]) / 3
        # Cutting a cell in k divides its error by k^2; this spreads the allowed error evenly.
        roots = np.cbrt(errors)
        pieces = np.clip(np.ceil(roots * np.sqrt(roots.sum() / (2 * _TOLERANCE * gap))), 1, 8)
        mesh = np.interp(np.arange(pieces.sum() + 1), np.append(0, np.cumsum(pieces)), mesh)


def _errors(fine: Array, rises: Array, psi: Array) -> Array:
    """About what each pair of cells adds to the gap's error: where psi bends, or runs into a wall inside a cell."""
    from scipy.ndimage import maximum_filter1d

    widths = np.diff(fine)
    bends = np.diff(psi, 2)[::2] ** 2 / (2 * widths[::2])
    jumps = maximum_filter1d(np.pad(np.abs(np.diff(np.diff(rises) / widths)), 1), 3)[1::2]
    steepest = maximum_filter1d(np.abs(np.diff(psi) / widths), 5)[::2]
    return bends + steepest**2 * widths[::2] * np.minimum(1, jumps * widths[::2]) ** 2


def _ground_state(mesh: Array, rises: Array) -> tuple[float, Array]:
    """Find the ground state of -psi'' + (W'^2 / 4 + W'' / 2) psi, whose spectrum is the generator's without its zero.

    Here psi is f' exp(-W / 2). It varies slowly in a linear tail, so that wide cells reach the continuous spectrum.
    """
    from scipy.linalg import eigh_tridiagonal

    widths = np.diff(mesh)
    slopes, masses = np.diff(rises) / widths, (widths[:-1] + widths[1:]) / 2
    cells = 1 / widths + slopes**2 * widths / 8
    diagonal = (cells[:-1] + cells[1:] + np.diff(slopes) / 2) / masses
    beside = -1 / (widths[1:-1] * np.sqrt(masses[:-1] * masses[1:]))
    values, vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=(0, 0), tol=1e-14)
    return float(values[0]), np.pad(vectors[:, 0] / np.sqrt(masses), 1)
