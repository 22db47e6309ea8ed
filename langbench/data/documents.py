"""JSON files and R dumps, zipped or not: a density's data as Stan reads them, and references."""

import gzip
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

from langbench.data.limits import DATA_BYTES
from langbench.data.r_dump import parse_r_dump
from langbench.errors import InputError

_R_DUMPS = {".r", ".rdump", ".dump", ".rdata", ".rda", ".rds"}
"""The last three are usually binary. Their refusal then points to JSON, and not to the options for a table."""


def is_document(source: Any) -> bool:
    """Whether it is the path of a JSON file, an R dump or a zip archive."""
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(Path(source).name.lower().removesuffix(".gz")).suffix in {".json", ".zip", *_R_DUMPS}


def read_fields(path: Path) -> Any:
    """What such a file holds. Raises InputError."""
    content = read_bytes(path)
    if _R_DUMPS & {suffix.lower() for suffix in path.suffixes} and not content.lstrip().startswith(b"{"):
        return parse_r_dump(content.decode("utf-8-sig", "replace"), str(path))
    return parse_json(content, path)


def read_bytes(path: Path) -> bytes:
    """A file's content, or that of the one file in a zip or gzip archive. Raises InputError."""
    try:
        if path.suffix.lower() == ".gz":
            content = bytearray()
            with gzip.open(path) as file:
                while block := file.read(2**24):
                    content += block
                    _check_size(path, len(content))
            return bytes(content)
        if path.suffix.lower() != ".zip":
            _check_size(path, path.stat().st_size)
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX" not in each.filename]
            if len(members) != 1:
                raise InputError(f"{path} should hold one file, but it holds {len(members)}")
            _check_size(path, members[0].file_size)
            return archive.read(members[0])
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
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
