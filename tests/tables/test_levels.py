"""Text columns, two-valued responses, trials and codes for missing values, from every kind of source."""

import warnings

import numpy as np
import pandas as pd
import pytest

from cases import part
from langbench import InputError
from langbench.data import rows as table_rows
from langbench.data.loading import read_data
from langbench.data.options import DataOptions

pytestmark = pytest.mark.filterwarnings("ignore:the residuals")

SOILS, WATER, CRACKED = (
    ["clay", "loam", "sand", "loam", "clay", "sand"],
    [1, 2, 3, 4, 5.5, 6],
    ["no", "yes", "no", "no", "yes", "yes"],
)
FRAME = pd.DataFrame({"soil": SOILS, "water": WATER, "cracked": CRACKED})
NAMES = ("soil[loam]", "soil[sand]", "water", "intercept")
ROWS = [[s == "loam", s == "sand", w, 1, c == "yes"] for s, w, c in zip(SOILS, WATER, CRACKED, strict=True)]
TEXT = FRAME.to_csv(index=False, lineterminator="\n")


def read(source, model="logistic_regression", **options):
    return read_data(source, DataOptions.of(**{"intercept": True} | options), part("model", model))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return tmp_path / "data.csv"

    return save


def numbered_rows(text, sep, quote=""):
    head, *lines = (sep.join(f"{quote}{cell}{quote}" for cell in line.split(",")) for line in text.splitlines())
    return "\n".join([head, *(f"{quote}{k + 1}{quote}{sep}{line}" for k, line in enumerate(lines))])


@pytest.mark.parametrize("block", [10, table_rows.BLOCK])
@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace(",", " ; "),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", "   "),
        "Survey of 2020\n\n" + TEXT.replace(",", " "),
        TEXT.replace(",", " \t ").replace(" \t ", " ", 2),
        TEXT.replace(",no", '\t"no"').replace(",yes", '\t"yes"').replace(",", "  "),
        TEXT.replace(",", "\t", 4).replace(",", " "),
        TEXT.replace("sand", ' "sand"'),
        numbered_rows(TEXT, " "),
        numbered_rows(TEXT, " ").replace("\n", "\n100000000000").replace("soil", "rownames soil"),
        numbered_rows(TEXT, "\t"),
        numbered_rows(TEXT, ";", '"'),
        numbered_rows(TEXT, " ", '"'),
    ],
)
def test_a_file_of_any_form_gives_indicators_in_place(saved, monkeypatch, text, block):
    monkeypatch.setattr(table_rows, "BLOCK", block)
    with warnings.catch_warnings(action="error"):
        dataset = read(saved(text))
    assert (dataset.names, dataset.values.tolist()) == (NAMES, ROWS)
    assert "success: yes, against no; baseline: soil[clay]" in dataset.describe()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"soil": "category", "cracked": "category"}),
        lambda frame: frame.to_records(index=False),
    ],
)
def test_memory_and_parquet_agree_with_a_file(convert, tmp_path):
    pd.DataFrame(convert(FRAME)).to_parquet(tmp_path / "data.parquet")
    for source in (convert(FRAME), tmp_path / "data.parquet"):
        dataset = read(source)
        assert (dataset.names, dataset.values.tolist()) == (NAMES, ROWS)


def test_a_spoiled_parquet_file_is_refused(tmp_path):
    (tmp_path / "data.parquet").write_text(TEXT)
    with pytest.raises(InputError, match="as a Parquet file"):
        read(tmp_path / "data.parquet")


@pytest.mark.parametrize("sep", [",", "\t", " "])
def test_a_table_may_hold_no_number_at_all(saved, sep):
    text = FRAME.drop(columns="water").to_csv(index=False, sep=sep, lineterminator="\n")
    wanted = np.delete(ROWS, 2, axis=1).tolist()
    assert read(saved(text)).values.tolist() == wanted
    assert read(saved(text.partition("\n")[2])).values.tolist() == wanted


@pytest.mark.parametrize("pair", ["no yes", "1 2", "-1 1", "F T", "Down Up", "FALSE TRUE", "9 10", "benign Malignant"])
def test_the_second_of_two_values_is_the_success(saved, pair):
    failure, success = pair.split()
    assert read(saved(f"x,y\n1,{success}\n2,{failure}\n3,{success}\n")).values[:, -1].tolist() == [1, 0, 1]


def test_declared_levels_set_the_baseline_and_the_success(saved):
    order = {"soil": ["sand", "clay", "loam"], "cracked": ["yes", "no"]}
    frame = FRAME.assign(**{name: pd.Categorical(FRAME[name], [*levels, "unused"]) for name, levels in order.items()})
    for dataset in (read(frame), read(saved(TEXT), levels=["soil=sand,clay,loam", "cracked=yes,no"])):
        assert dataset.names[:2] == ("soil[clay]", "soil[loam]")
        assert dataset.values[0].tolist() == [1, 0, 1, 1, 1]


def test_numbers_are_levels_only_when_asked(saved):
    frame = FRAME.assign(soil=[2, 10, 3, 10, 2, 3.0])
    assert read(frame).names[0] == "soil"
    path = saved(frame.to_csv(index=False).replace("10.0", "10", 1))
    for dataset in (
        read(frame, categorical="soil"),
        read(path, categorical=1),
        read(frame.astype({"soil": "category"})),
    ):
        assert dataset.names[:2] == ("soil[3]", "soil[10]")


@pytest.mark.parametrize("levels", ["4 f r", "none low high", "18-24 25-34 35+", "1st 2nd 3rd"])
def test_levels_may_look_a_little_like_numbers_or_missing_values(saved, levels):
    text = "g,y\n" + "".join(f"{name},{k}\n" for k, name in enumerate(levels.split() * 2))
    assert read(saved(text), "linear_regression", drop_missing=True).values.shape == (6, 4)


def test_levels_that_differ_in_case_are_one_unless_declared(saved):
    path = saved(TEXT + " CLAY ,7,Yes.\nclay,8,no\n")
    with pytest.warns(UserWarning, match="'clay' and 'CLAY' are read as one level|'yes' and 'Yes.'"):
        assert read(path).values[-2].tolist() == [0, 0, 7, 1, 1]
    with pytest.warns(UserWarning, match="'yes' and 'Yes.'"):
        assert read(path, levels="soil=clay,CLAY,loam,sand").names[0] == "soil[CLAY]"


def test_a_first_row_of_text_and_missing_numbers_is_a_row(saved):
    assert read(saved(TEXT.replace("\n", "\nclay,,no\nsand,n/a,no\n", 1)), drop_missing=True).values.tolist() == ROWS


def test_standardize_leaves_indicators_alone():
    values = read(FRAME, standardize=True).values
    assert np.delete(values, 2, axis=1).tolist() == np.delete(ROWS, 2, axis=1).tolist()
    assert (values[:, 2].mean(), values[:, 2].std()) == pytest.approx((0, 1))


def test_a_code_is_missing_in_any_column_and_its_level_goes_with_its_row(saved, monkeypatch):
    text = TEXT + "peat,-999.0,no\nunknown,3,no\n-999,3,no\nclay,n.d.,yes\n"
    options = {"missing": [-999, "Unknown", "n.d."], "drop_missing": True}
    assert read(saved(text), **options).values.tolist() == ROWS
    assert read(pd.read_csv(saved(text)), **options).values.tolist() == ROWS
    monkeypatch.setattr(table_rows, "BLOCK", 10)
    assert read(saved(text), **options).values.tolist() == ROWS
    with pytest.raises(InputError, match="line 8, column water: the value is missing"):
        read(saved(text), missing=-999)


def test_trials_go_before_the_response_and_change_the_model(saved):
    dataset = read(saved("x,s,n\n1,2,5\n2,3,4\n"), trials="n")
    assert dataset.values.tolist() == [[1, 1, 5, 2], [2, 1, 4, 3]]
    assert str(dataset.model) == "logistic_regression(trials=True)"
    assert "the response s out of n" in dataset.describe()


def column(cells):
    return "x,y\n" + "".join(f"{cell},{k % 2}\n" for k, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (column([1, 2, "abc", 1, 2, 1]), {}, "line 4, column x: 'abc' is not a number"),
        (column(["O", 1, 0, 1, 0, 1]), {}, "line 2, column x: 'O'"),
        (column(["ND"] * 9 + [1.5, 2.5, 3.5]), {}, "line 2, column x: 'ND'"),
        (column(["low", "high"] * 600 + [1, 2] * 700), {}, "column x: it is mostly numbers"),
        (column(["$5", "$6"] * 3), {}, "line 2, column x"),
        (column(["5 kg", "6 kg"] * 3), {}, "line 2, column x"),
        (column(["2020-01-01", "2020-01-02"] * 3), {}, "line 2, column x"),
        (column(["Ann", "Bo", "Cy", "Di", "Ann"]), {}, "column x: it has 4 levels"),
        (column([f"name{k % 150}" for k in range(900)]), {}, "column x: it has 150 levels"),
        (column(range(2, 500)), {"categorical": "x"}, "column x: it has 498 levels"),
        (column(["a", "a"]), {}, "column x: it has only 1 level"),
        (TEXT + "clay,1,yse\n", {}, r"column cracked: the response must have two values.*\(no, yes, yse\)"),
        (TEXT, {"levels": "soil=clay,loam"}, "line 4, column soil: 'sand' is a new level"),
        (TEXT, {"levels": "soil"}, "as in soil=clay"),
        (TEXT, {"categorical": "soyl"}, "Did you mean soil"),
        (TEXT, {"model": "linear_regression"}, "line 2, column cracked: 'no' is not a number"),
        (TEXT, {"model": "linear_regression", "trials": "water"}, "successes out of trials"),
        (TEXT, {"model": "logistic_regression(trials=True)"}, "--trials"),
        (TEXT, {"trials": "water", "columns": "water"}, "both the trials and a covariate"),
        (TEXT.replace("\n", "\n,mm,\n", 1), {}, "line 2.*units"),
        (TEXT.replace("\n", "\ntype,mm,flag\n", 1).replace(",", " "), {}, "line 2.*units"),
        (TEXT.replace("\n", "\n,-,\n", 1), {}, "line 2.*units"),
        ("x y\n1 2 0\n1 3 1\n", {}, "one name short"),
    ],
)
def test_a_doubtful_column_is_refused_by_name(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), **options)
