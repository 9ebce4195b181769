"""Which device and port a dump is from, and when. Most tools print none of the three."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from lightloom.formats.tables.cells import CellError, parse_times
from lightloom.model.fleet.port import port_id

_PORT = (
    r"(?:ethernet|eth|swp|ib|rdma|rail|port|osfp|qsfp)\d+(?:[sp/]\d+)*|(?:en|ib)[ops]\d+(?:[a-z]{1,2}\d+)*"
    r"|mlx\d_(?:bond_)?\d+|mt\d+_pciconf\d+(?:\.\d)?|(?:[0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.\d"
)
# In a file's name, qsfp28 is a kind of module and not a port.
_PORT_IN_NAME = re.compile(rf"(?<![a-z0-9])(?![oq]sfp)({_PORT})(?![a-z0-9])", re.IGNORECASE)
_STAMP = re.compile(
    r"(?<!\d)(?:(20\d\d)([-_./]?)(\d\d)\2(\d\d)(?:[-_T /]?(\d\d)(?:[-_:.h/]?(\d\d)(?:[-_:.]?(\d\d))?)?)?"
    r"(Z|\+\d\d:?\d\d)?|([12]\d{9}))(?=[-_./ ]|$)"
)
_TOOL_WORDS = re.compile(
    r"(?:^|[-_. ])(?:ethtool|mlxlink|sonic|syslog|dmesg|kern|journal"
    r"|prometheus|metrics|lldp\w*|show|dom|eeprom"
    r"|modules?|interfaces?|counters|stats|fec|histogram|pfc|pfcwd|ecn|dumps?|logs?|out(?:put)?"
    r"|transceivers?|optics|status|config_db|[ms])(?=[-_. ]|$)",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"(?:\.(?:txt|log|out|json|prom|csv|tsv|dump|gz))+$", re.IGNORECASE)
_BREAK = re.compile(
    r"^(?:(?:\[?[\w.-]+@(?P<host>[\w.-]+)(?:[: ][^\n$#>]*)?[$#>] *"  # admin@leaf1:~$
    r"|(?:RP/[\w/]+:)?(?P<switch>[A-Za-z][\w.-]*)(?:\(\S+\))?[#>] ?(?=sho?w? |$)"  # leaf1#
    r"|(?:[$#+] +|-{4,} |`)(?=(?:sudo )?(?:show|nv|ethtool|mlxlink|portstat|pfcstat|sfp(?:show|util)|lldp\w+"
    r"|rdma|perfquery|ibqueryerrors|date|for)\b))(?P<command>.*)"
    rf"|[ =#*-]*(?:interface |device )?(?P<port>{_PORT})(?!:\s*\n[ \t]+(?:CMIS|Tx fault))[ :=#*-]*"
    r"|[ =#*-]*(?:date:? |time:? )?(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]* ?(?:Z|UTC|[-+]\d\d:?\d\d)?"
    r"|[a-z]{3} [a-z]{3} +\d+ [\d:]{8} (?:[AP]M )?(?:UTC|GMT) \d{4})[ =#*-]*)$",
    re.IGNORECASE | re.MULTILINE,
)
_PORT_IN_COMMAND = re.compile(
    r"ethtool +(?:-\S+ +)+(\w[\w.-]*)|mlxlink\b.*? (?:-d|--device) +(?:/dev/mst/)?(\w[\w:.]*)"
    r"|\b(Ethernet\d+|sw(?:[A-Z]?\d+)?p\d+(?:s\d+)?)\b|controllers? optics (\d[\d/]+)"
)
_NAMED_BY_NXOS = re.compile(r"\s+transceiver is ")
_SWITCH_PORT = re.compile(r"mlxlink\b.*? (?:-p|--port) +([\d/]+)")


@dataclass(frozen=True)
class Origin:
    host: str
    port: str
    time_s: float
    label: str = ""  # the file's path without its date, for when nothing names the port

    def of(self, port: str) -> str:
        return port_id(self.host, port)

    @property
    def module(self) -> str:
        """For output that is about one port and does not name it."""
        return self.of(self.port) if self.port else self.label or "module"


class DumpSection(NamedTuple):
    origin: Origin
    text: str
    line: int
    command: str  # It is empty where the dump has no prompts.


def origin_of(path: PurePath, root: PurePath, modified_s: float) -> Origin:
    """From a path below `root` such as `2026-03-01/node7/eth0.txt` or `leaf1_fec_20260301T1200.txt`."""
    name = _SUFFIX.sub("", path.relative_to(root).as_posix())
    stamps = [time_s for match in _STAMP.finditer(f"{root.name}/{name}") if (time_s := _stamped_s(match))]
    name = _STAMP.sub(lambda match: "" if _stamped_s(match) else match[0], name)
    ports = _PORT_IN_NAME.findall(name)
    host, label = _tidy(_PORT_IN_NAME.sub("", name), _TOOL_WORDS), _tidy(name)
    return Origin(host, ports[-1] if ports else "", stamps[-1] if stamps else modified_s, label)


def sections(text: str, origin: Origin) -> Iterator[DumpSection]:
    """Split a transcript at its prompts, and at lines that hold only a port's name or the time."""
    start, line, command, own_port, own_name = 0, 1, "", origin.port, origin.label.rpartition("/")[2]
    for match in _BREAK.finditer(text):
        if match["port"] and _NAMED_BY_NXOS.match(text, match.end()):
            continue
        yield DumpSection(origin, text[start : match.start()], line, command)
        start, line = match.end(), line + text.count("\n", start, match.end())
        if match["command"] is not None:
            command = match["command"].strip("-` ")
            origin = replace(origin, port=_commanded_port(command) or own_port)
            host = match["host"] or match["switch"]
            if host not in (None, "sonic", "localhost", "switch"):  # Those are every new device's names.
                origin = replace(origin, host=host, label=port_id(host, own_name))
        elif match["port"]:
            origin = replace(origin, port=match["port"])
        else:
            with suppress(CellError):
                origin = replace(origin, time_s=float(parse_times([match["time"]])[0]))
    yield DumpSection(origin, text[start:], line, command)


def _commanded_port(command: str) -> str:
    named, numbered = _PORT_IN_COMMAND.search(command), _SWITCH_PORT.search(command)
    port = next(filter(None, named.groups())) if named else ""
    return f"{port}/{numbered[1]}" if numbered else port


def _tidy(name: str, unwanted: re.Pattern[str] | None = None) -> str:
    parts = (unwanted.sub("", part.strip("-_. ")) if unwanted else part for part in name.split("/"))
    return "/".join(filter(None, (part.strip("-_. ") for part in parts)))


def _stamped_s(match: re.Match[str]) -> float | None:
    year, _, month, day, hour, minute, second, zone, unix = match.groups("")
    if unix:
        return float(unix)
    try:
        moment = datetime.fromisoformat(f"{year}-{month}-{day}T{hour:0>2}:{minute:0>2}:{second:0>2}{zone}")
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
