"""Each transfer of a task graph as flows among the ranks of one pipeline stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.collectives.library import build
from lightloom.model.iteration import Group
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.model.traffic import Detours, Pattern, check_flows
from lightloom.network.levels.level import Level
from lightloom.network.levels.torus import TorusLevel
from lightloom.network.network import wire_tier
from lightloom.network.packing import Packing
from lightloom.network.wiring import Wiring, occurrence
from lightloom.planning.online.estimate import skew_factor
from lightloom.planning.planner import plan_collective
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.sim.flow.plans import CircuitLinks, PlannedSteps
from lightloom.sim.flow.schedules import Placer, RoutedSteps
from lightloom.workload.placement import HANDOFF, REDUCIBLE, Demand
from lightloom.workload.task_graph import Transfer

Steps = RoutedSteps | PlannedSteps


@dataclass(frozen=True, eq=False)
class Teams:
    """The ranks that act for each node of a schedule, such as a group's members in one domain."""

    nodes: Ints  # of the graph, rising: the first rank of each team, or a pod's uplinks
    sizes: Ints
    ranks: Ints  # team by team

    @classmethod
    def of(cls, ranks: Ints, nodes: Ints) -> "Teams":
        return cls(*np.unique(nodes, return_counts=True), ranks[np.argsort(nodes, kind="stable")])

    @property
    def starts(self) -> Ints:
        return self.sizes.cumsum() - self.sizes

    def number(self, nodes: Ints) -> Ints:
        """Of each node's team, or -1 if it has none."""
        found = np.searchsorted(self.nodes, nodes).clip(max=len(self.nodes) - 1)
        return np.where(self.nodes[found] == nodes, found, -1)


class Legs:
    """Wires the network, and the circuits of each plan that is played. Thread i is each stage's i-th rank."""

    def __init__(self, job: PlacedJob, costs: Costs) -> None:
        self._job, self._costs, iteration = job, costs, job.iteration
        self.wiring = Wiring.of_ranks(iteration.ranks, "gpu")
        self._stages = iteration.pipeline.members(iteration.ranks).T
        self._thread = np.argsort(self._stages, axis=None) % self._stages.shape[1]
        self._set_of = cache(_set_of)
        self._nodes: dict[Level, Ints] = {}
        self._links: dict[Level, CircuitLinks] = {}
        self._inner: dict[Level, Packing] = {}  # the blocks of the tier before
        inner = Packing.singly(job.network.levels[0].packing.spans)
        for levels in job.network.tiers:
            first = self.wiring.links
            self._nodes |= wire_tier(self.wiring, levels)
            links = CircuitLinks(self.wiring)
            links.added += range(first, self.wiring.links)  # so that it lists all of the tier's
            self._links |= dict.fromkeys(levels, links)
            self._inner |= dict.fromkeys(levels, inner)
            inner = levels[-1].packing

    def of(self, task: Transfer, stage: int) -> list[list[Steps]]:
        """Parts that run side by side. Where routing is skewed at random, there is a list for each sample."""
        if task.direction:
            return [self._handoff(task, stage)]
        samples = max(len(self._costs[demand].samples) for demand in task.leg)
        return [
            [part for demand in task.leg for part in self._collective(task, demand, stage, sample)]
            for sample in range(samples or 1)
        ]

    def _collective(self, task: Transfer, demand: Demand, stage: int, sample: int) -> Iterator[Steps]:
        level, cost, ranks = demand.level, self._costs[demand], self._stages[stage]
        blocks = level.below.packing if level.below else self._inner[level]
        group, block = self._set_of(task.op.group, len(self._thread))[ranks], blocks.block_of(ranks)
        team = _numbered(group, block)
        within = _numbered(group, level.packing.block_of(ranks))
        reach = next(tier[-1] for tier in self._job.network.tiers if level in tier).packing.block_of(ranks)
        members, total = _sizes(team), _sizes(_numbered(group, reach))
        if level.below:
            nodes, sets = (
                self._nodes[level][block],
                self._set_of(blocks.of_blocks(task.op.group), blocks.blocks)[block],
            )
            sets = _numbered(sets, level.packing.block_of(ranks))
        elif cost.plan:  # a circuit joins two GPUs, so each member works with its like
            nodes, sets = ranks, _numbered(within, occurrence(team))
        else:
            nodes, sets = ranks[np.unique(team, return_index=True)[1]][team], within
        teams = Teams.of(ranks, nodes)
        first = np.searchsorted(ranks, teams.ranks[teams.starts])  # of each team, among the stage's ranks
        size_bytes = (
            demand.carried
            * task.op.size_bytes
            * (skew_factor(demand.shape.size) if demand.routed and not cost.samples else 1)
        )
        peers, members, total = _sizes(sets[first]), members[first], total[first]

        def true_share(sender: Ints, receiver: Ints) -> Floats:
            """A pair's bytes, over those that the schedule gives it."""
            if demand.kind == "all-to-all":
                copies = members[receiver] * peers[sender] / total[sender]
            else:
                copies = (
                    1 / members[sender] if level.below or demand.kind in REDUCIBLE else np.ones(len(sender))
                )
            return size_bytes * teams.sizes[sender] * copies / demand.size_bytes

        place = self._placer(demand, teams, teams, true_share)
        if cost.plan and (rows := self._side_by_side(demand, teams)) is not None:
            yield PlannedSteps(cost.plan, rows, self._links[level], place)
            return
        for rows in _rows(teams.nodes, sets[first]):
            if cost.plan:
                yield PlannedSteps(
                    _plan_for(demand, cost, rows.shape[1], sample), rows, self._links[level], place
                )
            elif cost.algorithm and isinstance(level, TorusLevel):
                yield from _along_axes(level, demand, rows, place)
            else:
                schedule = _direct(demand, rows.shape[1])
                yield RoutedSteps(schedule, rows, self._carrier(demand).tier.startup_s, place=place)

    def _handoff(self, task: Transfer, stage: int) -> list[Steps]:
        demand, ranks = task.leg[-1], self._stages[stage]
        level, plan = demand.level, self._costs[demand].plan
        peers = self._stages[(stage + task.direction) % len(self._stages)]
        ends = [
            self._nodes[level][level.below.packing.block_of(each)] if level.below and plan else each
            for each in (ranks, peers)
        ]
        senders, receivers = Teams.of(ranks, ends[0]), Teams.of(peers, ends[1])
        peer = receivers.number(ends[1][np.searchsorted(ranks, senders.ranks[senders.starts])])

        def true_share(sender: Ints, receiver: Ints) -> Floats:
            return (peer[sender] == receiver) * senders.sizes[sender] * task.op.size_bytes / demand.size_bytes

        place = self._placer(demand, senders, receivers, true_share)
        if plan is None:
            schedule = Schedule.from_steps("direct", 2, [Step.from_transfers(2, 0, 1, demand.size_bytes)])
            return [
                RoutedSteps(
                    schedule, np.stack(ends, axis=1), self._carrier(demand).tier.startup_s, place=place
                )
            ]
        rows = self._sets_of(self._costs[demand].among or demand.shape, level, senders)
        return [PlannedSteps(plan, rows, self._links[level], place)]

    def _side_by_side(self, demand: Demand, teams: Teams) -> Ints | None:
        """The plan's nodes, if it is for several groups together and no block cuts those short."""
        among = self._costs[demand].among
        if among is None or any(nodes % among.span for nodes in demand.level.block_nodes):
            return None
        return self._sets_of(among, demand.level, teams)

    def _sets_of(self, group: Group, level: Level, teams: Teams) -> Ints:
        rows = self._nodes[level][group.members(len(self._nodes[level]))]
        return rows[np.isin(rows, teams.nodes).any(axis=1)]

    def _carrier(self, demand: Demand) -> Level:
        return (self._costs[demand].by_nics and self._job.way_round(demand.level)) or demand.level

    def _placer(
        self, demand: Demand, senders: Teams, receivers: Teams, share: Callable[[Ints, Ints], Floats]
    ) -> Placer:
        # The receiving stage's own traffic makes way for a hand-off, as the sender's does.
        links, weight = self._links[self._carrier(demand)].added, 100.0 if demand.kind == HANDOFF else 1.0
        return partial(_placed, senders, receivers, share, self._thread, links, weight)


def _placed(
    senders: Teams,
    receivers: Teams,
    true_share: Callable[[Ints, Ints], Floats],
    thread: Ints,
    links: list[int],
    weight: float,
    pattern: Pattern,
) -> Pattern:
    """Each flow between two teams as flows between their ranks, which hold equal runs of the data."""
    sender, receiver = senders.number(pattern.src), receivers.number(pattern.dst)
    size_bytes = pattern.size_bytes * true_share(sender, receiver)
    kept = np.flatnonzero((sender >= 0) & (receiver >= 0) & (size_bytes > 0))
    sending, receiving = senders.sizes[sender[kept]], receivers.sizes[receiver[kept]]
    check_flows(int(np.maximum(sending, receiving).sum()))
    parts = [np.zeros((4, 0), np.int64)]
    for many, others in {*zip(sending.tolist(), receiving.tolist(), strict=True)}:
        cuts = np.union1d(np.arange(many) * others, np.arange(others) * many)
        flows = kept[(sending == many) & (receiving == others), None]
        lengths = np.diff(cuts, append=many * others)
        parts.append(np.reshape(np.broadcast_arrays(flows, cuts // others, cuts // many, lengths), (4, -1)))
    flow, one, other, length = np.concatenate(parts, axis=1)
    sender, receiver = sender[flow], receiver[flow]
    src, dst = (
        senders.ranks[senders.starts[sender] + one],
        receivers.ranks[receivers.starts[receiver] + other],
    )
    size_bytes = size_bytes[flow] * length / (senders.sizes[sender] * receivers.sizes[receiver])
    placed = Pattern(
        src=src, dst=dst, size_bytes=size_bytes, src_thread=thread[src], dst_thread=thread[dst], over=links
    )
    # A collective interleaves its transfers, so that each gets on in proportion to its size.
    placed = replace(placed, weight=weight * size_bytes / size_bytes.max(initial=0.0))
    if pattern.pinned is None:
        return placed
    if senders.nodes[0] < len(thread):
        return replace(placed, pinned=pattern.pinned.of(flow), over=pattern.over)
    ends = pattern.src[flow], pattern.dst[flow]
    return replace(placed, detours=Detours(np.arange(len(flow)), *ends, pattern.pinned.of(flow)))


def _along_axes(level: TorusLevel, demand: Demand, rows: Ints, place: Placer) -> Iterator[RoutedSteps]:
    """A step's flows pay only for their own hops, so it waits for the rest of the way round first."""
    packing, tier = level.packing, level.tier
    sizes = np.diff(packing.edges)[packing.block_of(rows[:, 0] % packing.period)]
    for nodes in np.unique(sizes).tolist():
        buckets = level.buckets(demand.kind, demand.size_bytes, demand.shape, nodes)
        if buckets and buckets.group.size == rows.shape[1]:
            schedule, wait_s = buckets.schedule(), (buckets.hops - buckets.relays - 1) * tier.hop_s
        else:
            schedule, wait_s = _direct(demand, rows.shape[1]), 0.0
        yield RoutedSteps(schedule, rows[sizes == nodes], tier.startup_s + wait_s, place=place)


def _direct(demand: Demand, nodes: int) -> Schedule:
    algorithm = "scatter-gather" if demand.kind == "broadcast" else "direct"
    return build(demand.kind, algorithm, nodes, demand.size_bytes)


def _plan_for(demand: Demand, cost: Cost, nodes: int, sample: int) -> Plan:
    """The study's plan for a full set. One that its block cuts short gets a plan of its own."""
    assert cost.plan
    if nodes == cost.plan.fabric.nodes == demand.shape.size:
        return cost.samples[sample % len(cost.samples)] if cost.samples else cost.plan
    fabric = replace(cost.plan.fabric, nodes=nodes)
    return plan_collective(demand.kind, demand.size_bytes, fabric, method="best-static", baselines=False)


def _set_of(group: Group, ranks: int) -> Ints:
    return np.argsort(group.members(ranks), axis=None) // group.size


def _numbered(first: Ints, second: Ints) -> Ints:
    """The same number for the same pair."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _sizes(sets: Ints) -> Ints:
    """How many have each one's number."""
    return np.bincount(sets)[sets]


def _rows(nodes: Ints, sets: Ints) -> Iterator[Ints]:
    """[set, member] -> node, for the sets of each size above one."""
    order, sizes = np.argsort(sets, kind="stable"), _sizes(sets)
    for size in np.unique(sizes[sizes > 1]):
        yield nodes[order[sizes[order] == size]].reshape(-1, size)
