"""The field's targets, against their definitions written with SciPy, and against published moments."""

import json

import numpy as np
import pytest
from scipy import special, stats

import langbench
from langbench.data.options import DataOptions
from langbench.plugin import InputError, build
from langbench.studies.densities import density_data
from support import ROOT

GYM = ROOT.parent / "shared" / "suite" / "gym"
normal = stats.norm.logpdf


def softplus(u):
    return np.logaddexp(0, u)


def rosenbrock(x, data):
    return normal(x[:18], 1).sum() + normal(x[18:], x[:18] ** 2, 0.1**0.5).sum(), x


def student(x, data):
    return stats.multivariate_t(np.zeros(10), df=5).logpdf(x), x


def double_well(x, data):
    return -((x**2 - 1) ** 2 + x / 4).sum(), x


def sparse_logistic(x, data):
    design, scales = np.column_stack([stats.zscore(data[:, :-1]), np.ones(len(data))]), np.exp(x[:14])
    fit = special.log_expit((2 * data[:, -1] - 1) * (design @ (scales[0] * scales[1:] * x[14:]))).sum()
    prior = stats.gamma(0.5, scale=2).logpdf(scales).sum() + x[:14].sum() + normal(x[14:]).sum()
    return fit + prior, np.append(scales, x[14:])


def brownian_motion(x, data):
    y, scales = np.array(data["y"], dtype=float), softplus(x[:2])
    prior = (stats.lognorm(2).logpdf(scales) + special.log_expit(x[:2])).sum()
    fit = normal(np.diff(x[2:], prepend=0), 0, scales[0]).sum() + np.nansum(normal(y, x[2:], scales[1]))
    return prior + fit, np.append(scales, x[2:])


def item_response(x, data):
    y = np.array(data["y"])
    fit = special.log_expit((2 * y - 1) * (x[100] + x[:100, None] - x[101:]))[y >= 0].sum()
    return fit + normal(x - 0.75 * (np.arange(x.size) == 100)).sum(), x


def volatility(x, data):
    returns, phi, scale = np.diff(np.log(data["close"])), 2 * special.expit(x[0]) - 1, softplus(x[2])
    path = [scale * x[3] / np.sqrt(1 - phi**2)]
    for shock in x[4:]:
        path.append(phi * path[-1] + scale * shock)
    h = x[1] + np.array(path)
    prior = stats.beta(20, 1.5).logpdf((phi + 1) / 2) + stats.cauchy(0, [5, 2]).logpdf([x[1], scale]).sum()
    jacobian = special.log_expit([x[0], -x[0], x[2]]).sum()
    fit = normal(returns - returns.mean(), 0, np.exp(h / 2)).sum() + normal(x[3:]).sum()
    return prior + jacobian + fit, np.append([phi, x[1], scale], h)


def radon(x, data):
    (tau, s), effects, weight = softplus(x[[1, -1]]), x[2:-4], x[-4:-1]
    mean = effects[data["county"]] + weight @ [data[key] for key in ("log_uranium", "floor", "floor_by_county")]
    prior = normal([x[0], tau, s, *weight]).sum() + special.log_expit(x[[1, -1]]).sum()
    fit = normal(effects, x[0], tau).sum() + normal(data["log_radon"], mean, s).sum()
    return prior + fit, np.concatenate([[x[0], tau], effects, weight, [s]])


def simulated(name):
    density = build("density", name)
    return density, density_data(density, None, DataOptions()).values


def evaluate(density, data, x):
    gradient, values, prepared = np.empty(x.size), x.copy(), density.prepare(data)
    if density.values:
        density.values(x, prepared, values)
    with np.errstate(all="ignore"):
        return density.potential_and_gradient(x, prepared, gradient), gradient, values


@pytest.mark.parametrize(
    ("law", "spread"),
    [
        *(
            (law, 0.7)
            for law in (rosenbrock, student, double_well, sparse_logistic, brownian_motion, volatility, radon)
        ),
        *((item_response, spread) for spread in (0.7, 30, 400)),
    ],
)
def test_each_is_the_law_that_it_names(law, spread):
    density, data = simulated(law.__name__)
    first, second, direction = np.random.default_rng(1).normal(0, spread, (3, density.dimension(data)))
    (potential, gradient, values), (log_density, wanted) = evaluate(density, data, first), law(first, data)
    assert potential - evaluate(density, data, second)[0] == pytest.approx(law(second, data)[0] - log_density)
    up, down = (law(first + sign * 1e-6 * direction, data)[0] for sign in (1, -1))
    assert gradient @ direction == pytest.approx((down - up) / 2e-6, rel=1e-5)
    assert values == pytest.approx(wanted)
    assert len(density.names(data)) == values.size


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("rosenbrock", "rosenbrock"),
        ("brownian_motion", "brownian_motion"),
        ("radon", "radon_minnesota_halfnormal"),
        ("radon", "radon_indiana_halfnormal"),
    ],
)
def test_exact_moments_are_the_published_ones(name, key):
    if not GYM.exists():
        pytest.skip("the Inference Gym's data are not beside the checkout")
    entry, density = json.loads((GYM / "references.json").read_text())[key], build("density", name)
    data = entry["data_file"] and json.loads((GYM / entry["data_file"]).read_text())
    found, wanted = density.moments(data), entry["sources"]["exact"]
    assert density.names(data) == entry["names"]
    assert found.mean == pytest.approx(wanted["mean"], rel=1e-5, abs=1e-6)
    assert found.variance**0.5 == pytest.approx(wanted["sd"], rel=1e-5)
    assert found.var_square == pytest.approx(wanted["var_square"], rel=1e-4)


def test_student_and_double_well_declare_the_moments_of_quadrature():
    law, found = stats.t(7), build("density", "student(p=3, df=7)").moments(None)
    assert (found.variance[0], found.var_square[0]) == pytest.approx((law.var(), law.moment(4) - law.var() ** 2))
    x, weights = np.polynomial.legendre.leggauss(200)
    weights = weights * np.exp(-(((4 * x) ** 2 - 1) ** 2) - x)
    first, second = (np.average((4 * x) ** power, weights=weights) for power in (1, 2))
    found = build("density", "double_well(p=2)").moments(None)
    assert (found.mean[1], found.variance[1]) == pytest.approx((first, second - first**2), rel=1e-10)


def test_the_sparse_design_is_the_same_however_it_was_prepared():
    density, table = simulated("sparse_logistic")
    ready = np.column_stack([stats.zscore(table[:, :-1]), np.ones(len(table)), table[:, -1]])
    x = np.random.default_rng(0).standard_normal(27)
    wanted = evaluate(build("density", "sparse_logistic(raw=True)"), ready, x)[1]
    assert evaluate(density, table, x)[1] == pytest.approx(wanted)
    assert evaluate(density, ready, x)[1] == pytest.approx(wanted)


HOUSES = {key: [0, 1] for key in ("county", "floor", "log_uranium", "floor_by_county", "log_radon")}


@pytest.mark.parametrize(
    ("density", "data", "cause"),
    [
        ("student(df=2)", None, "must exceed 2"),
        ("rosenbrock(p=3)", None, "multiple of 2"),
        ("brownian_motion", {"y": [None, None]}, "not null"),
        ("brownian_motion", {"x": [1]}, "lack the field 'y'"),
        ("brownian_motion", np.eye(3), "not a table"),
        ("item_response", {"y": [[0, 1], [1]]}, "all of one length"),
        ("item_response", {"y": [[0, 2]]}, "student 1 has 2 for question 2"),
        ("volatility", {"close": [3, 0, 2]}, "0 on day 2"),
        ("volatility", {"close": [3, None, 2]}, "at entry 2"),
        ("volatility", {"close": [2, 2, 2, 2]}, "not all the same"),
        ("radon", HOUSES | {"county": [1, 2], "J": 2}, "from 0 to J - 1"),
        ("radon", HOUSES | {"floor": [0]}, "floor has 1"),
        ("sparse_logistic", {"y": [1]}, "takes a table"),
    ],
)
def test_unsuitable_input_is_refused_with_its_cause(density, data, cause):
    with pytest.raises(InputError, match=cause):
        langbench.reference(data, density=density)
