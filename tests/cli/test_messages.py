"""What the help, the first lines of a study and an unknown name say to a newcomer."""

import re

import pytest
from typer.testing import CliRunner

import langbench
from langbench.cli.app import COMMANDS, build_app
from langbench.registry import Registry, catalogue
from langbench.registry.companions import PACKAGES
from langbench.studies.plan import plan_study
from support import ROOT


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_the_help_shows_no_type_beside_a_flag(command):
    page = CliRunner().invoke(build_app(), [*command, "--help"]).output
    assert "Show this message" in page
    assert "bool" not in page


def test_rows_typed_into_a_study_are_described_only_if_an_option_changes_them(tmp_path):
    assert plan_study("quickstart").notes == {}
    study = tmp_path / "study.toml"
    problem = 'model = "logistic"\ndata = [[0.0, 1.0], [0.5, 2.0]]\ncolumns = ["x2"]\n'
    study.write_text(f'budgets = [100]\nschemes = ["euler"]\n[[problems]]\n{problem}')
    assert list(plan_study(study).notes) == ["the data: 2 rows, 1 column (x2); not used: x1"]


@pytest.mark.parametrize(("part", "package"), PACKAGES.items())
def test_a_part_of_a_package_that_is_not_installed_points_to_it(part, package, monkeypatch):
    built_in = [point for point in catalogue.entry_points(group="langbench") if point.name == catalogue.BUILT_IN]
    monkeypatch.setattr(catalogue, "entry_points", lambda group: built_in)
    kind, name = part.split(":")
    with pytest.raises(langbench.InputError, match=f"pip install ./plugins/{package}"):
        Registry.load().find(kind, name.upper())
    with pytest.raises(langbench.InputError, match=f"pip install ./plugins/{package}"):
        langbench.check(part if kind == "sampler" else name)


def test_every_part_of_the_projects_packages_is_known_by_name():
    files = ROOT.glob("plugins/langbench-*/langbench_*/*.py")
    found = {
        (name, file.parts[-3]) for file in files for name in re.findall(r' name = "(\w+)"', file.read_text("utf-8"))
    }
    found.remove(("no_likelihood", "langbench-blackjax"))  # The package uses this model itself, and does not offer it.
    assert found == {(part.partition(":")[2], package) for part, package in PACKAGES.items()}
