"""The time average of the path."""

from langbench.plugin import Array, Estimator, Fraction, Path


class Cesaro(Estimator):
    """The average by the trapezoid rule, after a burn-in that is a fraction of the run, or else tuned."""

    name = "cesaro"
    burn_in: Fraction | None = None

    def fold(self, total: Array, path: Path) -> Array:
        return total + path.integrals
