"""One reversible change to a real network."""

from typing import Any, Protocol

from lightloom.base.errors import CheckError

Record = dict[str, Any]


class DeviceError(CheckError):
    """A device or a program refused, timed out or went away. The message holds no credential."""


class Refused(DeviceError):
    """The device understood the call and declined it, so nothing more will come of it."""


class Reversible(Protocol):
    """Each method may raise DeviceError. Undoing what was never done is harmless."""

    @property
    def undoing(self) -> str: ...

    def record(self) -> Record:
        """All that another process needs to undo it. Changes with one record share one undo."""

    def undo(self) -> None: ...

    def restored(self) -> bool:
        """Whether the device itself shows its former state."""


class Change(Reversible, Protocol):
    @property
    def action(self) -> str: ...

    @property
    def late_s(self) -> float:
        """How long an injection that got no answer may still take effect."""

    def inject(self) -> None: ...
