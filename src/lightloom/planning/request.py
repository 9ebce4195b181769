"""What a caller of `plan` typed, checked and converted."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike, read_json
from lightloom.base.names import Names
from lightloom.base.units import format_size, parse_count, parse_rate, parse_size, parse_time
from lightloom.formats.schedules.pattern import LIMIT_BYTES
from lightloom.model.fabric import MAX_PORTS, Fabric
from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.model.schedule import MAX_NODES
from lightloom.options.planning import PlanOptions, PortOptions
from lightloom.planning.plan_file import plan_from_dict
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.catalogue.switches import SWITCHES

Holding = Plan | PathLike | Sequence[Any]
MAX_SIZE_BYTES = 2.0**44
TYPICAL = Fabric(nodes=1, ports=2, bytes_per_s=1e11, startup_s=500e-9, hop_s=500e-9, reconfig_s=10e-6)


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
    if seconds > DAY_S:
        raise InputError(f"{where}: {value!r} is out of range. Give at most 1 day.")
    return seconds


def fabric_from(base: Fabric, given: PortOptions) -> Fabric:
    """`base`, with each value that was given in its place."""
    return replace(
        base,
        ports=base.ports if given.ports is None else parse_count(given.ports, "ports", 1, MAX_PORTS),
        bytes_per_s=base.bytes_per_s if given.bandwidth is None else port_rate(given.bandwidth),
        startup_s=base.startup_s if given.startup is None else delay(given.startup, "startup"),
        hop_s=base.hop_s if given.hop is None else delay(given.hop, "hop"),
        reconfig_s=base.reconfig_s if given.reconfig is None else delay(given.reconfig, "reconfig"),
    )


def refuse_two_delays(switch: str | None, reconfig: str | None) -> None:
    if switch and reconfig:
        raise InputError("reconfig: the switch already sets it. Give one of the two.")


def sized(fabric: Fabric, nodes: object, switch: str | None) -> Fabric:
    """The fabric on so many nodes, with the delay of the catalogue's switch if one is named."""
    count = parse_count(nodes, "nodes", 1, MAX_NODES)
    return replace(
        fabric, nodes=count, reconfig_s=_switch_delay(switch, count) if switch else fabric.reconfig_s
    )


def with_costs(fabric: Fabric, given: PlanOptions) -> Fabric:
    """The fabric, with the options that only `plan` has."""
    if given.duplex not in (None, True, False):
        raise InputError(f"duplex: {given.duplex!r} is neither True nor False. Give one of them.")
    needed = SWITCHES[choose("switch", given.switch, SWITCHES)].duplex if given.switch else fabric.duplex
    return replace(
        fabric,
        call_s=fabric.call_s if given.call is None else delay(given.call, "call"),
        message_s=fabric.message_s if given.message is None else delay(given.message, "message"),
        duplex=needed if given.duplex is None else bool(given.duplex),
        # Whoever states these knows more about the latency than a calibration does.
        least_latency_s=fabric.least_latency_s if given.call is None and given.startup is None else 0.0,
    )


def _switch_delay(switch: str, nodes: int) -> float:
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


def held_circuits(holding: Holding, fabric: Fabric, names: Names | None) -> list[Ints | None]:
    """Each port's receivers: as listed, or as an earlier plan or plan file leaves them."""
    if isinstance(holding, str | os.PathLike):
        holding = plan_from_dict(read_json(holding, LIMIT_BYTES), str(holding))
    circuits: Sequence[Any] = holding.last_circuits() if isinstance(holding, Plan) else holding
    held = holding.schedule.names if isinstance(holding, Plan) else None
    if names and held and names.distinct_places(held).tolist() != list(range(len(names))):
        raise InputError(
            f"holding: has the nodes {held.summary()}, and {names.where} has {names.summary()}. "
            "Give the same nodes in the same order."
        )
    if len(circuits) != fabric.ports:
        raise InputError(
            f"holding: gives {len(circuits)} ports, not {fabric.ports}. Give a circuit or None for each."
        )
    return [
        None if circuit is None else _matching(circuit, port, fabric.nodes)
        for port, circuit in enumerate(circuits)
    ]


def _matching(circuit: Any, port: int, nodes: int) -> Ints:
    receivers = [NO_RECEIVER if v is None else v for v in circuit] if np.iterable(circuit) else []
    linked = [v for v in receivers if isinstance(v, Integral) and 0 <= int(v) < nodes]
    if len(receivers) != nodes or len(set(linked)) + receivers.count(NO_RECEIVER) != nodes:
        raise InputError(
            f"holding, port {port}: is not a matching of {nodes} nodes. Give each a distinct receiver."
        )
    return np.array(receivers, np.int64)
