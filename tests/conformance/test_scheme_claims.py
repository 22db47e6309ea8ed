"""The order from both sides, the law of a scheme with a large bias, and the stability limit behind an accept step."""

import pytest

import langbench
from support import FIXTURES

pytestmark = pytest.mark.slow


def checked(tmp_path, name, old="", new=""):
    source = (FIXTURES / "schemes" / f"{name}.py").read_text()
    assert old in source
    (path := tmp_path / "mine.py").write_text(source.replace(old, new))
    return langbench.check(path)


@pytest.mark.parametrize(
    ("name", "old", "new", "check", "cause"),
    [
        ("obabo", "orders = (2, 4)", "orders = (3, 4)", "order of the bias", "too high"),
        ("obabo", "orders = (2, 4)", "orders = (1, 2, 3)", "order of the bias", "too low"),
        ("skrock", "sqrt(2 * h)", "sqrt(1.8 * h)", "invariant mean and variance", "out of balance"),
        ("hmc", "return 2 / math.sqrt", "return 3 / math.sqrt", "stability limit", "too large"),
    ],
)
def test_a_wrong_claim_fails(tmp_path, name, old, new, check, cause):
    [failure] = checked(tmp_path, name, old, new).failures
    assert failure.check == check
    assert cause in failure.cause


@pytest.mark.parametrize("name", ["obabo", "hmc"])
def test_right_claims_are_confirmed(tmp_path, name):
    assert {result.status for result in checked(tmp_path, name).results} <= {"passed", "skipped"}


def test_an_order_that_is_lost_in_the_noise_is_not_tested():
    report = langbench.check("leimkuhler_matthews")
    assert report
    assert [result.check for result in report.results if result.status == "not tested"] == ["order of the bias"]
    assert report.tally().endswith("0 failed, 0 skipped, 1 not tested")
