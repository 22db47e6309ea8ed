"""The end of the path."""

import numpy as np

from langbench.plugin import Array, Estimator, Path


class Last(Estimator):
    """The last position: one draw, whose error never falls below a posterior sd."""

    name = "last"
    averages = False

    def fold(self, total: Array, path: Path) -> Array:
        return path.positions[-1] - path.centre

    def finish(self, total: Array, time: float) -> Array:
        return np.array([total, total**2])
