"""What it takes to repeat a study: versions, machine, data and source."""

import platform
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from langbench.registry.imports import NEVER_LOCAL, imported, plugin_sources
from langbench.registry.model_files import FileDensity
from langbench.registry.sources import source_digest
from langbench.store.commit import commit
from langbench.studies.plan import Plan

_PACKAGES = ("langbench", "numpy", "scipy", "numba", "llvmlite", "pandas", "distributed")


@cache
def cpu_name() -> str:
    from llvmlite.binding import get_host_cpu_name

    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return f"{names[0].partition(':')[2].strip() if names else platform.machine()} ({get_host_cpu_name()})"


def provenance(plan: Plan, cluster: str) -> dict[str, Any]:
    """Describe this session of a study, for the results folder."""
    problems = {id(job.case.problem): job.case.problem for job in plan.jobs}.values()
    engines: dict[str, str] = {}
    models = {}
    for problem in problems:
        if isinstance(model := problem.model, FileDensity):
            engines |= model.engine(plan.data.get(problem.data_digest or ""))
            models[model.file] = model.texts()
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": str(plan.seed),
        "cluster": cluster,
        "client": socket.gethostname(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "commit": commit(),
        "packages": package_versions(plan) | engines,
        "data": {digest: note for note, digest in plan.notes.items()},
        "sources": {f"{cls.kind}:{cls.name}": source_digest([cls])[:16] for cls in plan.classes},
        "models": {file: texts for file, texts in models.items() if texts},
    }


def package_versions(plan: Plan) -> dict[str, str]:
    """Return the versions of langbench's own libraries, of the installed plugins, and of the libraries of those in use.

    Those are what a plugin package requires, what a plugin file imports, and in turn whatever these require.
    """
    points = metadata.entry_points(group="langbench")
    providers = {point.name: canonicalize_name(point.dist.name) for point in points if point.dist}
    origins = {plan.registry.origins.get(cls) for cls in plan.classes}
    queue = [name for point, name in providers.items() if point in origins and name != "langbench"]
    queue += _imported_packages(plan)
    found: dict[str, str] = {name: metadata.version(name) for name in _PACKAGES}
    for name in queue:
        if name not in found:
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
                queue += _requirements(name)
    found |= {name: metadata.version(name) for name in providers.values()}
    return {name: found[name] for name in (*_PACKAGES, *sorted(found.keys() - _PACKAGES))}


def _requirements(package: str) -> list[NormalizedName]:
    """What a package needs on this platform without any extra."""
    listed = map(Requirement, metadata.requires(package) or ())
    return [canonicalize_name(need.name) for need in listed if not need.marker or need.marker.evaluate({"extra": ""})]


def _imported_packages(plan: Plan) -> list[NormalizedName]:
    """The packages that are imported anywhere in the plugin files, or in the files that define the parts in use."""
    files = {Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "") for cls in plan.classes}
    sources = [(file.name, file.read_bytes()) for file in files if file.is_file()]
    sources += [source for file in plan.plugins for source in plugin_sources(file).items()]
    modules = {name for source in sources for name in imported(*source) if "." not in name} - NEVER_LOCAL
    owners = metadata.packages_distributions() if modules - {*_PACKAGES} else {}  # This reads every package's list.
    return [canonicalize_name(package) for module in modules for package in owners.get(module, ())]


def plugin_texts(plan: Plan) -> dict[str, dict[str, str]]:
    """The plugin files and their helpers. Only `run`, given the folder as its study, ever runs the stored copy."""
    texts = {}
    for file in plan.plugins:
        sources = plugin_sources(file).items()
        texts[_shortest_name(file, plan.plugins)] = {str(name): text.decode(errors="replace") for name, text in sources}
    return texts


def _shortest_name(file: Path, files: Sequence[Path]) -> str:
    """The file's name, with as many of its folders as tell it from the other files."""
    count = 1
    while any(other != file and other.parts[-count:] == file.parts[-count:] for other in files):
        count += 1
    return "/".join(file.parts[-count:])
