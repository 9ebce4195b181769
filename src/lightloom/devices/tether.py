"""Child processes that cannot outlive this one, even if it gets SIGKILL.

They join the group of a shell that waits on a pipe from us, and kills the group when the pipe closes.
"""

import os
import signal
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from lightloom.devices.change import DeviceError, Record
from lightloom.devices.journal import Journal

KIND = "processes"
_MARK = "LIGHTLOOM_TETHER"
_BOOT = Path("/proc/sys/kernel/random/boot_id")
_ENDING_S = 30.0


class Tether:
    def __init__(self, journal: Journal) -> None:
        mark = uuid.uuid4().hex
        self._journal, self._environment = journal, os.environ | {_MARK: mark}
        self._children: list[subprocess.Popen[str]] = []
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            env=self._environment,
            process_group=0,
        )
        self._record = {"kind": KIND, "group": self._guard.pid, "mark": mark, "boot": _BOOT.read_text()}
        with suppress(DeviceError):  # a full disk must not keep an undo from running
            journal.open(self._record)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The guard is not yet reaped, so its id cannot have passed to another process.
        os.killpg(self._guard.pid, signal.SIGKILL)
        for child in self._children:
            child.kill()  # in case it has left the group
            child.wait()
        self._guard.communicate()
        if end_group(self._record):
            self._journal.close(self._record)

    def start(self, arguments: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        child = subprocess.Popen(
            arguments,
            env=self._environment,
            process_group=self._guard.pid,
            text=True,
            errors="replace",
            **quiet | options,
        )
        self._children = [*(other for other in self._children if other.returncode is None), child]
        return child


def end_group(record: Record) -> bool:
    """Kill what is left of a tether, and say whether it is gone. The mark tells it from a reused id."""
    if record["boot"] != _BOOT.read_text():
        return True
    mark, deadline = f"{_MARK}={record['mark']}".encode(), time.monotonic() + _ENDING_S
    while time.monotonic() < deadline:
        environments = _environments(record["group"])
        if any(mark in environment for environment in environments):
            with suppress(ProcessLookupError):
                os.killpg(record["group"], signal.SIGKILL)
        elif all(environments):  # a process that is still exiting shows an empty one
            return True
        time.sleep(0.01)
    return False


def _environments(group: int) -> list[bytes]:
    """Of the group's living members."""
    found = []
    for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        with suppress(OSError):
            if os.getpgid(pid) == group and b") Z " not in Path(f"/proc/{pid}/stat").read_bytes():
                found.append(b"")
                found[-1] = Path(f"/proc/{pid}/environ").read_bytes()
    return found
