"""Neighbours from `lldpctl`, and from `show lldp neighbors` on EOS, NX-OS, IOS XR and Junos."""

import re

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.commands.templates import Row, parse, table_at
from lightloom.formats.operator.fields import blocks, fields
from lightloom.formats.operator.origin import Origin
from lightloom.model.cabling import HOST

_INTERFACE = re.compile(r"^Interface: *([^\s,]+)", re.MULTILINE)
_CISCO = re.compile(r"^Device ID +Local Intf", re.MULTILINE)
_TABLES = {
    "arista_eos_show_lldp_neighbors": re.compile(r"^Port +Neighbor Device ID", re.MULTILINE),
    "juniper_junos_show_lldp_neighbors": re.compile(r"^Local Interface +Parent Interface", re.MULTILINE),
}
_DETAILS = {
    "arista_eos_show_lldp_neighbors_detail": re.compile(r"^Interface \S+ detected \d+ LLDP", re.MULTILINE),
    "cisco_nxos_show_lldp_neighbors_detail": re.compile(r"^Local Port id:", re.MULTILINE),
    "cisco_xr_show_lldp_neighbors_detail": re.compile(r"^Local Interface: ", re.MULTILINE),
}


def read_neighbours(text: str, origin: Origin, capture: Capture) -> None:
    rows = []
    for template, heading in _TABLES.items():
        rows += parse(template, table, capture) if (table := table_at(heading, text)) else []
    for template, sign in _DETAILS.items():
        rows += parse(template, text) if sign.search(text) else []
    rows += _cisco_rows(table, capture) if (table := table_at(_CISCO, text)) else []
    for row in rows:
        peer = row.get("NEIGHBOR_NAME") or row.get("NEIGHBOR") or row.get("CHASSIS_ID", "")
        port = row.get("NEIGHBOR_INTERFACE") or row.get("NEIGHBOR_PORT_ID", "")
        role = HOST if row.get("CAPABILITIES") == "S" else ""
        capture.neighbours.append(Neighbour(origin.host, row["LOCAL_INTERFACE"], peer, port.strip('"'), role))
    for match, block in blocks(_INTERFACE, text):
        said = dict(fields(block))
        kind, _, name = said.get("PortID", "").partition(" ")
        peer_port = name if kind == "ifname" else said.get("PortDescr", name)
        peer = said.get("SysName") or said.get("ChassisID", "").partition(" ")[2]
        if peer:
            role = HOST if "Station, on" in block else ""
            capture.neighbours.append(Neighbour(origin.host, match[1], peer, peer_port, role))


def _cisco_rows(table: str, capture: Capture) -> list[Row]:
    """NX-OS and IOS XR share a heading. A long name ends its line, or runs into the local port."""
    table = re.sub(r"(?m)^(\S{19,}?)((?:Eth|mgmt)[\d/]+ +\d+ )", r"\1 \2", table)
    table = re.sub(r"(?m) +$|(?<= [A-Z]),(?=[A-Z])|(?<=,[A-Z]),", "", table)
    rows = parse("cisco_nxos_show_lldp_neighbors", table)
    if (missed := len(re.findall(r"(?m)\d +\d+ +\S", table)) - len(rows)) > 0:
        capture.skip(f"{missed:,} of the rows of LLDP neighbours")
    return rows
