"""What the user sees on standard error while a study runs: a bar in a terminal, an occasional line in a log."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from langbench.wording import note

_LOG_SECONDS = 30


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.{seconds < 10 * size:d}f} {unit}"
    return f"{max(seconds, 1):.0f} s"


class Bar:
    def __init__(self, total: int) -> None:
        console = Console(stderr=True, force_jupyter=False)
        self._live = console.is_terminal and not console.is_dumb_terminal
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._total, self._task = total, self._bar.add_task("starting", total=None)
        self._next = time.monotonic() + (0 if self._live else _LOG_SECONDS)
        if self._live:
            self._bar.start()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def show(self, done: int, failed: int, seconds_spent: float, seconds_left: float | None) -> None:
        """Show the progress. The bar measures time, because the long runs come first and a count would mislead."""
        text = f"{done:,} of {self._total:,} runs" + (f", {failed:,} failed" if failed else "")
        if done and seconds_left is not None:
            text += f", about {duration(seconds_left)} left"
        self._next = time.monotonic() + (0.5 if self._live else _LOG_SECONDS)
        if self._live:
            total = seconds_spent + seconds_left if done and seconds_left is not None else None
            self._bar.update(self._task, description=text, completed=seconds_spent, total=total, refresh=True)
        else:
            note(text)

    def close(self) -> None:
        if self._live:
            self._bar.stop()
