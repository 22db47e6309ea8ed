"""The check of a prior's claim to be proper, at the border between having an integral and having none."""

import math

import pytest

import langbench
from langbench.plugin import Prior


class PowerLaw(Prior):
    """Student's law with `power` - 1 degrees of freedom."""

    name = "power_law"
    compiled = False
    power: float

    def shape(self):
        return (self.power,)

    def bounds(self):
        return -self.power / 8, self.power

    @staticmethod
    def u(z, shape):
        return shape[0] * math.log1p(z * z) / 2

    @staticmethod
    def du(z, shape):
        return shape[0] * z / (1 + z * z)


@pytest.mark.parametrize(("power", "failed"), [(1.01, []), (1.3, []), (2, []), (1, ["proper"]), (0.5, ["proper"])])
def test_a_heavy_tail_is_proper_just_if_it_has_an_integral(power, failed):
    assert [result.check for result in langbench.check(PowerLaw(power=power)).failures] == failed
