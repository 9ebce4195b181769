"""One port under the several names that commands, logs and exporters give it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from lightloom.model.fleet.port import port_id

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
    """The ports that are better known by another name. A short name stays, unless the long one is in use."""
    known = set(names)
    # Nodes that nobody named share their maker's description, and so keep their GUIDs.
    uses = Counter(description for node, description in aliases.items() if node.startswith("0x"))
    found = {}
    for name in known:
        node, _, port = name.partition(":")
        description = aliases.get(node)
        if description and uses[description] <= 1:
            if adapter := _ADAPTER.fullmatch(description):
                found[name] = port_id(adapter[1], rdma_port(adapter[2], port))
            else:
                found[name] = port_id(_SWITCH.sub(r"\1", description).replace(":", " "), port)
        elif (full := in_full(name)) != name and full in known:
            found[name] = full
    return found
