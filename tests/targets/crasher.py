"""Runs an experiment, or a recovery, in a fork for each line of input. Forks spare the time of imports.

A line with a number N gets SIGKILL after its Nth act: a write to the journal, a program's start or a Set.
"""

import itertools
import os
import signal
import subprocess
import sys
import threading

from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.real import devices, recover, run  # noqa: F401
from lightloom.chaos.real.api import run_on_target
from lightloom.devices import programs, rollback

experiment, target = read_experiment(sys.argv[1]), sys.argv[2]
run._BASELINE_S = programs._LATE_S = 0.0
rollback._POLL_S = 0.01
doers = [(os, "fsync"), (subprocess.Popen, "__init__")]
if target == "gnmi":
    from lightloom.devices import gnmi, gnmi_ports

    gnmi_ports.DisabledPort.late_s = 0.0
    doers.append((gnmi.Gnmi, "set"))


def fatal(function, chances, last):
    def wrapped(*arguments, **options):
        result = function(*arguments, **options)
        if threading.current_thread() is threading.main_thread() and next(chances) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return wrapped


for line in itertools.islice(sys.stdin, 1000):
    if not (child := os.fork()):
        if line.strip() == "recover":
            os._exit(len(recover.recover().left))
        chances = itertools.count(1)
        for owner, name in doers:
            setattr(owner, name, fatal(getattr(owner, name), chances, int(line)))
        os._exit(run_on_target(experiment, target, apply=True).status == "failed")
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
