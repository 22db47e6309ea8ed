"""Compiled code that never returns is ended in time, and by Ctrl-C."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="the watchdog needs POSIX")]

# A function that is called through PyDLL keeps the interpreter's lock, as a kernel does. This one resumes on a signal.
PLUGIN = """
import ctypes
from langbench.plugin import Density, hookimpl

class Stuck(Density):
    name = "stuck"
    compiled = False

    def dimension(self, data):
        return 1

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
        libc.pthread_mutex_init(mutex, None)
        libc.pthread_mutex_lock(mutex)
        print("stuck", flush=True)
        libc.pthread_mutex_lock(mutex)

@hookimpl
def langbench_parts():
    return [Stuck]
"""


@pytest.mark.parametrize(("seconds", "interrupt", "status"), [("1", False, 1), ("600", True, 130)])
def test_a_call_that_never_returns_is_ended(seconds, interrupt, status, tmp_path):
    (tmp_path / "stuck.py").write_text(PLUGIN)
    arguments = ["estimate", "--density", "stuck", "--plugin", "stuck.py", "--max-seconds", seconds]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "langbench", *arguments], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            if interrupt:
                time.sleep(0.5)
                process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert ("outlasted --max-seconds 1" in errors) != interrupt
