"""The user's own programs. Their arguments pass through no shell, and their output is never shown."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.devices.change import DeviceError, Record
from lightloom.devices.journal import Journal
from lightloom.devices.tether import Tether
from lightloom.spec.values import VARIABLE

_LATE_S = 5.0  # an assumption: for a request that a killed program had sent


@dataclass(frozen=True, slots=True)
class UserProgram:
    arguments: tuple[str, ...]  # {env:NAME} is filled in only as the program starts
    folder: str

    def __str__(self) -> str:
        return shlex.join(self.arguments)

    def filled(self, values: Mapping[str, str]) -> "UserProgram":
        texts = (re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), text) for text in self.arguments)
        return replace(self, arguments=tuple(texts))

    def check(self) -> None:
        """Refuse now what would fail in mid experiment."""
        for name in VARIABLE.findall(" ".join(self.arguments)):
            if name not in os.environ:
                raise InputError(f"{self}: needs the variable {name}, which is not set. Export it.")
        first = self._expanded()[0]
        if not shutil.which(Path(self.folder, first) if "/" in first else first):
            raise InputError(f"{self}: the program is missing or not executable. Check its path and mode.")

    def start(self, tether: Tether, **options: Any) -> "subprocess.Popen[str]":
        try:
            return tether.start(self._expanded(), cwd=self.folder, **options)
        except OSError as error:
            raise DeviceError(f"`{self}` cannot be started ({error.strerror})") from None

    def _expanded(self) -> list[str]:
        return [VARIABLE.sub(lambda match: os.environ[match[1]], text) for text in self.arguments]


@dataclass(frozen=True, kw_only=True)
class Programs:
    """A change that the user's programs make. `verifier` exits with 0 if the device is as it should be."""

    injector: UserProgram
    undoer: UserProgram
    verifier: UserProgram
    timeout_s: float
    journal: Journal

    @property
    def action(self) -> str:
        return f"run `{self.injector}`"

    @property
    def undoing(self) -> str:
        return f"run `{self.undoer}`"

    @property
    def late_s(self) -> float:
        return min(self.timeout_s, _LATE_S)

    def record(self) -> Record:
        programs = {"undoer": asdict(self.undoer), "verifier": asdict(self.verifier)}
        return {"kind": "command", **programs, "timeout_s": self.timeout_s}

    @staticmethod
    def from_record(record: Record, journal: Journal) -> "Programs":
        """One that can only be undone."""
        undoer, verifier = (
            UserProgram(tuple(record[name]["arguments"]), record[name]["folder"])
            for name in ("undoer", "verifier")
        )
        undoer.check()
        verifier.check()
        return Programs(
            injector=undoer, undoer=undoer, verifier=verifier, timeout_s=record["timeout_s"], journal=journal
        )

    def inject(self) -> None:
        self._succeed(self.injector)

    def undo(self) -> None:
        self._succeed(self.undoer)

    def restored(self) -> bool:
        return self._status(self.verifier) == 0

    def _succeed(self, program: UserProgram) -> None:
        if status := self._status(program):
            raise DeviceError(f"`{program}` exited with status {status}")

    def _status(self, program: UserProgram) -> int:
        with Tether(self.journal) as tether:
            try:
                return program.start(tether).wait(self.timeout_s)
            except subprocess.TimeoutExpired:
                raise DeviceError(f"`{program}` did not end within {format_time(self.timeout_s)}") from None
