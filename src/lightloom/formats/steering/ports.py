"""How files name an uplink: by `pod` and `port` columns, or by an id such as `pod3/port12`."""

import re

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.formats.tables.table import Table
from lightloom.model.pods import MAX_UPLINKS

PORT_COLUMNS = {
    "pod": ["pod id", "block"],
    "port": ["uplink", "switch", "ocs"],
    "id": ["module", "link", "name", "interface"],
}
NAMING = "Name uplinks like pod3/port12, counting from 0."
_NAME = re.compile(
    r"(?:pod|p|block)?[ _-]*(\d{1,9})[\W_]+(?:port|uplink|up|u|switch|ocs)?[ _-]*(\d{1,9})", re.IGNORECASE
)
_NUMBER = re.compile(r"[^\W\d]*[ _-]?(\d{1,9})")


def named_port(name: str) -> tuple[int, int] | None:
    """The pod and the port, or None for the name of something else."""
    match = _NAME.fullmatch(name.strip())
    return (int(match[1]), int(match[2])) if match else None


def table_ports(table: Table) -> Ints:
    """`[row, (pod, port)]`."""
    if "pod" in table and "port" in table:
        return np.column_stack([counted(table, "pod"), counted(table, "port")])
    column = next((name for name in ("id", "port") if name in table), None)
    if column is None:
        raise table.refusal(0, table.header[0], "is on no uplink. Add the columns pod and port.")
    ports = np.array([named_port(name) or (-1, -1) for name in table.text(column)], np.int64).reshape(-1, 2)
    table.require(column, (ports.min(1) >= 0) & (ports.max(1) < MAX_UPLINKS), NAMING)
    return ports


def counted(table: Table, column: str) -> Ints:
    """A column of 3 or pod3."""
    if table.holds_numbers(column):
        numbers = table.numbers(column)
    else:
        matches = map(_NUMBER.fullmatch, table.text(column))
        numbers = np.array([float(match[1]) if match else np.nan for match in matches])
    whole = (numbers >= 0) & (numbers < MAX_UPLINKS) & (numbers == np.floor(numbers))
    table.require(column, whole, f"Give a whole number from 0 to {MAX_UPLINKS - 1:,}.")
    return numbers.astype(np.int64)
