"""Puts the modes' moments and draws together by their masses. The errors include those of the masses."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads its slow submodules on first use.

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles, Truth

_NEGLIGIBLE_SDS = 1e-4
"""A twentieth of the error that a reference aims at."""
_MOST_MASS_ERROR = 0.2
"""A bridge with a larger error rests on a handful of draws, and may be wrong by any amount."""


@dataclass(frozen=True)
class Weighed:
    """Each mode's moments, the logarithm of its mass, the error of that, and a bound above it."""

    truths: list[Truth]
    log_masses: Array
    errors: Array
    bounds: Array

    @property
    def weights(self) -> Array:
        return scipy.special.softmax(self.log_masses)

    def _each(self, key: str) -> Array:
        return np.array([getattr(truth, key) for truth in self.truths])

    def _error_from_masses(self, deviations: Array) -> Array:
        """The error of an average over the modes, from which these are the modes' deviations."""
        return np.sqrt(np.tensordot((self.weights * self.errors) ** 2, deviations**2, 1))

    def truth(self) -> Truth:
        weights, errors = self.weights, self._each("error")
        mean = weights @ self._each("mean")
        offsets = self._each("mean") - mean
        squares = self._each("variance") + offsets**2
        variance = weights @ squares
        square_errors = np.hypot(self._each("variance_error"), 2 * offsets * errors)
        error = np.hypot(np.sqrt(weights**2 @ errors**2), self._error_from_masses(offsets))
        variance_error = np.hypot(np.sqrt(weights**2 @ square_errors**2), self._error_from_masses(squares - variance))
        return Truth(mean, variance, error, variance_error, "", float(weights @ self._each("m4")))

    def negligible(self) -> Array:
        """For each mode, whether no mean would miss it, were its mass three errors larger, or at its bound."""
        whole = self.truth()
        reach = np.abs(self._each("mean") - whole.mean) + np.sqrt(self._each("variance"))
        sds = np.max(reach / np.sqrt(whole.variance), axis=1, where=whole.variance > 0, initial=1)
        measured, best = self.errors < _MOST_MASS_ERROR, self.log_masses.argmax()
        most = np.where(measured, self.log_masses + 3 * self.errors, np.fmax(self.bounds, self.log_masses))
        return measured[best] & (np.exp(most - self.log_masses[best]) * sds < _NEGLIGIBLE_SDS)

    def objection(self) -> str | None:
        if (self.errors < _MOST_MASS_ERROR).all():
            return None
        return f"the {len(self.truths)} modes could not be weighed: one is too unlike any Student law"

    def quantiles(self, draws: Array) -> Quantiles:
        """From draws of shape (modes, chains, draws, values)."""
        _, chains, length, width = draws.shape
        # Every batch of a chain then holds as much of each mode, so batches differ only by the error within modes.
        in_turn = draws.transpose(1, 2, 0, 3).reshape(chains, -1, width)
        found = Quantiles.from_draws(in_turn, np.tile(self.weights, (chains, length)))
        below = np.array([(draws <= point).mean(axis=(1, 2)) for point in found.points]).transpose(1, 0, 2)
        return replace(found, error=np.hypot(found.error, self._error_from_masses(below - found.probabilities)))
