"""What needs the JavaScript engine of vl-convert, which aborts its process under a limit on virtual memory."""

import subprocess
import sys
from functools import cache

import vl_convert

from langbench.errors import Stopped
from langbench.report.axes import Spec

NO_ENGINE = (
    "the JavaScript engine behind them cannot start under this limit on virtual memory (ulimit -v). "
    "Use a shell that has no such limit."
)
_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
_NO_CORE_FILE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "


@cache
def libraries() -> str | None:
    """Vega's scripts, or None if the engine cannot start. A child bundles them, or 127 MB would stay in use here."""
    limited = _memory_is_limited()
    command = [sys.executable, "-P", "-c", _NO_CORE_FILE * limited + _BUNDLE]
    child = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if limited else None, check=not limited
    )
    return None if child.returncode else child.stdout.decode()


def can_draw() -> bool:
    return not _memory_is_limited() or libraries() is not None


def to_svg(spec: Spec) -> str:
    """Draw a figure. Raises Stopped where trying would abort this process."""
    if not can_draw():
        raise Stopped(f"cannot draw the figures: {NO_ENGINE}")
    return vl_convert.vegalite_to_svg(spec)


def _memory_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
