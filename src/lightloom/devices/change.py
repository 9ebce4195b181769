"""One reversible change to a real network."""

from typing import Any, Protocol

from lightloom.base.errors import CheckError

Record = dict[str, Any]


class DeviceError(CheckError):
    """A device or a program refused, timed out or went away. The message holds no credential."""


class Change(Protocol):
    """Each method may raise DeviceError. Undoing what was never done is harmless."""

    @property
    def action(self) -> str: ...

    @property
    def undoing(self) -> str: ...

    @property
    def late_s(self) -> float:
        """How long an injection that got no answer may still take effect."""

    def record(self) -> Record:
        """All that another process needs to undo it. Changes with one record share one undo."""

    def inject(self) -> None: ...

    def undo(self) -> None: ...

    def restored(self) -> bool:
        """Whether the device itself shows its former state."""
