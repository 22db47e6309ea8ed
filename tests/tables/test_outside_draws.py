"""Draws from other programs are read as those programs meant them, and are tested before they judge."""

import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest

import langbench
from langbench import InputError
from langbench.data.draws.reader import read_draws
from langbench.plugin import build
from langbench.studies.plan import plan_study
from langbench.studies.supplied import chain_doubts

NAMES = ["mu", *(f"S[{i},{j}]" for i in (1, 2) for j in (1, 2, 3))]
DRAWS = np.random.default_rng(0).normal(10 * np.arange(7), 1, (3, 30, 7))
DOTTED = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in NAMES]
FROM_ZERO = ["mu", *(f"S[{i}, {j}]" for i in (0, 1) for j in (0, 1, 2))]


def frame(names=NAMES, chain="chain", draws=DRAWS):
    table = pd.DataFrame(draws.reshape(-1, len(names)), columns=names)
    return table.assign(**{chain: np.repeat(np.arange(len(draws)), draws.shape[1])})


def cmdstan(chain, warm_up=0, marked=True):
    def rows(values):
        return [",".join(["-7", "0", *map(repr, row), "nan"]) for row in values.tolist()]

    settings = ["method = sample (Default)", "  num_warmup = 9", f"  save_warmup = {int(warm_up > 0)}", "  thin = 2"]
    adapted = ["# Adaptation terminated", "# Step size = 0.9", "# 1, 1, 1, 1, 1, 1, 1, 1, 1, 1"] * marked
    header = ",".join(["lp__", "divergent__", *DOTTED, "y_rep.1"])
    lines = [*(f"# {line}" for line in settings), header, *rows(np.zeros((warm_up, 7))), *adapted, *rows(chain)]
    return "\n".join([*lines, "# ", "#  Elapsed Time: 0.1 seconds (Warm-up)", ""])


def netcdf(path):
    xarray = pytest.importorskip("xarray", reason="the extra `arviz` is not installed")
    pytest.importorskip("h5netcdf", reason="the extra `arviz` is not installed")
    matrices = DRAWS[..., 1:].reshape(3, 30, 2, 3).transpose(2, 1, 0, 3)
    variables = {"mu": (("chain", "draw"), DRAWS[..., 0]), "S": (("row", "draw", "chain", "column"), matrices)}
    posterior = xarray.Dataset(variables, coords={"row": ["a", "b"], "column": [0, 1, 2]})
    xarray.DataTree.from_dict({"posterior": posterior, "warmup_posterior": posterior * 0}).to_netcdf(
        path, engine="h5netcdf"
    )


def text(content):
    return lambda path: path.write_bytes(content.encode())


FORMS = {
    "ours.csv": lambda path: frame().to_csv(path, index=False),
    "ours.parquet": lambda path: frame().assign(note="text").to_parquet(path),
    "zipped.csv.gz": lambda path: path.write_bytes(gzip.compress(frame().to_csv().encode())),
    "posterior.csv": lambda path: frame(chain=".chain").assign(**{".draw": 1}).to_csv(path, quoting=2),
    "csv2.csv": lambda path: frame().assign(gap="NA").to_csv(path, sep=";", decimal=","),
    "data_frame.txt": lambda path: frame([DOTTED[0], *(f"{n}." for n in DOTTED[1:])]).to_csv(
        path, sep=" ", index=False
    ),
    "unquoted.csv": text(frame().to_csv(index=False).replace('"', "")),
    "savetxt.csv": text("# " + frame(DOTTED).to_csv(index=False)),
    "interleaved.csv": lambda path: frame().iloc[np.arange(90).reshape(3, 30).T.ravel()].to_csv(path),
    "from_zero.csv": lambda path: frame(FROM_ZERO).to_csv(path, index=False),
    "to_dataframe.csv": lambda path: frame([str(("posterior", name, "a")) for name in FROM_ZERO]).to_csv(path),
    "joined.csv": text("".join(map(cmdstan, DRAWS))),
    "warm_up.csv": text("\ufeff" + "".join(cmdstan(chain, 5) for chain in DRAWS).replace("\n", "\r\n")),
    "not_adapted.csv": text("".join(cmdstan(chain, 5, marked=False) for chain in DRAWS)),
    "posteriordb.json": text(json.dumps([dict(zip(NAMES, chain.T.tolist(), strict=True)) for chain in DRAWS])),
    "arviz.nc": netcdf,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_chains(name, tmp_path):
    FORMS[name](tmp_path / name)
    found = read_draws([tmp_path / name], NAMES)
    assert found.names == tuple(NAMES)
    assert np.array_equal(found.values, DRAWS)
    assert any("from 0" in remark for remark in found.remarks) == (name in ("from_zero.csv", "to_dataframe.csv"))


def read(tmp_path, *contents, names=NAMES):
    paths = [tmp_path / f"{k}.csv" for k in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
    return read_draws(paths, names)


def test_files_may_differ_in_order_and_length_and_one_may_be_cut_short(tmp_path):
    unfinished = cmdstan(DRAWS[2, :3]).partition("\n# \n")[0][:-40]
    found = read(tmp_path, cmdstan(DRAWS[0], 5), frame(draws=DRAWS[1:2]).iloc[:, ::-1], unfinished)
    assert np.array_equal(found.values, DRAWS[:2])
    assert "ends within a row" in found.remarks[1]
    assert "2 chains of 30 are used, of 62 draws" in found.remarks[2]


def test_what_does_not_match_is_listed_and_bookkeeping_is_not(tmp_path):
    found = read(tmp_path, cmdstan(DRAWS[0]), names=["tau", "MU"])
    assert found.names == ("MU",)
    assert found.remarks == (
        "0.csv has S.1.1 to S.2.3 (6 entries), y_rep.1, to which no value of the problem is matched",
        "0.csv lacks tau, which it therefore cannot judge",
    )


def test_beside_an_axis_from_zero_another_is_matched_only_if_it_is_whole(tmp_path):
    table = frame(["a[0]", "a[1]", "b[1]", "b[2]", "c[1]", "c[2]", "d[0]"])
    found = read(tmp_path, table, names=["a[1]", "a[2]", "b[1]", "b[2]", "c[1]", "c[2]", "c[3]", "d[0]"])
    assert found.names == ("a[1]", "a[2]", "b[1]", "b[2]", "d[0]")


def spoilt(cell):
    table = frame().astype(object)
    table.loc[4, "mu"] = cell
    return table


def test_a_value_that_is_not_finite_does_not_block_the_others(tmp_path):
    found = read(tmp_path, spoilt("nan"))
    assert np.array_equal(found.values, DRAWS[..., 1:])
    assert found.remarks == ("0.csv has missing or infinite draws of mu, which it therefore cannot judge",)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([spoilt("2O.5")], "line 6, column mu: '2O.5' is not"),
        ([spoilt("NA")[["mu", "chain"]]], "missing or infinite draws of mu"),
        ([frame().to_csv(index=False) + "1,2\n"], "line 92 has 2 cells, but the header has 8"),
        ([frame().to_csv(index=False) + "1," * 8 + "1\n"], "line 92 has 9 cells"),
        (["mu\tchain\n" + "1,234\t1\n" * 30], "'1,234' is not a plain"),
        (["mu|chain\n" + "1|1\n" * 30], "no name|no row of numbers"),
        (["0,1\n" + "1,1\n" * 30], "may be a header"),
        ([""], "is empty"),
        (["mu\0,\0"], "not UTF-8"),
        ([frame().assign(**{".log_weight": 0})], "weighted"),
        ([frame().assign(**{"S.1.1": 0})], r"gives S\[1,1\] twice"),
        ([frame(), frame().drop(columns="mu")], "only one of 0.csv and 1.csv has mu"),
        ([cmdstan(DRAWS[0, :19], 5)], "19 draws after any warm-up"),
    ],
)
def test_a_refusal_names_the_cause_and_advises_no_option(contents, message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, *contents)
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("name", ["absent.nc", "absent.parquet", "text.nc", "text.parquet", "text.gz", "text.zip"])
def test_a_file_that_cannot_be_opened_is_named(name, tmp_path):
    if name.startswith("text"):
        (tmp_path / name).write_text("mu\n1\n")
    with pytest.raises(InputError, match=name):
        read_draws([tmp_path / name], NAMES)


def test_the_chains_are_tested(tmp_path):
    def doubts(draws, **columns):
        return " ".join(chain_doubts(read(tmp_path, frame(["mu"], draws=draws).assign(**columns))))

    rng = np.random.default_rng(1)
    assert [doubts(rng.normal(size=(4, length, 1))) for length in [10, 30, 100, 1000] * 5] == [""] * 20
    good = rng.normal(size=(4, 500, 1))
    assert "chain 3 of 4 is stuck" in doubts(np.where(np.arange(4)[:, None, None] == 2, 0.3, good))
    assert "drifts" in doubts(good[:1] + np.linspace(3, 0, 500)[:, None])
    assert "same chain twice" in doubts(good[[0, 1, 2, 0]])
    assert "100 of 2,000 steps diverged" in doubts(good, divergent__=(np.arange(2000) < 100) * 1)
    assert "effective sample size of only" in doubts(
        np.sin(np.arange(2000) * np.pi / 125).reshape(4, 500, 1) + good / 99
    )


def planned(reference):
    problem = {"density": "eight_schools", "reference": reference}
    with warnings.catch_warnings(record=True, action="always") as caught:
        plan = plan_study({"budgets": [5e3], "schemes": ["nuts"], "problems": [problem]})
    (supplied,) = (job.case.settings["supplied"] for job in plan.jobs if "supplied" in job.case.settings)
    return supplied, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(("factor", "doubted"), [(1.0, False), (1.3, True)])
def test_a_list_of_files_is_compared_with_the_exact_moments(factor, doubted, tmp_path):
    density = build("density", "eight_schools")
    posterior = langbench.plugin.Posterior(density)
    table = pd.DataFrame(posterior.values(density.draw(np.random.default_rng(0), 2000, None)), columns=posterior.names)
    table["tau"] *= factor
    table[:1000].to_csv(tmp_path / "a.csv")
    table[1000:].to_parquet(tmp_path / "b.parquet")
    supplied, warned = planned([str(tmp_path / "a.csv"), str(tmp_path / "b.parquet")])
    assert supplied["reference_mean"] == pytest.approx(table.mean().tolist())
    assert ("exact moments: the mean of tau is 3.59" in warned) if doubted else warned == ""
    assert ("fail their tests" in str(supplied)) == doubted


def test_misspelt_moments_are_named_and_an_unknown_key_is_refused():
    moments = {"names": ["mu", "tua", "theta_1"], "mean": [4.4, 3.6, 6.2], "sd": [3.3, 3.2, 5.6]}
    _, warned = planned(moments)
    assert "has tua, theta_1, to which no value" in warned
    assert "disagrees" not in warned
    assert "the sd of mu is 3.31" in planned(moments | {"sd": [4, 1, 1]})[1]
    with pytest.raises(InputError, match=r"unknown key `se`\. Did you mean se_mean"):
        planned(moments | {"se": [0.5] * 3})
