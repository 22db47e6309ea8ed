"""Writes a file so that a reader, or a failure, finds the old one or the new one, and never a part."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which then takes the place of `path`. Raises an OSError that names `path`."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = target.parent / f".langbench-{uuid.uuid4().hex[:12]}.part"
    replaces = False
    try:
        replaces = target.is_file()
        if path.exists() and not replaces:
            yield path  # A device or a pipe holds nothing to lose, and must not be replaced.
            return
        if replaces and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # A network file system may report a full disk only now.
        if replaces:
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        kept = " The old file is unchanged." * replaces
        named = type(error)(f"cannot write {path}: {error.strerror or error}.{kept}")
        named.errno = error.errno
        raise named from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file's content. Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
