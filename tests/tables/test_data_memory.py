import numpy as np
import pandas as pd
import pytest

from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.plugin import InputError, Model
from support import FIXTURES

CLEAN = FIXTURES / "forms" / "clean.csv"


class Location(Model):
    name = "location"


def read(source, **options):
    return read_data(source, DataOptions.of(**options), Location())


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype(str),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.to_records(index=False),
    ],
)
def test_data_in_memory_equal_the_file_bit_for_bit(convert):
    values = read(convert(pd.read_csv(CLEAN)), standardize=True).values
    np.testing.assert_array_equal(values, read(CLEAN, standardize=True).values)
    assert values.flags.c_contiguous
    np.testing.assert_allclose(values.std(axis=0), 1)


def test_a_vector_is_one_column_and_the_callers_array_is_untouched():
    vector = np.array([1.0, 3.0])
    assert read(vector, standardize=True).values.tolist() == [[-1], [1]]
    assert vector.tolist() == [1, 3]
    assert vector.flags.writeable
    assert read(pd.Series([1, 2], name="depth")).names == ("depth",)


@pytest.mark.parametrize(
    "source",
    [
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.DataFrame({"x1": pd.array([1, None, 3], dtype="Int64")}),
    ],
)
def test_missing_values_are_refused_or_dropped(source):
    with pytest.raises(InputError, match=r"row 1 .*column x1.*drop_missing"):
        read(source)
    dataset = read(source, drop_missing=True)
    assert dataset.values.tolist() == [[1], [3]]
    assert dataset.incomplete == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no rows"),
        ([[1, 2], [3]], "differ in length"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (None, "not a NoneType"),
        ([1, np.inf], "not a finite number"),
        ([1j, 2], "not a number"),
        (pd.DataFrame({"a": [1], "kind": ["setosa"]}), "column kind: 'setosa'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "column day"),
    ],
)
def test_bad_data_name_the_cause(source, message):
    with pytest.raises(InputError, match=message):
        read(source)
