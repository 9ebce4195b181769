"""The errors that NVIDIA's driver writes to the kernel's log, each known by its number, the Xid."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SIGN = "NVRM:"
_ERROR = re.compile(r"NVRM: (?:Xid \((?:PCI:)?[\w:.]+\): (\d{1,4})|fallen off the bus)")
_HOST = re.compile(r"(?<![\w.:+-])([A-Za-z][\w.-]*) kernel:")
_OFF_THE_BUS = 79  # Some drivers report this one with no number.
# Of the others, most are a program's own faults or follow from one of these.
HARDWARE = {
    48: "an uncorrectable memory error",
    64: "a failure to retire bad memory",
    74: "an NVLink error",
    _OFF_THE_BUS: "a GPU that fell off the bus",
    94: "an uncorrectable memory error",
    95: "an uncorrectable memory error",
    119: "a GPU whose firmware stopped answering",
    120: "an error in a GPU's firmware",
    140: "an uncorrectable memory error",
}


class GpuError(NamedTuple):
    host: str
    xid: int


def gpu_errors(text: str, host: str) -> Iterator[GpuError]:
    """`host` is for lines that name none, as those of `dmesg` do not."""
    text = text.replace("\xa0", " ")
    for match in _ERROR.finditer(text):
        named = _HOST.search(text, text.rfind("\n", 0, match.start()) + 1, match.start())
        yield GpuError(named[1] if named else host, int(match[1] or _OFF_THE_BUS))
