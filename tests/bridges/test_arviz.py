"""Draws reach ArviZ with their axes and statistics, in whichever ArviZ this Python has."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import langbench
from langbench.data.draws.reader import read_draws

pytestmark = pytest.mark.slow

SCHOOLS = list("ABCDEFGH")


@pytest.fixture(scope="module")
def found():
    pytest.importorskip("arviz_base", reason="the extra `arviz` is not installed")
    with warnings.catch_warnings(action="ignore"):
        draws = langbench.draws(density="eight_schools", draws=200)
    return replace(draws, dims={"theta": ["school"]}, coords={"school": SCHOOLS})


def test_summary_trace_and_energy_work(found):
    arviz = pytest.importorskip("arviz", reason="the extra `pymc` is not installed")
    pyplot = pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")
    pyplot.switch_backend("agg")
    data = found.to_inference_data()
    assert type(data).__name__ == ("InferenceData" if arviz.__version__.startswith("0.") else "DataTree")
    assert set(data.sample_stats.data_vars) == {"diverging", "lp", "energy", "acceptance_rate", "step_size"}
    summary = arviz.summary(data, round_to=6)
    assert summary.loc["theta[C]", "mean"] == pytest.approx(found.summary.loc["theta[3]", "mean"], rel=1e-4)
    for plot in (arviz.plot_trace, arviz.plot_energy):
        plot(data)
        assert any(axes.lines for axes in pyplot.gcf().axes)
        pyplot.close("all")


def test_its_netcdf_file_is_read_back(found, tmp_path):
    found.to_arviz().to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    back = read_draws([tmp_path / "fit.nc"], names := list(found.summary.index))
    assert np.array_equal(back.values.reshape(-1, len(names)), found.frame[list(back.names)])
    assert (len(back.names), back.divergences) == (len(names), (found.diverging > 0).sum())


@pytest.mark.parametrize(("dims", "kept"), [(["school"], 2), ([None], 8), (["mu"], 8), (["draw"], 8), (["a", "b"], 8)])
def test_axes_that_do_not_fit_are_left_out(found, dims, kept):
    frame = found.frame.drop(columns=[f"theta[{k + 1}]" for k in range(kept, 8)])
    theta = replace(found, frame=frame, dims={"theta": dims}).to_arviz().posterior["theta"]
    assert theta.sizes == {"chain": 4, "draw": 200, "theta_dim_0": kept}
