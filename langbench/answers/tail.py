"""Feeds a follower the rows of a file or a pipe as they come."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from langbench.answers.follower import Follower
from langbench.answers.influence import prior_warning
from langbench.engine.geometry import measure_geometry
from langbench.errors import Diverged, InputError
from langbench.tables.data import nothing_to_read, read_data, with_intercept
from langbench.tables.options import DataOptions
from langbench.tables.rows import open_rows
from langbench.truth.convexity import NOT_CONVEX, bends_down
from langbench.wording import counted, note


def follow_file(follower: Follower, options: DataOptions, path: Path, every: int) -> Iterator[None]:
    """Yields with the answer up to date, after every so many rows and after the last good one."""
    fault = None
    try:
        for _ in _take_rows(follower, options, path):
            if follower.n % every == 0:
                follower.answer()
                yield
    except InputError as error:
        fault = error
    improper = follower.mean is None
    follower.answer(thorough=True)
    if follower.n % every or (improper and follower.mean is not None):
        yield
    if fault:
        raise fault
    for warning in _doubts(follower):
        warnings.warn(warning, stacklevel=2)


def _doubts(follower: Follower) -> Iterator[str]:
    feed, mean, sd = follower.feed, follower.mean, follower.sd
    if feed is None or mean is None or sd is None:
        yield f"there is no answer: {feed and feed.improper}"
        return
    if warning := prior_warning(follower.prior, follower.names, mean, sd, sd**2):
        yield warning
    with np.errstate(all="ignore"), suppress(Diverged):
        posterior = feed.posterior(feed.n)
        mode, hessian = posterior.mode()
        if bends_down(posterior, mode, measure_geometry(posterior, mode, hessian)):
            yield NOT_CONVEX


def _take_rows(follower: Follower, options: DataOptions, path: Path) -> Iterator[None]:
    whole = None
    if options.standardize:
        if str(path) == "-" or path.is_fifo():
            raise InputError("--standardize needs all the rows at once, so it needs a file, not a pipe")
        whole = read_data(path, options, follower.model).values
    with open_rows(path, options, follower.model) as rows:
        note(f"{rows.source}: {'; '.join([rows.selection.used(), *rows.selection.left_out()])}")
        for index, row in enumerate(rows):
            if whole is not None:
                values = whole[index : index + 1]
            else:
                values = with_intercept(np.array([row])) if options.intercept else np.array([row])
            try:
                follower.take(values, rows.selection.names)
            except InputError as error:
                raise InputError(f"{rows.source}, line {rows.line}: {error}") from None
            yield
    if not follower.n:
        raise nothing_to_read(rows.source, rows.incomplete)
    if rows.incomplete:
        warnings.warn(f"{rows.source}: dropped {counted(rows.incomplete, 'row')} with missing cells", stacklevel=2)
