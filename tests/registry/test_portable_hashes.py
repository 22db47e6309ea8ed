"""The same code has the same hash, whatever its line ends, and in every process."""

import pytest

from langbench.kernels.fingerprint import fingerprint, is_one_off
from langbench.plugin import Scheme
from langbench.registry.files import digest


@pytest.mark.parametrize(("name", "same"), [("cluster/jobs.py", True), ("model.so", False)])
def test_line_ends_change_the_hash_of_no_python_file(name, same):
    assert (digest({name: b"a = 1\r\n"}) == digest({name: b"a = 1\n"})) == same


def test_a_part_with_annotated_parameters_has_a_lasting_fingerprint():
    def made():
        class Mine(Scheme):
            name = "mine"
            rate: float = 1.0

        return Mine

    assert not is_one_off(first := fingerprint(made()))
    assert first == fingerprint(made())
