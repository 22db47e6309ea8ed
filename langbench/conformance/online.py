"""An on-line method, on short simulated streams."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Skip, repeats
from langbench.harness.feed import Feed
from langbench.parts.base import Array
from langbench.parts.online import Online
from langbench.target.posterior import Posterior
from langbench.truth.reference import exact

STREAMS = 12
ARRIVALS = (1, 1, 1, 7, 40, 1, 149)


def _follow(testbed: Testbed, method: Online, stream: int) -> Array:
    """Follow a stream to its end. Return the error of the mean in posterior sd, and the sd over the posterior's."""
    model, prior = testbed.registry.one("model", "skew_logistic"), testbed.registry.one("prior", "gaussian")
    if reason := method.misfit(model, prior):
        raise Skip(reason)
    feed, rng = Feed(model, prior, 1, testbed.rng(2 * stream)), testbed.rng(2 * stream + 1)
    answers = method.follow(feed)
    for count in ARRIVALS:
        feed.append(model.simulate(rng, np.ones(1), count))
        feed.check()
        mean, sd = next(answers)
    truth = exact(Posterior(model, prior, feed.data))
    return np.concatenate([mean - truth.mean, sd]) / np.sqrt(truth.variance)


def online_claims(testbed: Testbed, method: Online) -> Iterator[Claim]:
    yield repeats(partial(_follow, testbed, method, 0), "draw every random number from feed.rng")
    yield Claim("mean and sd", partial(_tracks, testbed, method))


def _tracks(testbed: Testbed, method: Online) -> str:
    (bias, ratio), error = mean_and_error(np.array([_follow(testbed, method, stream) for stream in range(STREAMS)]))
    measured = f"after {sum(ARRIVALS)} rows the mean is off by {bias:.2g} sd and the sd is {ratio:.3g} times the true"
    if not (np.abs([bias, ratio - 1]) <= np.minimum(0.2 + SIGMAS * error, 0.8)).all():
        raise Fault(
            "it yields the posterior's mean and sd",
            measured,
            "it misses rows when several arrive at once, leaves out the prior, or yields a variance for the sd",
        )
    return measured
