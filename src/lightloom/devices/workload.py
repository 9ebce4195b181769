"""The user's own job, such as nccl-tests, as the probe of the steady state."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lightloom.devices.change import DeviceError
from lightloom.devices.journal import Journal
from lightloom.devices.observations import Observations
from lightloom.devices.programs import UserProgram
from lightloom.devices.tether import Tether
from lightloom.formats.nccl_tests import line_outcome

_LONGEST_LINE = 4096


@contextmanager
def running_workload(
    program: UserProgram, endless: bool, journal: Journal, seen: Observations
) -> Iterator[None]:
    """An iteration is one run of the program or, if it is `endless`, one row of its results."""
    ended, starting = threading.Event(), threading.Lock()

    def repeat(tether: Tether) -> None:
        try:
            while True:
                with starting:
                    if ended.is_set():
                        return
                    process = program.start(tether, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                _follow(process, endless, seen)
        except DeviceError as error:
            if not ended.is_set():
                seen.failures.append((time.monotonic(), str(error)))

    with Tether(journal) as tether:
        threading.Thread(target=repeat, args=[tether], daemon=True).start()
        try:
            yield
        finally:
            with starting:
                ended.set()


def _follow(process: "subprocess.Popen[str]", endless: bool, seen: Observations) -> None:
    start_s = time.monotonic()
    assert process.stdout is not None
    with process.stdout as output:
        while line := output.readline(_LONGEST_LINE):
            outcome = line_outcome(line)
            if outcome not in ("", "row"):
                raise DeviceError(f"the workload reported {outcome}")
            if outcome and endless:
                seen.iterations.append((start_s, start_s := time.monotonic()))
    if (status := process.wait()) or endless:
        raise DeviceError(f"the workload exited with status {status}")
    seen.iterations.append((start_s, time.monotonic()))
