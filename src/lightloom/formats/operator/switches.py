"""SONiC switches as their config_db.json files describe them, and the way that RoCE takes through a port."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json
from lightloom.spec.roce import PRIORITY_LIST, ROCE_DSCP
from lightloom.spec.values import length, number

LIMIT_BYTES, MAX_FILES = 16 * 2**20, 4096
SHARED_HEADROOM = "DEFAULT_LOSSLESS_BUFFER_PARAMETER"
_MAPS = {  # the table to which each field of PORT_QOS_MAP refers
    "dscp_to_tc_map": "DSCP_TO_TC_MAP",
    "tc_to_queue_map": "TC_TO_QUEUE_MAP",
    "tc_to_pg_map": "TC_TO_PRIORITY_GROUP_MAP",
    "pfc_to_queue_map": "MAP_PFC_PRIORITY_TO_QUEUE",
    "pfc_to_pg_map": "PFC_PRIORITY_TO_PRIORITY_GROUP_MAP",
}
_TABLES = (
    *("PORT", "PORT_QOS_MAP", "PFC_WD", "QUEUE", "SCHEDULER", "WRED_PROFILE", *_MAPS.values()),
    *("BUFFER_PG", "BUFFER_PROFILE", "BUFFER_POOL", SHARED_HEADROOM, "CABLE_LENGTH"),
    *("DEVICE_METADATA", "DEVICE_NEIGHBOR", "BGP_NEIGHBOR"),
    *("FLEX_COUNTER_TABLE", "PORTCHANNEL", "PORTCHANNEL_MEMBER"),
)
_SERVICE_MBPS = 25_000
_NUMBER, _LENGTH = number(0, 2**40), length(0, 1e6)


@dataclass(frozen=True)
class Entry:
    """A row of a table. One that the file lacks has no fields, and is false."""

    where: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.fields)

    def word(self, name: str, default: str = "") -> str:
        return str(self.fields.get(name, default)).strip().lower()

    def number(self, name: str, default: float = 0.0) -> float:
        value = self.fields.get(name, default)
        plain = isinstance(value, str) and value.isdecimal() and len(value) < 12  # spares a fabric's parsing
        return float(value) if plain else _NUMBER(value, f"{self.where}: {name}")

    def priorities(self, name: str) -> frozenset[int]:
        return frozenset(PRIORITY_LIST(self.fields.get(name, ""), f"{self.where}: {name}"))

    def reference(self, name: str) -> str:
        """Older releases write one as [TABLE|name]."""
        return str(self.fields.get(name, "")).strip("[] ").split("|")[-1]


class SwitchConfig:
    def __init__(self, path: Path, content: Mapping[str, Any], namespace: str = "") -> None:
        self.path = path
        self.tables = {name: _table(content.get(name, {}), name, str(path)) for name in _TABLES}
        self.unread = sorted(content.keys() - _TABLES)
        self.metadata = self.entry("DEVICE_METADATA", "localhost")
        self.hostname = str(self.metadata.fields.get("hostname", "")).strip()
        self.name = "/".join(filter(None, [self.hostname or str(path), namespace]))
        self._by_port = {name: self._split(name) for name in ("PORT_QOS_MAP", "PFC_WD", "QUEUE", "BUFFER_PG")}
        named = self.tables["PORT"] or self._by_port["PORT_QOS_MAP"]
        names = named or dict.fromkeys(port for table in self._by_port.values() for port in table)
        self.ports = {name: SwitchPort(self, name) for name in names}

    def entry(self, table: str, key: str) -> Entry:
        return self.tables[table].get(key, Entry())

    def of_port(self, table: str, port: str, index: int = 0) -> Entry:
        """The entry of a port, or of one of its queues or priority groups."""
        return self._by_port[table].get(port, {}).get(index, Entry())

    def has_ports_in(self, table: str) -> bool:
        return bool(self._by_port[table])

    @cached_property
    def overall(self) -> dict[str, Entry]:
        """The entry called `global` in each table that may have one."""
        return {
            name: next((row for key, row in self.tables[name].items() if key.lower() == "global"), Entry())
            for name in ("PORT_QOS_MAP", "PFC_WD")
        }

    @cached_property
    def bundles(self) -> dict[str, str]:
        """The port channel of each port that is in one."""
        keys = (key.partition("|") for key in self.tables["PORTCHANNEL_MEMBER"])
        return {port: bundle for bundle, _, port in keys}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The ports that carry no RoCE, each with the reason. A file that has none up is taken whole."""
        any_up = any(port.is_up for port in self.ports.values())
        speeds = [port.mbps for port in self.ports.values() if port.pfc and port.mbps]
        usual_mbps = min(speeds) if speeds else max((port.mbps for port in self.ports.values()), default=0)

        def reason(port: SwitchPort) -> str:
            if any_up and not port.is_up:
                return "not up"
            if port.pfc:
                return ""
            if port.entry.word("role", "ext") != "ext":
                return "internal"
            slow = 0 < port.mbps <= _SERVICE_MBPS and port.mbps < usual_mbps
            return "service ports, being slow and without PFC" if slow else ""

        return {name: why for name, port in self.ports.items() if (why := reason(port))}

    @cached_property
    def roce_ports(self) -> list["SwitchPort"]:
        return [port for name, port in self.ports.items() if name not in self.left_out]

    def _split(self, table: str) -> dict[str, dict[int, Entry]]:
        """Keys are like Ethernet0, Ethernet0,Ethernet4|3-4 or, in a chassis, card|asic|Ethernet0|3."""
        found: dict[str, dict[int, Entry]] = defaultdict(dict)
        for key, entry in self.tables[table].items():
            *card, ports, span = key.split("|") if "|" in key else (key, "0")
            first, _, last = span.partition("-")
            if not all(end.isdecimal() and len(end) < 3 for end in (first, last or first)):
                raise InputError(f"{entry.where}: is not a port and its queues. Write it like Ethernet0|3-4.")
            if ports.lower() == "global" or (card and self.hostname.lower() not in ("", card[0].lower())):
                continue
            for port in map(str.strip, ports.split(",")):
                for index in range(int(first), int(last or first) + 1):
                    earlier = found[port].get(index, Entry())
                    found[port][index] = Entry(entry.where, {**earlier.fields, **entry.fields})
        return dict(found)


class RocePath(NamedTuple):
    """Each step is None where the file does not say."""

    traffic_class: int | None
    queue: int | None
    group: int | None  # the priority group, which is the buffer that it enters by


class SwitchPort:
    def __init__(self, switch: SwitchConfig, name: str) -> None:
        self.switch, self.name = switch, name
        self.entry, self.qos = switch.entry("PORT", name), switch.of_port("PORT_QOS_MAP", name)
        self.watchdog = switch.of_port("PFC_WD", name)
        self.mbps, self.is_up = self.entry.number("speed"), self.entry.word("admin_status") == "up"
        self.pfc = self.qos.priorities("pfc_enable")

    @cached_property
    def cable_m(self) -> float | None:
        rows = [row for row in self.switch.tables["CABLE_LENGTH"].values() if row.word(self.name.lower())]
        return max(
            (_LENGTH(r.word(self.name.lower()), f"{r.where}: {self.name}") for r in rows), default=None
        )

    def map_name(self, kind: str) -> str:
        return self.qos.reference(kind) or self.switch.overall["PORT_QOS_MAP"].reference(kind)

    def lacks_map(self, kind: str) -> bool:
        """The file has maps of this kind, and gives the port none of them."""
        table = self.switch.tables[_MAPS[kind]]
        return bool(table) and self.switch.has_ports_in("PORT_QOS_MAP") and self.map_name(kind) not in table

    def mapped(self, kind: str, value: int | None) -> int | None:
        """What a map leaves out goes to 0."""
        entry = self.switch.tables[_MAPS[kind]].get(self.map_name(kind))
        return None if entry is None or value is None else int(entry.number(str(value)))

    def path(self, dscp: int) -> RocePath:
        own = self.mapped("dscp_to_tc_map", dscp)
        return RocePath(own, self.mapped("tc_to_queue_map", own), self.mapped("tc_to_pg_map", own))

    def paused(self, kind: str) -> frozenset[int]:
        """The queues or groups on which PFC acts. With no map, each priority has the one of its number."""
        return frozenset(p if (own := self.mapped(kind, p)) is None else own for p in self.pfc)

    def is_lossless(self, dscp: int) -> bool | None:
        _, queue, group = self.path(dscp)
        steps = [(queue, "pfc_to_queue_map"), (group, "pfc_to_pg_map")]
        if any(step is not None and step not in self.paused(kind) for step, kind in steps):
            return False
        return None if queue is None or group is None else True

    def watched(self) -> frozenset[int]:
        """The priorities that a watchdog would cover. Releases with no pfcwd_sw_enable cover all with PFC."""
        return self.qos.priorities("pfcwd_sw_enable") if "pfcwd_sw_enable" in self.qos.fields else self.pfc


class Switches(NamedTuple):
    found: list[SwitchConfig]
    skipped: list[Path]  # files in a folder that are no configuration


def read_switches(paths: Iterable[PathLike]) -> Switches:
    """From files, and from the *.json files in and below folders."""
    found: list[SwitchConfig] = []
    skipped: list[Path] = []
    for given in map(Path, paths):
        files = _files_in(given) if given.is_dir() else [given]
        read = {
            path: list(_switches_in(path)) if path == given or path.suffix.lower() == ".json" else []
            for path in files
        }
        if not any(read.values()):
            raise InputError(f"{given}: has no table such as PORT or PFC_WD. Give a SONiC config_db.json.")
        known = {switch.path.resolve() for switch in found}
        found += [switch for path in files if path.resolve() not in known for switch in read[path]]
        skipped += [path for path in files if not read[path]]
    names = Counter(switch.name for switch in found)
    for switch in found:
        switch.name += f" ({switch.path})" * (names[switch.name] > 1)
    return Switches(found, skipped)


def likely_dscp(switches: Sequence[SwitchConfig]) -> int:
    """The usual one if any port keeps it lossless, or else the lowest of those that most ports do."""
    ports = [port for switch in switches for port in switch.roce_ports]
    if any(port.is_lossless(ROCE_DSCP) for port in ports):
        return ROCE_DSCP
    alike = {(port.switch, str(port.qos.fields)): port for port in ports}.values()
    lossless = Counter(dscp for dscp in range(64) for port in alike if port.is_lossless(dscp))
    return max(lossless, key=lossless.__getitem__, default=ROCE_DSCP)


def _files_in(folder: Path) -> list[Path]:
    files = []
    for path in folder.rglob("*"):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            files.append(path)
        if len(files) > MAX_FILES:
            raise InputError(f"{folder}: holds over {MAX_FILES:,} files. Give a folder with fewer.")
    return sorted(files)


def _switches_in(path: Path) -> Iterator[SwitchConfig]:
    """A switch with several ASICs prints its tables under each one's name."""
    content = read_json(path, LIMIT_BYTES)
    if not isinstance(content, Mapping):
        return
    for namespace, own in {"": content}.items() if _has_tables(content) else content.items():
        if _has_tables(own):
            switch = SwitchConfig(path, {name.upper(): table for name, table in own.items()}, namespace)
            yield from [switch] if any(switch.tables.values()) else ()


def _has_tables(content: object) -> bool:
    return isinstance(content, Mapping) and any(name.upper() in _TABLES for name in content)


def _table(table: object, name: str, where: str) -> dict[str, Entry]:
    if not isinstance(table, Mapping) or not all(isinstance(row, Mapping) for row in table.values()):
        raise InputError(f"{where}: {name} is not a table of entries. Save it with `config save`.")
    return {
        key: Entry(f"{where}: {name}|{key}", {field.lower(): value for field, value in row.items()})
        for key, row in table.items()
    }
