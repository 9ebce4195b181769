"""What a run may have changed, on disk before it is changed.

A journal is lines of JSON. Its owner holds a lock on it, which the kernel frees however the owner dies.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from lightloom.base.errors import InputError
from lightloom.devices.change import DeviceError, Record

SCHEMA = "lightloom.journal/1"
_DYING_S = 2.0  # for a killed owner to lose its lock


class JournalBusyError(InputError):
    pass


def journal_folder() -> Path:
    return Path(os.environ.get("LIGHTLOOM_STATE") or user_state_path("lightloom")).absolute() / "journals"


class Journal:
    """Entering it takes its lock and reads what a crash left. It is deleted once nothing is pending."""

    def __init__(self, name: str) -> None:
        self.path = journal_folder() / f"{name}.jsonl"
        self.pending: dict[str, Record] = {}  # the latest line of each open record, by its key

    def __enter__(self) -> Self:
        try:
            self._descriptor = _locked(self.path)
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror}). Set LIGHTLOOM_STATE to another folder."
            ) from None
        # A last line with no end was cut short, so its action was never taken.
        whole = self.path.read_bytes().rpartition(b"\n")[0]
        try:
            for line in whole.splitlines():
                self._apply(json.loads(line))
        except (ValueError, LookupError, TypeError):
            os.close(self._descriptor)
            raise InputError(
                f"{self.path}: is not a whole {SCHEMA}. Restore the devices that it names, and delete it."
            ) from None
        os.ftruncate(self._descriptor, len(whole) + bool(whole))
        return self

    def __exit__(self, *_: object) -> None:
        if not self.pending:
            self.path.unlink(missing_ok=True)
        os.close(self._descriptor)

    def open(self, record: Record, late_s: float = 0.0) -> None:
        """Returns once the record is on disk. `late_s` marks an action that has had no answer."""
        self._write({"record": record, "open": True, "late_s": late_s})

    def close(self, record: Record) -> None:
        # A full disk must not stop a rollback. At worst, a recovery repeats this undo.
        with suppress(DeviceError):
            self._write({"record": record, "open": False})
        self.pending.pop(key_of(record), None)

    def _write(self, entry: Record) -> None:
        line = (json.dumps({"schema": SCHEMA, **entry}) + "\n").encode()
        try:
            if (written := os.write(self._descriptor, line)) < len(line):
                os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
                raise DeviceError(f"{self.path}: cannot be written (the disk is full)")
            os.fsync(self._descriptor)
        except OSError as error:
            raise DeviceError(f"{self.path}: cannot be written ({error.strerror})") from None
        self._apply(json.loads(line))

    def _apply(self, entry: Record) -> None:
        if entry["schema"] != SCHEMA:
            raise ValueError
        if entry["open"]:
            self.pending[key_of(entry["record"])] = entry
        else:
            self.pending.pop(key_of(entry["record"]), None)


def key_of(record: Record) -> str:
    return json.dumps(record, sort_keys=True)


def _locked(path: Path) -> int:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + _DYING_S
    while time.monotonic() < deadline:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            os.close(descriptor)
            raise InputError(f"{path}: names programs to run, and others can write it. Make it yours alone.")
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.stat().st_ino == status.st_ino:  # or else its last owner has just deleted it
                _sync_folder(path.parent)
                return descriptor
        os.close(descriptor)
        time.sleep(0.05)
    raise JournalBusyError(f"{path}: belongs to an experiment that is still running. Wait for it to end.")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
