"""NumPy's .npy and .npz files, read without unpickling and within a limit."""

import io
import math
import tokenize
import zipfile
import zlib

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.units import format_size


def read_array(path: PathLike, limit_bytes: int) -> Floats:
    return parse_array(read_bytes(path, limit_bytes), str(path))


def parse_array(data: bytes, where: str) -> Floats:
    """The numbers of a .npy file. Pickled objects are refused, and so is a shape larger than the file."""
    stream = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, by_column, kind = read_header(stream)
        if kind.kind not in "biuf":
            raise ValueError
        flat = np.frombuffer(data, kind, math.prod(shape), stream.tell())
        return flat.reshape(shape, order="F" if by_column else "C").astype(np.float64, order="C")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{where}: is not a whole .npy file of numbers. Write it with numpy.save.") from None


def read_archive(path: PathLike, limit_bytes: int, repair: str) -> dict[str, bytes]:
    """The members of a .npz file by name. The limit also holds once they are unpacked."""
    content = io.BytesIO(read_bytes(path, limit_bytes))
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) <= limit_bytes:
                # Reading by the declared size bounds what a member that lies about it can unpack to.
                return {m.filename: archive.open(m).read(m.file_size) for m in archive.infolist()}
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: is not a whole .npz file. {repair}") from None
    raise InputError(f"{path}: unpacks to over {format_size(limit_bytes)}. Give a smaller file.")
