"""The commit of langbench's own source. The build of a wheel runs this file, so it imports nothing of the package."""

import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]


def commit() -> str | None:
    """That of the clone that is running, or else the one that the wheel was built from."""
    return cloned_commit() or metadata.distribution("langbench").read_text("extra_metadata/commit")


def cloned_commit() -> str | None:
    """The hash, with "-dirty" if files were edited since. None outside a clone, or without git."""
    if (_ROOT / ".git").exists() and (_ROOT / "hatch_build.py").exists():
        command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(command, cwd=_ROOT, capture_output=True, check=True, text=True).stdout.strip()
    return None
