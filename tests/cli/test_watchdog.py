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
import ctypes, math
import numpy as np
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

class StuckOnAThread(Density):
    name = "stuck_on_a_thread"
    thread_safe = True

    def dimension(self, data):
        return 1

    def prepare(self, data):
        return np.zeros(1)

    @staticmethod
    def potential_and_gradient(x, calls, out):
        calls[0] += 1
        if calls[0] == 1000:
            print("stuck")
            while calls[0] > 0:
                calls[0] = math.sqrt(calls[0])
        out[0] = x[0]
        return x[0] ** 2 / 2

@hookimpl
def langbench_parts():
    return [Stuck, StuckOnAThread]
"""


@pytest.mark.parametrize(("seconds", "interrupt", "status"), [("1", False, 1), ("600", True, 130)])
@pytest.mark.parametrize("density", ["stuck", "stuck_on_a_thread"])
def test_a_call_that_never_returns_is_ended(density, seconds, interrupt, status, tmp_path):
    (tmp_path / "stuck.py").write_text(PLUGIN)
    arguments = ["estimate", "--density", density, "--plugin", "stuck.py", "--threads", "2", "--max-seconds", seconds]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job ignores that signal.
    with subprocess.Popen([sys.executable, "-u", "-m", "langbench", *arguments], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("stuck")  # Two threads may write at once.
            if interrupt:
                time.sleep(0.5)
                process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert ("outlasted --max-seconds 1" in errors) != interrupt
