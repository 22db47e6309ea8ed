"""Records in a wheel the commit that it was built from, for the provenance of results."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RecordCommit(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        commit = runpy.run_path(str(Path(self.root, "langbench", "store", "commit.py")))["cloned_commit"]()
        if commit and version != "editable":
            self._folder = tempfile.TemporaryDirectory()
            (file := Path(self._folder.name, "commit")).write_text(commit)
            build_data["extra_metadata"][str(file)] = "commit"
