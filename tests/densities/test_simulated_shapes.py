"""A density gets its simulated data in the shape that it gave them, in a study as in a command."""

import numpy as np
import pytest

import langbench
from langbench.plugin import Density
from langbench.worker.shipping import pack_data, unpack_data


class Vector(Density):
    name = "simulates_a_vector"
    compiled = False
    convex = True

    def dimension(self, data):
        assert data.shape == (4,)
        return 1

    def simulate(self, rng):
        return np.arange(4)

    @staticmethod
    def potential_and_gradient(x, y, out):
        out[0] = (x[0] - y).sum()
        return (x[0] - y) @ (x[0] - y) / 2


def test_a_study_runs_on_a_simulated_vector(tmp_path, monkeypatch):
    monkeypatch.setattr("langbench.registry.notebook._registered", {})
    langbench.register(Vector)
    study = {"replicates": 2, "budgets": [100], "samplers": ["mode"], "problems": [{"density": Vector.name}]}
    runs = langbench.run(study, tmp_path, workers=0).runs
    assert np.concatenate(list(runs["estimate"])) == pytest.approx(1.5)


@pytest.mark.parametrize("shape", [(6,), (6, 1), (2, 3), (1, 2, 3)])
def test_an_array_reaches_a_worker_in_its_own_shape(shape):
    array = np.arange(6.0).reshape(shape)
    np.testing.assert_array_equal(unpack_data(pack_data(array), len(array)), array, strict=True)
