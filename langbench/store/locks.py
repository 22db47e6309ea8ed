"""Recognising a file system without file locks, as some NFS and Lustre mounts are."""

import errno
import sys
from pathlib import Path

from langbench.errors import InputError

LOCK_FILE = "run.lock"
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)


def require_locks(file: Path) -> None:
    """Check that a file can be locked in the way that SQLite locks it.

    Without locks SQLite waits out its whole timeout, or reports an error of the disk.

    Parameters
    ----------
    file
        An existing file that no connection of this process has open, since closing it here would drop their locks.

    Raises
    ------
    InputError
        If the file system has no locks.
    """
    if sys.platform == "win32":
        return
    import fcntl

    try:
        with file.open("rb") as opened:
            fcntl.lockf(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        refuse_if_unsupported(error, file.parent)


def refuse_if_unsupported(error: OSError, folder: Path) -> None:
    """Raise InputError if this error, from taking a lock in the folder, means that its file system has none."""
    if error.errno in _UNSUPPORTED:
        raise InputError(
            f"{folder} is on a file system without file locks ({error.strerror}), which a results folder needs. "
            "Choose an --out on another one, such as your home or a local disk, and copy any results there to use "
            "them. Or ask for the file system to be mounted with locks."
        ) from None
