"""Which uplink a real port such as `leaf3:Ethernet8` is: its device's pod, and the switch it leads to."""

import re
from collections.abc import Iterable

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_text
from lightloom.base.names import Names, name_key
from lightloom.formats.operator.cabling import CABLE_COLUMNS
from lightloom.formats.operator.port_names import in_full
from lightloom.formats.tables.table import find_table, parse_table

MAX_CABLING_BYTES = 32 * 2**20
_POD = {"pod": ["pod id", "pod name", "block"]}
_PORTS = {
    "device": ["host", "hostname", "leaf", "node"],
    "port": ["interface"],
    **_POD,
    "switch": ["ocs", "optical switch", "uplink", "plane"],
}


class UplinkPorts:
    """The pod and switch of each real port that is an uplink."""

    def __init__(self, pods: Names, switches: Names) -> None:
        self._pods, self._switches = pods, switches
        self._uplinks: dict[str, tuple[str, str]] = {}

    def __len__(self) -> int:
        return len(self._uplinks)

    def find(self, port: str) -> tuple[str, str] | None:
        return self._uplinks.get(_key(port))

    def add(self, port: str, pod: str, switch: str, where: str) -> None:
        if self._uplinks.setdefault(_key(port), (pod, switch)) != (pod, switch):
            raise InputError(f"{where}: {port[:60]} is on two uplinks. Keep one.")

    def add_cable(self, ends: Iterable[str], pod: str, where: str) -> None:
        """A cable with no optical switch at either end is no uplink, and is left out."""
        near, far = ends
        for port, other in ((near, far), (far, near)):
            if self._means_switch(switch := other.partition(":")[0]):
                self.add(port, pod or self._pod_of(port.partition(":")[0], where), switch, where)
                return

    def _means_switch(self, device: str) -> bool:
        """A name that only looks like a switch's counts too, so that it is refused and not set aside."""
        stem, own = name_key(device)[:-2], name_key(self._switches.labels[0])[:-2]
        if self._switches.numbers is None:
            return self._switches.find(device) is not None
        # Where the switches are only numbered, `sw1` is far likelier to be a packet switch.
        return stem in (("ocs",), ("plane",), own)

    def _pod_of(self, device: str, where: str) -> str:
        parts = [device, *re.findall(r"[A-Za-z]+[-_]?\d+|[A-Za-z]+", device)]
        found = {place: part for part in parts if (place := self._pods.find(part)) is not None}
        if len(found) != 1:
            raise InputError(
                f"{where}: the name {device[:60]!r} does not say which of the pods {self._pods.summary()} it "
                "is in. Give steer --cabling, with a pod column."
            )
        return found.popitem()[1]


def read_uplink_ports(path: PathLike, pods: Names, switches: Names) -> UplinkPorts:
    """From `device,port,peer,peer port` rows as triage takes them, or from `device,port,pod,switch` rows."""
    text, found = read_text(path, MAX_CABLING_BYTES), UplinkPorts(pods, switches)
    if cables := find_table(text, str(path), CABLE_COLUMNS, _POD):
        cables.refuse_unread_down("Give ports that are down in --risk or --history.")
        columns = map(cables.text, [*CABLE_COLUMNS, "pod"])
        for line, device, port, peer, peer_port, pod in zip(cables.lines, *columns, strict=True):
            found.add_cable([f"{device}:{port}", f"{peer}:{peer_port}"], pod, f"{path}, line {line}")
    else:
        table = parse_table(text, str(path), _PORTS)
        for line, device, port, pod, switch in zip(table.lines, *map(table.text, _PORTS), strict=True):
            found.add(f"{device}:{port}", pod, switch, f"{path}, line {line}")
    if not found:
        raise InputError(
            f"{path}: no cable ends on one of the switches {switches.summary()}. Name them like ocs3."
        )
    return found


def _key(port: str) -> str:
    """Logs add a domain to a device's name, and commands shorten a port's."""
    device, _, name = port.partition(":")
    return f"{re.sub(r'[.][A-Za-z].*', '', device)}:{in_full(name)}".casefold()
