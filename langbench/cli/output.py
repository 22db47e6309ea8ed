"""Results on standard output. Everything else goes to standard error."""

import json
from collections.abc import Sequence
from typing import Any

from langbench.report.text import json_safe


def print_json(value: Any) -> None:
    """Print JSON on one line, with null for any number that is not finite."""
    print(json.dumps(json_safe(value)), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from langbench.parts.findings import Table
    from langbench.report import terminal

    terminal.print_table(Table("", header, rows))
