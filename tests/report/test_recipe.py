import pytest

import langbench
from langbench.report.recipe import recipe
from langbench.store.sessions import latest_sessions


@pytest.mark.parametrize("paths", [["a/part.py", "b/part.py"], ["part.py", "b/part.py"]])
def test_two_plugin_files_of_one_name_are_both_kept(tmp_path, monkeypatch, paths):
    monkeypatch.chdir(tmp_path)
    texts = {}
    for name, path in zip(["first", "second"], paths, strict=True):
        texts[path] = langbench.new("sampler", name).read_text()
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(texts[path])
    study = f"""
        plugins = {paths}
        samplers = ["first", "second"]
        replicates = 2
        budgets = [200]
        problems = [{{model = "logistic", n = 3}}]
    """
    (tmp_path / "study.toml").write_text(study)
    langbench.run(tmp_path / "study.toml", tmp_path / "out", workers=0)
    found = recipe(latest_sessions(tmp_path / "out")[-1])
    assert found.files == {"study.toml": study, **texts}
    assert found.command == "langbench run study.toml"
