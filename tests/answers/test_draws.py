"""`draws`, against laws that are known."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import langbench
from langbench import InputError
from langbench.api.drawn import _arrays
from langbench.api.draws import _diagnostics
from langbench.cli.app import main
from langbench.plugin import Density, Move, Transition

SKEWED = stats.gamma(3)


class Gamma(Density):
    name = "gamma_of_shape_3"

    def dimension(self, data):
        return 2

    def names(self, data):
        return ["s[1]", "s[2]"]

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0], out[1] = math.exp(x[0]) - 3, math.exp(x[1]) - 3
        return math.exp(x[0]) + math.exp(x[1]) - 3 * (x[0] + x[1])

    @staticmethod
    def values(x, prepared, out):
        out[0], out[1] = math.exp(x[0]), math.exp(x[1])


class Weighted(Transition):
    """Independent uniform points, each held for a time in proportion to the density."""

    name = "weighted"
    compiled = False

    @staticmethod
    def advance(posterior, state, random, h, constants):
        time = math.exp(-state.potential[0])
        state.x[:] = 6 * random.uniform() - 3, 6 * random.uniform() - 3
        state.potential[0] = posterior.potential_and_gradient(state.x, state.g)
        return Move(1.0, False, time)


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["draws", *map(str, arguments)])
    return stop.value.code


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [None, "adapted(nuts, metric='low_rank')", "preconditioned(mala)"])
def test_the_draws_have_the_skewed_law(scheme):
    found = langbench.draws(density=Gamma(), scheme=scheme, seed=1)
    assert list(found.frame) == ["chain", "draw", "s[1]", "s[2]"]
    assert found.frame[["chain", "draw"]].iloc[[0, 999, -1]].to_numpy().tolist() == [[1, 1], [1, 1000], [4, 1000]]
    assert found.doubts == []
    for name, ess in found.summary["ess_bulk"].items():
        assert stats.kstest(found.frame[name], SKEWED.cdf).statistic < 2 / math.sqrt(min(ess, 4000))
    assert found.frame.equals(langbench.draws(density=Gamma(), scheme=scheme, seed=1).frame)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the chains")
def test_points_with_unequal_times_are_resampled():
    found = langbench.draws(density=Gamma(), scheme=Weighted(warmup=0), chains=2, draws=1000, thin=20)
    assert found.summary["mean"].tolist() == pytest.approx([3, 3], abs=0.25)  # Unweighted, the sd would be 5.
    assert found.summary["sd"].tolist() == pytest.approx([3**0.5] * 2, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("density", "scheme", "doubt"),
    [
        ("eight_schools(centered=True)", None, "steps diverged"),
        (Gamma(), "nuts(step=1e-5)", "R-hat"),
        (Gamma(), "ubu", "not adjusted"),
    ],
)
def test_doubtful_draws_are_marked(density, scheme, doubt):
    with pytest.warns(UserWarning) as caught:
        found = langbench.draws(density=density, scheme=scheme, draws=100 if doubt == "R-hat" else 1000)
    assert any(doubt in text for text in found.doubts)
    assert any(doubt in str(warning.message) for warning in caught)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["romberg(euler)", "multilevel(euler)"])
def test_a_method_without_one_chain_is_refused(scheme):
    with pytest.raises(InputError, match="gives averages"):
        langbench.draws(density=Gamma(), scheme=scheme)


@pytest.mark.slow
def test_the_command_writes_what_a_study_can_use_as_its_reference(tmp_path, capsys):
    assert command("--density", "eight_schools", "--output", tmp_path / "d.csv") == 0
    assert re.search(r"Largest R-hat: 1\.00\d\. Least ESS: [\d,]+\. Divergences: \d", capsys.readouterr().out)
    assert command("--density", "eight_schools", "--output", tmp_path / "d.parquet", "--json") == 0
    printed, frame = json.loads(capsys.readouterr().out), pd.read_parquet(tmp_path / "d.parquet")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "d.csv"), frame)
    assert printed["mean"] == pytest.approx(frame[printed["names"]].mean().tolist())
    assert frame["tau"].mean() == pytest.approx(3.5977, abs=0.35)
    for file in ("d.csv", "d.parquet"):
        problem = {"density": "eight_schools", "reference": tmp_path / file}
        study = {"replicates": 2, "budgets": [2e4], "schemes": ["nuts"], "problems": [problem]}
        assert (langbench.run(study, out=tmp_path / file[2:], workers=0).summary["rmse"] < 2).all()


@pytest.mark.slow
def test_arviz_gets_arrays_and_divergences():
    pytest.importorskip("arviz_base", reason="arviz-base is not installed")
    found = langbench.draws(density=Gamma(), chains=3, draws=900)
    tree = found.to_arviz()
    assert tree.posterior["s"].shape == (3, 900, 2)
    assert tree.posterior["s"][2, :, 1].values.tolist() == found.frame.query("chain == 3")["s[2]"].tolist()
    assert int(tree.sample_stats["diverging"].sum()) == found.divergences


def test_entries_are_joined_by_their_indices_and_not_their_order():
    names = ["b[1,1]", "b[2,1]", "b[1,2]", "b[2,2]", "tau", "soil[clay]", "x[3]"]
    arrays = {name: array[0, 0].tolist() for name, array in _arrays(names, np.arange(7.0).reshape(1, 1, 7))}
    assert arrays == {"b": [[0, 2], [1, 3]], "tau": 4, "soil[clay]": 5, "x[3]": 6}


@pytest.mark.parametrize("chains", [1, 4])
def test_the_effective_sample_size_of_an_autoregression(chains):
    series = signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(chains, 20_000 // chains)))
    tests = _diagnostics(series[..., None], ["x"])
    assert tests.ess_bulk[0] == pytest.approx(20_000 / 3, rel=0.12)
    assert tests.objection() is None


def test_bad_arguments_are_refused_before_any_work(tmp_path, capsys):
    (data := tmp_path / "y.csv").write_text("y\n1\n2\n")
    for arguments, message in [
        (["--output", tmp_path / "d.txt"], "must end in .csv or .parquet"),
        (["--output", tmp_path / "absent/d.csv"], "folder does not exist"),
        (["--output", data], "is the data file"),
        (["--output", tmp_path / "d.csv", "--chains", 0], "`chains` must be a whole number"),
        (["--output", tmp_path / "d.csv", "--draws", 10**8], "past the limit"),
    ]:
        assert command(data, "--model", "logistic", *arguments) == 2
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [data]
