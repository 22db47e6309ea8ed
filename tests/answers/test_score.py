"""`score` accuses right draws seldom, says how wrong ones are wrong, and passes no broken file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import langbench
from langbench import InputError
from langbench.answers.agreement import agreement
from langbench.cli.app import main
from langbench.parts.potential import Moments
from langbench.parts.truth import Quantiles, Truth

SKEWED = stats.gamma(3)


def truth_of(law, p=1):
    points = np.repeat(law.ppf(Quantiles.levels)[:, None], p, axis=1)
    moments = Moments(np.full(p, law.mean()), np.full(p, law.var()))
    quantiles = Quantiles(points, law.cdf(points), np.zeros_like(points))
    return replace(Truth.of(moments, "exact"), quantiles=quantiles)


def chain(law, count, p, correlation=0.0, seed=0):
    """Stationary from the start, with this law in each column."""
    noise = np.random.default_rng(seed).standard_normal((count, p))
    noise[1:] *= (1 - correlation**2) ** 0.5
    return law.ppf(stats.norm.cdf(signal.lfilter([1], [1, -correlation], noise, axis=0)))


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.9, 0.99])
@pytest.mark.parametrize("law", [stats.expon(), stats.lognorm(2), stats.cauchy(), stats.geom(0.4)])
def test_right_draws_are_not_accused_however_skewed_or_slow(law, correlation):
    assert not agreement(chain(law, 2000, 200, correlation), truth_of(law, 200)).failed


def test_z_is_a_standard_normal_under_autocorrelation():
    z = agreement(chain(stats.norm(), 4000, 400, 0.8), truth_of(stats.norm(), 400)).z
    assert z.std() == pytest.approx(1, abs=3 / 800**0.5)


@pytest.mark.parametrize("quantiles", [True, False])
@pytest.mark.parametrize(
    ("shift", "scale", "fault"), [(0.15, 1, "sd too high"), (0, 1.15, "too wide"), (0, 0.85, "too narrow")]
)
def test_one_wrong_value_of_fifty_is_named_with_its_fault(shift, scale, fault, quantiles):
    rows, truth = chain(stats.norm(), 4000, 50), truth_of(stats.norm(), 50)
    rows[:, 7] = shift + scale * rows[:, 7]
    found = agreement(rows, truth if quantiles else replace(truth, quantiles=None))
    assert (found.failed, found.worst) == (1, 7)
    assert fault in found.faults[7]


def test_a_law_with_the_right_mean_and_sd_is_told_by_its_quantiles():
    found = agreement(chain(stats.norm(3, 3**0.5), 4000, 1), truth_of(SKEWED))
    assert found.failed
    assert "of its draws are at or below" in found.faults[0]
    shares = stats.norm(3, 3**0.5).cdf(SKEWED.ppf(levels := np.array([0.05, 0.25, 0.5, 0.75, 0.95])))
    assert found.law_b2[0] == pytest.approx(np.mean((shares - levels) ** 2 / (levels * (1 - levels))), rel=0.4)


def test_the_error_of_a_reference_is_allowed_for():
    rows, few = chain(SKEWED, 100_000, 5), chain(SKEWED, 400, 5, seed=1)
    moments = Moments(few.mean(axis=0), few.var(axis=0), error=few.std(axis=0) / 20)
    truth = replace(Truth.of(moments, "draws"), quantiles=Quantiles.from_draws(few))
    assert not agreement(rows, truth).failed
    assert agreement(rows, replace(truth, error=np.zeros(5))).failed


def test_six_digits_are_no_fault_and_more_lose_no_power():
    def rounded(rows):
        return np.char.mod("%.6g", rows).astype(float)

    far = stats.norm(123456.3, 0.5)
    assert not agreement(rounded(chain(far, 4000, 1)), truth_of(far)).failed
    assert agreement(chain(far, 4000, 1) + 0.1, truth_of(far)).failed
    thirds = stats.rv_discrete(values=([0, 2 / 3, 5 / 3], [0.3, 0.4, 0.3]))
    assert not agreement(rounded(chain(thirds, 4000, 1)), truth_of(thirds)).failed


DENSITY = "normal(p=3)"


@pytest.fixture
def right(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = langbench.reference(density=DENSITY).names
    return pd.DataFrame(chain(stats.norm(), 2000, 3), columns=names)


def cmdstan(frame, name="fit.csv"):
    table = frame.rename(columns=lambda name: name.replace("[", ".").rstrip("]")).assign(lp__=0)
    Path(name).write_text("# method = sample\n" + table.to_csv(index=False, float_format="%.6g"))
    return name


def command(capsys, *arguments, density=DENSITY):
    with pytest.raises(SystemExit) as stop:
        main(["score", *arguments, "--density", density])
    return stop.value.code, *capsys.readouterr()


def test_the_exit_status_is_a_gate(right, capsys):
    files = cmdstan(right[:1000], "a.csv"), cmdstan(right[1000:], "b.csv")
    status, out, _ = command(capsys, *files, "--json")
    found = json.loads(out)
    assert (status, found["verdict"]) == (0, "consistent")
    assert found["law_b2_max"] < 5 / 2000
    assert [row["name"] for row in found["values"]] == list(right)
    assert [row["mean"] for row in found["values"]] == pytest.approx(right.mean().tolist(), abs=1e-5)
    assert {"truth", "z", "ess_bulk", "r_hat"} <= found["values"][0].keys()
    status, out, _ = command(capsys, cmdstan(right + np.array([0, 0.3, 0])))
    assert status == 1
    assert f"Biased: {right.columns[1]} is wrong: its mean is 0.3" in out
    assert command(capsys, "fit.csv", "--values", right.columns[0])[0] == 0
    status, out, _ = command(capsys, cmdstan(right[:300]))
    assert status == 1
    assert "Too few" in out


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: frame.add_prefix("other_"), "no name in fit.csv matches"),
        (lambda frame: frame * 0 + 0.5, "are constant"),
        (lambda frame: frame.mask(frame == frame.iloc[5, 1]), "missing or infinite draws of"),
        (lambda frame: pd.concat([frame.assign(chain=1), frame.assign(chain=2)]), "the same chain twice"),
    ],
)
def test_bad_draws_get_one_message(right, capsys, spoil, cause):
    status, out, err = command(capsys, cmdstan(spoil(right)))
    assert (status, out) == (2, "")
    assert cause in err.splitlines()[-1]
    assert "warning" not in err


def test_a_file_that_is_cut_within_a_row_is_refused(right):
    file = Path(cmdstan(right))
    file.write_text(file.read_text()[:-15])
    with pytest.raises(InputError, match=r"fit\.csv ends within a row"):
        langbench.score(file, density=DENSITY)


def test_a_posterior_with_no_reference_is_status_2(right, capsys, monkeypatch):
    def declined(*_, **__):
        raise langbench.errors.NoReference("the chains disagree")

    monkeypatch.setattr("langbench.api.score.exact", declined)
    status, _, err = command(capsys, cmdstan(right))
    assert status == 2
    assert "because the chains disagree. Give trusted draws with --reference" in err
    cmdstan(pd.DataFrame(chain(stats.norm(), 2000, 3, seed=1), columns=right.columns), "trusted.csv")
    assert command(capsys, "fit.csv", "--reference", "trusted.csv")[0] == 0


def test_a_value_that_never_moves_is_biased(right):
    found = langbench.score(right.assign(**{right.columns[2]: 0.0}), density=DENSITY)
    assert (found.verdict, found.worst_value) == ("biased", right.columns[2])
    assert not found


def test_draws_in_memory_score_alike(right):
    array = right.to_numpy().reshape(4, 500, 3)
    forms = [array, right.assign(chain=np.repeat(range(4), 500)), {right.columns[0].partition("[")[0]: array}]
    tables = [langbench.score(form, density=DENSITY).values for form in forms]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])
    with pytest.raises(InputError, match=r"needs the shape \(chains, draws, 3\)"):
        langbench.score(array[..., :2], density=DENSITY)
