import numpy as np
import pytest
from scipy.stats import loggamma

from langbench.ensemble.long_chains import long_chains
from langbench.plugin import Density, Posterior
from langbench.target.observed import Observed


class LogGamma(Density):
    name = "log_gamma"

    def dimension(self, data):
        return 1

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = np.exp(x[0]) - 2
        return np.exp(x[0]) - 2 * x[0]


@pytest.mark.slow
def test_long_chains_give_quantiles_that_can_judge_a_law():
    posterior = Posterior(LogGamma())
    found = long_chains(posterior, Observed(posterior), quantiles=True).quantiles
    assert (abs(loggamma(2).cdf(found.points) - found.probabilities) < 4 * found.error).all()
    assert np.mean(found.error[:, 0] ** 2 / (found.levels * (1 - found.levels))) < 2e-4
