"""Accuracy at a fixed budget: a faster kernel that is wrong shows here."""

from typing import ClassVar

import numpy as np

from langbench.plugin import exact

from .parts import SCHEMES
from .problems import require, runner, skewed


class Accuracy:
    params: ClassVar = SCHEMES
    param_names: ClassVar = ["scheme"]
    unit = "posterior sd"
    timeout = 300

    def setup(self, scheme: str) -> None:
        require(scheme)

    def track_rmse(self, scheme: str) -> float:
        """Seeded, so unchanged code gives the same figure; new random streams move it by about 6%."""
        truth, run = exact(skewed()), runner(scheme, skewed())
        errors = np.array([run(2e4, seed).estimate for seed in range(128)]) - truth.mean
        return float(np.sqrt(np.mean(errors**2) / truth.variance[0]))
