"""Why a point's draws miss the law. Each finding is a test, so that exact draws earn one only by chance."""

import math

import numpy as np

from langbench.plugin import Array
from langbench_standard.studies.cost.bias import BIAS_LEVEL
from langbench_standard.studies.cost.law.score import LEVELS, Scores
from langbench_standard.studies.wording import short

FINDINGS = ("stuck", "narrow", "wide", "biased")
"""The words by which a diagnosis names a fault, gravest first."""
_CONTRASTS = np.vstack([np.eye(len(LEVELS)), [1, 1, 1, 1, 1], [2, 1, 0, -1, -2]])
"""Each level's error, and the sums of them that a shift and a change of width move most."""
_NORMAL_RANGE = 3.29
"""The sds between a normal law's 5% and 95% quantiles."""


def diagnosis(scores: Scores) -> str:
    """What is wrong with the worst value, and the evidence."""
    value, runs = scores.worst, len(scores.sketches)
    # The worst value was picked from all, so the chance of a false finding is shared between them.
    chance = BIAS_LEVEL / 2 / len(scores.by_value)
    found = []
    if stuck := _stuck_runs(scores, value, chance):
        found.append(f"stuck in {stuck} of {runs} runs, which never cross a true quartile")
    if _is_systematic(scores, value, chance):
        found.append(_shape(scores, value))
    worth = short(1 / scores.by_value[value], 2)
    return "; ".join(found) or f"too few effective draws, about {worth} a run: noise could explain the error"


def _stuck_runs(scores: Scores, value: int, chance: float) -> int:
    """The runs that have no draw on one side of a quartile, where as many exact draws would have had some."""
    count = 0
    for shares, law, sketch in zip(scores.shares[:, 1:-1, value], scores.laws, scores.sketches, strict=True):
        true = law.probabilities[1:-1, value]
        likelihood = np.where(shares <= 0, 1 - true, np.where(shares >= 1, true, 1.0)) ** sketch.count
        count += bool((likelihood < chance / 2 / len(scores.laws)).any())
    return count


def _is_systematic(scores: Scores, value: int, chance: float) -> bool:
    """Student's test that the runs err alike. A few runs may agree by luck, so their variance has a floor."""
    from scipy.special import stdtrit

    if (runs := len(scores.errors)) < 2:
        return False
    errors = np.nan_to_num(scores.errors[:, :, value]) @ _CONTRASTS.T
    floor = (_CONTRASTS**2).sum(axis=1) * np.mean([1 / sketch.count for sketch in scores.sketches])
    reference = np.abs(_CONTRASTS) @ np.sqrt(np.nan_to_num(scores.reference_b2[:, :, value]).mean(axis=0))
    noise = np.sqrt(np.maximum(errors.var(axis=0, ddof=1), floor) / runs + reference**2)
    return bool((np.abs(errors.mean(axis=0)) > stdtrit(runs - 1, 1 - chance / 2 / len(_CONTRASTS)) * noise).any())


def _shape(scores: Scores, value: int) -> str:
    """A shift of d sds scores about as a width of exp(d) does, so each is named unless the other is twice as large."""
    own: Array = np.array([sketch.quantiles(LEVELS)[:, value] for sketch in scores.sketches])
    true: Array = np.array([law.points[:, value] for law in scores.laws])
    with np.errstate(divide="ignore", invalid="ignore"):
        width = np.median((own[:, -1] - own[:, 0]) / (true[:, -1] - true[:, 0]))
        shift = np.median(np.abs(own[:, 2] - true[:, 2]) / (true[:, -1] - true[:, 0])) * _NORMAL_RANGE
        stretch = abs(np.log(width))
    words = []
    if shift / 2 <= stretch and width < math.inf:
        words.append(f"too {'narrow' if width < 1 else 'wide'} (its 90% range is {width:.2g} of the truth's)")
    if not words or shift >= stretch / 2:
        words.append("biased")
    level = int(np.nanargmax(np.abs(scores.errors[:, :, value].mean(axis=0))))
    share, wanted = scores.shares[:, level, value].mean(), scores.laws[0].probabilities[level, value]
    return f"{' and '.join(words)}: {share:.1%} of its draws lie at or below the true {wanted:.0%} quantile"
