"""The circuits between pods, and the planner's routes over them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.graph import Paths
from lightloom.model.iteration import Group
from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.model.traffic import Pattern
from lightloom.network.shapes import Wiring
from lightloom.sim.flow.detours import Detoured, Detours, picked
from lightloom.workload.placement import Use

Pair = tuple[int, int]
_Links = dict[Pair, list[int]]  # by the pods that they join
_Ways = dict[Pair, dict[tuple[int, ...], float]]  # the bytes on each route, by its ends


@dataclass(frozen=True, eq=False)
class PodRoutes:
    """How one plan divides the traffic of each pair of pods."""

    pod: Ints  # of each rank
    gateways: Ints
    row: Ints  # [sending pod, receiving pod] -> of `paths`, or -1 where the plan sends nothing
    paths: Paths

    def steer(self, pattern: Pattern) -> Pattern:
        sending, receiving = self.pod[pattern.src], self.pod[pattern.dst]
        rows = self.row[sending, receiving]
        flows = np.flatnonzero(rows >= 0)
        enter, leave = self.gateways[sending[flows]], self.gateways[receiving[flows]]
        return Detoured(
            **vars(pattern), detours=Detours(flows, enter, leave, picked(self.paths, rows[flows]))
        )


def wire_uplinks(wiring: Wiring, pod: Ints, gateways: Ints, plans: dict[Use, Plan]) -> dict[Use, PodRoutes]:
    """Uses of one shape hold the same circuits, and so do all those that were planned together.

    Returns the routes of the plans that relay. The others' are the shortest paths.
    """
    pods, wired = len(gateways), set[tuple[Group, int]]()
    links: dict[Group, _Links] = defaultdict(lambda: defaultdict(list))
    relaying = []
    for use, plan in plans.items():
        fabric = plan.fabric
        shape = use.shape if fabric.nodes == use.shape.size else Group("", fabric.nodes, 1)
        members = shape.members(-(-pods // shape.span) * shape.span)
        held = [
            c if own is None else plan.circuits[own]
            for own, c in zip(plan.holding, plan.first_circuits(), strict=True)
        ]
        for port, circuit in enumerate(held):
            if circuit is not None and (shape, port) not in wired:
                wired.add((shape, port))
                src, dst = members.ravel(), members[:, circuit].ravel()
                lit = np.tile(circuit != NO_RECEIVER, len(members)) & (src < pods) & (dst < pods)
                added = wiring.link(gateways[src[lit]], gateways[dst[lit]], fabric.bytes_per_s, fabric.hop_s)
                for one, other, link in zip(
                    src[lit].tolist(), dst[lit].tolist(), added.tolist(), strict=True
                ):
                    links[shape][one, other].append(link)
        if any(phase.hops > 1 for phase in plan.all_phases()):
            relaying.append((use, plan, members, shape))
    return {
        use: PodRoutes(pod, gateways, *_paths(_ways(plan), members, links[shape], pods, plan.fabric.hop_s))
        for use, plan, members, shape in relaying
    }


def _ways(plan: Plan) -> _Ways:
    """Over all its steps."""
    ways: _Ways = defaultdict(lambda: defaultdict(float))
    runs = Counter(
        (step, phase.routes, phase.share)
        for step, phases in zip(plan.schedule.steps, plan.phases, strict=True)
        for phase in phases
    )
    for (step, folded, share), count in runs.items():
        sent = {(u, v): size for u, v, size in zip(*(c.tolist() for c in step.transfers()), strict=True)}
        routes = folded.expanded(step.nodes)
        for (first, end), split in zip(pairwise(routes.start.tolist()), routes.split.tolist(), strict=True):
            way = tuple(routes.path[first:end].tolist())
            ways[way[0], way[-1]][way] += count * share * split * sent[way[0], way[-1]]
    return ways


def _paths(ways: _Ways, members: Ints, links: _Links, pods: int, hop_s: float) -> tuple[Ints, Paths]:
    """Parallel links share a hop equally. A pair is left out if its routes need a pod that is not there."""
    row = np.full((pods, pods), -1, np.int32)
    loads: list[dict[int, float]] = []
    latency_s = []
    for group in members.tolist():
        for (sender, receiver), sizes in ways.items():
            hops = {way: [links[group[u], group[v]] for u, v in pairwise(way)] for way in sizes}
            if not all(map(all, hops.values())):
                continue
            load: dict[int, float] = defaultdict(float)
            total = sum(sizes.values())
            for way, size in sizes.items():
                for parallel in hops[way]:
                    for link in parallel:
                        load[link] += size / total / len(parallel)
            row[group[sender], group[receiver]] = len(loads)
            loads.append(load)
            latency_s.append(hop_s * max(map(len, hops.values())))
    edges = np.cumsum([0, *map(len, loads)])
    used = np.array([link for load in loads for link in load], np.int32)
    shares = np.array([share for load in loads for share in load.values()], float)
    return row, Paths(edges[:-1], edges[1:], used, shares, np.array(latency_s))
