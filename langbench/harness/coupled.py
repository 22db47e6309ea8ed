"""Coupled chains of an integrator, for a method that combines their averages."""

from langbench.chains.folding import average
from langbench.parts.base import Array
from langbench.parts.handles import Run
from langbench.parts.scheme import Scheme
from langbench.warmup.step import integrators


class Chains:
    """Chains at step, step / 2, step / 4, ... that share a start and a Brownian path.

    Get them from `Run.chains`. All counts of steps are those of the coarsest chain.

    Parameters
    ----------
    run : Run
        The run that pays for them.
    scheme : Scheme
        The tuned scheme.
    step : float
        The step size of the coarsest chain.
    levels : int
        The number of chains.
    start : ndarray
        The first point, in the coordinates that the chains move in.

    Attributes
    ----------
    cost : float
        The gradients that the whole group spends on each step.
    """

    def __init__(self, run: Run, scheme: Scheme, step: float, levels: int, start: Array) -> None:
        self._run, self._mover = run, integrators(run, scheme, step, levels, start)
        self.scheme, self.step = scheme, step
        self.cost = self._mover.cost

    @property
    def steps(self) -> int:
        """The number of steps taken so far."""
        return self._mover.steps

    def affordable(self, gradients: float) -> int:
        """Count the steps that a number of gradients pays for.

        Parameters
        ----------
        gradients : float
            The gradients to spend.

        Returns
        -------
        int
            The number of whole steps.
        """
        return self._mover.affordable(gradients)

    def skip(self, steps: int) -> None:
        """Advance and keep nothing, as for a burn-in.

        Parameters
        ----------
        steps : int
            How far to advance.
        """
        self._mover.skip(steps)

    def average(self, steps: int, batches: int = 1) -> Array:
        """Advance, and average the run's observable along each chain.

        Parameters
        ----------
        steps : int
            How far to advance.
        batches : int
            How many batches to cut the steps into. They differ in length by a step at most, and are scaled so that
            their plain mean is the average over all the steps.

        Returns
        -------
        ndarray
            Moments of shape (batches, levels, 4, outputs), which combine linearly. The four rows are the estimator's
            first and second moments about `run.centre`, then the plain time averages of the same.
        """
        return average(self._run, self._mover, steps, batches)

    def positions(self) -> Array:
        """Say where the chains are.

        Returns
        -------
        ndarray
            One row for each chain, in the density's own coordinates.
        """
        return self._mover.positions()

    def state(self, level: int = 0) -> Array:
        """Copy one chain's whole state, with its velocity and memory.

        Parameters
        ----------
        level : int
            Which chain, from 0 for the coarsest.

        Returns
        -------
        ndarray
            The state, for `restore`.
        """
        return self._mover.states()[level].copy()

    def restore(self, state: Array, level: int = 0) -> None:
        """Put one chain in a saved state.

        Parameters
        ----------
        state : ndarray
            What `state` returned for a chain of the same scheme and run.
        level : int
            Which chain, from 0 for the coarsest.
        """
        self._mover.states()[level][:] = state
