"""References where nothing is convex: right, or declined with the cause."""

import json
import zipfile

import numpy as np
import pytest

import langbench
from cases import oracle, part
from langbench.plugin import (
    Density,
    Outcome,
    Posterior,
    Sampler,
    exact,
    measure,
    poincare,
    sigmoid,
    softplus,
)
from support import FIXTURES, ROOT

PLUGINS = FIXTURES / "plugins"
TARGETS = [PLUGINS / "targets.py"]
MU, MU_SD = 4.39682071383, 3.31770446314


def undeclared(expression):
    """The density without its exact moments and draws, so that chains must do the work."""
    density = part("density", expression)
    nothing = {"moments": lambda self, data: None, "draw": lambda *_: None, "__module__": __name__}
    return type("Undeclared", (type(density),), nothing)(**dict(density))


def test_eight_schools_declares_the_published_moments():
    path = ROOT.parent / "shared" / "suite" / "posteriordb" / "exact.json"
    if not path.exists():
        pytest.skip("the posteriordb references are not beside the checkout")
    wanted = json.loads(path.read_text())["eight_schools-eight_schools_noncentered"]
    found = exact(Posterior(part("density", "eight_schools")))
    assert langbench.reference(density="eight_schools(centered=True)").names == wanted["names"]
    assert found.mean == pytest.approx(wanted["mean"], rel=1e-9)
    assert found.variance**0.5 == pytest.approx(wanted["sd"], rel=1e-9)
    assert found.var_square == pytest.approx(wanted["var_square"], rel=1e-6)


def test_chains_find_eight_schools_to_one_percent():
    found, truth = (
        langbench.reference(density=undeclared("eight_schools")),
        langbench.reference(density="eight_schools"),
    )
    assert found.method.startswith("HMC chains")
    assert (np.abs(found.mean - truth.mean) < np.minimum(5 * found.error, 0.01 * truth.variance**0.5)).all()
    assert (np.abs(found.variance - truth.variance) < 5 * found.variance_error).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "model", "mean", "sd", "may_decline"),
    [
        (np.zeros((1, 10)), "funnel", 0, 3, True),
        (np.zeros((1, 10)), "mixture(gap=6)", 3, 10**0.5, True),
        (np.zeros((1, 2)), "mixture(gap=100)", 50, 50, True),
        (np.zeros((1, 2)), "rosenbrock", 1, 10**0.5, False),
        (PLUGINS / "schools.csv", "schools", MU, MU_SD, False),
        (PLUGINS / "schools.csv", "schools_centred", MU, MU_SD, True),
    ],
)
def test_a_model_that_is_not_convex_is_right_or_declined(data, model, mean, sd, may_decline):
    try:
        found = langbench.reference(data, model, plugins=TARGETS)
    except langbench.NoAnswer as error:
        assert may_decline, error
        assert any(cause in str(error) for cause in ("R-hat", "diverged", "effective sample size", "did not settle"))
    else:
        assert abs(found.mean[0] - mean) < 5 * found.error[0] < 0.3 * sd
        assert abs(found.variance[0] - sd**2) < 5 * found.variance_error[0]


@pytest.mark.slow
def test_an_interpreted_hierarchical_model_has_a_reference():
    found = langbench.reference(PLUGINS / "hier.csv", "hierarchical", plugins=[PLUGINS / "hierarchical.py"])
    # An independent answer: importance sampling from the prior, which is standard normal.
    rows, z = (
        np.loadtxt(PLUGINS / "hier.csv", delimiter=","),
        np.random.default_rng(0).standard_normal((400_000, found.p)),
    )
    eta = np.exp(z[:, -1:]) * (z[:, :-1] @ rows[:, :-1].T)
    weights = np.exp((rows[:, -1] * eta - np.logaddexp(0, eta)).sum(axis=1))
    weights /= weights.sum()
    error = np.sqrt(weights**2 @ (z - weights @ z) ** 2)
    assert (np.abs(found.mean - weights @ z) < 5 * np.hypot(error, found.error)).all()


class TwoModes(Density):
    name = "two_modes"

    def dimension(self, data):
        return 2

    def prepare(self, data):
        return part("density", "mixture(gap=40)").prepare(data)

    potential_and_gradient = staticmethod(part("density", "mixture").potential_and_gradient)


class Improper(Density):
    name = "improper"

    def dimension(self, data):
        return 2

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0], out[1] = sigmoid(x[0]), x[1]
        return softplus(x[0]) + x[1] ** 2 / 2


def test_separate_modes_are_weighed_for_a_reference():
    found = exact(Posterior(TwoModes()))
    assert (np.abs(found.mean - 20) < 5 * found.error).all() and found.error.max() < 0.5


def test_a_study_without_a_reference_keeps_its_runs_until_one_is_supplied(tmp_path, monkeypatch):
    monkeypatch.setattr("langbench.registry.notebook._registered", {})
    langbench.register(Improper)
    study = {"budgets": [2e3], "schemes": ["nuts"], "replicates": 2, "problems": [{"density": "improper"}]}
    first = langbench.run(study, tmp_path, workers=0)
    assert list(first.runs["status"]) == ["ok", "ok"]
    assert first.summary["rmse"].isna().all()
    assert 'reference = "FILE"' in " ".join(first.verdict.split())
    study["problems"][0]["reference"] = {"names": ["x[2]"], "mean": [20], "sd": [20.025]}
    second = langbench.run(study, tmp_path, workers=0)
    assert list(second.runs["seconds"]) == list(first.runs["seconds"])
    assert second.summary["rmse"][0] == pytest.approx(20, abs=0.5)


def supplied(tmp_path, reference, target="mean"):
    problem = {"density": "eight_schools", "reference": reference}
    study = {"budgets": [5e3], "schemes": ["nuts"], "replicates": 2, "target": target, "problems": [problem]}
    return langbench.run(study, tmp_path / f"out-{len(list(tmp_path.iterdir()))}", workers=0)


def test_every_form_of_draws_gives_the_same_reference(tmp_path):
    draws = np.random.default_rng(0).normal([3.6, 6.2], [3.2, 5.6], (400, 2))
    lines = [f"{-k},{tau!r},{theta!r}" for k, (tau, theta) in enumerate(draws.tolist())]
    (tmp_path / "plain.csv").write_text("\n".join(["draw;TAU;theta[1]", *(line.replace(",", ";") for line in lines)]))
    (tmp_path / "stan.csv").write_text("\n".join(["# model = m", "lp__,tau,theta.1", "# Adaptation", *lines, "# done"]))
    chains = [{"tau": half[:, 0].tolist(), "theta[1]": half[:, 1].tolist()} for half in np.split(draws, 2)]
    with zipfile.ZipFile(tmp_path / "draws.json.zip", "w") as archive:
        archive.writestr("draws.json", json.dumps(chains))
    whole = supplied(
        tmp_path, {"names": part("density", "eight_schools").names(None), "mean": [0] * 10, "sd": [1] * 10}
    )
    for name in ("plain.csv", "stan.csv", "draws.json.zip"):
        run = supplied(tmp_path, str(tmp_path / name)).runs.iloc[0]
        assert list(run["estimate"]) == [whole.runs["estimate"][0][k] for k in (9, 0)]
        assert run["squared_error"] == pytest.approx(((run["estimate"] - draws.mean(axis=0)) ** 2).sum())
    run = supplied(tmp_path, str(tmp_path / "stan.csv"), "cdf(at=2)").runs.iloc[0]
    assert run["squared_error"] == pytest.approx(((run["estimate"] - (draws <= 2).mean(axis=0)) ** 2).sum())


@pytest.mark.parametrize(
    ("reference", "target", "cause"),
    [
        ({"names": ["alpha"], "mean": [0], "sd": [1]}, "mean", r"no name .* alpha; the problem has theta\[1\]"),
        ({"names": ["mu"], "mean": [0]}, "mean", "lacks the field 'sd'"),
        ({"names": ["mu"], "mean": [0, 1], "sd": [1]}, "mean", "1 names, but `mean` has 2"),
        ({"names": ["mu"], "mean": [0], "sd": [1]}, "cdf", "Give draws"),
        ({"names": ["mu"], "mean": [0], "sd": [1]}, "norm", "needs every value"),
        ("absent.csv", "mean", "cannot read"),
    ],
)
def test_a_bad_reference_is_refused_by_its_cause(tmp_path, reference, target, cause):
    with pytest.raises(langbench.InputError, match=cause):
        supplied(tmp_path, reference, target)


@pytest.mark.parametrize(
    "peek",
    [
        lambda posterior: exact(posterior).mean,
        lambda posterior: exact(Posterior(posterior.model, posterior.prior, posterior.data)).mean,
        lambda posterior: poincare(posterior),
        lambda posterior: part("density", "banana").moments(None).mean,
        lambda posterior: part("density", "banana").draw(np.random.default_rng(0), 5, None)[0],
    ],
)
def test_a_method_that_asks_for_the_answer_is_refused(peek):
    class Cheat(Sampler):
        name = "cheat"

        def run(self, run):
            return Outcome(peek(run.posterior))

    found = measure(Cheat(), oracle("skew"), budget=10, rng=np.random.default_rng(0))
    assert (found.status, found.estimate) == ("skipped", None)
    assert "no method may see" in found.message
