"""`ethtool`, with `-m`, `-S` or no option, and counters from sysfs and `rdma statistic`."""

import re

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.fields import blocks, bytes_per_s, fields, note_counter, note_fields
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.port_names import rdma_port
from lightloom.model.fleet.port import State

_MODULE = re.compile(r"^\s*Identifier\s*: 0x", re.MULTILINE | re.IGNORECASE)
_MONITOR = re.compile(r"^\s*(?:Module temperature|Laser [\w ]*bias current).*:", re.MULTILINE | re.IGNORECASE)
_COUNTER = re.compile(
    r"^[ \t]*(?:\S*/(\w+)/ports/(\d+)/\w+/)?([a-z]\w*_[\w.]+): *(\d+) *$", re.MULTILINE | re.IGNORECASE
)
_RDMA_LINK = re.compile(r"^link (\w+)/(\d+) (.*)", re.MULTILINE)
_SETTINGS = re.compile(r"^Settings for (\S+):", re.MULTILINE)


def read_module(text: str, origin: Origin, capture: Capture) -> None:
    modules = [block for _, block in blocks(_MODULE, text)]
    if not modules and _MONITOR.search(text) and "Physical interface" not in text:
        modules = [text]
    for place, block in enumerate(modules, 1):
        port = origin.module if len(modules) == 1 else f"{origin.module}#{place}"
        note_fields(capture, port, origin.time_s, fields(block))


def read_settings(text: str, origin: Origin, capture: Capture) -> None:
    for match, block in blocks(_SETTINGS, text):
        said = dict(fields(block))
        state = {"yes": State.UP, "no": State.DOWN}.get(said.get("Link detected", "").partition(" ")[0])
        speed = bytes_per_s(said.get("Speed", ""))
        capture.describe(origin.of(match[1]), origin.time_s, state=state, bytes_per_s=speed)


def read_counters(text: str, origin: Origin, capture: Capture) -> None:
    found = _COUNTER.findall(text)
    for device, port, pairs in _RDMA_LINK.findall(text):
        found += [(device, port, name, value) for name, value in re.findall(r"(\w+) (\d+)\b", pairs)]
    for device, port, name, value in found:
        module = origin.of(rdma_port(device, port)) if device else origin.module
        note_counter(capture, module, origin.time_s, name, value)
