"""The Python form of `langbench list`."""

from collections.abc import Iterable
from pathlib import Path

from langbench.errors import InputError
from langbench.registry import KINDS, Registry
from langbench.registry.listing import Entry, entries
from langbench.wording import nearest, shorten


def available(kind: str | None = None, plugins: Iterable[str | Path] = ()) -> list[Entry]:
    """List the parts and built-in studies that can be named.

    Parameters
    ----------
    kind : str, optional
        List only this kind, such as "scheme".
    plugins : iterable of path
        Plugin files to load.

    Returns
    -------
    list of Entry
        Each has `kind`, `name`, `parameters`, `summary` and `plugin`.

    Raises
    ------
    InputError
        If the kind is unknown.
    """
    wanted = (kind or "").lower().replace("ies", "y").removesuffix("s")
    if wanted and wanted not in KINDS:
        raise InputError(f"unknown kind {shorten(wanted)}. {nearest(wanted, KINDS)}")
    return [entry for entry in entries(Registry.load(plugins)) if entry.kind.startswith(wanted)]
