"""The model's frozen records as bytes, for the cache. An object that is shared is kept once.

The stream is a pickle that names no global. It can only build arrays and the records of `lightloom.model`.
"""

import io
import pickle
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any, NoReturn

import numpy as np


def pack_records(value: object) -> bytes:
    """Functions are left out, and come back as None."""
    _Packer(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def unpack_records(packed: bytes) -> Any:
    """Raises `pickle.UnpicklingError` for anything but plain values, arrays and the model's records."""
    return _Unpacker(io.BytesIO(packed)).load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._described: dict[int, tuple[object, tuple[Any, ...]]] = {}

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if type(value) in (int, float, str, bytes, bool, tuple, list, dict, type(None)):
            return None
        if id(value) not in self._described:
            self._described[id(value)] = value, _describe(value)  # Holding the value keeps its id unique.
        return self._described[id(value)][1]


def _describe(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if isinstance(value, np.ndarray):
        return "array", value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic) or callable(value):
        return "plain", None if callable(value) else value.item()
    if isinstance(value, Enum):
        return "record", kind.__module__, kind.__name__, {"value": value.value}
    return "record", kind.__module__, kind.__name__, {f.name: getattr(value, f.name) for f in fields(value)}


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._built: dict[int, tuple[object, Any]] = {}

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is refused")

    def persistent_load(self, description: tuple[Any, ...]) -> Any:
        if id(description) not in self._built:
            self._built[id(description)] = description, _build(description)
        return self._built[id(description)][1]


def _build(description: tuple[Any, ...]) -> Any:
    match description:
        case "plain", value:
            return value
        case "array", dtype, shape, data:
            return np.frombuffer(data, dtype).reshape(shape).copy()
        case "record", module, name, values if module.startswith("lightloom.model."):
            kind: Any = getattr(import_module(module), name)
            if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Enum)):
                return kind(**values)
    raise pickle.UnpicklingError(f"{description[:3]} is refused")
