"""The study kind `order`, against the biases that are known in closed form on a Gaussian."""

import numpy as np
import pytest

import langbench
from langbench.errors import InputError
from langbench.studies.plan import plan_study
from langbench_standard.studies.order.tables import bias_norm

STUDY = {
    "kind": "order",
    "replicates": 8,
    "steps": [0.1, 0.2, 0.4],
    "budget": 2e5,
    "target": "variance",
    "problems": [{"density": "normal(p=4)"}],
}
HOT = '''
import math
from langbench.plugin import Scheme, hookimpl


class Hot(Scheme):
    """Euler's scheme with a fifth too much variance in its noise."""

    name = "hot"

    def stability(self, curvature):
        return 2 / curvature

    @staticmethod
    def update(posterior, state, noise, h, constants):
        posterior.gradient(state.x, state.g)
        for j in range(state.x.size):
            state.x[j] += math.sqrt(2.4 * h) * noise[j] - h * state.g[j]


@hookimpl
def langbench_parts():
    return [Hot]
'''


@pytest.mark.parametrize("p", [1, 100])
@pytest.mark.parametrize("size", [0.0, 3.0])
def test_the_interval_of_a_norm_covers_it(p, size):
    rng = np.random.default_rng(0)
    found = [bias_norm([size / p**0.5 + rng.standard_normal((16, p))], 0.0) for _ in range(200)]
    assert np.mean([each.low <= size <= each.high for each in found]) > 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schemes": ["romberg(euler(step=0.1))"]}, "a step of its own"),
        ({"schemes": ["euler"], "steps": [0.1]}, "steps"),
        ({"schemes": ["euler"], "replicates": 2}, "replicates"),
    ],
)
def test_a_study_that_cannot_show_an_order_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_study(STUDY | keys)


@pytest.mark.slow
def test_it_finds_the_known_biases_and_fits_only_those_that_it_resolves(tmp_path):
    (tmp_path / "hot.py").write_text(HOT)
    keys = {"schemes": ["euler", "preconditioned(euler)", "mala", "hot"], "steps": [0.05, 0.1, 0.2, 2.5]}
    results = langbench.run(STUDY | keys, tmp_path / "out", workers=0, plugins=[tmp_path / "hot.py"])
    summary, rates = results.summary.set_index("method"), results.rates.set_index("scheme")
    steps = np.array(keys["steps"][:3])
    for method, noise in (("euler", 1.0), ("preconditioned(euler)", 1.0), ("hot", 1.2)):
        points = summary.loc[method]
        assert (points["bias"] / points["scale"])[:3].tolist() == pytest.approx(noise / (1 - steps / 2) - 1, rel=0.06)
        assert points["status"].tolist() == ["ok", "ok", "ok", "diverged"]
        assert points["coupled"].tolist() == [noise == 1] * 3 + [False]
    assert rates.loc["euler", "order"] == pytest.approx(1.05, abs=0.05)
    assert rates.loc["hot", "order"] < 0.4
    assert not summary.loc["mala", "resolved"].any()
    assert np.isnan(rates.loc["mala", "order"])
    assert "extrapolating hot" in " ".join(results.findings.warnings)
    assert "not resolved" in results.verdict
    assert results.runs["gradients"].max() == pytest.approx(2e5, rel=1e-3)
