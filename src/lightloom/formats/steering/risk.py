"""Uplinks' chances of failing: what `triage --json` writes, or a table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text
from lightloom.formats.steering.ports import NAMING, PORT_COLUMNS, named_port, table_ports
from lightloom.formats.tables.table import parse_table

MAX_RISK_BYTES = 128 * 2**20


class PortRisks(NamedTuple):
    ports: Ints  # [entry, (pod, port)]
    risk: Floats  # [entry, (risk, low, high)]
    others: tuple[str, ...]  # modules that are not named as uplinks


def read_risks(path: PathLike) -> PortRisks:
    text = read_text(path, MAX_RISK_BYTES)
    if text.lstrip().startswith("{") or Path(path).suffix.lower() == ".json":
        return triaged_risks(read_json(path, MAX_RISK_BYTES), str(path))
    table = parse_table(
        text, str(path), {"risk": ["probability", "failure probability", "chance"]}, PORT_COLUMNS
    )
    if not len(table):
        return PortRisks(np.zeros((0, 2), np.int64), np.zeros((0, 3)), ())
    in_percent = np.array(["%" in cell + table.heading("risk") for cell in table.text("risk")])
    risk = table.numbers("risk", "%") / np.where(in_percent, 100, 1)
    table.require("risk", (risk >= 0) & (risk <= 1), "Give a chance from 0 to 1, or a percentage with %.")
    return PortRisks(table_ports(table), np.column_stack([risk] * 3), ())


def triaged_risks(content: Any, where: str) -> PortRisks:
    try:
        modules = content["modules"]
        names = [str(module["id"]) for module in modules]
        rows = [[m["risk"], *m.get("risk_interval", [m["risk"]] * 2)] for m in modules]
        risk = np.array(rows, np.float64).reshape(len(names), 3)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{where}: has no modules with an id and a risk. Write it with `lightloom triage --json`."
        ) from None
    for name, chance in zip(names, risk[:, 0], strict=True):
        if not 0 <= chance <= 1:
            raise InputError(f"{where}: the risk of {name!r} is {chance}. Give a chance from 0 to 1.")
    ports = np.array([named_port(name) or (-1, -1) for name in names], np.int64).reshape(-1, 2)
    named = ports[:, 0] >= 0
    if names and not named.any():
        raise InputError(f"{where}: no module is named as an uplink; the first is {names[0]!r}. {NAMING}")
    return PortRisks(ports[named], risk[named], tuple(names[index] for index in np.flatnonzero(~named)))
