import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langbench.data import limits
from langbench.data import rows as table_rows
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.data.rows import Rows
from langbench.plugin import InputError, Model
from support import FIXTURES, outside

FORMS = FIXTURES / "forms"
CLEAN = np.loadtxt(FORMS / "clean.csv", delimiter=",", skiprows=1)
TABLE = [[1.5, 2.0], [3.0, 4.0]]


class Location(Model):
    name = "location"


class Regression(Model):
    name = "regression"
    regression = True


def read(path, model=None, **options):
    return read_data(path, DataOptions.of(**options), model or Location())


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize("path", sorted(FORMS.glob("same-*")), ids=lambda path: path.stem)
def test_a_file_saved_another_way_gives_the_same_table(path):
    dataset = read(path)
    np.testing.assert_array_equal(dataset.values, CLEAN)
    assert dataset.names == (("x1", "x2") if "no-header" in path.name else ("depth", "width"))
    assert "8 rows, 2 columns" in dataset.describe()


@pytest.mark.parametrize(
    ("name", "key", "value"), [("cp1252", "encoding", "cp1252"), ("decimal-comma", "decimal", ",")]
)
def test_an_ambiguous_file_is_refused_with_the_option_that_reads_it(name, key, value):
    with pytest.raises(InputError, match=f"--{key} {value}"):
        read(FORMS / f"either-{name}.csv")
    np.testing.assert_array_equal(read(FORMS / f"either-{name}.csv", **{key: value}).values, CLEAN)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("header-only", "header on line 1, but no rows"),
        ("infinite", "line 4, column depth: 'inf' is not a finite"),
        ("long-last-row", "line 9: '-1,20,5' has 3 cells"),
        ("missing", "line 6, column depth: the value is missing.*--drop-missing"),
        ("typo-in-first-row", "line 2, column width: '2O.25' is not a number"),
    ],
)
def test_a_spoiled_file_is_refused_with_the_place(name, message):
    with pytest.raises(InputError, match=message):
        read(FORMS / f"refuse-{name}.csv")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b\r1.5,2\r3,4", {}),
        ("a,b,\n1.5,2,\n3,4,\n", {}),
        (",,\n,a,b\n,1.5,2\n,3,4\n", {}),
        ("a,,b\n1.5,,2\n3,,4\n", {}),
        (",0,1\n0,1.5,2\n1,3,4\n", {}),
        ("Unnamed: 0,a,b\n0,1.5,2\n1,3,4\n", {}),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4\n', {}),
        ('"a","b"\n"1",1.5,2\n"2",3,4\n', {}),
        ("# a b\n1.5e+00 2.0e+00\n3.0e+00 4.0e+00\n", {}),
        ("# made in 2020, by hand, twice\n1.5,2\n# later\n3,4\n", {}),
        ("  a   b\n  1.5   2\n  3   4\n", {}),
        ("sep=;\na;b\n1.5;2\n3;4\n", {}),
        ("Survey,\na,b\n1.5,2\n3,4\n", {}),
        ("Survey, north field\n\na,b\n1.5,2\n3,4\n", {}),
        ('"depth\n(m)",b\n1.5,2\n3,4\n', {}),
        ("a,b\n+1.5,\xa02\n3.,4e0\n", {}),
        ('a,b\n"1,5",2\n3,4\n', {"decimal": ","}),
        ("a|b\n1.5|2\n3|4\n", {"sep": "|"}),
        ("Year,2024\na,b\n1.5,2\n3,4\n", {"skip_rows": 1}),
        ("a,b\nNA,NA\n1.5,2\n,7\n3,4\n", {"drop_missing": True}),
        ("id,2019,2020\nu,1.5,2\nv,3,4\n", {"columns": "2019,2020"}),
        ("1.5,2,setosa\n3,4,setosa\n", {"columns": [1, 2]}),
        ('note,B,"a, in m"\n"x;\ny",2,1.5\nz,4,3\n', {"columns": '"A, in  M", b'}),
    ],
)
def test_other_forms_give_the_same_table(saved, text, options):
    assert read(saved(text), **options).values.tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a\n5.5x\n5.6\n", {}, "line 2, column a"),
        ("2O.25\n5.6\n", {}, "line 1, column x1"),
        ("a\nabout 5\n5.6\n", {}, "line 2: 'about 5' holds no number"),
        ("a\n0,5\n1,25\n", {}, "line 2.*--decimal ,"),
        ("0,1\n0.5,0.25\n", {}, "may be a header.*--skip-rows 1"),
        ("a;b\n1.234;2\n", {"decimal": ","}, "line 2, column a: '1.234'"),
        ('a,b\n"1,234.5",2\n', {}, "thousands separator"),
        ("a,b\n1_000,2\n", {}, "line 2, column a"),
        ("a,b\n1e999,2\n", {}, "too large"),
        ("a,b\n1,2\n3\n", {"drop_missing": True}, "line 3: '3' has 1 cell"),
        ("a,b\nNA,text\n", {"drop_missing": True}, "column b: 'text'"),
        ("a,b\nNA,1\n", {"drop_missing": True}, "each of its 1 rows"),
        ('a,note\n1,x\n2,"open\n3,y\n', {"columns": "a"}, "line 3: a quotation mark"),
        ("a,a\n1,2\n", {}, "a is named twice in the header"),
        ("a,b\n1,2\n", {"columns": "a,A"}, "a is named twice in --columns"),
        ("depth,b\n1,2\n", {"columns": "dept"}, "no column 'dept'. Did you mean depth"),
        ("a,b\n1,2\n", {"columns": "3"}, "numbered from 1 to 2"),
        ("a|b\nx|y\n", {}, "--sep"),
        ("a,b\n1,2\n", {"intercept": True}, "for regressions"),
        ("a,b\n1,2\n1,3\n", {"standardize": True}, "column a is constant"),
        ("a,b\n1,2\n", {"encoding": "rot13"}, "encoding"),
        ("a,b\n1,2\n", {"sep": "ab"}, "sep"),
        ("a,b\n1,2\n", {"colums": "a"}, "Did you mean columns"),
    ],
)
def test_bad_input_names_the_cause(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), **options)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot read"):
        read(tmp_path)


def test_utf16_reads_with_its_option(saved):
    assert read(saved("a\tb\r\n1.5\t2\r\n3\t4\r\n", "utf-16"), encoding="utf-16").values.tolist() == TABLE


def test_a_regression_is_covariates_then_intercept_then_response(saved):
    path = saved("y,a,b\nTRUE,1,10\nFALSE,3,30\n")
    dataset = read(path, Regression(), response="Y", columns="b", standardize=True, intercept=True)
    assert dataset.values.tolist() == [[-1, 1, 1], [1, 1, 0]]
    assert dataset.names == ("b", "intercept")
    assert "the response y; not used: a" in dataset.describe()
    assert read(path, Regression()).names == ("y", "a")
    with pytest.raises(InputError, match="both a covariate and the response"):
        read(path, Regression(), columns="a,b")


def test_a_row_of_totals_is_pointed_out(saved):
    with pytest.warns(UserWarning, match="sum of the others"):
        read(saved("name,a\np,1.5\nq,20\nr,3\ns,4\nTotal,28.5\n"), columns="a")


def test_the_limits_hold(saved, monkeypatch):
    monkeypatch.setattr(limits, "DATA_VALUES", 3)
    with pytest.raises(InputError, match="limit of 3 numbers"):
        read(saved("a,b\n1,2\n3,4\n"))
    path = saved("1")
    os.truncate(path, table_rows.MAX_LINE + 1)
    with pytest.raises(InputError, match="line past the limit"):
        read(path)


def test_a_row_is_given_before_the_next_line_is_asked_for():
    lines = iter(["title\n", "a,b\n", "1.5,2\n", "3,4\n", "oops,4\n"])
    rows = iter(Rows(lines, DataOptions(), Location(), "pipe"))
    assert next(rows) == TABLE[0]
    assert lines.__length_hint__() == 2
    assert next(rows) == TABLE[1]
    with pytest.raises(InputError, match="pipe, line 5, column a"):
        next(rows)


NUMBERS = st.floats(allow_nan=False, allow_infinity=False).map(repr)
ODD = st.sampled_from(["", "NA", "nan", "inf", "1_0", " 2 ", '"3"', "TRUE", "x", "1,2", "0x10", '"a\nb"', '"', "+1"])
LINES = st.lists(st.tuples(*[st.one_of(*[NUMBERS] * 2, ODD)] * 3).map(",".join) | st.just(""), max_size=6)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(lines=LINES, drop=st.booleans(), block=st.integers(1, 60))
def test_reading_in_blocks_agrees_with_reading_by_row(lines, drop, block):
    text = "\n".join(["a,b,c", "1,2,3", *lines, ""]).splitlines(keepends=True)

    def outcome(collect):
        rows = Rows(text, DataOptions(columns="b,a", drop_missing=drop), Location(), "file")
        try:
            return collect(rows), rows.incomplete, rows.empty
        except InputError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_rows, "BLOCK", block)
        assert outcome(lambda rows: np.concatenate(list(rows.blocks())).tolist()) == outcome(list)


@pytest.mark.parametrize(
    ("name", "columns", "shape", "dropped", "refusal"),
    [
        ("airquality", "ozone,WIND", (116, 2), 37, "column Ozone.*--drop-missing"),
        ("penguins_raw", "culmen length (mm),body mass (g)", (342, 2), 2, "column studyName.*--columns"),
        ("morley", "speed", (100, 1), 0, None),
        ("winequality-red", "ph,Fixed Acidity", (1599, 2), 0, None),
    ],
)
def test_public_files_read_as_they_come(name, columns, shape, dropped, refusal):
    path = outside(f"raw/{name}.csv")
    dataset = read(path, columns=columns, drop_missing=True)
    assert dataset.values.shape == shape
    assert (f"dropped {dropped} rows" in dataset.describe()) == bool(dropped)
    if refusal:
        with pytest.raises(InputError, match=refusal):
            read(path)
