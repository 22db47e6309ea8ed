"""The posteriors of a clone of posteriordb, each as the table of a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langbench.data.documents import read_fields
from langbench.errors import InputError
from langbench.wording import nearest


@dataclass(frozen=True)
class Database:
    folder: Path
    """The one that is called posterior_database in a clone."""
    written: Path
    """Its path as the study would write it."""

    @classmethod
    def at(cls, path: Path, written: str) -> "Database":
        """From a clone or that folder. Raises InputError."""
        for inner in ("posterior_database", ""):
            if (path / inner / "posteriors").is_dir():
                return cls(path / inner, Path(written, inner))
        cause = "has no folder posterior_database/posteriors" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give a clone of stan-dev/posteriordb.")

    def names(self) -> Sequence[str]:
        # Archives made on a Mac hold a hidden twin of each file.
        return sorted(file.stem for file in (self.folder / "posteriors").glob("[!.]*.json"))

    def table(self, name: str, language: str) -> dict[str, Any]:
        """The keys of a problem, where `language` is the density that reads Stan programs. Raises InputError."""
        if name not in (known := self.names()):
            raise InputError(f"the database has no such posterior. {nearest(name, known)}")
        entry = read_fields(self.folder / "posteriors" / f"{name}.json")
        for key in ("model_name", "data_name"):
            if not isinstance(entry, dict) or not isinstance(entry.get(key), str):
                raise InputError(f"posteriors/{name}.json has no `{key}`")
        program = (self.written / "models/stan" / f"{entry['model_name']}.stan").as_posix()
        data = self._zipped("data/data", entry["data_name"])
        table = {"name": name, "density": f"{language}({program!r})", "data": data}
        if reference := entry.get("reference_posterior_name"):
            table["reference"] = self._zipped("reference_posteriors/draws/draws", reference)
        return table

    def _zipped(self, folder: str, name: str) -> Path:
        """A file that was unzipped where it lay serves too."""
        zipped, plain = Path(folder, f"{name}.json.zip"), Path(folder, f"{name}.json")
        return self.written / (
            plain if (self.folder / plain).exists() and not (self.folder / zipped).exists() else zipped
        )
