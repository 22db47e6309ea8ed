"""A sample of the benchmark of hard posteriors: one of each family."""

import sys
from functools import cache

import pytest

from support import ROOT

sys.path.append(str(ROOT))
from benchmarks.hard.families import generate
from benchmarks.hard_posteriors import COMMANDS, judge

case_of = cache(generate)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("index", [0, 1, 2, 3, 4, *(pytest.param(k, marks=pytest.mark.slow) for k in (5, 6, 7))])
def test_the_answer_is_right_or_declined(command, index):
    found = judge(command, case_of(index), index)
    assert found.excess <= 1
    assert not (found.declined and case_of(index).convex)
