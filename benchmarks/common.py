"""How the benchmark scripts time their contenders and publish their tables."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent.parent / "docs"


def one_core() -> None:
    """Before JAX starts, so that it makes one thread."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def best_of(contenders: Mapping[Any, Callable[[], float]], rounds: int) -> dict[Any, float]:
    """Each contender's least figure. They take turns, so that a slow moment falls on all."""
    found = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    return {name: min(figures[name] for figures in found) for name in contenders}


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[str]], write: bool) -> None:
    """Print a table; with `write`, also put it between the marks that bear its name in the docs."""
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    print(f"\n{table}\n", flush=True)
    marks = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md") if write else ():
        if marks.search(text := page.read_text(encoding="utf-8")):
            page.write_text(marks.sub(lambda found: f"{found[1]}{table}\n{found[2]}", text), encoding="utf-8")
