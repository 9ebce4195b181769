"""Schedules that are made together with one topology, for cases that the symmetric algorithms serve badly."""

from dataclasses import replace

import numpy as np

from lightloom.collectives import trees
from lightloom.collectives.library import build
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Routes
from lightloom.model.step import Step
from lightloom.network.routing.pricing import Routed
from lightloom.network.routing.topology import Topology
from lightloom.planning.ports import PortState
from lightloom.planning.search.intervals import Partition
from lightloom.planning.synthesis.collectives import (
    MAX_RANKS,
    SYNTHESISED,
    RoutedSchedule,
    pipeline,
    synthesise,
)
from lightloom.planning.synthesis.links import Links
from lightloom.planning.topologies.families import raised_bases, split_into_matchings
from lightloom.planning.topologies.irregular import random_rings


def made_for_topology(
    collective: str, size_bytes: float, fabric: Fabric, ports: PortState, thorough: bool = False
) -> Partition | None:
    """Pipelined trees for a broadcast, and synthesis for circuits that are held or partly failed.

    `thorough` also synthesises for healthy ports that no symmetric topology can use in full.
    """
    nodes, sending_s = fabric.nodes, size_bytes / (fabric.ports * fabric.bytes_per_s)
    if collective not in SYNTHESISED or nodes < 3 or sending_s <= fabric.startup_s + fabric.hop_s:
        return None
    found, topologies = [], []
    is_broadcast = collective == "broadcast"
    if is_broadcast and not ports.duplex and not any(ports.dark):
        found.append(_disjoint_trees(size_bytes, fabric))
    elif is_broadcast or any(ports.dark) or (thorough and _wastes_ports(fabric)):
        topologies.append(random_rings(nodes, fabric.ports, ports.duplex))
    # Where a retune is quick, a better topology is as good as free.
    if any(ports.held) and fabric.reconfig_s > 0.02 * sending_s:
        topologies.append(ports.allowed(ports.completions(raised_bases(nodes, fabric.ports)[0])[0]))
    partitions = [_partition(*pair, fabric, ports) for pair in found]
    for topology in list(dict.fromkeys(topologies))[::-1] if nodes <= MAX_RANKS else ():
        if not ports.holds(topology) and any(
            known.time_s < fabric.reconfig_s + sending_s for known in partitions
        ):
            continue
        links = _links(ports.repaired(topology), fabric)
        if (slowest := links.rank_rates()[1, is_broadcast:].min()) and (
            made := synthesise(collective, size_bytes, links, fabric, size_bytes / slowest)
        ):
            partitions.append(_partition(made, topology, fabric, ports))
    return min(partitions, key=lambda partition: partition.time_s, default=None)


def _wastes_ports(fabric: Fabric) -> bool:
    """An odd number of nodes cannot pair off on an odd port, and spare ports cannot serve all peers alike."""
    nodes, ports = fabric.nodes, fabric.ports
    return bool((fabric.duplex and nodes * ports % 2) or (ports >= nodes and ports % (nodes - 1)))


def _partition(made: RoutedSchedule, topology: Topology, fabric: Fabric, ports: PortState) -> Partition:
    time_s = made.time_s(fabric) + fabric.reconfig_s * (not ports.holds(topology))
    routed = [replace(step, latency_s=None) for step in made.routed]
    return Partition(made.schedule, time_s, [topology] * len(routed), routed)


def _links(topology: Topology, fabric: Fabric) -> Links:
    receivers = np.array([circuit.receivers for circuit in topology.circuits])
    lit = receivers != NO_RECEIVER
    each = np.ones(lit.sum())
    return Links.merged(
        fabric.nodes,
        fabric.nodes,
        lit.nonzero()[1],
        receivers[lit],
        each * fabric.bytes_per_s,
        each * fabric.hop_s,
    )


def _disjoint_trees(size_bytes: float, fabric: Fabric) -> tuple[RoutedSchedule, Topology]:
    """Every edge of every tree gets a link of its own."""
    nodes, ports = fabric.nodes, fabric.ports
    forest = trees.disjoint(nodes, ports)
    src, dst = np.concatenate([tree.parent[1:] for tree in forest]), np.tile(np.arange(1, nodes), ports)
    topology = Topology.from_receivers(split_into_matchings(nodes, src, dst, ports))
    depths = np.array([1 + tree.when.max() for tree in forest])
    step_s = fabric.startup_s + fabric.hop_s + fabric.message_s * (min(ports, nodes - 1) - 1)
    pieces = pipeline(size_bytes / (ports * fabric.bytes_per_s), depths, step_s, nodes)[1]
    schedule = build("broadcast", f"disjoint-trees:{ports}/{pieces}", nodes, size_bytes)
    links = _links(topology, fabric)

    def direct(step: Step) -> Routed:
        path = np.column_stack((step.src, step.dst)).ravel()
        routes = Routes(nodes, np.arange(0, len(path) + 1, 2), path, np.ones(len(step.src)))
        return links.measured(step, routes, fabric.bytes_per_s)

    routed = {step: direct(step) for step in set(schedule.steps)}
    return RoutedSchedule(schedule, [routed[step] for step in schedule.steps]), topology
