"""The nodes of Chakra execution traces: length-prefixed protobuf, a header and then one message a node."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.progress import progress

LIMIT_BYTES = 512 * 2**20  # of one file

_KINDS = dict(enumerate(["invalid", "metadata", "load", "store", "compute", "send", "receive", "collective"]))
_COLLECTIVES = {
    0: "all-reduce",
    1: "reduce",
    2: "all-gather",
    3: "gather",
    4: "scatter",
    5: "broadcast",
    6: "all-to-all",
    7: "reduce-scatter",
    8: "reduce-scatter",
    9: "barrier",
}
# An attribute has a field for one value of each type and, numbered next, one for a list of them.
_VALUE_TYPES = (
    "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes"
)
_RANK_FILE = re.compile(r"(.*?)[._-]?([0-9]{1,9})\.et", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceNode:
    id: int
    name: str
    kind: str  # a value of _KINDS, or "other"
    control_deps: tuple[int, ...]
    data_deps: tuple[int, ...]
    start_s: float
    duration_s: float
    attributes: Mapping[str, Any]
    inputs: str

    @property
    def collective(self) -> str | None:
        code = self.attributes.get("comm_type", 0)  # Protobuf omits a 0.
        return _COLLECTIVES.get(code) if isinstance(code, int) else None


def trace_files(path: PathLike) -> dict[int, Path]:
    """Each rank's file, from a folder, from the prefix of `prefix.RANK.et`, or from one of those files."""
    given = Path(path)
    named = _RANK_FILE.fullmatch(given.name)
    try:
        is_file, is_folder = given.is_file(), given.is_dir()
        if is_file and not named:
            return {0: given}
        files = sorted((given if is_folder else given.parent).iterdir())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    traces: dict[str, dict[int, Path]] = {}
    for file in files:
        if (match := _RANK_FILE.fullmatch(file.name)) and not file.name.startswith("._"):
            traces.setdefault(match[1], {})[int(match[2])] = file
    if is_folder and len(traces) > 1:
        raise InputError(f"{path}: holds several traces. Name one by its prefix, like {given / min(traces)}.")
    prefix = min(traces, default="") if is_folder else named[1] if named and is_file else given.name
    found = traces.get(prefix.rstrip("._-"))
    if not found:
        raise InputError(f"{path}: no Chakra files are there. Give a folder or the prefix of NAME.RANK.et.")
    return dict(sorted(found.items()))


def read_trace(path: PathLike) -> list[TraceNode]:
    """The nodes of one rank's file, in the file's order."""
    header, node = _message_types()
    messages = _messages(read_bytes(path, LIMIT_BYTES))
    try:
        header.FromString(next(messages))
        return [_node(node.FromString(message)) for message in progress(messages, "Reading the trace")]
    except (DecodeError, StopIteration):
        raise InputError(
            f"{path}: is cut short, or is not a Chakra trace. Give an uncompressed .et file in protobuf."
        ) from None


def _messages(data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        length = 0
        for place, byte in enumerate(data[at : at + 5]):
            length |= (byte & 0x7F) << (7 * place)
            at += 1
            if byte < 0x80:
                break
        if at + length > len(data):
            raise DecodeError
        yield data[at : at + length]
        at += length


def _node(message: Any) -> TraceNode:
    attributes = {}
    for attribute in message.attributes:
        if field := attribute.WhichOneof("value"):
            value = getattr(attribute, field)
            attributes[attribute.name] = list(value.values) if field.endswith("s_list") else value
    return TraceNode(
        id=message.id,
        name=message.name,
        kind=_KINDS.get(message.kind, "other"),
        control_deps=tuple(message.control_deps),
        data_deps=tuple(message.data_deps),
        start_s=message.start_us / 1e6,
        duration_s=message.duration_us / 1e6,
        attributes=attributes,
        inputs=message.inputs.values,
    )


@cache
def _message_types() -> tuple[Any, Any]:
    """The header's and the node's classes, declared here because the schema's own package is heavy."""
    file = descriptor_pb2.FileDescriptorProto(name="chakra", syntax="proto3")
    described = descriptor_pb2.FieldDescriptorProto

    def declare(name: str, fields: Mapping[int, str]) -> descriptor_pb2.DescriptorProto:
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = described.LABEL_REPEATED if kind.endswith("[]") else described.LABEL_OPTIONAL
            kind = kind.removesuffix("[]")
            if kind.islower():
                field.type = described.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = described.TYPE_MESSAGE, f".{kind}"
        return message

    values: dict[int, str] = {}
    for index, kind in enumerate(_VALUE_TYPES.split()):
        declare(f"ListOf{kind}", {1: f"{kind}[] values"})
        values |= {3 + 2 * index: f"{kind} one_{kind}", 4 + 2 * index: f"ListOf{kind} {kind}s_list"}
    attribute = declare("Attribute", {1: "string name", **values})
    attribute.oneof_decl.add(name="value")
    for field in attribute.field[1:]:
        field.oneof_index = 0
    declare("Header", {1: "string version", 2: "Attribute[] attributes"})
    declare("Inputs", {1: "string values"})
    declare(
        "Node",
        {
            1: "uint64 id",
            2: "string name",
            3: "int32 kind",
            4: "uint64[] control_deps",
            5: "uint64[] data_deps",
            6: "uint64 start_us",
            7: "uint64 duration_us",
            8: "Inputs inputs",
            10: "Attribute[] attributes",
        },
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    find = pool.FindMessageTypeByName
    return message_factory.GetMessageClass(find("Header")), message_factory.GetMessageClass(find("Node"))
