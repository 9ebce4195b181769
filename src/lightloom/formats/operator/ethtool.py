"""`ethtool -m` for SFP, QSFP and CMIS, and counters from `ethtool -S`, sysfs and `rdma statistic`."""

import re

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.fields import fields, note_identity
from lightloom.formats.operator.names import meaning, quantity, record, words
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import Flag
from lightloom.model.fleet.telemetry import COUNTERS

_MODULE = re.compile(r"^\s*Identifier\s*: 0x", re.MULTILINE | re.IGNORECASE)
_MONITOR = re.compile(r"^\s*(?:Module temperature|Laser [\w ]*bias current)", re.MULTILINE | re.IGNORECASE)
_COUNTER = re.compile(
    r"^ *(?:\S*/(\w+)/ports/(\d+)/\w+/)?([a-z]\w*_\w+): *(\d+) *$", re.MULTILINE | re.IGNORECASE
)
_RDMA_LINK = re.compile(r"^link (\w+)/(\d+) (.*)", re.MULTILINE)
_LANE_FLAGS = ("tx fault", "rx loss of lock", "tx loss of lock", "tx adaptive eq fault")


def read_module(text: str, origin: Origin, capture: Capture) -> None:
    starts = [match.start() for match in _MODULE.finditer(text)] or ([0] if _MONITOR.search(text) else [])
    for place, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=False)):
        module = origin.module if len(starts) == 1 else f"{origin.module}#{place + 1}"
        _read_fields(text[start:end], module, origin.time_s, capture)


def _read_fields(text: str, module: str, time_s: float, capture: Capture) -> None:
    flags = []
    for name, value in fields(text):
        note_identity(capture, module, time_s, name, value)
        what = meaning(name)
        if name.lower() in _LANE_FLAGS:  # None, or [ Yes, No, No, No ]
            states = enumerate(re.findall("yes|no", value.lower()), 1)
            flags += [Flag(str(lane), name.lower()) for lane, state in states if state == "yes"]
        elif what and value.lower() == "on":
            flags.append(Flag(what.lane, words(name.partition("(")[0])))
        elif what:  # of "1.5975 mW / 2.03 dBm", the milliwatts have more digits
            record(capture, module, time_s, what, *quantity(value))
    capture.describe(module, time_s, flags=tuple(flags))


def read_counters(text: str, origin: Origin, capture: Capture) -> None:
    found = _COUNTER.findall(text)
    for device, port, pairs in _RDMA_LINK.findall(text):
        found += [(device, port, name, value) for name, value in re.findall(r"(\w+) (\d+)\b", pairs)]
    for device, port, name, value in found:
        what = meaning(name)
        if what and what.channel in COUNTERS:
            module = origin.of(rdma_port(device, port)) if device else origin.module
            record(capture, module, origin.time_s, what, float(value), of=name)


def rdma_port(device: str, port: str) -> str:
    """Port 1 goes by the device's name, as it does for mlxlink."""
    return device if port == "1" else f"{device}/{port}"
