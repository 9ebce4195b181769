"""How files name an uplink: by `pod` and `port` columns, an id such as `pod3/port12`, or its real port."""

import re
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.names import Names
from lightloom.formats.steering.cabling import UplinkPorts
from lightloom.formats.tables.measures import name_cells
from lightloom.formats.tables.table import InputTable
from lightloom.model.fleet.port import port_id

PORT_COLUMNS = {
    "pod": ["pod id", "pod name", "block"],
    "port": ["uplink", "switch", "ocs", "port id"],
    "device": ["host", "hostname"],
    "id": ["module", "link", "name", "interface"],
}
NAMING = "Name uplinks like pod3/port12, or give --cabling."
_ID = re.compile(r"(.*?[^\W_])[\W_]+((?:port|uplink|up|u|switch|ocs)?[ _-]*[0-9]{1,9})", re.IGNORECASE)


class Uplinks(NamedTuple):
    """Uplinks as a file names them."""

    where: str
    pods: list[str]
    ports: list[str]

    def places(self, pods: Names, switches: Names) -> Ints:
        """`[uplink, (pod, switch)]`."""
        return np.column_stack([pods.places(self.pods, self.where), switches.places(self.ports, self.where)])


def split_id(name: str) -> tuple[str, str] | None:
    """The pod and the port, or None if the name does not end with a port."""
    match = _ID.fullmatch(name.strip()) if len(name) < 200 else None
    return (match[1], match[2]) if match else None


def table_uplinks(table: InputTable, cabled: UplinkPorts | None) -> Uplinks:
    if "pod" in table and "port" in table:
        return Uplinks(table.where, name_cells(table, "pod"), name_cells(table, "port"))
    column = next((name for name in ("id", "port") if name in table), None)
    if column is None:
        raise table.refusal(0, table.header[0], "is on no uplink. Add the columns pod and port.")
    names = list(map(port_id, table.text("device"), table.text(column)))
    ids = [(cabled.find(name) if cabled else split_id(name)) or ("", "") for name in names]
    table.require(
        column, np.array([bool(pod) for pod, _ in ids]), "Add it to --cabling." if cabled else NAMING
    )
    return Uplinks(table.where, [pod for pod, _ in ids], [port for _, port in ids])
