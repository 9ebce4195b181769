"""What each cable carries, and so what its failure would cost, in hosts."""

from collections import Counter
from typing import NamedTuple

from lightloom.base.units import format_count
from lightloom.model.cabling import HOST_PORT, STORAGE_PORT, UPLINK, Cabling
from lightloom.model.fleet.port import port_id
from lightloom.model.fleet.telemetry import Fleet

REROUTED = 0.25  # an assumption: traffic that has another way is slowed, where a lost NIC stops a job


class Load(NamedTuple):
    impact: float
    carries: str


def link_loads(cabling: Cabling) -> dict[str, Load]:
    """By the port at either end."""
    below: dict[str, set[str]] = {}
    for cable in cabling.cables:
        if cable.role != UPLINK:
            below.setdefault(cable.upper, set()).add(cable.lower)
    uplinks = Counter(cable.lower for cable in cabling.cables if cable.role == UPLINK)
    own_ports = Counter(cable.lower for cable in cabling.cables if cable.role != UPLINK)
    loads = {}
    for cable in cabling.cables:
        hosts, ways = len(below.get(cable.lower, ())), uplinks[cable.lower]
        behind = f", for {format_count(hosts, 'host')}" if hosts else ""
        if cable.role in (HOST_PORT, STORAGE_PORT):
            ports = own_ports[cable.lower]
            load = Load(1.0, f"{'the only link' if ports == 1 else f'1 of {ports} links'} of {cable.lower}")
        elif ways == 1:
            load = Load(float(max(hosts, 1)), f"the only uplink of {cable.lower}{behind}")
        else:
            load = Load(REROUTED * (hosts or ways) / ways, f"1 of {ways} uplinks of {cable.lower}{behind}")
        loads[port_id(cable.lower, cable.lower_port)] = loads[port_id(cable.upper, cable.upper_port)] = load
    return loads


def far_ends(fleet: Fleet) -> dict[str, str]:
    cables = fleet.cabling.cables if fleet.cabling else ()
    ends = {port_id(c.lower, c.lower_port): port_id(c.upper, c.upper_port) for c in cables}
    return ends | {far: near for near, far in ends.items()}
