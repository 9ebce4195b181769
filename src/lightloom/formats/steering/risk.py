"""Uplinks' chances of failing: what `triage --json` writes, or a table."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text
from lightloom.base.names import Names, name_key
from lightloom.formats.steering.cabling import UplinkPorts
from lightloom.formats.steering.ports import NAMING, PORT_COLUMNS, Uplinks, split_id, table_uplinks
from lightloom.formats.tables.measures import quantities
from lightloom.formats.tables.table import Quantity, parse_table
from lightloom.formats.tables.units import SHARE

MAX_RISK_BYTES = 128 * 2**20
_RISK = {"risk": Quantity(SHARE, ["probability", "failure probability", "chance"])}


class PortRisks(NamedTuple):
    uplinks: Uplinks
    risk: Floats  # [uplink, (risk, low, high)]
    others: tuple[str, ...]  # modules that are not named as uplinks


def read_risks(path: PathLike, pods: Names, cabled: UplinkPorts) -> PortRisks:
    text = read_text(path, MAX_RISK_BYTES)
    if text.lstrip().startswith("{") or Path(path).suffix.lower() == ".json":
        return triaged_risks(read_json(path, MAX_RISK_BYTES), str(path), pods, cabled)
    table = parse_table(text, str(path), _RISK, PORT_COLUMNS)
    if not len(table):
        return PortRisks(Uplinks(str(path), [], []), np.zeros((0, 3)), ())
    risk = quantities(table, "risk", SHARE, bare=1.0, may_mix=True)
    table.require("risk", (risk >= 0) & (risk <= 1), "Give a chance from 0 to 1, or a percentage with %.")
    table.refuse_unread_down("Give a port that is down a risk of 1.", unless=risk == 1)
    return PortRisks(table_uplinks(table, cabled), np.column_stack([risk] * 3), ())


def triaged_risks(content: Any, where: str, pods: Names, cabled: UplinkPorts) -> PortRisks:
    """Triage ranks all kinds of modules, so those that are on no pod are set aside.

    If `cabled` is empty, it learns the cables that triage was given. A module's risk holds for all its ports.
    """
    try:
        modules = content["modules"]
        names = [str(module["id"]) for module in modules]
        legs = [list(map(str, module.get("ports") or [module["id"]])) for module in modules]
        cables = [tuple(map(str, ends)) for m in modules for ends in m.get("far_ends", {}).items()]
        rows = [[m["risk"], *m.get("risk_interval", [m["risk"]] * 2)] for m in modules]
        risk = np.array(rows, np.float64).reshape(len(names), 3)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{where}: has no modules with an id and a risk. Write it with `lightloom triage --json`."
        ) from None
    for name, chance in zip(names, risk[:, 0], strict=True):
        if not 0 <= chance <= 1:
            raise InputError(f"{where}: the risk of {name!r} is {chance}. Give a chance from 0 to 1.")
    for ends in cables if not cabled else ():
        cabled.add_cable(ends, "", where)
    ids = [(row, id_) for row, own in enumerate(legs) for leg in own if (id_ := _uplink(leg, pods, cabled))]
    if names and not ids:
        raise InputError(
            f"{where}: no module is named as an uplink of the pods {pods.summary()}; "
            f"the first is {names[0]!r}. {NAMING}"
        )
    uplinks = Uplinks(where, [pod for _, (pod, _) in ids], [port for _, (_, port) in ids])
    used = [row for row, _ in ids]
    return PortRisks(uplinks, risk[used], tuple(np.delete(np.array(names, object), used)))


def _uplink(port: str, pods: Names, cabled: UplinkPorts) -> tuple[str, str] | None:
    if cabled and ":" in port:
        return cabled.find(port)
    id_ = split_id(port)
    return id_ if id_ and _means_pod(id_[0], pods) else None


def _means_pod(name: str, pods: Names) -> bool:
    """A name that only looks like a pod's counts too, so that it is refused and not set aside."""
    same_stem = pods.numbers is not None and name_key(name)[:-2] == name_key(pods.labels[0])[:-2]
    return same_stem or pods.find(name) is not None or bool(re.match(r"(?i)pod|block|p?[ _-]*\d+$", name))
