"""Claims of docs/architecture.md that import-linter cannot check."""

import ast

from cases import registry
from support import ROOT

CORE = sorted((ROOT / "langbench").rglob("*.py"))
STANDARD = sorted((ROOT / "plugins" / "langbench_standard").rglob("*.py"))


def nodes(file):
    return list(ast.walk(ast.parse(file.read_bytes())))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_module_reads_anothers_private_members():
    libraries = {"_asdict", "_fields", "_make", "_replace", "_getvalue", "_dynfunc", "_find_referenced_environments"}
    found = []
    for file in CORE + STANDARD:
        tree = nodes(file)
        own = {node.name for node in tree if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        own |= {node.id for node in tree if isinstance(node, ast.Name)}
        own |= {node.attr for node in tree if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
        for node in tree:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in ("self", "os", "sys"):
                names = {node.attr} - own
            else:
                names = {alias.name for alias in node.names} if isinstance(node, ast.ImportFrom) else set()
            found += [f"{file.name}: {name}" for name in names - libraries if is_private(name)]
    assert found == []


def test_the_core_names_no_built_in_part():
    """`check` and the asv suite have test posteriors of their own, the help gives examples, and fonts are "normal"."""
    kinds = ("density", "model", "prior", "scheme", "estimator", "online")
    built_in = {part.name for part in registry().parts if part.kind in kinds and registry().origins[part] == "standard"}
    documented_defaults = {"flat", "cesaro"}
    found = []
    for file in CORE:
        if file.parent.name not in ("conformance", "cli", "report") and file.name != "benchmarks.py":
            texts = (
                node.value for node in nodes(file) if isinstance(node, ast.Constant) and isinstance(node.value, str)
            )
            found += [(file.name, text) for text in texts if text.partition("(")[0] in built_in - documented_defaults]
    assert found == []
