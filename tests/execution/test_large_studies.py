"""The compact columns of a large study hold what the ordinary ones do."""

import io

import pandas as pd
import pytest

import langbench
from langbench.store.columns import collect

VECTORS = [[0.5 * i, 1.5] for i in range(30)]


@pytest.mark.parametrize(
    ("values", "packed"),
    [
        (VECTORS, True),
        ([None, *VECTORS, None, [1.0], None], True),
        ([*VECTORS, "text"], False),
        ([*VECTORS, []], False),
        ([*VECTORS, [1, 2]], False),
        ([2.5, *VECTORS], False),
        ([[1, 2], *VECTORS], False),
        ([1, True, 1, 1.0, [], [], None] * 5, False),
    ],
)
def test_packing_keeps_every_value_and_its_type(values, packed, monkeypatch):
    monkeypatch.setattr("langbench.store.columns.LARGE", 20)
    column = pd.Series(collect((({}, {"x": value}) for value in values), len(values))["x"])
    assert isinstance(column.dtype, pd.ArrowDtype) == packed
    assert repr([None if value is pd.NA else value for value in column]) == repr(values)


@pytest.mark.slow
def test_tables_and_exports_do_not_depend_on_the_form_of_the_columns(tmp_path, monkeypatch):
    problems = [{"model": "logistic", "n": 10, "p": 2}]
    study = {"schemes": ["euler", "euler(step=100)"], "budgets": [200, 400], "replicates": 12, "problems": problems}
    ordinary = langbench.run(study, tmp_path, 0)
    monkeypatch.setattr("langbench.store.columns.LARGE", 20)
    compact = langbench.load(tmp_path)
    assert isinstance(compact.rows.estimate.dtype, pd.ArrowDtype) and compact.rows.estimate.isna().any()
    assert compact.verdict == ordinary.verdict and compact.report().exists()
    for table in ("rows", "runs", "summary"):
        for form in ("csv", "json"):
            assert compact.export(form, table) == ordinary.export(form, table)
        read = [pd.read_parquet(io.BytesIO(results.export("parquet", table))) for results in (compact, ordinary)]
        assert read[0].to_json() == read[1].to_json()
    assert not len(langbench.compare(ordinary, compact).regressions)
