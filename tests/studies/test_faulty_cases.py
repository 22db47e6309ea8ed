"""A study kind that fills a case wrongly is told which field is at fault."""

import pytest

from langbench.errors import InputError
from langbench.studies.plan import plan_study

PLUGIN = """
from langbench.plugin import Case, StudyKind, build, hookimpl

class Faulty(StudyKind):
    name = "faulty"
    measure = tables = findings = classmethod(lambda *_: None)

    def cases(self, study):
        yield Case("run", study.problems[0], {fields})

@hookimpl
def langbench_parts():
    return [Faulty]
"""


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ("parts={'scheme': 'euler'}", "Case.parts"),
        ("parts={'scheme': study.build('scheme', 'euler')[0]}", "Case.parts"),
        ("parts=[build('scheme', 'euler')]", "Case.parts"),
        ("settings={'scheme': build('scheme', 'euler')}", "Case.settings"),
        ("replicates=2.5", "Case.replicates"),
    ],
)
def test_the_field_is_named(tmp_path, fields, named):
    (tmp_path / "faulty.py").write_text(PLUGIN.format(fields=fields))
    with pytest.raises(InputError, match=named):
        plan_study({"kind": "faulty", "problems": [{"model": "logistic", "n": 5}]}, [tmp_path / "faulty.py"])
