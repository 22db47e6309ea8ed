"""Every kind of method, tuning itself on densities, and averaging any observable."""

import math
import time

import numpy as np
import pytest
from scipy import integrate

import langbench
from cases import CASES, estimates, once, oracle, part, posterior_of, registry
from langbench.plugin import Density, Method, Outcome, Posterior, Run, Sampler, build, exact, measure
from support import FIXTURES

PLUGINS = FIXTURES / "plugins"
SCHOOLS = Posterior(part("density", "eight_schools"))


def agrees(found, wanted, allowance=0.0):
    """The replicates' mean is within 4.5 of their standard errors, and they are not merely noisy."""
    error = found.std(axis=0, ddof=1) / math.sqrt(len(found))
    return (np.abs(found.mean(axis=0) - wanted) < 4.5 * error + allowance).all()


@pytest.mark.parametrize(
    "scheme", ["nuts", "hmc", "mala", "ubu", "multilevel(ubu)", "adapted(nuts, metric='dense')", "adapted(romberg)"]
)
@pytest.mark.slow
def test_it_converges_on_eight_schools_with_its_own_tuning(scheme):
    truth, found = exact(SCHOOLS), estimates(scheme, SCHOOLS, 1e5, 16)
    assert agrees(found, truth.mean, 0.004 * truth.variance**0.5)
    assert ((found - truth.mean) ** 2 / truth.variance).mean() < 0.04**2


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [found.name for found in registry().parts if found.kind == "scheme"])
def test_every_scheme_runs_on_a_density_or_says_why_not(scheme):
    truth, found = exact(SCHOOLS), once(scheme, SCHOOLS, 3e5)
    if found.status == "skipped":
        assert "the gradient of each observation" in found.message
    else:
        assert (np.abs(found.estimate - truth.mean) < 0.3 * truth.variance**0.5).all()


def test_nuts_reports_divergences_on_the_centred_form():
    centred = once("nuts", Posterior(part("density", "eight_schools(centered=True)")), 2e5)
    easy = once("nuts", Posterior(part("density", "normal(p=10)")), 2e5)
    assert centred.divergences > 10
    assert easy.divergences == 0
    assert easy.acceptance == pytest.approx(0.8, abs=0.06)
    assert 0.02 * 2e5 <= easy.warmup_gradients <= 0.25 * 2e5


@pytest.mark.parametrize("metric", ["low_rank", "dense"])
def test_a_metric_undoes_a_rotation(metric):
    posterior = Posterior(part("density", "normal(p=20, condition=1e4, rotate=True)"))
    learnt, diagonal = once(f"adapted(nuts, metric='{metric}')", posterior, 3e4), once("nuts", posterior, 3e4)
    assert learnt.steps > 5 * diagonal.steps


@pytest.mark.parametrize("scale", [1e-7, 1e5])
def test_scales_far_from_one_are_learnt(scale):
    posterior = posterior_of(
        f"logistic(scale={scale})", "flat", 1e3 + scale * np.random.default_rng(0).logistic(size=(9, 2))
    )
    truth = exact(posterior)
    assert (np.abs(once("nuts", posterior, 2e4).estimate - truth.mean) < 0.1 * truth.variance**0.5).all()


def skew_expectation(function):
    posterior = oracle("skew")
    grid = np.linspace(-12, 14, 26_001)
    density = np.exp(-posterior.potentials(grid[:, None]))
    return integrate.trapezoid(function(grid) * density, grid) / integrate.trapezoid(density, grid)


@pytest.mark.parametrize(
    ("target", "function"), [("second_moment", np.square), ("cdf(at=1.5005)", lambda x: x <= 1.5005), ("norm", np.abs)]
)
@pytest.mark.parametrize(
    ("scheme", "estimator"),
    [("romberg(euler)", "cesaro"), ("multilevel(ubu)", "control_variate"), ("nuts", "control_variate")],
)
def test_combinators_and_the_control_variate_average_any_observable(target, function, scheme, estimator):
    observable, wanted = part("observable", target), skew_expectation(function)
    truth = exact(oracle("skew"), observable)
    assert abs(truth.mean[0] - wanted) < 5 * truth.error[0] + 1e-6
    found = estimates(scheme, oracle("skew"), 5e4, 16, estimator=estimator, target=observable)
    assert agrees(found, wanted, 0.01 * truth.variance**0.5)


def test_the_control_variate_lowers_the_variance_of_another_observable():
    square = part("observable", "second_moment")
    plain, controlled = (
        estimates("mala", oracle("skew"), 5e3, 40, estimator=name, target=square)
        for name in ("cesaro", "control_variate")
    )
    assert controlled.var() < plain.var() / 2


@pytest.mark.parametrize("tunes", [False, True])
def test_a_method_that_ignores_the_named_values_is_skipped(tunes):
    class Coordinates(Sampler):
        name = "coordinates"

        def run(self, run):
            return Outcome(run.geometry.variances if tunes else np.zeros(run.p))

    found = measure(Coordinates(), SCHOOLS, budget=5000, rng=np.random.default_rng(0))
    assert found.status == "skipped"
    assert "run.observe" in found.message


def test_a_cost_that_is_not_a_number_is_refused():
    run = Run(SCHOOLS.metered(10), np.random.default_rng(0), part("estimator", "cesaro"))
    with pytest.raises(ValueError, match="NaN"):
        run.charge(math.nan)


def test_a_wrapper_that_drops_the_error_gets_no_interval():
    class Forgetful(Method):
        name = "forgetful"
        scheme: Method

        def run(self, run):
            return Outcome(self.scheme.run(run).mean)

    with pytest.raises((langbench.InputError, langbench.NoAnswer), match="which an interval needs"):
        langbench.estimate([[0.0], [0.5]], "logistic", scheme=Forgetful(scheme=part("scheme", "mala")))


@pytest.mark.parametrize("scheme", ["nuts", "hmc", "mams", "mclmc"])
@pytest.mark.slow
def test_a_potential_that_is_not_a_number_counts_as_a_divergence(scheme):
    class Cliff(Density):
        name = "cliff"

        def dimension(self, data):
            return 2

        @staticmethod
        def potential_and_gradient(x, data, out):
            out[:] = x * (1.0 if x[0] < 1 else math.nan)
            return (out**2).sum() / 2

    found = measure(part("scheme", scheme), Posterior(Cliff()), budget=4000, rng=np.random.default_rng(0))
    assert found.divergences > 10


def test_an_accept_reject_plugin_is_tuned_to_its_acceptance_rate():
    scheme = build("scheme", "hmc(leapfrogs=20)", [PLUGINS / "hmc_default_step.py"])
    posterior = posterior_of("gaussian(condition=10000)", "flat", np.zeros((1, 100)))
    found = measure(scheme, posterior, budget=1e5, rng=np.random.default_rng(0))
    assert 0.005 < found.step < 0.02
    assert 0.55 < found.acceptance < 0.9


def test_a_step_that_depends_on_the_state_is_weighted_by_its_time():
    scheme = build("scheme", "adaptive_euler(step=0.02)", [PLUGINS / "adaptive_euler.py"])
    options = {"budget": 4e5, "target": "variance"}
    found = [measure(scheme, oracle("skew"), rng=np.random.default_rng(k), **options).estimate for k in range(8)]
    # Without the weights the variance is over 30% too large.
    assert np.mean(found) == pytest.approx(CASES["skew"]["variance"][0], rel=0.04)
    coupled = measure(
        part("scheme", "romberg").model_copy(update={"scheme": scheme}),
        oracle("skew"),
        budget=1e3,
        rng=np.random.default_rng(0),
    )
    assert coupled.status == "skipped"


def test_a_chain_hands_its_whole_state_on():
    def chains(seed):
        run = Run(oracle("skew").metered(), np.random.default_rng(seed), part("estimator", "cesaro"))
        return run, run.chains(part("scheme", "ubu(friction=1)"), 0.3)

    (first_run, first), (second_run, second) = chains(0), chains(1)
    first.skip(50)
    second.restore(first.state())
    second_run.rng.bit_generator.state = first_run.rng.bit_generator.state
    assert np.array_equal(first.average(20), second.average(20))


@pytest.mark.parametrize("interpreted", [False, True])
def test_leaving_the_support_is_a_rejection(interpreted):
    class Gamma(Density):
        name = "gamma"
        compiled = not interpreted

        def dimension(self, data):
            return 1

        @staticmethod
        def potential_and_gradient(x, prepared, out):
            out[0] = 1 - 3 / x[0]
            return x[0] - 3 * math.log(x[0])

    for scheme in ("nuts", "hmc", "mala"):
        found = once(scheme, Posterior(Gamma()), 5e3)
        assert found.estimate == pytest.approx([4], abs=0.5)


def test_estimate_answers_on_a_density_with_any_method():
    truth = exact(SCHOOLS)
    for options in ({}, {"scheme": "ubu"}, {"scheme": "hmc", "estimator": "control_variate"}):
        found = langbench.estimate(density="eight_schools", tolerance=0.03, **options)
        assert found.names[-1] == "tau"
        assert (np.abs(found.mean - truth.mean) < 2 * (found.high - found.low)).all()
        assert found.sd == pytest.approx(truth.variance**0.5, rel=0.15)
    assert 0.97e5 < langbench.estimate(density="eight_schools", budget=1e5).gradients <= 1e5


def test_a_lazy_result_is_read_on_the_clock_and_a_missing_one_fails():
    class Pending:
        def __array__(self, dtype=None, copy=None):
            time.sleep(0.05)
            return np.zeros(1)

    class Lazy(Sampler):
        name = "lazy"
        returns: bool = True

        def run(self, run):
            return Outcome(Pending()) if self.returns else None

    assert measure(Lazy(), oracle("skew"), budget=1, rng=np.random.default_rng(0)).seconds >= 0.05
    with pytest.raises(RuntimeError, match="returned NoneType"):
        measure(Lazy(returns=False), oracle("skew"), budget=1, rng=np.random.default_rng(0))


def test_the_spread_is_judged_value_by_value(tmp_path, monkeypatch):
    class Frozen(Sampler):
        name = "frozen"

        def run(self, run):
            variance = run.geometry.variances * np.append(1e-3, np.ones(run.p - 1))
            return Outcome(run.mode + 0.01 * run.rng.standard_normal(run.p), variance, float(variance.sum()))

    monkeypatch.setattr("langbench.registry.notebook._registered", {})
    langbench.register(Frozen)
    study = {"budgets": [100], "samplers": ["frozen"], "problems": [{"density": "normal(p=5, condition=1e4)"}]}
    results = langbench.run(study, tmp_path, workers=0)
    assert results.summary[["spread", "spread_min", "spread_max"]].iloc[0].tolist() == pytest.approx(
        [1, 1e-3, 1], rel=1e-3
    )
    assert "one value's variance is 0.001 times the truth's" in " ".join(results.verdict.split())
