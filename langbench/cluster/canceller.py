"""A process that cancels a client's batch jobs when the client ends, even if it was killed.

Its arguments are the cancelling command. Each line of its input is the whole list of the jobs that are then open.
"""

import subprocess
import sys
from collections import deque

if __name__ == "__main__":
    if jobs := "".join(deque(sys.stdin, maxlen=1)).split():
        subprocess.run([*sys.argv[1:], *jobs], check=False)
