"""Writing results without losing a file.

The outputs of a command form one batch, which is written whole or not at all. An output never replaces an
input of its batch, another of its outputs, or a file of another kind.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.provenance import invocation

PathLike = str | os.PathLike[str]
_Identity = tuple[int, int] | Path
_RECOGNISED_BYTES = 16 * 2**20


@dataclass(frozen=True)
class FileKind:
    name: str  # as in "it is not a plan"
    pattern: bytes  # a regular expression that matches such a file from its first word on
    is_state: bool = False  # a command may read such a file, and replace it with the next state

    def recognises(self, path: Path) -> bool:
        """An empty file, as mktemp leaves it, is of every kind."""
        with path.open("rb") as file:
            start = file.read(_RECOGNISED_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
        return not start or re.match(self.pattern, start, re.DOTALL) is not None


def stored(schema: str) -> bytes:
    """The pattern of Lightloom's own JSON, in any version of `schema`."""
    return rb'\{(?>.*?"schema")\s*:\s*"lightloom\.%s/' % schema.encode()


_XML_PROLOGUE = rb"(?:<\?xml.*?\?>\s*|<!--.*?-->\s*)*+"

CALIBRATION = FileKind("a calibration", stored("calibration"))
DESIGN = FileKind("a cluster file that design wrote", rb"# Written by lightloom design")
JUNIT = FileKind("JUnit XML", _XML_PROLOGUE + rb"<testsuite")
MONITORING = FileKind("Lightloom's rules or dashboard", rb'# Alerts on .*`lightloom|\{\s*"uid": "lightloom')
MSCCL = FileKind("MSCCL XML", _XML_PROLOGUE + rb"<algo\b")
OCS_CONFIG = FileKind(
    "a table of cross-connects alone", rb'\{\s*"OCS_CROSS_CONNECT":\s*\{(?:[^{}]|\{[^{}]*\})*+\}\s*\}'
)
PLAN = FileKind("a plan", stored("plan"))
REPORT = FileKind("an HTML page", rb"(?i)<!doctype html|<html")
STEERING = FileKind("an answer of steer", stored("steer"), is_state=True)
SWEEP_TABLE = FileKind("a sweep's table", rb"(?:PAR1.*|[^\n]*)goodput_ci95_low")
TIMELINE = FileKind("a trace of simulate", rb'\{"displayTimeUnit": "ns", "traceEvents"')
VERILOG = FileKind("the guard's Verilog", rb"(?:/\*.*?\*/\s*)*+module lightloom_guard\b")
WEIGHTS = FileKind("a file of weights", rb'PK.{,200}"schema": "lightloom\.weights/')


class StagedOutputs:
    """What one command has read and will write. Files are told apart by inode, so no link disguises one."""

    def __init__(self) -> None:
        self._inputs: dict[_Identity, PathLike] = {}
        self._claims: dict[_Identity, tuple[str, FileKind]] = {}
        self._staged: dict[Path, Path] = {}  # each target's new content, in a scratch file beside it
        self._new_folders: list[Path] = []

    def read(self, path: PathLike) -> None:
        identity = _identity(path)
        where, kind = self._claims.get(identity, ("", None))
        if kind and not kind.is_state and isinstance(identity, tuple):
            raise InputError(f"{where}: would overwrite the input {path}. Choose another name.")
        self._inputs[identity] = path

    def claim(self, path: PathLike, kind: FileKind, option: str = "") -> None:
        """Refuse now what writing would refuse after the work."""
        with _writing(path):
            self._check(path, kind, option)
            (scratch := _scratch_beside(_resolved(path))).touch()
            scratch.unlink()
        self._reserve(path, kind, option)

    def claim_folder(self, folder: PathLike, kind: FileKind, names: str, option: str) -> None:
        """The same for a folder, which need not exist yet, of files whose names match the glob `names`."""
        with _writing(folder):
            target = _resolved(folder)
            nearest = next(path for path in (target, *target.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(
                    f"{folder}: cannot be made a folder, as {nearest} is a file. Choose another."
                )
            (scratch := _scratch_beside(nearest / "any")).touch()
            scratch.unlink()
            for path in sorted(Path(folder).glob(names)):
                self.claim(path, kind, option)
        self._reserve(folder, kind, option)

    def stage(self, path: PathLike, content: bytes, kind: FileKind, make_folder: bool) -> None:
        with _writing(path):
            self._check(path, kind)
            target = _resolved(path)
            if target in self._staged or self._claims.get(_identity(path), ("", kind))[1] != kind:
                raise InputError(f"{path}: would hold two outputs. Give each a name of its own.")
            for folder in reversed(target.parents if make_folder else ()):
                if not folder.exists():
                    folder.mkdir()
                    self._new_folders.append(folder)
            scratch = self._staged[target] = _scratch_beside(target)
            scratch.touch()
            if target.exists():
                old = target.stat()
                with suppress(OSError, AttributeError):
                    os.chown(scratch, old.st_uid, old.st_gid)
                # A private file is never readable to others, even while it is being written.
                scratch.chmod(stat.S_IMODE(old.st_mode) | stat.S_IWUSR)
            scratch.write_bytes(content)
            if target.exists():
                scratch.chmod(stat.S_IMODE(target.stat().st_mode))

    def commit(self) -> None:
        """Put each staged file in its place. If one fails, those before it are put back."""
        with ExitStack() as tidy, ExitStack() as undo:
            for target, scratch in self._staged.items():
                with _writing(target):
                    old = _set_aside(target) if target.exists() else None
                    if old:
                        tidy.callback(old.unlink, missing_ok=True)
                        undo.callback(old.replace, target)
                    else:
                        undo.callback(target.unlink, missing_ok=True)
                    scratch.replace(target)
            undo.pop_all()
        self._staged, self._new_folders = {}, []

    def discard(self) -> None:
        for scratch in self._staged.values():
            with suppress(OSError):
                scratch.unlink()
        for folder in reversed(self._new_folders):
            with suppress(OSError):
                folder.rmdir()
        self._staged, self._new_folders = {}, []

    def _check(self, path: PathLike, kind: FileKind, option: str = "") -> None:
        target, where = _resolved(path), option or path
        if not target.exists():
            return
        if not target.is_file():
            raise InputError(f"{path}: is not a regular file. Give the name of a file to write.")
        if (source := self._inputs.get(_identity(path))) and not kind.is_state:
            raise InputError(f"{where}: would overwrite the input {source}. Choose another name.")
        if not kind.recognises(target):
            raise InputError(
                f"{where}: would overwrite {path}, which is not {kind.name}. "
                "Choose another name, or delete that file first."
            )
        with suppress(OSError):
            if os.path.samestat(target.stat(), os.fstat(1)):
                raise InputError(f"{where}: standard output goes to {path} too. Choose another name.")

    def _reserve(self, path: PathLike, kind: FileKind, option: str) -> None:
        other, other_kind = self._claims.setdefault(_identity(path), (option or str(path), kind))
        if other_kind != kind or option not in ("", other):
            raise InputError(f"{option or path}: {other} writes {path} too. Give each a name of its own.")


_open_batch: ContextVar[StagedOutputs | None] = ContextVar("batch", default=None)


@contextmanager
def batch(*, apart: bool = False) -> Iterator[StagedOutputs]:
    """Outputs written inside appear together at its end, unless it raises.

    Inside another batch it is a part of that one, unless it is `apart`, as a checkpoint must be.
    """
    if not apart and (outer := _open_batch.get()):
        yield outer
        return
    token = _open_batch.set(files := StagedOutputs())
    try:
        yield files
        files.commit()
    finally:
        _open_batch.reset(token)
        files.discard()


def note_input(path: PathLike) -> None:
    """The readers of `base.files` call this, and so must any code that opens a user's file by itself."""
    invocation().note_file(path)
    if files := _open_batch.get():
        files.read(path)


def write_output(path: PathLike, content: str | bytes, kind: FileKind, *, make_folder: bool = False) -> None:
    with batch() as files:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        files.stage(path, data, kind, make_folder)


def _resolved(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: PathLike) -> _Identity:
    try:
        found = Path(path).stat()
    except OSError:
        return _resolved(path)
    return found.st_dev, found.st_ino


def _scratch_beside(target: Path) -> Path:
    return target.parent / f".lightloom-{os.urandom(8).hex()}.tmp"


def _set_aside(target: Path) -> Path:
    """A second name for the old file, so that its first is never missing. Without links, it moves."""
    old = _scratch_beside(target)
    try:
        old.hardlink_to(target)
    except OSError:
        target.replace(old)
    return old


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from None
