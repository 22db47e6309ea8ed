import numpy as np
import pytest

import langbench
from langbench.errors import CompileError
from langbench.plugin import JaxModel, LocationModel, NumpyModel, Posterior, Scheme, measure
from langbench.registry import Registry

DATA = np.random.default_rng(0).logistic(size=(6, 2))
REGISTRY = Registry.load()
SCHEMES = [part.name for part in REGISTRY.parts if part.kind == "scheme"]


class Plain(NumpyModel):
    name = "plain"

    def potential(self, theta, data):
        return (2 * np.logaddexp(0, data - theta) - (data - theta)).sum()

    def gradient(self, theta, data):
        return np.tanh((theta - data) / 2).sum(axis=0)


class Traced(JaxModel):
    name = "traced"

    def log_density(self, theta, data):
        import jax.numpy as jnp

        return -(2 * jnp.logaddexp(0, data - theta) - (data - theta)).sum()


@pytest.fixture(params=[Plain, Traced])
def model(request):
    if request.param is Traced:
        pytest.importorskip("jax")
    return request.param()


def run(scheme, model, budget=3000, **options):
    posterior = Posterior(model, REGISTRY.one("prior", "gaussian"), DATA)
    return measure(REGISTRY.one("scheme", scheme), posterior, budget=budget, rng=np.random.default_rng(1), **options)


def test_it_gives_the_reference_of_the_compiled_model(model):
    found, wanted = langbench.reference(DATA, model), langbench.reference(DATA, "logistic")
    np.testing.assert_allclose(found.mean, wanted.mean, atol=1e-8)
    np.testing.assert_allclose(found.variance, wanted.variance, rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_works_with_every_scheme(scheme, model):
    truth = langbench.reference(DATA, "logistic", "gaussian")
    found = run(scheme, model, 20_000 if scheme == "tempered" else 3000)  # That one shares it out among many chains.
    assert (found.status, found.compiled) == ("ok", False)
    # 3,000 gradients give at least 150 effective draws: a standard error of 0.08 sd.
    assert (np.abs(found.estimate - truth.mean) < 0.4 * np.sqrt(truth.variance)).all()


def test_it_passes_its_checks(model):
    assert langbench.check(model)


def test_minibatches_are_refused_where_the_potential_is_no_sum():
    class WithPrior(Plain):
        def gradient(self, theta, data):
            return super().gradient(theta, data) + theta

    found = run("sgld", WithPrior())
    assert found.status == "skipped"
    assert "sum over observations" in found.message


def test_what_numba_cannot_compile_is_reported_with_the_authors_line():
    from scipy.special import expit

    class Foreign(LocationModel):
        name = "foreign"

        @staticmethod
        def u(z, shape):
            return 2 * np.logaddexp(0, z) - z

        @staticmethod
        def du(z, shape):
            return 2 * expit(z) - 1

    class Wordy(Scheme):
        name = "wordy"

        def stability(self, curvature):
            return 2 / curvature

        @staticmethod
        def update(posterior, state, noise, h, constants):
            posterior.gradient(state.x, state.g)
            state.position[0] = 0.0

    with pytest.raises(CompileError, match=r"test_python_models\.py, line \d+, `return 2 \* expit\(z\) - 1`") as error:
        run("euler", Foreign())
    assert len(str(error.value)) < 500
    with pytest.raises(CompileError, match=r"line \d+, `state\.position\[0\] = 0\.0`.*position"):
        run(Wordy(), REGISTRY.one("model", "logistic"))


class Poisson(NumpyModel):
    name = "poisson"
    regression = True

    def potential(self, theta, data):
        scores = data[:, :-1] @ theta
        return (np.exp(scores) - data[:, -1] * scores).sum()

    def gradient(self, theta, data):
        return data[:, :-1].T @ (np.exp(data[:, :-1] @ theta) - data[:, -1])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("offset", [None, 0, 50])
def test_a_model_with_an_exponential_passes_its_checks(seed, offset):
    rng = np.random.default_rng(seed)
    rows = None if offset is None else np.column_stack([rng.normal([offset, 0], 1, (60, 2)), rng.poisson(2, 60)])
    assert langbench.check(Poisson, seed=seed, data=rows, intercept=True)


def test_a_wrong_gradient_of_such_a_model_still_fails():
    class Wrong(Poisson):
        def gradient(self, theta, data):
            return data[:, :-1].T @ np.exp(data[:, :-1] @ theta)

    assert [result.check for result in langbench.check(Wrong).failures] == ["gradient"]


def test_a_misspelt_name_is_reported_with_its_line():
    class Misspelt(Scheme):
        name = "misspelt"

        def stability(self, curvature):
            return 2 / curvature

        @staticmethod
        def update(posterior, state, noise, h, constants):
            state.x[0] += nosie[0]  # noqa: F821

    line = Misspelt.update.__code__.co_firstlineno + 2
    posterior = Posterior(REGISTRY.one("model", "gaussian"), REGISTRY.one("prior", "flat"), DATA)
    with pytest.raises(CompileError, match=f"test_python_models.py, line {line}: the name nosie is not defined"):
        measure(Misspelt(), posterior, budget=100, rng=np.random.default_rng(0))
