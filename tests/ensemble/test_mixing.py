"""R-hat and the effective sample sizes are ArviZ's."""

import numpy as np
import pytest
from scipy import signal

from langbench.ensemble.mixing import r_hat_and_sizes

KINDS = {
    "skewed": np.exp,
    "tied": np.round,
    "rare": lambda draws: 1.0 * (draws >= np.quantile(draws, 0.98)),
    "apart": lambda draws: draws + 3 * np.arange(len(draws))[:, None],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(2, 4), (3, 7), (2, 11), (4, 1001), (16, 250)])
def test_they_equal_arviz(kind, shape):
    arviz = pytest.importorskip("arviz_stats.base").array_stats
    for seed, correlation in enumerate([-0.8, 0, 0.5, 0.99]):
        noise = np.random.default_rng(seed).standard_normal(shape) * (1 - correlation**2) ** 0.5
        if np.ptp(draws := KINDS[kind](signal.lfilter([1], [1, -correlation], noise))):
            with np.errstate(all="ignore"):
                wanted = arviz.rhat(draws), arviz.ess(draws), arviz.ess(draws, method="tail", prob=(0.05, 0.95))
            assert r_hat_and_sizes(draws) == pytest.approx(tuple(map(float, wanted)), rel=1e-9, nan_ok=True)
