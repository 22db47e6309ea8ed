"""One skewed model in Stan, PyMC and NumPyro, against its closed form."""

import importlib.util
import json
import zipfile

import numpy as np
import pytest
from scipy import stats

import langbench
from langbench import InputError
from langbench.harness.validation import bind_density
from langbench.plugin import Posterior, build

pytestmark = pytest.mark.slow

DATA = {"N": 3, "y": [0, 2, 1]}
RATE = stats.gamma(2 + 3, scale=1 / (1 + 3))
"""The posterior of a Poisson rate under the prior Gamma(2, 1)."""
OFFSETS = np.array([[1.0, 2, 3], [4, 5, 6]])
MEANS = {"rate": RATE.mean(), "twice": 2 * RATE.mean()} | {
    f"b[{i + 1},{j + 1}]": OFFSETS[i, j] for i, j in np.ndindex(2, 3)
}
STAN = """
data { int N; array[N] int y; }
parameters { real<lower=0> rate; matrix[2, 3] b; }
transformed parameters { real twice = 2 * rate; }
model { rate ~ gamma(2, 1); y ~ poisson(rate); to_vector(b) ~ normal(to_vector([[1, 2, 3], [4, 5, 6]]), 1); }
generated quantities { int again = poisson_rng(rate); real thrice = 3 * rate; }
"""
PYMC = """
import numpy as np
import pymc as pm

def model(data):
    with pm.Model() as counts:
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("twice", 2 * rate)
        pm.Normal("b", pm.Data("offsets", np.arange(1.0, 7).reshape(2, 3)), 1)
        pm.Poisson("y", rate, observed=data["y"])
    return counts
"""
NUMPYRO = """
import numpy as np
import numpyro
import numpyro.distributions as dist

def model(data):
    rate = numpyro.sample("rate", dist.Gamma(2, 1))
    numpyro.deterministic("twice", 2 * rate)
    numpyro.sample("b", dist.Normal(np.arange(1.0, 7).reshape(2, 3), 1))
    numpyro.sample("y", dist.Poisson(rate), obs=data["y"])
"""
LANGUAGES = {"stan": ("stanli", "stan", STAN), "pymc": ("pymc", "pymc", PYMC), "numpyro": ("numpyro", "jax", NUMPYRO)}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves the model, perhaps with one edit, and returns the density's expression."""
    monkeypatch.chdir(tmp_path)

    def save(language, old="", new=""):
        module, extra, text = LANGUAGES[language]
        if not importlib.util.find_spec(module):
            pytest.skip(f"the extra `{extra}` is not installed")
        assert old in text
        file = "m.stan" if language == "stan" else "m.py"
        (tmp_path / file).write_text(text.replace(old, new, 1))
        return f"{language}({file!r})"

    return save


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_means_are_the_closed_forms(language, write):
    found = langbench.estimate(DATA, density=write(language), tolerance=0.03)
    expected = np.array([MEANS[name] for name in found.names])
    assert np.abs(found.mean - expected).max() < 0.2
    assert (np.abs(found.mean - expected) < 5 * (found.high - found.low) / 3.92).all()
    assert found.sd[0] == pytest.approx(RATE.std(), rel=0.1)
    if language == "stan":
        assert (*found.names[:3], found.names[-1]) == ("rate", "b[1,1]", "b[2,1]", "twice")
    else:
        assert found.names == list(MEANS)


@pytest.mark.parametrize("language", LANGUAGES)
def test_it_passes_check_and_only_numpyro_is_interpreted(language, write):
    assert langbench.check(write(language), data=DATA)
    assert Posterior(build("density", write(language)), None, DATA).program.compiled == (language != "numpyro")


@pytest.mark.parametrize(
    ("language", "old", "new", "data", "message"),
    [
        ("stan", "rate ~ gamma(2, 1);", "rate ~ gamma(2, 1)", DATA, r"(?s)m\.stan is not a valid Stan.*line 5"),
        ("stan", "real<lower=0> rate", "int rate", DATA, "(?is)not a valid Stan.*integer"),
        ("stan", "", "", {"N": 4, "y": [1, 2, 3]}, r"cannot be set up with these data.*\by\b"),
        ("stan", "", "", None, r"cannot be set up with no data.*\bN\b"),
        ("stan", "", "", {"N": 1, "y": [-1]}, "no finite density.*poisson"),
        ("pymc", "as counts:", "as counts", DATA, r"m\.py, line 6: SyntaxError"),
        ("pymc", 'pm.Gamma("rate", 2, 1)', 'pm.Poisson("rate", 2)', DATA, "the parameter rate is discrete"),
        ("pymc", "", "", {"z": [1]}, r"m\.py, line 10: the data lack the field 'y'"),
        ("pymc", "", "", None, "needs data"),
        ("pymc", "return counts", "return", DATA, "should return a pymc.Model, not NoneType"),
        ("pymc", "def model", "def other", DATA, r"should define a function model\(data\)"),
        ("pymc", "", "", {"y": [-1]}, "no finite density.*because of y"),
        ("numpyro", "dist.Gamma(2, 1)", "dist.Poisson(2)", DATA, "the parameter rate is discrete"),
        ("numpyro", "", "", {"z": [1]}, r"m\.py, line 10: the data lack the field 'y'"),
        ("numpyro", "", "", {"y": [-1]}, "no finite density"),
    ],
)
def test_a_fault_gets_one_clear_message(language, old, new, data, message, write):
    with pytest.raises(InputError, match=message):
        langbench.estimate(data, density=write(language, old, new), tolerance=0.2)


def test_generated_quantities_are_reported_on_request_unless_they_are_random(write):
    posterior = Posterior(build("density", write("stan").replace(")", ", generated=True)")), None, DATA)
    assert posterior.names[-2:] == ("twice", "thrice")
    assert posterior.values(np.zeros((1, 7)))[0, -2:].tolist() == [2, 3]


def test_stan_reads_a_table_by_its_columns_and_prints_to_standard_error(write, tmp_path, capfd):
    (tmp_path / "counts.csv").write_text("y,weight\n0,0.5\n2,1.5\n1,1\n")
    density = write("stan", "parameters {", 'transformed data { print("rows: ", N); } parameters {')
    found = langbench.estimate("counts.csv", density=density, tolerance=0.03)
    assert found.mean[0] == pytest.approx(RATE.mean(), abs=0.15 * RATE.std())
    printed = capfd.readouterr()
    assert (printed.out, "rows: 3" in printed.err) == ("", True)


def test_the_three_paths_of_posteriordb_are_a_whole_problem(write, tmp_path):
    draws = RATE.rvs((10, 1000), random_state=0)
    chains = [{"twice": (2 * chain).tolist(), "rate": chain.tolist()} for chain in draws]
    for name, content in (("data", DATA), ("draws", chains)):
        with zipfile.ZipFile(tmp_path / f"{name}.json.zip", "w") as archive:
            archive.writestr(f"{name}.json", json.dumps(content))
    problem = {"density": write("stan"), "data": "data.json.zip", "reference": "draws.json.zip"}
    study = {"replicates": 4, "budgets": [3e4], "schemes": ["nuts", "adapted(ubu)"], "problems": [problem]}
    results = langbench.run(study, out=tmp_path / "out", workers=0)
    assert set(results.runs["status"]) == {"ok"}
    means = np.mean(results.runs["estimate"].tolist(), axis=0)
    assert means == pytest.approx([2 * RATE.mean(), RATE.mean()], rel=0.03)
    assert (results.summary["rmse"] < 0.2 * RATE.std()).all()


def test_a_pymc_model_is_a_density_in_python(write, tmp_path):
    write("pymc")
    exec(PYMC, scope := {})
    model = scope["model"](DATA)
    found = langbench.estimate(density=model, tolerance=0.05)
    assert found.mean == pytest.approx(list(MEANS.values()), abs=0.25)
    with pytest.raises(InputError, match="holds its own data"):
        langbench.estimate(DATA, density=model)
    problem = {"density": model, "reference": {"names": ["rate"], "mean": [RATE.mean()], "sd": [RATE.std()]}}
    study = {"replicates": 2, "budgets": [2e4], "schemes": ["nuts"], "problems": [problem]}
    assert (langbench.run(study, out=tmp_path / "out", workers=1).summary["rmse"] < 0.1 * RATE.std()).all()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_start_by_name_becomes_the_coordinates_with_those_values(language, write):
    density = build("density", write(language))

    def values(start):
        posterior = bind_density(density, DATA, start)
        return dict(zip(posterior.names, posterior.values(posterior.guess[None])[0], strict=True))

    assert values({"rate": RATE.mean(), "b": OFFSETS.tolist()}) == pytest.approx(MEANS)
    assert values({"b[2,1]": 7}) == pytest.approx(values(None) | {"b[2,1]": 7})
    with pytest.warns(UserWarning, match="lp__"):
        assert values({"rate": 3, "lp__": 0})["twice"] == pytest.approx(6)
    refused = {"rate": (-1, "bound"), "b": (OFFSETS.T, "b is 2 by 3, and its start is 3 by 2"), "rat": (1, "mean rate")}
    for name, (value, message) in refused.items():
        with pytest.raises(InputError, match=message):
            values({name: value})


def test_a_model_of_pymc_dims_works_and_its_axes_reach_arviz():
    pm = pytest.importorskip("pymc", reason="the extra `pymc` is not installed")
    dims = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"row": ["a", "b"], "column": [10, 20, 30]}) as model:
        rate = dims.Gamma("rate", 5, 4)
        b = dims.Normal("b", dims.Data("offsets", OFFSETS, dims=("row", "column")), 1, dims=("column", "row"))
        dims.Deterministic("total", b.sum("column") + rate)
    found = langbench.draws(density=model).to_arviz().posterior
    means = found.mean(["chain", "draw"])
    assert float(means["rate"]) == pytest.approx(RATE.mean(), abs=0.1 * RATE.std())
    assert found["b"].dims == ("chain", "draw", "column", "row")
    assert means["b"].sel(row="b", column=[10, 30]).values == pytest.approx([4, 6], abs=0.1)
    assert float(means["total"].sel(row="a")) == pytest.approx(6 + RATE.mean(), abs=0.2)
