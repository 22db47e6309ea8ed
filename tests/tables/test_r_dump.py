"""Stan's older data format."""

import math

import pytest

from langbench import InputError
from langbench.data.documents import is_document, read_fields

DUMP = """\ufeff# written by R
N <-
2L
"k" <- c(25); `none` <- integer(0)
y <- c(1e-3, -Inf,
  TRUE, NA)
down <- 3:1
X <- structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2L, 3L), .Dimnames = list(NULL, c("a", "b", "c")))
A <- structure(1:12, dim = c(2, 3, 2))
S <- structure(1:6, dim = 2:3)
"""


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_array_is_listed_column_by_column(end, tmp_path):
    (path := tmp_path / "m.data.R").write_bytes(DUMP.replace("\n", end).encode())
    matrix = [[1, 3, 5], [2, 4, 6]]
    assert is_document(path)
    vectors = {"N": 2, "k": [25], "none": [], "y": [1e-3, -math.inf, 1, None], "down": [3, 2, 1]}
    arrays = {"X": matrix, "S": matrix, "A": [[[1, 7], [3, 9], [5, 11]], [[2, 8], [4, 10], [6, 12]]]}
    assert read_fields(path) == vectors | arrays


@pytest.mark.parametrize(
    "text", ["y <- rnorm(3)", "y <-", "y <- 1:9999999999", "y <- structure(1:5, dim = 2:3)", "y\n1"]
)
def test_anything_else_is_refused(text, tmp_path):
    (path := tmp_path / "m.R").write_text(text)
    with pytest.raises(InputError, match="an R dump"):
        read_fields(path)
