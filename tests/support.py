"""Paths that tests share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def outside(name):
    """A file of the public data sets, which the project does not redistribute; skips the test where it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside data file {name} is not beside the checkout")
    return path
