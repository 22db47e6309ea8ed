"""The Moreau-Yosida unadjusted Langevin algorithm (Durmus, Moulines and Pereyra, 2018)."""

from langbench.plugin import Posterior
from langbench_standard.schemes.euler import Euler


class Myula(Euler):
    """Euler on a potential whose k kinks are each rounded off over a width k h. If it is smooth, this is Euler."""

    name = "myula"

    def transform(self, posterior: Posterior, step: float) -> Posterior:
        return posterior.smoothed(step)
