"""Writes a working plugin to edit."""

import importlib.util
import json
import re
import sys
from importlib import metadata
from pathlib import Path
from string import Template

from langbench.data.writing import write_whole
from langbench.errors import InputError
from langbench.registry import Registry
from langbench.registry.notebook import reserved
from langbench.wording import nearest, shorten

KINDS = ("scheme", "density", "model", "prior", "estimator", "observable", "sampler", "study")
_PART_KINDS = {"transition": "scheme"}
"""Further templates, with the kind of part that each writes."""
TEMPLATES = Path(__file__).parent / "templates"


def new(kind: str, name: str, *, package: bool = False) -> Path:
    """Write a working plugin to edit, in the working directory. Nothing is ever overwritten.

    Parameters
    ----------
    kind : str
        The kind of part, such as "scheme", "model" or "study".
    name : str
        What studies will call the part.
    package : bool
        Write the installable package langbench-NAME, in place of NAME.py. It has an entry point, a test, an asv suite
        and a GitHub workflow.

    Returns
    -------
    Path
        The file or folder that was written. A file can be passed on as one of `plugins`.

    Raises
    ------
    InputError
        If the kind has no template, the name is not valid or is in use, or the file cannot be written.
    """
    kind, name = kind.lower(), name.removesuffix(".py")
    _validate(kind, name)
    module, project = f"langbench_{name.lower()}", f"langbench-{name.lower().replace('_', '-')}"
    created = Path(project if package else f"{name}.py")
    if created.exists() or created.is_symlink():
        raise InputError(f"{created} already exists. Choose another name, or move it away.")
    if _is_module(module if package else name):
        raise InputError(f"a Python module is already called {module if package else name}. Choose another name.")
    stem = "".join(word.capitalize() for word in name.split("_"))
    values = {
        "kind": _PART_KINDS.get(kind, kind),
        "name": name,
        "package": module,
        "project": project,
        "requirement": _requirement(),
        # A class named as one that the file imports would hide it.
        "cls": f"My{stem}" if re.search(rf"import (\([^)]*|.*)\b{stem}\b", _template(f"{kind}.py")) else stem,
        "subject": f"{_PART_KINDS.get(kind, kind)}:{name}" if package else created,
        "use": "install the package; then, in a study file," if package else f'plugins = ["{created}"]',
    }
    files = {created: f"{kind}.py"}
    if package:
        files = {
            created / "pyproject.toml": "pyproject.toml",
            created / module / "__init__.py": f"{kind}.py",
            created / "tests" / f"test_{name.lower()}.py": "test.py",
            created / "benchmarks" / "__init__.py": "empty",
            created / "benchmarks" / "suite.py": "study_benchmarks.py" if kind == "study" else "benchmarks.py",
            created / "asv.conf.json": "asv.conf.json",
            created / "requirements.txt": "requirements.txt",
            created / ".github" / "workflows" / "ci.yml": "workflow.yml",
            created / ".gitignore": "gitignore",
        }
    try:
        for path, template in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, Template(_template(template)).substitute(values))
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}" if error.filename else str(error)) from None
    return created


def _validate(kind: str, name: str) -> None:
    if kind not in (*KINDS, *_PART_KINDS):
        raise InputError(f"there is no template for {shorten(kind)}. {nearest(kind, [*KINDS, *_PART_KINDS])}")
    if not re.fullmatch(r"[A-Za-z](\w{0,60}[A-Za-z0-9])?", name, re.ASCII) or reserved(name):
        raise InputError(
            f"{shorten(name)!r} cannot name a {kind}: use letters, digits and inner underscores, as in my_{kind}, "
            "and none of Python's keywords"
        )
    if _PART_KINDS.get(kind, kind) in Registry.load().owners_of(name):
        raise InputError(f"the {kind} {name} already exists. Choose another name, such as my_{name}.")


def _is_module(module: str) -> bool:
    """Say whether a library has this name. A file of that name would hide it from every script in its folder."""
    if module in sys.stdlib_module_names:
        return True
    spec = importlib.util.find_spec(module)
    return bool(spec and spec.origin)


def _requirement() -> str:
    """Return a pip requirement for the source of this installation. The name alone might find another package."""
    installed = metadata.distribution("langbench")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if repository := origin.get("vcs_info"):
        return f"langbench @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return f"langbench @ {origin['url']}" if origin else f"langbench=={installed.version}"


def _template(name: str) -> str:
    return (TEMPLATES / f"{name}.in").read_text(encoding="utf-8")
