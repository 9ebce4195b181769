"""Planning on what still works: the live nodes are renumbered, and dead planes are left out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.units import parse_count
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Plan, Routes
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.topology import Circuit, Topology
from lightloom.planning.ports import PortState
from lightloom.planning.timeline import Circuits
from lightloom.planning.topologies.duplex import without_dark_links

FailedPort = int | tuple[int, int]  # a whole plane, or (node, port)


@dataclass(frozen=True)
class Survivors:
    whole: Fabric
    failed_nodes: tuple[int, ...]
    failed_ports: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, fabric: Fabric, failed_nodes: Iterable[int], failed_ports: Iterable[FailedPort]) -> Self:
        nodes = {parse_count(node, "failed node", 0, fabric.nodes - 1) for node in failed_nodes}
        pairs: set[tuple[int, int]] = set()
        for failed in failed_ports:
            pairs |= _port_pairs(failed, fabric)
        survivors = cls(fabric, tuple(sorted(nodes)), tuple(sorted(pairs)))
        if not len(survivors.nodes):
            raise InputError("failed nodes: no node is left. List fewer.")
        for node in survivors.nodes.tolist() if pairs else ():
            if all((node, port) in pairs for port in range(fabric.ports)):
                raise InputError(
                    f"failed ports: node {node} has no working port. List it as a failed node instead."
                )
        return survivors

    @cached_property
    def nodes(self) -> Ints:
        return np.delete(np.arange(self.whole.nodes), self.failed_nodes)

    @cached_property
    def fabric(self) -> Fabric:
        return replace(self.whole, nodes=len(self.nodes), ports=len(self._dark))

    def renumbering(self, count: int) -> Ints:
        """The nodes of a network of `count`, switches included, with the live ranks first."""
        return np.concatenate((self.nodes, self.failed_nodes, np.arange(self.whole.nodes, count))).astype(
            np.int64
        )

    def ports(self, holding: Circuits | None) -> PortState:
        """The live planes. A held circuit stays usable, less its links to what has failed."""
        held: list[Circuit | None] = []
        dark, duplex = tuple(self._dark.values()), self.whole.duplex
        for port, nodes in self._dark.items():
            if holding is None or (receivers := holding[port]) is None:
                held.append(None)
                continue
            ranks = self._rank[np.asarray(receivers)[self.nodes]]
            ranks[list(nodes)] = NO_RECEIVER
            held.append(
                Circuit.from_receivers(
                    np.where(np.isin(ranks, [] if duplex else list(nodes)), NO_RECEIVER, ranks)
                )
            )
        if duplex and (self.failed_nodes or self.failed_ports) and any(held):
            empty = Circuit.shift(len(self.nodes), 0)
            left = without_dark_links(Topology(tuple(circuit or empty for circuit in held)), dark).circuits
            held = [circuit and kept for circuit, kept in zip(held, left, strict=True)]
        return PortState(tuple(held), dark, duplex)

    def ranked(self, schedule: Schedule) -> Schedule:
        """A schedule over all nodes, renumbered over the live ones."""
        if not self.failed_nodes:
            return schedule
        members = tuple(self.nodes.tolist())
        if schedule.members != members:
            schedule = replace(schedule, members=members, make_program=None, program=None)
        return schedule.among_members()

    def restored(self, plan: Plan) -> Plan:
        """A plan for the survivors, in the whole fabric's numbering."""
        if self.failed_nodes:
            plan = self._on_all_nodes(plan)
        if len(self._dark) < self.whole.ports:
            plan = self._on_all_planes(plan)
        return replace(
            plan,
            fabric=replace(self.whole, call_s=plan.fabric.call_s),
            failed_nodes=self.failed_nodes,
            failed_ports=self.failed_ports,
        )

    @cached_property
    def _rank(self) -> Ints:
        """[node] -> its number among the live. The extra last entry maps NO_RECEIVER to itself."""
        rank = np.full(self.whole.nodes + 1, NO_RECEIVER)
        rank[self.nodes] = np.arange(len(self.nodes))
        return rank

    @cached_property
    def _dark(self) -> dict[int, frozenset[int]]:
        """For each plane that has a live node, the ranks that are dark on it."""
        dark: dict[int, set[int]] = {port: set() for port in range(self.whole.ports)}
        for node, port in self.failed_ports:
            dark[port] |= {int(self._rank[node])} - {NO_RECEIVER}
        return {port: frozenset(ranks) for port, ranks in dark.items() if len(ranks) < len(self.nodes)}

    def _on_all_nodes(self, plan: Plan) -> Plan:
        nodes, count = self.nodes, self.whole.nodes
        on_routes = self.renumbering(len(plan.network.names) if plan.network else count).astype(np.int16)

        @cache
        def step_of(step: Step) -> Step:
            src, dst, size_bytes = step.transfers()
            return Step(count, count, nodes[src], nodes[dst], size_bytes)

        @cache
        def routes_of(routes: Routes) -> Routes:
            every = routes.expanded(len(nodes))
            return Routes(count, every.start, on_routes[every.path], every.split)

        circuits = np.full((len(plan.circuits), count), NO_RECEIVER)
        circuits[:, nodes] = np.append(nodes, NO_RECEIVER)[plan.circuits]
        steps = tuple(map(step_of, plan.schedule.steps))
        return replace(
            plan,
            schedule=replace(plan.schedule, nodes=count, steps=steps, members=tuple(nodes.tolist())),
            circuits=circuits,
            phases=tuple(tuple(replace(p, routes=routes_of(p.routes)) for p in step) for step in plan.phases),
        )

    def _on_all_planes(self, plan: Plan) -> Plan:
        live = list(self._dark)

        def widened(ports: tuple[int | None, ...]) -> tuple[int | None, ...]:
            return tuple(map(dict(zip(live, ports, strict=True)).get, range(self.whole.ports)))

        return replace(
            plan,
            phases=tuple(tuple(replace(p, ports=widened(p.ports)) for p in step) for step in plan.phases),
            retunes=tuple(replace(retune, port=live[retune.port]) for retune in plan.retunes),
            holding=widened(plan.holding),
        )


def _port_pairs(failed: object, fabric: Fabric) -> set[tuple[int, int]]:
    if isinstance(failed, Integral):
        return {
            (node, parse_count(failed, "failed plane", 0, fabric.ports - 1)) for node in range(fabric.nodes)
        }
    if not isinstance(failed, tuple | list) or len(failed) != 2:
        raise InputError(
            f"failed port: {failed!r} is not a port. Give (node, port), or a port for its whole plane."
        )
    node = parse_count(failed[0], "node of a failed port", 0, fabric.nodes - 1)
    return {(node, parse_count(failed[1], "failed port", 0, fabric.ports - 1))}
