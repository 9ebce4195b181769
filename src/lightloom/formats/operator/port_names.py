"""One port under the several names that commands, logs and exporters give it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from lightloom.model.fleet.port import host_of, port_id

_LOGICAL = re.compile(
    r"(?i)(?:(?:vlan|vl|lo|loopback|po|port-?channel|bundle-ether|be|tunnel|tu|tt|ae|irb|bond|docker|br|nve|null"
    r"|nu|vxlan|vx|vfc|bvi|bv|ma|management|mgmt|mgmteth|mg|fxp|gr|ip|lsq|lt|mt|sp|pfe|pfh|vtep|mti|pw)"
    r"(?:[-\d.]|$)|veth|cali|virbr)(?!\d+_pci)|.*/\d+\.\d+$"
)
_SHORT = re.compile(r"(?<![^:])([A-Z][A-Za-z]{1,2})(?=\d[\d/]*$)")
_IN_FULL = {
    **dict.fromkeys(("Et", "Eth"), "Ethernet"),
    **{"Gi": "GigabitEthernet", "Te": "TenGigE", "TF": "TwentyFiveGigE", "Fo": "FortyGigE"},
    **{"Hu": "HundredGigE", "TH": "TwoHundredGigE", "FH": "FourHundredGigE", "EH": "EightHundredGigE"},
}
_ADAPTER = re.compile(r"(\S+)[ .]((?:mlx\d|hfi\d|ibp?\d)\w*|HCA-\d+)")
_SWITCH = re.compile(r"MF\d+;([^:]+):.*")


def is_logical(port: str) -> bool:
    """Bundles, tunnels, subinterfaces and management ports hold no optical module."""
    return bool(_LOGICAL.match(port))


def rdma_port(device: str, port: str) -> str:
    """Port 1 goes by the device's name, as it does for mlxlink."""
    return device if port == "1" else f"{device}/{port}"


def in_full(name: str) -> str:
    """`leaf1:Et1/1` is `leaf1:Ethernet1/1`."""
    return _SHORT.sub(lambda match: _IN_FULL.get(match[1], match[1]), name)


def renamings(names: Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """The ports that are better known by another name. A spelling changes only if the other is in use."""
    # Nodes that nobody named share their maker's description, and so keep their GUIDs.
    uses = Counter(description for node, description in aliases.items() if node.startswith("0x"))
    described = {node: text for node, text in aliases.items() if text and uses[text] <= 1}
    better = {name: _described(name, described) for name in names}
    hosts = {host_of(name) for name in better.values()}
    # LLDP gives a device's domain, and a prompt does not.
    domains = Counter(host.partition(".")[0] for host in hosts if "." in host)
    short = {host: own for host in hosts if domains[own := host.partition(".")[0]] == 1 and own in hosts}
    for name, own in better.items() if short else ():
        host, _, port = own.partition(":")
        better[name] = port_id(short.get(host, host), port)
    known = set(better.values())
    better = {name: full if (full := in_full(own)) in known else own for name, own in better.items()}
    return {name: own for name, own in better.items() if own != name}


def _described(name: str, descriptions: Mapping[str, str]) -> str:
    """An InfiniBand adapter describes itself as `gpu01 mlx5_0`, and a switch as `MF0;leaf1:MQM9700/U1`."""
    node, _, port = name.partition(":")
    if node not in descriptions:
        return name
    if adapter := _ADAPTER.fullmatch(descriptions[node]):
        return port_id(adapter[1], rdma_port(adapter[2], port))
    return port_id(_SWITCH.sub(r"\1", descriptions[node]).replace(":", " "), port)
