"""A value with no mean is named and blocks no other; and a density that is at fault is told from a hard one."""

import math
import warnings

import numpy as np
import pytest
from scipy.stats import norm

import langbench
from cases import part
from langbench.cli.app import main
from langbench.plugin import Density, Posterior
from langbench.warmup.consistency import gradient_fault


class Awkward(Density):
    """x is standard normal, and each other value is awkward in its own way."""

    name = "awkward"

    def dimension(self, data):
        return 1

    def names(self, data):
        return ["x", "unset", "root", "huge", "inverse", "tenth", "one", "never", "rare", "skewed"]

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = x[0]
        return x[0] ** 2 / 2

    @staticmethod
    def values(x, prepared, out):
        z = x[0]
        out[0], out[1], out[2], out[3], out[4] = z, math.nan, np.sqrt(z + 2), np.exp(400 * z), 1 / z
        out[5], out[6], out[7], out[8], out[9] = 0.1, math.sin(z) ** 2 + math.cos(z) ** 2, z > 9, z > 3.5, math.exp(z)


class Shapes(Density):
    """The first coordinate has the shape of this number, and the second is N(0, `wide`²)."""

    name = "shapes"
    shape: int
    wide: float = 1.0

    def dimension(self, data):
        return 2

    def prepare(self, data):
        return self.shape, self.wide

    def work(self, data):
        return 3000  # Chains then wait less long for a value that does not settle.

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        (shape, wide), z = prepared, x[0]
        out[1], rest = x[1] / wide**2, (x[1] / wide) ** 2 / 2
        if shape == 0:
            out[0] = 2 * z / (1 + z * z)
            return rest + math.log1p(z * z)
        if shape == 1:
            out[0] = 0.0
            return rest
        if shape == 2:
            out[0] = -1 / (1 + np.exp(z))
            return rest + np.logaddexp(0.0, -z)
        if shape == 3:
            out[0] = z / (1 + 0.01 * np.exp(z * z / 2))
            return rest - math.log(math.exp(-z * z / 2) + 0.01)
        if shape == 4:
            out[0] = z * wide**2
            return rest + (z * wide) ** 2 / 2
        if shape == 7:
            out[0] = 1.0
            return rest + z if z > 0 else math.inf
        out[0] = z - 0.1 if shape == 5 else 2 * z if z > 0 else z
        return rest + z * z / 2


CAUCHY, FLAT, SEPARATED, PLATEAU, NARROW, SHIFTED_GRADIENT, ONE_SIDED_FAULT, EXPONENTIAL = range(8)


class SaidConvex(Shapes):
    name = "said_convex"
    convex = True


def with_warnings(command, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = getattr(langbench, command)(**arguments)
    return found, "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("scheme", [None, "adapted(mala)"])
def test_values_that_are_nan_infinite_or_constant_keep_their_places(scheme):
    values = "x,unset,root,huge,tenth,one,never,skewed"
    found, said = with_warnings("estimate", density=Awkward(), values=values, scheme=scheme, tolerance=0.03)
    assert "no mean of unset, root: each is NaN" in said and "no mean of huge: it overflows" in said
    assert "tenth, one, never never changed in" in said
    assert np.isnan([found.mean[1:4], found.low[1:4], found.sd[1:4]]).all()
    assert found.low[4:7] == pytest.approx([0.1, 1, 0], abs=1e-15) and (found.low == found.high)[4:7].all()
    assert (abs(found.mean - [0, *[math.nan] * 6, math.exp(0.5)]) < found.high - found.low)[[0, 7]].all()


def test_draws_name_such_values_and_test_the_rest():
    found, _ = with_warnings("draws", density=Awkward())
    assert [doubt.partition(":")[0] for doubt in found.doubts] == [
        "there is no mean of unset, root",
        "there is no mean of huge",
        "inverse may have no mean",
    ]
    assert found.summary["mean"].isna().tolist() == [False, True, True, True, *[False] * 6]


def test_the_tables_show_constants_and_missing_means_plainly(capsys, monkeypatch):
    for command in ("estimate", "reference"):
        real = getattr(langbench, command)
        monkeypatch.setattr(langbench, command, lambda *_, real=real, **given: real(**given | {"density": Awkward()}))
        with pytest.raises(SystemExit, match="0"), warnings.catch_warnings(action="default"):
            main([command, "--values", "unset,one,never"])
        rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
        assert all(row in rows for row in (["unset", "nan"], ["one", "1"], ["never", "0"]))


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_event_has_its_chance_or_is_said_never_to_have_come(seed):
    found, said = with_warnings("estimate", density=Awkward(), values="x,rare", tolerance=0.05, seed=seed)
    assert "rare never changed in" in said or abs(found.mean[1] - norm.sf(3.5)) < found.high[1] - found.low[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_cauchy_coordinate_gets_no_mean(seed):
    found, said = with_warnings("estimate", density=Shapes(shape=CAUCHY), tolerance=0.05, seed=seed)
    assert said.startswith("x[1] may have no mean")
    assert math.isnan(found.mean[0]) and abs(found.mean[1]) < found.high[1] - found.low[1]


@pytest.mark.parametrize("command", ["estimate", "reference", "draws"])
def test_with_no_value_left_there_is_no_answer(command):
    with pytest.raises(langbench.NoAnswer, match="no mean of unset"):
        getattr(langbench, command)(density=Awkward(), values="unset")


@pytest.mark.parametrize("shape", [FLAT, SEPARATED, PLATEAU])
@pytest.mark.parametrize("command", ["estimate", "reference"])
def test_an_improper_density_is_called_so_with_the_value_that_runs_off(command, shape):
    with pytest.raises(langbench.NoAnswer, match=r"improper.* x\[1\] may go"):
        getattr(langbench, command)(density=Shapes(shape=shape))


@pytest.mark.parametrize("wide", [1e4, 1e8])
def test_scales_far_apart_are_neither_improper_nor_separate_modes(wide):
    found = langbench.estimate(density=Shapes(shape=NARROW, wide=wide), tolerance=0.03)
    assert (abs(found.mean) < found.high - found.low).all()
    assert found.sd == pytest.approx([1 / wide, wide], rel=0.1)


def test_a_constant_gradient_up_to_a_wall_does_not_stall_the_other_coordinates():
    found = langbench.estimate(density=Shapes(shape=EXPONENTIAL), tolerance=0.03)
    assert (abs(found.mean - [1, 0]) < found.high - found.low).all()


def test_too_many_values_are_refused_before_any_chain_runs():
    class Many(Awkward):
        def names(self, data):
            return [f"z[{k}]" for k in range(1, 20_002)]

        @staticmethod
        def values(x, prepared, out):
            out[:] = x[0]

    with pytest.raises(langbench.NoAnswer, match=r"there are 20,001\. Choose some of them with --values"):
        langbench.estimate(density=Many())


@pytest.mark.parametrize(("shape", "wide"), [(SHIFTED_GRADIENT, 1), (SHIFTED_GRADIENT, 1e-3), (ONE_SIDED_FAULT, 1)])
def test_a_wrong_gradient_is_noticed(shape, wide):
    assert "is not that of its potential" in gradient_fault(Posterior(Shapes(shape=shape, wide=wide)))


class SinglePrecision(Density):
    name = "single"
    compiled = False
    level: float

    def dimension(self, data):
        return 3

    def prepare(self, data):
        return self.level

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[:] = x + np.sign(x)
        return float(np.float32(prepared + x @ x / 2 + np.abs(x).sum()))


def test_rounding_kinks_and_steepness_are_not_taken_for_a_wrong_gradient():
    rounded = [SinglePrecision(level=10.0**power) for power in range(10)]
    for density in [*rounded, Shapes(shape=NARROW, wide=1e8), part("density", "funnel")]:
        assert gradient_fault(Posterior(density)) is None


@pytest.mark.parametrize("command", ["estimate", "draws"])
def test_a_wrong_gradient_stops_a_scheme_that_never_rejects(command):
    with pytest.warns(match="not that of its potential"), pytest.raises(langbench.NoAnswer, match="gradient is wrong"):
        getattr(langbench, command)(density=Shapes(shape=SHIFTED_GRADIENT), scheme="ubu")


@pytest.mark.parametrize("command", ["estimate", "reference"])
def test_a_wrong_gradient_is_kept_from_control_variates_and_quadrature(command):
    found, said = with_warnings(command, density=SaidConvex(shape=SHIFTED_GRADIENT))
    assert "not that of its potential" in said and abs(found.mean).max() < 0.04


@pytest.mark.parametrize(("density", "scheme"), [("funnel", "walnuts"), ("double_well(p=30)", '"tempered')])
def test_draws_that_fail_name_the_scheme_to_try(density, scheme):
    assert f"--scheme {scheme}" in with_warnings("draws", density=density, draws=300)[1]
