"""A file or folder of dumps as a source: each file is read again when it changes."""

import time
from contextlib import suppress
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.devices.watch.watcher import SourceState
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.files import list_files, read_file, without_path

SILENT_AFTER_S = 3 * 3600.0  # three missed hourly dumps
_SETTLE_S = 0.2


class FileSource:
    def __init__(self, path: Path, root: Path, silent_after_s: float | None = None) -> None:
        """`root` is the folder below which paths name hosts and ports."""
        list_files([path])
        self.state = SourceState(str(path), silent_after_s or SILENT_AFTER_S)
        self._path, self._root = path, root
        self._versions: dict[Path, tuple[int, int]] = {}
        self._skipped: dict[Path, str] = {}
        self._retried: set[Path] = set()

    def poll(self) -> list[Capture]:
        versions = {path: version for path in list_files([self._path]) if (version := _version(path))}
        changed = [path for path, version in versions.items() if version != self._versions.get(path)]
        if any(abs(time.time() - versions[path][0] / 1e9) < _SETTLE_S for path in changed):
            time.sleep(_SETTLE_S)  # a file that is still being written may end in half a number
        captures = [capture for path in changed if (capture := self._read(path, versions[path])) is not None]
        self._versions = versions
        self._skipped = {path: why for path, why in self._skipped.items() if path in versions}
        self.state.skipped = tuple((str(path), why) for path, why in self._skipped.items())
        return captures

    def _read(self, path: Path, version: tuple[int, int]) -> Capture | None:
        try:
            capture, _ = read_file(path, self._root)
            if not capture.dated:
                raise InputError("counts time from an origin of its own. Give dates.")
        except InputError as error:
            self._skipped[path] = without_path(error, path)
            return None
        self._skipped.pop(path, None)
        if capture.skipped:
            self._skipped[path] = f"was read, but without {'; '.join(capture.skipped):.300}."
        if _version(path) != version and path not in self._retried:  # the next poll may find it whole
            self._retried.add(path)
            return None
        self._retried.discard(path)
        self.state.heard_at_s = max(self.state.heard_at_s, min(version[0] / 1e9, time.time()))
        return capture


def _version(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
