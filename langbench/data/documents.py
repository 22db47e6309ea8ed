"""JSON files, zipped or not: a density's data as Stan reads them, and references."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from langbench.data.limits import DATA_BYTES
from langbench.errors import InputError


def is_document(source: Any) -> bool:
    """Whether it is the path of a JSON file or a zip archive."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".json", ".zip")


def read_bytes(path: Path) -> bytes:
    """A file's content, or that of the one file in a zip archive. Raises InputError."""
    try:
        if path.suffix.lower() != ".zip":
            _check_size(path, path.stat().st_size)
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX" not in each.filename]
            if len(members) != 1:
                raise InputError(f"{path} should hold one file, but it holds {len(members)}")
            _check_size(path, members[0].file_size)
            return archive.read(members[0])
    except (OSError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def parse_json(content: bytes, path: Path) -> Any:
    """Parse a file's content. Raises InputError."""
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def _check_size(path: Path, size: int) -> None:
    if size > DATA_BYTES:
        raise InputError(f"the file {path} is past the limit of {DATA_BYTES // 2**30} GiB")
