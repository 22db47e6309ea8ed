"""The baseline that every scheme has to beat."""

from langbench.plugin import Outcome, Run, Sampler


class Mode(Sampler):
    """The posterior mode, and for a variance the Gaussian approximation around it. It draws nothing."""

    name = "mode"

    def run(self, run: Run) -> Outcome:
        if run.target == "mean":
            return Outcome(run.mode)
        covariance = run.geometry.covariance
        return Outcome(run.mode, covariance if covariance.ndim == 1 else covariance.diagonal())
