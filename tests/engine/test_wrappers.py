"""Methods that wrap others, written on the public API alone."""

import math

import numpy as np
import pytest
from scipy import optimize, special

import langbench
from langbench.plugin import Density, Method, OverBudget, Posterior, build, hookimpl, measure

WEIGHT = 0.75


class Opposite(Density):
    """Unit normals at 4 and -4 in each of two coordinates, with the weights 3/4 and 1/4. It is normalised."""

    name = "opposite"

    def dimension(self, data):
        return 2

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        tilt = 4 * (x[0] + x[1]) + math.log(WEIGHT / (1 - WEIGHT)) / 2
        out[0], out[1] = x[0] - 4 * math.tanh(tilt), x[1] - 4 * math.tanh(tilt)
        constant = 16 + math.log(2 * math.pi) - math.log(WEIGHT * (1 - WEIGHT)) / 2
        return (x[0] ** 2 + x[1] ** 2) / 2 - np.logaddexp(tilt, -tilt) + constant

    def draw(self, rng, count, data):
        return rng.standard_normal((count, 2)) + np.where(rng.random((count, 1)) < WEIGHT, 4, -4)


class Hop(Method):
    """Twenty steps, and then an attempt to jump to the opposite point."""

    name = "hop"
    scheme: Method

    def run(self, run):
        chain, kept, hops = run.chain(self.scheme), [], 0
        while len(points := chain.advance(20)) == 20 and run.remaining >= 3:
            kept.append(points)
            x = chain.position
            if math.log(run.rng.uniform()) < run.posterior.potential(x) - run.posterior.potential(-x):
                chain.move_to(-x)
                hops += 1
        if not kept:
            raise OverBudget("the budget pays for no draws")
        return run.outcome_from(np.concatenate(kept), extras={"hops": hops})


class Smc(Method):
    """Tempered sequential Monte Carlo from N(0, 5^2), with each temperature chosen to halve the effective size."""

    name = "smc"
    scheme: Method

    def run(self, run):
        count, reference = int(run.remaining // 200), run.posterior.tempered(0, scale=5)
        points, beta, log_z = 5 * run.rng.standard_normal((count, run.p)), 0.0, 0.0
        while beta < 1:
            v = run.posterior.potentials(points) - reference.potentials(points)
            rise = 1 - beta if excess(1 - beta, v) > 0 else optimize.brentq(excess, 0, 1 - beta, v)
            beta, log_z = min(beta + rise, 1), log_z + special.logsumexp(-rise * v) - math.log(count)
            points = points[run.rng.choice(count, count, p=special.softmax(-rise * v))]
            chain = run.on(run.posterior.tempered(beta, scale=5)).chain(self.scheme, points[0], budget=4000)
            for point in points:
                chain.move_to(point)
                point[:] = chain.advance(4)[-1]
        return run.outcome_from(points, extras={"log_z": log_z})


def excess(rise, v):
    return 1 / (special.softmax(-rise * v) ** 2).sum() - len(v) / 2


class StretchedStudent(Density):
    """Student's law with 5 degrees of freedom, on z with x = sinh(z), where its tails are exponential."""

    name = "stretched_student"

    def dimension(self, data):
        return 3

    @staticmethod
    def potential_and_gradient(z, prepared, out):
        x = np.sinh(z)
        out[:] = 6 * x * np.cosh(z) / (5 + x**2) - np.tanh(z)
        return (3 * np.log1p(x**2 / 5) - np.log(np.cosh(z))).sum()

    @staticmethod
    def values(z, prepared, out):
        out[:] = np.sinh(z)


class Stretched(Method):
    name = "stretched"
    scheme: Method

    def run(self, run):
        return self.scheme.run(run.on(Posterior(StretchedStudent())))


class Piloted(Method):
    """A tenth of the budget finds a step, which the rest then keeps to."""

    name = "piloted"
    scheme: Method

    def run(self, run):
        pilot = self.scheme.run(run.on(budget=run.remaining / 10))
        assert 0.09 < run.spent / (run.spent + run.remaining) <= 0.1
        return self.scheme.model_copy(update={"step": pilot.step}).run(run)


@hookimpl
def langbench_parts():
    return [Opposite, Hop, Smc, Stretched, Piloted]


CASES = [
    ("hop(nuts)", "opposite", "mean", 2.0, 0.25),
    ("hop(adapted(mala))", "opposite", "mean", 2.0, 0.2),
    ("smc(nuts)", "opposite", "mean", 2.0, 0.4),
    ("smc(mala)", "opposite", "mean", 2.0, 0.4),
    ("stretched(nuts)", "student(p=3, df=5)", "second_moment", 5 / 3, 0.12),
    ("piloted(nuts)", "student(p=3, df=5)", "second_moment", 5 / 3, 0.15),
]
"""The last number is about four standard errors of the mean of four runs."""


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "density", "target", "truth", "tolerance"), CASES)
def test_a_wrapper_is_right_in_a_study(tmp_path, scheme, density, target, truth, tolerance):
    study = {"plugins": [__file__], "replicates": 4, "budgets": [1e5], "schemes": [scheme], "target": target}
    runs = langbench.run(study | {"problems": [{"density": density}]}, out=tmp_path, workers=0).runs
    assert runs["status"].tolist() == ["ok"] * 4
    assert np.mean(runs["estimate"].tolist(), axis=0) == pytest.approx(truth, abs=tolerance)
    assert runs["acceptance"].between(0.4, 0.99).all()
    assert runs["divergences"].notna().all() or "mala" in scheme
    assert (runs["gradients"] > (1e4 if "smc" in scheme else 0.99e5)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the chains")
@pytest.mark.parametrize(("scheme", "density", "target", "truth", "tolerance"), CASES)
def test_a_wrapper_gives_draws(scheme, density, target, truth, tolerance):
    found = langbench.draws(density=density, scheme=scheme, chains=2, plugins=[__file__])
    values = found.frame.drop(columns=["chain", "draw"]).to_numpy()
    assert len(values) == 2000
    assert (values ** (1 if target == "mean" else 2)).mean() == pytest.approx(truth, abs=2 * tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["nuts", "mala"])
def test_tempered_smc_finds_log_z(scheme):
    method = Smc(scheme=build("scheme", scheme))
    found = measure(method, Posterior(Opposite()), budget=4e5, rng=np.random.default_rng(0))
    assert found.extras["log_z"] == pytest.approx(0, abs=0.15)
