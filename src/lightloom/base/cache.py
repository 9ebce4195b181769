"""The folder of compiled kernels, slow plans and a sweep's points. A damaged entry counts as absent."""

import os
import zlib
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

_CHECKSUM_BYTES = 4


def cache_folder() -> Path:
    """It is safe to delete."""
    return Path(os.environ.get("LIGHTLOOM_CACHE") or user_cache_path("lightloom"))


@cache
def package_hash() -> str:
    """Changes with any code or data of Lightloom, so that no cached result outlives what computed it."""
    files = sorted(path for path in Path(__file__).parents[1].rglob("*.*") if path.suffix != ".pyc")
    return sha256(b"".join(path.read_bytes() for path in files if path.is_file())).hexdigest()


def read_entry(path: Path) -> bytes | None:
    """What was kept there, or None if it is absent or damaged."""
    with suppress(OSError):
        data = path.read_bytes()
        content = data[:-_CHECKSUM_BYTES]
        if content and data[-_CHECKSUM_BYTES:] == _checksum(content):
            return content
    return None


def write_entry(path: Path, content: bytes) -> bool:
    """Keep `content`, followed by its checksum. False if the cache cannot be written."""
    scratch = path.with_name(f"{uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content + _checksum(content))
        scratch.replace(path)
    except OSError:
        with suppress(OSError):
            scratch.unlink()
        return False
    return True


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
