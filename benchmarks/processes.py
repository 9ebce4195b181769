"""The cost of a command as a whole process."""

import os
import subprocess
import sys

# A child inherits its parent's peak memory, so a small process stands in between.
_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
wall_s = time.perf_counter() - started
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, wall_s, used.ru_maxrss)
"""


def measure(line, cache=None):
    """CPU seconds, wall seconds and peak MiB of `lightloom LINE`."""
    environment = os.environ | ({"LIGHTLOOM_CACHE": str(cache)} if cache else {})
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "lightloom", *line.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    status, cpu_s, wall_s, peak_kib = map(float, done.stdout.split())
    if "Traceback" in done.stderr or status not in (0, 1):
        raise SystemExit(f"{line}: {done.stderr}")
    return cpu_s, wall_s, peak_kib / 1024
