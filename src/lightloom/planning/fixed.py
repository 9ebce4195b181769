"""Plans for a fabric whose links never change: only the algorithm and its routes are left to choose."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.collectives.library import USUAL_ALGORITHMS, build
from lightloom.model.fabric import MAX_PORTS, Fabric
from lightloom.model.graph import LinkGraph
from lightloom.model.plan import Plan, Routes
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import FULL_EFFORT, Routed, least_s, price
from lightloom.network.routing.topology import UNREACHABLE, weighted_graph
from lightloom.planning.failures import FailedPort, Survivors
from lightloom.planning.search.algorithms import candidates
from lightloom.planning.search.intervals import effort_per_step
from lightloom.planning.synthesis.collectives import MAX_RANKS, SYNTHESISED, RoutedSchedule, synthesise
from lightloom.planning.synthesis.cuts import cut_bound_s, distances_s
from lightloom.planning.synthesis.links import Links
from lightloom.planning.timeline import PhaseChoice, assemble

MAX_NETWORK_NODES = 4096
_ROUNDING = 1 - 1e-9


def plan_on_network(
    work: Schedule | tuple[str, float, str],
    network: LinkGraph,
    fabric: Fabric,
    *,
    failed_nodes: Iterable[int] = (),
    failed_ports: Iterable[FailedPort] = (),
) -> Plan:
    """Plan given steps, or a (collective, size, algorithm), on the network's first `fabric.nodes` ranks.

    A rank's ports are its links out, in the network's order. `fabric` gives the costs of a call, a step
    and a message.
    """
    if fabric.nodes > MAX_RANKS or len(network.names) > MAX_NETWORK_NODES:
        raise InputError(
            f"fabric: {network.description} is over the limit of {MAX_RANKS:,} ranks, and "
            f"{MAX_NETWORK_NODES:,} nodes with the switches. Plan a smaller one, or `simulate` on it."
        )
    ports = int(np.clip(np.bincount(network.src, minlength=1)[: network.ranks].max(), 1, MAX_PORTS))
    survivors = Survivors.of(replace(fabric, ports=ports, reconfig_s=0.0), failed_nodes, failed_ports)
    network, live = _working(network, survivors), survivors.fabric
    router = _Router(network, survivors)
    baselines: dict[str, float | None] = {}
    if isinstance(work, Schedule) or work[2] != "auto" or live.nodes == 1:
        if isinstance(work, Schedule):
            schedule = survivors.ranked(work)
        else:
            name = USUAL_ALGORITHMS[work[0]] if work[2] == "auto" else work[2]
            schedule = build(work[0], name, live.nodes, work[1], ports=live.ports)
        best, bound_s = router.routed(schedule), router.steps_bound_s(schedule)
    else:
        usual = build(work[0], USUAL_ALGORITHMS[work[0]], live.nodes, work[1])
        best, bound_s = _fastest(usual, router)
        if router.reaches(usual):
            baselines[usual.algorithm] = _assembled(router.routed(usual), live, 0.0).time_s
    return survivors.restored(
        replace(_assembled(best, live, bound_s * _ROUNDING), network=network, baselines=baselines)
    )


def _assembled(made: RoutedSchedule, fabric: Fabric, bound_s: float) -> Plan:
    phases = [[PhaseChoice(1.0, [None] * fabric.ports, routed)] for routed in made.routed]
    return assemble(made.schedule, fabric, phases, method="best", bound_s=bound_s)


def _working(network: LinkGraph, survivors: Survivors) -> LinkGraph:
    """The network without the links of failed ranks, and without both directions of a failed port's cable."""
    src, dst = network.src, network.dst
    up = ~np.isin(src, survivors.failed_nodes) & ~np.isin(dst, survivors.failed_nodes)
    for node, port in survivors.failed_ports:
        for link in np.flatnonzero(src == node)[port : port + 1]:
            up[link] = False
            up &= (src != dst[link]) | (dst != node) | (network.port != network.port[link])
    columns = ("src", "dst", "port", "bytes_per_s", "latency_s", "preferred")
    return replace(network, parts={}, **{name: getattr(network, name)[up] for name in columns})


class _Router:
    """Routes steps among the live ranks, which are numbered from 0."""

    def __init__(self, network: LinkGraph, survivors: Survivors) -> None:
        self.fabric, self.forward = survivors.fabric, network.ranks_forward
        renumbering = survivors.renumbering(len(network.names))
        self.names, self.description = [network.names[node] for node in renumbering], network.description
        src, dst = np.argsort(renumbering)[[network.src, network.dst]]
        ranks, nodes = self.fabric.nodes, len(renumbering)
        idle = np.zeros(nodes, bool)
        idle[ranks : network.ranks] = not self.forward
        kept = ~idle[src] & ~idle[dst]
        self.links = Links.merged(
            ranks, nodes, src[kept], dst[kept], network.bytes_per_s[kept], network.latency_s[kept]
        )
        # A rank that does not forward receives at a node of its own, from which no link leaves.
        self._inbox = np.arange(nodes) + nodes * ((np.arange(nodes) < ranks) & (not self.forward))
        links = self.links
        self._capacity = links.bytes_per_s / self.fabric.bytes_per_s
        self._graph = weighted_graph(
            nodes if self.forward else nodes + ranks, links.src, self._inbox[links.dst], self._capacity
        )
        self._hops = self._graph.distance[:ranks, self._inbox[:ranks]]
        self._typical = replace(
            self.fabric, hop_s=float(np.median(links.latency_s)) if len(links.src) else 0.0
        )
        self._least_hop_s = float(links.latency_s.min(initial=np.inf))
        self._rank_rates = links.rank_rates()
        self.spent = 0.0
        self._route, self._hope_s = cache(self._route_step), cache(self._step_hope_s)

    def reaches(self, schedule: Schedule) -> bool:
        return self.hope_s(schedule) < math.inf

    def hope_s(self, schedule: Schedule) -> float:
        """A quick bound on the schedule's time."""
        return self.fabric.overhead_s(schedule.steps) + sum(
            sum(self._hope_s(step)) for step in schedule.steps
        )

    def routed(self, schedule: Schedule) -> RoutedSchedule:
        effort, steps = effort_per_step(schedule), progress(schedule.steps, "Routing steps")
        return RoutedSchedule(schedule, [self._route(step, effort) for step in steps])

    def steps_bound_s(self, schedule: Schedule) -> float:
        effort, instant = effort_per_step(schedule), replace(self.fabric, hop_s=0.0)
        latency_s = self.fabric.overhead_s(schedule.steps) + sum(
            self._hope_s(step)[0] for step in schedule.steps
        )
        sending_s = {
            step: max(self._hope_s(step)[1], least_s(self._widened(step), self._graph, instant, effort))
            for step in set(schedule.steps)
        }
        return (
            max(latency_s, self.fabric.least_latency_s) + sum(sending_s[step] for step in schedule.steps)
            if sending_s
            else 0.0
        )

    def relayed_bound_s(self, direct: Schedule) -> float:
        """The least time on the busiest link for one step's bytes, however many steps relay them."""
        links, (step,) = self.links, direct.steps
        graph = (
            self._graph if self.forward else weighted_graph(links.nodes, links.src, links.dst, self._capacity)
        )
        widened = Step(links.nodes, links.nodes, *step.transfers())
        flow_s = least_s(widened, graph, replace(self.fabric, hop_s=0.0), effort_per_step(direct))
        return max(flow_s, step.peak_bytes * step.port_load / self._rank_rates.min())

    def _step_hope_s(self, step: Step) -> tuple[float, float]:
        """The least latency of a step, and the least time of its busiest link."""
        src, dst, size_bytes = step.transfers()
        if not len(src) or (hops := self._hops[src, dst]).max() == UNREACHABLE:
            return math.inf if len(src) else 0.0, 0.0
        at_ranks = (
            np.bincount(end, size_bytes / rates[end]).max()
            for end, rates in zip((src, dst), self._rank_rates, strict=True)
        )
        return hops.max() * self._least_hop_s, max(
            size_bytes @ hops / self.links.bytes_per_s.sum(), *at_ranks
        )

    def _widened(self, step: Step) -> Step:
        src, dst, size_bytes = step.transfers()
        nodes = len(self._graph.distance)
        return Step(nodes, nodes, src, self._inbox[dst], size_bytes)

    def _route_step(self, step: Step, effort: float) -> Routed:
        found, spent = price(self._widened(step), self._graph, self._typical, effort)
        self.spent += spent
        if not found:
            src, dst, _ = step.transfers()
            lost = self._hops[src, dst].argmax()
            raise self.no_path(src[lost], dst[lost])
        routes = Routes(
            step.nodes, found.routes.start, found.routes.path % self.links.nodes, found.routes.split
        )
        return self.links.measured(step, routes, self.fabric.bytes_per_s)

    def no_path(self, src: int, dst: int) -> InputError:
        return InputError(
            f"fabric: {self.description} has no path from {self.names[src]} to {self.names[dst]}. "
            "Add a link, or list one of them as a failed node."
        )


def _fastest(usual: Schedule, router: _Router) -> tuple[RoutedSchedule, float]:
    """The best of a synthesised algorithm and the built-in ones, and a bound on any algorithm."""
    collective, size_bytes, links, fabric = usual.collective, usual.size_bytes, router.links, router.fabric
    senders = np.arange(1 if collective == "broadcast" else links.ranks)
    apart_s = distances_s(links, senders)
    if collective == "send-receive":
        apart_s = np.where((senders[:, None] + 1) % links.ranks == senders, apart_s, 0.0)
    if apart_s.max() == math.inf:
        raise router.no_path(*divmod(int(apart_s.argmax()), links.ranks))
    best, best_s = None, math.inf
    if collective in SYNTHESISED:
        sending_s = cut_bound_s(collective, size_bytes, links)
        best = synthesise(collective, size_bytes, links, fabric, sending_s)
        best_s = _assembled(best, fabric, 0.0).time_s if best else math.inf
    else:
        sending_s = router.relayed_bound_s(usual)
    bound_s = max(fabric.call_s + fabric.startup_s + apart_s.max(), fabric.least_latency_s) + sending_s
    found = candidates(collective, size_bytes, fabric, circuits=False)
    hopes_s = {schedule: router.hope_s(schedule) for schedule in [*found.named, *found.generated]}
    for schedule in [usual, *sorted(hopes_s, key=hopes_s.__getitem__)]:
        affordable = router.spent < FULL_EFFORT or not best
        # At equal times a built-in algorithm is better: its chunks are fewer.
        if affordable and hopes_s.get(schedule, router.hope_s(usual)) < best_s / _ROUNDING:
            rival = router.routed(schedule)
            if (time_s := _assembled(rival, fabric, 0.0).time_s) < best_s / _ROUNDING:
                best, best_s = rival, time_s * _ROUNDING**2
    return best or router.routed(usual), bound_s
