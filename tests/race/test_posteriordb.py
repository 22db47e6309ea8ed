"""A clone of posteriordb as the problems of a study."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from langbench import InputError
from langbench.studies.plan import plan_study

pytest.importorskip("stanli")
PROGRAM = "data { real y; } parameters { real mu; } model { mu ~ normal(y, 1); }"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(path.stem, json.dumps(content))
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def clone(tmp_path):
    root, rng = tmp_path / "it's a clone" / "posterior_database", np.random.default_rng(0)
    write(root / "models/stan/mean.stan", PROGRAM)
    for y, name in enumerate("abc"):
        reference = None if name == "c" else f"{name}-draws"
        entry = {"model_name": "mean", "data_name": name, "reference_posterior_name": reference}
        write(root / f"posteriors/{name}-mean.json", entry)
        write(root / f"data/data/{name}.json.zip", {"y": y})
        chains = [{"mu": rng.normal(y, 1, 500).tolist()} for _ in range(4)]
        write(root / f"reference_posteriors/draws/draws/{name}-draws.json.zip", chains)
    return root.parent


def references(path, **keys):
    study = {"budgets": [100], "schemes": ["nuts"], "problems": [{"posteriordb": path, **keys}]}
    cases = [job.case for job in plan_study(study).jobs if job.case.task == "reference"]
    return {case.problem.label: case.settings.get("supplied", {}).get("reference_mean") for case in cases}


@pytest.mark.parametrize("inner", ["", "posterior_database"])
def test_it_stands_for_the_posteriors_that_have_reference_draws(clone, inner):
    expected = {"a-mean": pytest.approx([0], abs=0.1), "b-mean": pytest.approx([1], abs=0.1)}
    assert references(clone / inner) == expected


def test_chosen_posteriors_need_no_reference(clone):
    with pytest.warns(UserWarning, match="the posterior b-maen is skipped: .* Did you mean b-mean"):
        assert references(clone, posteriors=["c-mean", "b-maen"]) == {"c-mean": None}


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("data/data/b.json.zip", None, "cannot read .*b.json.zip"),
        ("data/data/b.json.zip", {"z": 1}, "y"),
        ("reference_posteriors/draws/draws/b-draws.json.zip", None, "cannot read .*b-draws"),
        ("posteriors/b-mean.json", "{", "not valid JSON"),
        ("posteriors/b-mean.json", [], "has no `model_name`"),
    ],
)
def test_a_faulty_posterior_is_named_and_skipped(clone, file, content, cause):
    path = clone / "posterior_database" / file
    path.unlink() if content is None else write(path, content)
    with pytest.warns(UserWarning, match=f"the posterior b-mean is skipped: .*{cause}"):
        assert list(references(clone)) == ["a-mean"]


def test_what_leaves_no_problem_is_refused(clone):
    with pytest.raises(InputError, match="has no folder posterior_database/posteriors"):
        references(clone.parent)
    with pytest.raises(InputError, match="`data`: a problem with `posteriordb` takes no other key"):
        references(clone, data="a.json")
    shutil.rmtree(clone / "posterior_database" / "models")
    with pytest.warns(UserWarning), pytest.raises(InputError, match="no posterior with reference draws could be"):
        references(clone)
