"""Stan's rules for data, errors and generated quantities hold, whatever stanli lets through."""

import itertools
import json
import math
import pickle

import numpy as np
import pytest

import langbench
from langbench import InputError
from langbench.harness.validation import bind_density
from langbench.plugin import Posterior, build
from langbench.studies.plan import plan_study

pytest.importorskip("stanli", reason="the extra `stan` is not installed")
pytestmark = pytest.mark.slow

NORMAL = "parameters { real x; } model { x ~ normal(0, 1); }"


@pytest.fixture
def stan(tmp_path):
    def density(program, options=""):
        (path := tmp_path / "m.stan").write_text(program)
        return build("density", f"stan({str(path)!r}{options})")

    return density


def values_at(posterior, *point):
    return dict(zip(posterior.names, posterior.values(np.array([point], dtype=float))[0].tolist(), strict=True))


def containers():
    """Every container of up to three dimensions, with a place for each size."""
    for element, rank in (("int", 0), ("real", 0), ("vector[{}]", 1), ("row_vector[{}]", 1), ("matrix[{}, {}]", 2)):
        for outer in range(4 - rank):
            yield (f"array[{', '.join(['{}'] * outer)}] " if outer else "") + element, outer + rank


@pytest.mark.parametrize(("container", "rank"), [each for each in containers() if each[1]])
def test_each_entry_keeps_its_place_and_any_other_shape_is_refused(container, rank, stan):
    shape, kind = (2, 3, 4)[:rank], container.format("A", "A + 1", "size(c)")
    copy = kind.replace(" int", " real")
    density = stan(
        f"data {{ int A; array[A * 2] int c; {kind} X; }} parameters {{ real x; }} "
        f"transformed parameters {{ {copy} Y = X; }} model {{ x ~ normal(0, 1); }}"
    )
    numbers, sizes = np.arange(math.prod(shape)), {"A": 2, "c": [0] * 4}
    found = values_at(bind_density(density, sizes | {"X": numbers.reshape(shape).tolist()}), 0)
    expected = {f"Y[{','.join(str(k + 1) for k in at)}]": n for n, at in enumerate(np.ndindex(shape))}
    assert found == {"x": 0} | expected
    others = {*itertools.permutations(shape), (numbers.size,), (2, numbers.size // 2), (*shape[:-1], 1), (*shape, 2)}
    for other in others - {shape, (*shape, 1)}:
        with pytest.raises(InputError, match=r"X is declared .*, and given "):
            density.dimension(sizes | {"X": np.ones(other, dtype=int).tolist()})


@pytest.mark.parametrize(
    ("declared", "data", "total"),
    [
        ("int N; vector[N] y;", {"N": [1], "y": 5}, 5),
        ("int N; array[N] int y;", {"N": 2.0, "y": [True, 4.0]}, 5),
        ("int N; vector<lower=0, upper=(N > 1 ? 9 : 0)>[N] z, y;", {"N": 2, "y": [[2], [3]], "z": [0, 0]}, 5),
        ("vector[2] y; // int N;\n", {"y": [1, math.inf], "note": "text", "other": None}, math.inf),
        ("vector[2] y;", {"y": [1, "-inf"]}, -math.inf),
        ("int N; matrix[N, 3] y; vector[N] absent;", {"N": 0, "y": []}, 0),
        ("array[1] cov_matrix[2] S; cholesky_factor_cov[2, 1] y;", {"S": [[[1, 0], [0, 1]]], "y": [[2], [3]]}, 5),
        ("int N; vector[N] y;", {"N": 1_234_567, "y": [1] * 1_234_567}, 1_234_567),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_can_mean_only_one_thing_are_read(declared, data, total, stan):
    density = stan(
        f"data {{ {declared} }} transformed data {{ real t = sum(y); }} parameters {{ real x; }} "
        "transformed parameters { real total = t; } model { x ~ normal(0, 1); }"
    )
    assert values_at(bind_density(density, data), 0)["total"] == total


@pytest.mark.parametrize(
    ("declared", "data", "message"),
    [
        ("int N;", {"n": 1}, "the field N is missing, though there is 'n'"),
        ("int N;", {"N": 1.5}, "N is declared int, and holds 1.5"),
        ("int N;", {"N": 2**31}, "N is declared int, and holds 2147483648"),
        ("int<lower=0> N;", {"N": -1}, "N is -1, but must be greater"),
        ("int N; vector[N] y;", {"N": -1, "y": []}, "cannot be negative"),
        ("vector[2] y;", {"y": [1, None]}, "y has a missing value"),
        ("vector[2] y;", {"y": [1, "NA"]}, "y holds 'NA', which is no number"),
        ("matrix[2, 2] y;", {"y": [[1, 2], [3]]}, "rectangular"),
        ("matrix[1, 2] y;", {"y": [[1], [2]]}, "declared 1 by 2, and given 2 by 1. It may be transposed"),
        ("corr_matrix[2] y;", {"y": [1, 0, 0, 1]}, "declared 2 by 2, and given a list of 4"),
        ("tuple(real, real) y;", {"y": {"1": 1, "2": 2}}, "stanli cannot run .*tuple.*bridgestan.compile_model"),
    ],
)
def test_other_data_are_refused_by_name(declared, data, message, stan):
    with pytest.raises(InputError, match=message):
        stan(f"data {{ {declared} }} {NORMAL}").dimension(data)


@pytest.mark.parametrize("kind", ["tuple(real, real)", "complex", "row_stochastic_matrix[2, 2]"])
def test_what_stanli_lacks_is_not_blamed_on_the_data(kind, stan):
    with pytest.raises(InputError, match=r"^stanli cannot run .*bridgestan\.compile_model"):
        stan(f"parameters {{ {kind} u; }} model {{}}").dimension(None)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("target += y[x > 1 ? 3 : 2];", "index out of range"),
        ("y[x > 1 ? 0 : 2] = 1; target += 0 * sum(y);", "index out of range"),
        ("if (x > 1) y ~ normal([1, 2, 3], 1);", "same size"),
        ("real z = x; while (z > 1) z += 1;", "a while loop did not end in 250,000 turns"),
        ("target += 0 * climb(x);", "a while loop did not end"),
    ],
)
def test_a_fault_of_the_program_is_no_rejection(fault, message, stan):
    functions = "functions { real climb(real x) { real z = x; while (z > 1) { z += 1; } return z; } }"
    density = stan(f"{functions} parameters {{ real x; }} model {{ vector[2] y = [x, x]'; {fault} x ~ normal(0, 1); }}")
    with pytest.raises(InputError, match=rf"failed at 1 of \d+ points: .*{message}"):
        langbench.estimate(density=density, tolerance=0.1)
    if "while" not in message:
        assert bind_density(density, None).potential([1e9]) == math.inf, "a chain that has diverged is only diverged"


@pytest.mark.parametrize("rejection", ['if (x > 1) reject("x is out of range");', "0 ~ normal(0, 1 - x);"])
def test_a_rejection_is_a_density_of_zero(rejection, stan):
    assert bind_density(stan(f"parameters {{ real x; }} model {{ {rejection} }}"), None).potential([2]) == math.inf


def test_bounding_the_loops_changes_no_density(stan):
    density = stan(
        """functions { array[] int two() { return {1, 2}; } }
        parameters { real x; }
        model {
          int i = 0; int j = 0;  // while (1) {
          {x, x} ~ normal(0, 1);
          if (i == 0) while (i < 3) while (1) { i += 1; if (i == 2) continue; target += i * x; break; } else j = 9;
          while (j < two()[2]) j += 1;while (j < 3) { target += 10 * j * x; j += 1; }
        }"""
    )
    assert bind_density(density, None).gradient([1]) == pytest.approx([2 - (1 + 3) - 20])


def test_generated_quantities_are_not_run_unless_they_are_asked_for(stan, capfd):
    density = stan(NORMAL + 'generated quantities { real y = normal_rng(0, x + 3); print("generated"); }')
    assert values_at(bind_density(density, None), -4) == {"x": -4}
    assert "generated" not in capfd.readouterr().err


def test_whatever_depends_on_a_random_number_is_left_out_however_seldom_it_changes(stan):
    density = stan(
        "functions { real own_rng(real x) { return normal_rng(x, 1); } }"
        + NORMAL
        + """generated quantities {
          int<lower=0> big = x > 3.5, rare = bernoulli_rng(1e-9);
          real late = x, copied, chosen = 0, counted = 0;
          vector[2] fixed, noisy;
          if (x > 9) late = own_rng(x);
          copied = late;
          if (rare) chosen = 1;
          for (n in 1:2) { fixed[n] = n * x; noisy[n] = normal_rng(0, x + 3); }
          for (n in 1:2) { if (rare) break; counted += 1; }
          if (x < -5) reject("too low");
        }""",
        ", generated=True",
    )
    posterior = bind_density(density, None)
    assert values_at(posterior, -4) == {"x": -4, "big": 0, "fixed[1]": -4, "fixed[2]": -8}
    assert list(values_at(posterior, -6).values()) == pytest.approx([-6, *[math.nan] * 3], nan_ok=True)


SHIFTED = "data { real t; real width; } parameters { real x; } model { x ~ uniform(t, t + width); x ~ normal(t, 1); }"


def test_a_far_support_is_found_and_a_narrow_one_is_reached_by_a_start(stan):
    assert -1e5 < bind_density(stan(SHIFTED), {"t": -1e5, "width": 1e5 - 85}).guess[0] < -85
    narrow = {"t": -1000, "width": 0.5}
    with pytest.raises(InputError, match=r"no finite density at any point.*give a start"):
        bind_density(stan(SHIFTED), narrow)
    for start in ({"x": -999.75}, [-999.75]):
        assert bind_density(stan(SHIFTED), narrow, start).guess.tolist() == [-999.75]


def test_the_provenance_names_the_engine(stan, tmp_path):
    import stanli

    (tmp_path / "data.json").write_text(json.dumps({"y": 1}))
    problem = {"density": stan("data { real y; }" + NORMAL), "data": str(tmp_path / "data.json")}
    problem["reference"] = {"names": ["x"], "mean": [0], "sd": [1]}
    study = {"replicates": 2, "budgets": [1e3], "schemes": ["nuts"], "problems": [problem]}
    assert langbench.run(study, out=tmp_path / "out", workers=0).provenance["packages"]["stanli"] == stanli.__version__


def test_a_study_tries_its_start_for_the_runs_and_the_reference(stan, tmp_path):
    problem = {"density": stan(SHIFTED), "data": {"t": -1000, "width": 12}}
    study = {"replicates": 2, "budgets": [1e4], "schemes": ["nuts"], "start": [-999], "problems": [problem]}
    plan = plan_study(study)
    densities = {pickle.dumps(job.case.problem.model) for job in plan.jobs}
    assert [Posterior(pickle.loads(each), None, problem["data"]).guess.tolist() for each in densities] == [[-999]]
    with pytest.raises(InputError, match="no finite density"):
        plan_study(study | {"start": "zero"})
