"""A race on a posterior whose minor mode traps chains from random starts."""

import json
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

import langbench
from langbench.cli.app import main
from langbench.ensemble import traps
from langbench.plugin import Posterior, start_past_traps
from langbench.registry import Registry
from langbench.store import database
from langbench_standard.studies.cost import field

PLUGIN = Path(__file__).with_name("entrants.py")


def found(density, **options):
    posterior = Posterior(Registry.load([PLUGIN]).one("density", density))
    return start_past_traps(posterior, np.random.default_rng(0), **options)


def test_the_start_is_in_the_main_mode_and_has_few_digits():
    (start,) = found("tilted")
    assert start == round(start, 4) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("density", ["normal(p=2)", "banana", "funnel(p=3)", "tilted(drop=5)"])
def test_no_start_is_chosen_without_a_trap_or_among_modes_that_have_mass(density):
    assert found(density) is None


def test_no_start_is_chosen_from_a_few_chains(monkeypatch):
    assert found("tilted", max_seconds=1e-9) is None
    monkeypatch.setattr(traps, "_MOST_STARTS", 15)
    assert found("tilted") is None


def test_a_start_is_not_rounded_across_a_wall():
    class Positive:
        def potential(self, x):
            return 0.0 if x[0] > 0 else np.inf

    assert traps._rounded(Positive(), np.array([[2.0], [1e-5]])).tolist() == [1e-5]


def test_a_race_starts_past_the_trap_and_so_does_its_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(field, "SCHEMES", ("nuts",))
    monkeypatch.setattr(field, "RIVALS", ())
    monkeypatch.setattr(langbench.Results, "report", lambda _: None)
    monkeypatch.chdir(tmp_path)
    options = {"density": "tilted", "threads": 1, "out": "race", "plugins": [PLUGIN]}
    race = langbench.race(**options)
    assert race.best == "nuts"
    assert "negligible mass" in race.results.findings.warnings[0]
    assert "needs a start" in race.verdict
    words = shlex.split(race.command)[1:]
    (start,) = tomllib.loads(race.results.study)["chosen_starts"].values()
    assert json.loads(words[words.index("--start") + 1]) == start

    capsys.readouterr()
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--json"])
    assert json.loads(capsys.readouterr().out)["doubts"] == []

    before = (tmp_path / "race" / database.FILE).read_bytes()
    assert langbench.race(**options).command == race.command
    assert (tmp_path / "race" / database.FILE).read_bytes() == before

    again = langbench.run(tmp_path / "race", tmp_path / "again", workers=0)
    assert again.table("ranking")["chosen_start"].tolist() == [json.dumps(start)]
