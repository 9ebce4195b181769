"""What a caller of `plan` typed, checked and converted."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike, read_json
from lightloom.base.units import format_size, parse_rate, parse_size, parse_time
from lightloom.formats.pattern import LIMIT_BYTES
from lightloom.model.catalogue import SWITCHES
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.planning.checker import check_plan

Holding = Plan | PathLike | Sequence[Any]
MAX_SIZE_BYTES = 2.0**44
_DAY_S = 86400.0


def collective_size(size: object) -> float:
    size_bytes = parse_size(size)
    if not 1 <= size_bytes <= MAX_SIZE_BYTES:
        raise InputError(f"size: {size!r} is out of range. Give from 1 B to {format_size(MAX_SIZE_BYTES)}.")
    return size_bytes


def port_rate(bandwidth: object) -> float:
    bytes_per_s = parse_rate(bandwidth)
    if not 1e6 <= 8 * bytes_per_s <= 1e15:
        raise InputError(
            f"bandwidth: {bandwidth!r} is out of range. Give one port's rate, from 1 Mb/s to 1 Pb/s."
        )
    return bytes_per_s


def delay(value: object, where: str) -> float:
    seconds = parse_time(value, where)
    if seconds > _DAY_S:
        raise InputError(f"{where}: {value!r} is out of range. Give at most 1 day.")
    return seconds


def switch_delay(switch: str, nodes: int) -> float:
    chosen = SWITCHES[choose("switch", switch, SWITCHES)]
    if nodes > chosen.ports:
        raise InputError(
            f"switch: {chosen.name} has {chosen.ports} ports, too few for {nodes} nodes. Choose another, "
            f"or give its delay as reconfig ({chosen.reconfig_s:.4g} s) to plan as if it were large enough."
        )
    return chosen.reconfig_s


def listed(values: Any, where: str) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        raise InputError(f"{where}: {values!r} is not a list. Write it like [3, 5].")
    return list(values)


def held_circuits(holding: Holding, fabric: Fabric) -> list[Ints | None]:
    """Each port's receivers: as listed, or as an earlier plan or plan file leaves them."""
    circuits: Sequence[Any]
    if isinstance(holding, Plan):
        circuits = holding.last_circuits()
    elif isinstance(holding, list | tuple | np.ndarray):
        circuits = holding
    else:
        circuits = _left_by(holding)
    if len(circuits) != fabric.ports:
        raise InputError(
            f"holding: gives {len(circuits)} ports, not {fabric.ports}. Give a circuit or None for each."
        )
    return [
        None if circuit is None else _matching(circuit, port, fabric.nodes)
        for port, circuit in enumerate(circuits)
    ]


def _left_by(path: Any) -> list[Any]:
    plan = read_json(path, LIMIT_BYTES)
    check_plan(plan, str(path))
    held = list(plan["holding"])
    for ports in (phase["ports"] for step in plan["steps"] for phase in step["phases"]):
        held = [old if new is None else new for old, new in zip(held, ports, strict=True)]
    return [None if number is None else plan["circuits"][number] for number in held]


def _matching(circuit: Any, port: int, nodes: int) -> Ints:
    receivers = [NO_RECEIVER if v is None else v for v in circuit] if np.iterable(circuit) else []
    linked = [v for v in receivers if isinstance(v, Integral) and 0 <= int(v) < nodes]
    if len(receivers) != nodes or len(set(linked)) + receivers.count(NO_RECEIVER) != nodes:
        raise InputError(
            f"holding, port {port}: is not a matching of {nodes} nodes. Give each a distinct receiver."
        )
    return np.array(receivers, np.int64)
