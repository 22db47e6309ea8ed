import numpy as np
import pytest

from cost_rows import frame, reference, runs
from langbench import InputError
from langbench.analysis.comparison import compare_runs
from langbench_standard.studies.cost.tables import judged_runs


def study(seed, machine=1.0, others=5, data_hash="a", pace=1e-6, **first):
    """`first` changes the method "planted"; `machine` slows everything down, the yardstick too."""
    rng = np.random.default_rng(seed)
    common = {"jitter": 0.15, "yardstick_seconds": 1e-5 * machine}
    rest = (runs(f"other{i}", rng, pace=1e-6 * machine, **common) for i in range(others))
    planted = runs("planted", rng, pace=pace * machine, **common | first)
    return judged_runs(frame(reference(data_hash=data_hash), planted, *rest))


def changes(old, new):
    return set(compare_runs(old, new).regressions[["method", "change"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(("seed", "machine"), [(1, 0.5), (2, 0.8), (3, 1.0), (4, 1.75), (5, 2.5)])
def test_unchanged_code_passes_however_the_machine_drifts(seed, machine):
    found = compare_runs(study(0), study(seed, machine))
    assert set(found.table["change"]) == {""}
    assert found.machine_ratio == pytest.approx(machine)
    assert not found.notes


@pytest.mark.parametrize("machine", [0.5, 1.0])
@pytest.mark.parametrize("others", [0, 5])
def test_a_twofold_slowdown_is_found_even_alone_on_a_faster_machine(machine, others):
    assert changes(study(0, others=others), study(1, machine, others, pace=2e-6)) == {("planted", "slower")}


def test_waiting_for_a_core_is_not_a_slowdown_but_sleeping_is():
    old, new = study(0), study(1)
    slept = new.assign(seconds=3 * new["seconds"])
    assert not changes(old, slept.assign(queued_seconds=2 * new["seconds"]))
    assert not changes(old, slept.assign(queued_seconds=np.nan))
    assert ("planted", "slower") in changes(old, slept)


def on_windows(runs, seed):
    """No word of waits for a core, and a CPU clock that counts the ticks of 1/64 s that fall within a run."""
    phase = np.random.default_rng(seed).random(len(runs))
    return runs.assign(cpu_seconds=np.floor(64 * runs["seconds"] + phase) / 64, queued_seconds=np.nan)


def test_a_coarse_cpu_clock_neither_hides_a_slowdown_nor_invents_one():
    old = on_windows(study(0), 0)
    assert (old["cpu_seconds"] == 0).mean() > 0.3
    same = compare_runs(old, on_windows(study(1), 1)).table
    assert set(same["change"]) == {""} and same["seconds_ratio"].between(0.8, 1.25).all()
    slower = compare_runs(old, on_windows(study(1, pace=2e-6), 1)).table
    planted = slower[slower["method"] == "planted"]
    assert planted["seconds_ratio"].between(1.6, 2.5).all() and "slower" in set(planted["change"])


def test_a_bias_is_found_and_its_removal_is_no_regression():
    old, new = study(0), study(1, bias=0.01)
    assert changes(old, new) == {("planted", "less accurate")}
    assert not changes(new, old)
    assert "more accurate" in set(compare_runs(new, old).table["change"])


def test_a_method_without_noise_is_judged_unless_its_error_is_rounding():
    assert changes(study(0, noise=0, bias=0.1), study(1, noise=0, bias=0.2)) == {("planted", "less accurate")}
    assert not changes(study(0, noise=0, bias=0), study(1, noise=0, bias=1e-14))


def test_runs_that_stop_giving_results_are_a_regression():
    old, new = study(0), study(1, status="diverged")
    assert changes(old, new) == {("planted", "broken")}
    assert not changes(new, old)


def test_all_intervals_hold_together():
    old = [study(seed, others=2, replicates=16) for seed in range(40)]
    missed = 0
    for first, second in zip(old[::2], old[1::2], strict=True):
        table = compare_runs(first, second).table
        missed += not (
            (table[["seconds_low", "rmse_low"]] < 1).all(axis=None)
            and (table[["seconds_high", "rmse_high"]] > 1).all(axis=None)
        )
    assert missed <= 4  # of 20 at 5%; without allowing for the 18 intervals, about 11


def test_what_cannot_be_judged_is_said():
    found = compare_runs(study(0), study(1, others=4, data_hash="b", bias=0.5, replicates=1))
    assert found.regressions.empty
    for words in ("3 points", "the data differ", "too few"):
        assert any(words in note for note in found.notes)
    with pytest.raises(InputError, match="in common"):
        compare_runs(study(0), study(1).assign(problem="another"))
    with pytest.raises(InputError, match="target is the mean, and the new one's the variance"):
        compare_runs(study(0), study(1).assign(target="variance"))
