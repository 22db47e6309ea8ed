"""The baseline that every scheme has to beat."""

from langbench.plugin import Outcome, Run, Sampler


class Mode(Sampler):
    """The posterior mode, and for a variance the Gaussian approximation around it. It draws nothing."""

    name = "mode"

    def run(self, run: Run) -> Outcome:
        value = run.observe(run.mode)
        if run.target == "mean":
            return Outcome(value)
        geometry = run.geometry
        return Outcome(value, geometry.variances if geometry.spreads is None else geometry.spreads**2)
