"""What a randomised multilevel sum must know of a scheme's coupled chains, measured at the run's own expense.

The sum is unbiased whatever the pilot finds. Its findings decide only the variance, and whether that is finite.
"""

import math
from dataclasses import dataclass

import numpy as np

from langbench.plugin import Array, Chains, OverBudget, Run, Scheme, Unfit
from langbench_standard.schemes.coupled import share_seen_by_batches

LEAST_DECAY = 2.5
"""Each level costs twice the last, so variances must fall by more than 2 for cost and variance both to be finite."""
_USUAL_SHARE, _MOST_SHARE = 0.04, 0.4
"""The shares of the budget that the first stage aims to spend, and that all stages together may spend."""
_LEAST_BATCHES, _MOST_BATCHES = 8, 64
_LONGEST_BATCH = 8.0
"""The longest batch, in relaxation times."""
_STRETCHES = 4
_MOST_STAGES = 4
_SIGNIFICANT = 3.0
"""A decay that falls short by this many standard errors is not chance."""
_MET = math.exp(-2)
"""Two chains have met when their distance is this share of that between independent ones."""
_APART = 0.5
_LEAST_PATIENCE, _MOST_PATIENCE = 20, 100
"""How long a pair is given to meet, in the scheme's declared relaxation times."""
_TOO_SHORT = "the budget cannot show that coupled chains contract. Use a larger budget."


@dataclass(frozen=True)
class Pilot:
    """Lengths count steps of level 0. Sizes are sums over the observable, each value in units of its own spread."""

    state: Array
    """Where the pilot ended, and every later chain begins."""
    relaxation: float
    """The length over which the distance in a pair falls by a factor e."""
    variances: tuple[float, ...]
    """Of the average at level 0, then of each level's correction, times the length averaged."""
    squared_means: tuple[float, ...]
    """Of the same terms; zero for level 0."""
    decay: float
    """How many times smaller each further level's variance is taken to be: 4 to the power of the strong order."""


@dataclass(frozen=True)
class _Stage:
    """One stage of the pilot: the batch averages of three coupled chains."""

    chains: Chains
    terms: Array
    """The coarsest average and the two corrections, by batch: shape (batches, 3, values)."""
    length: int
    """Of a batch, in steps of level 0."""
    gap: float
    """The usual distance between the two finer chains, as `_distance` measures it."""
    states: list[Array]
    """Of the finest chain, at a few moments."""

    @property
    def variances(self) -> Array:
        return self.terms.var(axis=0, ddof=1).sum(axis=1) * self.length + 1e-300

    @property
    def decay(self) -> float:
        return float(self.variances[1] / self.variances[2])

    @property
    def decay_error(self) -> float:
        """The standard error of log(decay), by the jackknife over batches, and no less than if they were Gaussian."""
        squares = (self.terms - self.terms.mean(axis=0))[:, 1:] ** 2 + 1e-300
        batches, by_batch, by_value = len(squares), squares.sum(axis=2), squares.sum(axis=0)
        left_out = np.log(np.maximum(by_batch.sum(axis=0) - by_batch, 1e-300)) @ [1, -1]
        concentration = ((by_value / by_value.sum(axis=1, keepdims=True)) ** 2).sum()
        return math.sqrt(max((batches - 1) * left_out.var(), 2 * concentration / (batches - 1)))


def run_pilot(run: Run, scheme: Scheme, step: float) -> Pilot:
    """Burn in, then measure how fast the corrections shrink and how fast pairs forget where they began.

    Parameters
    ----------
    run : Run
    scheme : Scheme
        Tuned.
    step : float
        Of level 0.

    Returns
    -------
    Pilot

    Raises
    ------
    Unfit
        If pairs do not contract, or the variances do not fall fast enough for the sum's to be finite.
    OverBudget
        If the budget cannot pay for finding out.
    """
    relaxation = max(1.0, scheme.relaxation_steps(run, step))
    single = run.chains(scheme, step)
    single.skip(run.burn_in_steps(scheme, step, max(1, single.affordable(run.remaining) // 2)))
    stages = _run_stages(run, scheme, step, relaxation, single.state())
    last, depth = stages[-1], len(stages) - 1
    if last.decay < LEAST_DECAY:
        _judge_slow_decay(run, scheme, stages)
    meeting = _meeting_length(run, last, math.ceil(relaxation * 2**depth)) / 2**depth
    variances = [*stages[0].variances[:2], *(stage.variances[2] for stage in stages)]
    variances[0] /= share_seen_by_batches(stages[0].length / relaxation)
    means = [stages[0].terms[:, 1].mean(axis=0), *(stage.terms[:, 2].mean(axis=0) for stage in stages)]
    return Pilot(
        last.states[-1],
        max(relaxation, meeting / -math.log(_MET)),
        tuple(map(float, variances)),
        (0.0, *(float(mean @ mean) for mean in means)),
        max(LEAST_DECAY, min(last.decay, _most_decay(run, scheme))),
    )


def _judge_slow_decay(run: Run, scheme: Scheme, stages: list[_Stage]) -> None:
    """Refuse a decay that is too slow. On a convex posterior, a shortfall that chance could explain is allowed."""
    last, weights = stages[-1], np.array([stage.decay_error**-2 for stage in stages])
    shortfalls = np.log([LEAST_DECAY / stage.decay for stage in stages])
    significant = max(shortfalls[-1] / last.decay_error, weights @ shortfalls / math.sqrt(weights.sum())) > _SIGNIFICANT
    if last.gap > _APART:
        raise Unfit(_no_contraction(scheme)) if significant or len(stages) > 1 else OverBudget(_TOO_SHORT)
    if significant:
        raise Unfit(_slow_decay(scheme, last.decay))
    if run.posterior.model.convex is False:
        raise OverBudget(_TOO_SHORT)


def _most_decay(run: Run, scheme: Scheme) -> float:
    """The largest decay to assume, since one over half the square of the true decay makes the variance infinite.

    Coarse steps can overstate it. No strong order exceeds the weak one, a kink leaves 3/4, and a second-order scheme
    may have only 1.
    """
    return 3.0 if not run.smooth else 4.0 if scheme.order() == 1 else 6.0


def _run_stages(run: Run, scheme: Scheme, step: float, relaxation: float, state: Array) -> list[_Stage]:
    """Run stages, halving the step while the decay seems too slow, since coarse steps can also understate it."""
    cost, kept_back = 7 * scheme.cost(run.n), (1 - _MOST_SHARE) * run.remaining
    usual = _USUAL_SHARE * run.remaining / (cost * relaxation)
    batches = int(min(max(usual, _LEAST_BATCHES), _MOST_BATCHES))
    length = math.ceil(relaxation * min(max(usual / batches, 1.0), _LONGEST_BATCH))
    stages: list[_Stage] = []
    for depth in range(_MOST_STAGES):
        affordable = int((run.remaining - kept_back) / (cost * (length << depth))) - 2
        if affordable < _LEAST_BATCHES:
            break
        chains = run.chains(scheme, step / 2**depth, 3)
        stages.append(_run_stage(run, chains, state, min(batches * 3**depth, affordable), length, depth))
        if math.log(stages[-1].decay / LEAST_DECAY) > min(stages[-1].decay_error, 0.3):
            break
        state = stages[-1].states[-1]
    if not stages:
        raise OverBudget("the budget cannot pay for the pilot of an unbiased sum. Use a larger budget.")
    return stages


def _run_stage(run: Run, chains: Chains, state: Array, batches: int, length: int, depth: int) -> _Stage:
    for level in range(3):
        chains.restore(state, level)
    chains.skip(2 * length << depth)
    averages, gaps, states, each = [], [], [], batches // _STRETCHES
    for _ in range(_STRETCHES):
        averages.append(run.aim(chains.average(each * length << depth, each)))
        gaps.append(_distance(run, chains))
        states.append(chains.state(2))
    geometry = run.geometry
    spreads = np.sqrt(geometry.variances) if geometry.spreads is None else geometry.spreads
    units = np.where(spreads > 0, spreads, spreads.max()) ** (2 if run.target == "variance" else 1)
    terms = np.diff(np.concatenate(averages), axis=1, prepend=0) / units
    return _Stage(chains, terms, length, math.hypot(*gaps) / math.sqrt(len(gaps)), states)


def _distance(run: Run, chains: Chains) -> float:
    """The distance between the two finer of three chains, as a share of that between independent draws."""
    _, middle, fine = chains.positions()
    return math.sqrt(np.mean((middle - fine) ** 2 / run.geometry.variances) / 2)


def _meeting_length(run: Run, stage: _Stage, stride: int) -> int:
    """The most steps that a chain which is put back in an earlier state takes to rejoin its partner."""
    chains, longest = stage.chains, 0
    near = min(max(_MET, 1.5 * stage.gap), _APART)
    usual_end, end = ((1 - share) * run.remaining for share in (_USUAL_SHARE / 2, _MOST_SHARE))
    for state in stage.states[:-1]:
        chains.restore(state, 1)
        strides = 0
        while _distance(run, chains) > near:
            spent = run.remaining - stride * chains.cost < end
            if strides >= (_LEAST_PATIENCE if spent else _MOST_PATIENCE):
                raise Unfit(_no_contraction(chains.scheme))
            if spent:
                raise OverBudget(_TOO_SHORT)
            chains.skip(stride)
            strides += 1
        longest = max(longest, strides * stride)
        if run.remaining < usual_end:
            break
    return longest


def _no_contraction(scheme: Scheme) -> str:
    return (
        f"chains of {scheme.name} that share their noise do not contract here, so an unbiased sum would have an "
        "infinite variance. The posterior may be far from convex, the friction too low, or the scheme's noise merged "
        "wrongly. Use a scheme that accepts or rejects."
    )


def _slow_decay(scheme: Scheme, decay: float) -> str:
    order = max(0.0, math.log(decay, 4))
    return (
        f"the variances of the levels of {scheme.name} fall only {decay:.2g} times at each halving of the step (a "
        f"strong order of {order:.2f}), and an unbiased sum needs {LEAST_DECAY} for a finite variance. "
        "Use multilevel, or another scheme."
    )
