"""What a command was given, so that its page can say how to get the same result again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import file_digest, sha256
from os import PathLike, fspath
from pathlib import Path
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
    files: dict[str, Fingerprint | None] = field(default_factory=dict)  # None if it was not read whole
    # Only Lightloom's own files are quoted. Other people's may be huge, or hold a device's secrets.
    quoted: dict[str, str] = field(default_factory=dict)

    def note_file(self, path: str | PathLike[str], data: bytes | None = None) -> None:
        if self.writes_page and not self.files.get(fspath(path)):
            self.files[fspath(path)] = (
                None if data is None else Fingerprint(len(data), sha256(data).hexdigest())
            )

    def fingerprints(self) -> Iterator[tuple[str, Fingerprint | None]]:
        """None for what cannot be read again, such as a pipe."""
        for path, known in self.files.items():
            with suppress(OSError):
                if known is None and Path(path).is_file():
                    with Path(path).open("rb") as file:
                        digest = file_digest(file, "sha256").hexdigest()
                    known = Fingerprint(Path(path).stat().st_size, digest)
            yield path, known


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
