"""A part is tested by being registered."""

import pytest

import langbench
from langbench.plugin import FileDensity
from langbench.registry import Registry

pytestmark = pytest.mark.slow

REGISTRY = Registry.load()
ARGUMENTS = {"tabulated": "skew_logistic"}
ORIGINS = {
    f"{part.kind}:{part.name}({ARGUMENTS.get(part.name, '')})": REGISTRY.origins[part]
    for part in REGISTRY.parts
    if part.kind != "study" and not issubclass(part, FileDensity)  # tests/bridges checks those on files
}
OTHER_SETTINGS = [
    "model:gaussian(rho=0.6, condition=10, scale=2)",
    "skew_logistic(a=0.5, b=8, scale=0.01)",
    "pseudo_huber(delta=2.5, scale=30)",
    "huber(delta=0.3)",
    "gauss_logistic(m=0.2)",
    "linear_regression(scale=3)",
    "prior:logistic(loc=[1, -2], scale=0.1)",
    "romberg(ubu, levels=3)",
    "preconditioned(multilevel(baoab))",
]


@pytest.mark.parametrize("name", [*ORIGINS, *OTHER_SETTINGS])
def test_what_it_declares_holds(name):
    report = langbench.check(name)
    assert report
    if ORIGINS.get(name) == "rivals" and {each.status for each in report.results} == {"skipped"}:
        pytest.skip("it needs a Stan program, or a library that is not installed")
    assert any(result.status == "passed" for result in report.results)


@pytest.mark.parametrize("seed", range(1, 20))
def test_euler_passes_on_any_seed(seed):
    assert langbench.check("euler", seed=seed)
