"""What a command was given, so that its page can say how to get the same result again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import sha256
from os import PathLike, fspath
from typing import Any, NamedTuple


class Fingerprint(NamedTuple):
    size_bytes: int
    sha256: str


@dataclass
class Invocation:
    arguments: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # by parameter, with the defaults
    flags: Mapping[str, str] = field(default_factory=dict)  # how each parameter is typed
    writes_page: bool = False  # No other command spends time on fingerprints.
    files: dict[str, Fingerprint] = field(default_factory=dict)
    # Only Lightloom's own files are quoted. Other people's may be huge, or hold a device's secrets.
    quoted: dict[str, str] = field(default_factory=dict)

    def note_file(self, path: str | PathLike[str], data: bytes) -> None:
        if self.writes_page:
            self.files[fspath(path)] = Fingerprint(len(data), sha256(data).hexdigest())


_current: ContextVar[Invocation | None] = ContextVar("invocation", default=None)


def invocation() -> Invocation:
    """Outside a command it is empty, and keeps nothing."""
    return _current.get() or Invocation()


@contextmanager
def invoked_with(arguments: Sequence[str]) -> Iterator[None]:
    token = _current.set(Invocation(arguments))
    try:
        yield
    finally:
        _current.reset(token)
