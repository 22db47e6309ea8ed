"""The options that `reference`, `estimate` and `draws` share."""

import json
import math

import numpy as np
import pytest

import langbench
from langbench.errors import InputError
from langbench.plugin import Density

ROWS = np.array([[0.0, 5.0, -3.0], [1.0, 7.0, -2.5], [0.2, 6.0, -4.0]])


class Wide(Density):
    """x is N(1, 1), with no density below -20. The values are x, twice x, and many copies of its square."""

    name = "wide"

    def dimension(self, data):
        return 1

    def names(self, data):
        return ["x", "twice", *(f"square[{k}]" for k in range(1, 301))]

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = x[0] - 1
        return (x[0] - 1) ** 2 / 2 if x[0] > -20 else math.inf

    @staticmethod
    def values(x, prepared, out):
        out[:] = x[0] ** 2
        out[0], out[1] = x[0], 2 * x[0]


@pytest.mark.parametrize(
    "posterior",
    [{"data": ROWS, "model": "gaussian"}, {"data": ROWS, "model": "skew_logistic"}, {"density": "eight_schools"}],
    ids=["closed form", "quadrature", "declared"],
)
def test_a_reference_of_some_values_is_that_part_of_the_whole(posterior):
    whole = langbench.reference(**posterior)
    some = langbench.reference(**posterior, values=f"{whole.names[2]},{whole.names[0]}")
    assert some.names == whole.names[0:3:2] and some.method == whole.method
    assert np.array_equal([some.mean, some.variance], [whole.mean[0:3:2], whole.variance[0:3:2]])


def test_a_convex_estimate_of_one_coordinate_keeps_its_method():
    truth = langbench.reference(ROWS, "skew_logistic")
    found = langbench.estimate(ROWS, "skew_logistic", values=truth.names[1:2])
    assert found.names == truth.names[1:2] and "control_variate" in found.method
    assert abs(found.mean[0] - truth.mean[1]) < found.high[0] - found.low[0]


def test_chains_report_only_the_chosen_values():
    found = langbench.estimate(density=Wide(), values=["square[7]", "twice"], tolerance=0.05)
    assert found.names == ["twice", "square[7]"]
    assert (np.abs(found.mean - 2) < found.high - found.low).all()
    frame = langbench.draws(density=Wide(), values="x, square[300]").frame
    assert list(frame)[2:] == ["x", "square[300]"] and np.allclose(frame["x"] ** 2, frame["square[300]"])


@pytest.mark.parametrize("side", [0, 8])
def test_draws_stay_in_the_mode_of_their_start(side, tmp_path):
    (file := tmp_path / "start.json").write_text(json.dumps({"x": side}), encoding="utf-8-sig")
    lines = []
    found = langbench.draws(density="mixture(p=10, gap=8)", start=file, progress=lines.append)
    assert np.abs(found.summary["mean"] - side).max() < 0.2
    assert any("no other mode was sought" in line for line in lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": "twise"}, "no value named 'twise'.*twice"),
        ({"start": [0, 1]}, "a list of 1 finite coordinate"),
        ({"start": [-30]}, "no finite density and gradient at the start"),
        ({"start": "absent.json"}, "cannot read absent.json"),
        ({"threads": 0}, "number of threads"),
    ],
)
@pytest.mark.parametrize("command", ["reference", "estimate", "draws"])
def test_a_bad_option_is_named(command, options, message):
    with pytest.raises(InputError, match=message):
        getattr(langbench, command)(density=Wide(), **options)
