"""A job on a network, ready to be timed under many sets of costs."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.iteration import Compute, Group, Iteration
from lightloom.model.plan import Plan
from lightloom.network.levels.level import Level, Path
from lightloom.network.levels.torus import TorusLevel
from lightloom.network.network import Network
from lightloom.planning.online.estimate import skew_factor
from lightloom.sim.analytic.engine import Batch, Engine
from lightloom.sim.analytic.streams import COMPUTE, COST
from lightloom.workload.pipeline import BACKWARD, WEIGHTS
from lightloom.workload.placement import HANDOFF, REDUCIBLE, Demand, Leg
from lightloom.workload.task_graph import AFTER_PASSES, BEFORE_PASSES, TaskGraph, Transfer, pass_slot

RETUNE = "retuning"
Circuits = frozenset[Hashable]


@dataclass(frozen=True, slots=True)
class Cost:
    """How one demand is carried, and how long that takes."""

    seconds: float
    first: Circuits = frozenset()  # those that it needs to start; none on packet switches
    last: Circuits = frozenset()
    plan: Plan | None = None
    ports: int = 0  # of the level's, those that the plan runs on
    by_nics: bool = False  # scale-up traffic that goes round by the NICs
    instead_of: "Cost | None" = None  # what that would cost on its own level, if it has a way there
    samples: tuple[Plan, ...] = ()  # for skewed traffic, of which `seconds` is the mean; `plan` is for even
    scheduler: Literal["online", "foldfit"] | None = None  # what made the samples, if circuits follow them
    among: Group | None = None  # the plan's nodes, if it is for several groups side by side
    relayed_s: float = 0.0  # for how long it takes up circuits that all the stages share
    forwarding_s: float = 0.0  # of `seconds`, what relaying through GPUs takes
    algorithm: str = ""  # where no plan names it


Costs = Mapping[Demand, Cost]


def along_axes(demand: Demand, working: float = 1.0) -> Cost | None:
    """By the bucket algorithm in the slowest block, if the level is a torus and the group lies along it."""
    level, costs = demand.level, []
    if not isinstance(level, TorusLevel) or demand.kind in (HANDOFF, "send-receive"):
        return None
    size_bytes = demand.size_bytes * (skew_factor(demand.shape.size) if demand.routed else 1)
    for nodes in level.block_nodes:
        if buckets := level.buckets(demand.kind, size_bytes, demand.shape, nodes):
            steps = len(buckets.sent_bytes)
            forwarding_s = level.forwarding_s(steps * buckets.relays, buckets.relayed_bytes)
            latency_s = steps * (level.tier.startup_s + buckets.hops * level.tier.hop_s) + forwarding_s
            costs.append(Cost(latency_s + buckets.sending_s / working, forwarding_s=forwarding_s))
    slowest = max(costs, key=lambda cost: cost.seconds, default=None)
    return slowest and replace(slowest, algorithm="bucket")


def level_path(level: Level, group: Group, *, neighbours: bool) -> Path:
    return level.path(group, neighbours=neighbours)


def by_packets(demand: Demand, working: float = 1.0, path_of: Callable[..., Path] = level_path) -> Cost:
    """By the best direct algorithm, with ideal spraying. `working` is the share of links that is up."""
    level, kind, members = demand.level, demand.kind, demand.shape.size
    if cost := along_axes(demand, working):
        return cost
    path = path_of(level, demand.shape, neighbours=kind in (HANDOFF, "send-receive"))
    latency_s, whole_s = (
        level.tier.startup_s + path.latency_s,
        demand.size_bytes / (path.bytes_per_s * working),
    )
    exchange_s = latency_s + whole_s * (members - 1) / members * (
        skew_factor(members) if demand.routed else 1
    )
    if kind in ("all-reduce", "broadcast"):
        two_steps_s = 2 * exchange_s if kind == "all-reduce" else 2 * latency_s + whole_s
        return Cost(min(two_steps_s, latency_s + whole_s * (members - 1)))
    return Cost(exchange_s if kind in (*REDUCIBLE, "all-to-all") else latency_s + whole_s)


class Piece(NamedTuple):
    """A task, a part of one, or the change of circuits for one. Times are from the start of its slot."""

    task: int
    stream: int
    retune: bool
    after: int  # the place in its slot of the piece that issued it; below zero if there is none
    start_s: float
    end_s: float
    share: float  # of the task


class Span(NamedTuple):
    row: str  # a tier, or "compute"
    label: str
    start_s: float
    end_s: float


class PlacedJob:
    def __init__(self, iteration: Iteration, network: Network) -> None:
        self.iteration, self.network = iteration, network
        self.graph = TaskGraph(iteration, network)
        self.streams = ["compute", *(levels[0].tier.name for levels in network.tiers)]
        sharers = zip(network.levels, self.graph.arrays.sharers.tolist(), strict=True)
        self._shared = {level for level, first in sharers if len(set(first)) < len(first)}
        self._stream = {level: stream for stream, levels in enumerate(network.tiers, 1) for level in levels}
        self._engine, self._path = Engine(self.graph), cache(level_path)

    @property
    def optical_levels(self) -> list[Level]:
        """Those that are switched optically and carry something."""
        return [level for level in self.network.levels if level.switch and self.demands(level)]

    def demands(self, level: Level) -> list[Demand]:
        """Heaviest first."""
        counts = self.graph.counts
        return sorted((d for d in counts if d.level is level), key=lambda d: -d.size_bytes * counts[d])

    def is_shared(self, level: Level) -> bool:
        """Whether stages, which do not run in step, send their collectives over the same links of it."""
        return level in self._shared and any(demand.kind != HANDOFF for demand in self.demands(level))

    def way_round(self, level: Level) -> Level | None:
        """The first level of the next tier, if its packet switches can carry this one's traffic."""
        tiers, stream = self.network.tiers, self._stream[level]
        return tiers[stream][0] if stream < len(tiers) and not tiers[stream][0].switch else None

    def by_packets(self, demand: Demand, working: float = 1.0) -> Cost:
        return by_packets(demand, working, self._path)

    def by_nics(self, demand: Demand) -> Cost:
        nics = self.way_round(demand.level)
        assert nics, "the outermost tier has no way round"
        return Cost(self.by_packets(demand._replace(level=nics)).seconds, by_nics=True)

    def packet_costs(self) -> dict[Demand, Cost]:
        """Of the demands on levels that have no circuits."""
        return {d: self.by_packets(d) for d in self.graph.counts if not d.level.switch}

    def time_s(self, costs: Costs, reconfig_s: Mapping[Level, float] | None = None) -> float:
        return float(self.times_s([costs], reconfig_s)[0])

    def times_s(self, candidates: Sequence[Costs], reconfig_s: Mapping[Level, float] | None = None) -> Floats:
        """`reconfig_s` replaces the delay of some levels' switches."""
        # A batch has one map of which stages share links, so each way of relaying gets its own.
        relayed, times_s = list(map(_relayed_levels, candidates)), np.empty(len(candidates))
        for levels in set(relayed):
            alike = [number for number, own in enumerate(relayed) if own == levels]
            batch = self._batch([candidates[number] for number in alike], reconfig_s or {})
            times_s[alike] = self._engine.times_s(batch)
        return times_s

    def timetable(self, costs: Costs) -> dict[tuple[int, int], list[Piece]]:
        """What each kind of stage does in each slot, and when."""
        batch, table = self._batch([costs], {}), {}
        seconds, stream = batch.costs[0]["seconds"].tolist(), batch.costs[0]["stream"].tolist()
        shares = [task.share if isinstance(task, Transfer) else 1.0 for task in self.graph.tasks]
        for key, group in groupby(enumerate(self._engine.timetable(batch).tolist()), lambda row: row[1][:2]):
            rows = list(group)
            table[key] = [
                Piece(
                    task,
                    stream[task],
                    bool(retune),
                    after - rows[0][0],
                    start,
                    end,
                    (end - start) / seconds[task] * shares[task],
                )
                for _, (_, _, task, retune, after, start, end) in rows
            ]
        return table

    def timeline(self, costs: Costs, stage: int = 0) -> Iterator[Span]:
        """On one stage: the opening, the first micro-batch forward, the last back, and the closing."""
        table, chunks, began_s = self.timetable(costs), range(self.iteration.interleave), 0.0
        passes = [pass_slot(chunk, 0, 1) for chunk in chunks] + [
            pass_slot(chunk, kind, 1) for kind in (BACKWARD, WEIGHTS) for chunk in chunks[::-1]
        ]
        for slot in (BEFORE_PASSES, *passes, AFTER_PASSES):
            pieces = table.get((int(self.graph.arrays.kind_of[stage]), slot), [])
            for piece in pieces:
                task = self.graph.tasks[piece.task]
                label = RETUNE if piece.retune else task.name if isinstance(task, Compute) else task.label
                yield Span(self.streams[piece.stream], label, began_s + piece.start_s, began_s + piece.end_s)
            began_s += max((piece.end_s for piece in pieces), default=0.0)

    def _batch(self, candidates: Sequence[Costs], reconfig_s: Mapping[Level, float]) -> Batch:
        levels, tasks = self.network.levels, self.graph.tasks
        numbers: dict[Circuits, int] = {frozenset(): 0}
        level_s = np.zeros((len(candidates), len(tasks), len(levels)))

        def cost_of(
            candidate: int, number: int, task: Compute | Transfer
        ) -> tuple[float, int, int, int, float]:
            if isinstance(task, Compute):
                return task.seconds, COMPUTE, 0, 0, 0.0
            parts = [candidates[candidate][demand] for demand in task.leg]
            for demand, part in zip(task.leg, parts, strict=True) if not task.direction else ():
                shared_s = _sending_s(demand, part) if demand.level in self._shared else 0.0
                busy_s = task.share * (part.relayed_s or shared_s)
                level_s[candidate, number, levels.index(demand.level)] = busy_s
            first, last = (frozenset().union(*(getattr(p, end) for p in parts)) for end in ("first", "last"))
            return (
                _leg_s(task.leg, parts) * task.share,
                self._stream[task.leg[0].level] + parts[0].by_nics,
                numbers.setdefault(first, len(numbers)),
                numbers.setdefault(last, len(numbers)),
                parts[-1].relayed_s * abs(task.direction),
            )

        costs = [[cost_of(each, *task) for task in enumerate(tasks)] for each in range(len(candidates))]
        delays_s = [
            max(reconfig_s.get(level, level.reconfig_s) for level in tier) for tier in self.network.tiers
        ]
        covers = np.array([[not held or needed <= held for needed in numbers] for held in numbers])
        relayed = _relayed_levels(candidates[0])
        sharers = self.graph.arrays.sharers * np.array([[level not in relayed] for level in levels])
        delays = np.tile([0.0, *delays_s], (len(candidates), 1))
        return Batch(np.array(costs, COST), level_s, delays, covers, sharers)


def _relayed_levels(costs: Costs) -> frozenset[Level]:
    """Those on which the stages relay for each other."""
    return frozenset(demand.level for demand, cost in costs.items() if cost.relayed_s and cost.among)


def _leg_s(leg: Leg, parts: Sequence[Cost]) -> float:
    """The slowest level counts. An inner one's last byte may still have a long link to fly."""
    seconds, far = max(part.seconds for part in parts), leg[-1]
    if not far.level.flight_s:
        return seconds
    flight_s, sites = (
        far.level.flight_s * (1 + (far.kind in ("all-reduce", "broadcast"))),
        max(2, far.shape.size),
    )
    for demand, part in zip(leg[:-1], parts, strict=False):
        # Flows share a link equally, and those that leave the site are the smaller, so they end first.
        near = -(-demand.shape.size // sites)
        seconds = max(seconds, part.seconds * (near + sites - 2) / (near * sites - 1) + flight_s)
    return seconds


def _sending_s(demand: Demand, cost: Cost) -> float:
    """About how long a transfer has bytes on the links. Others may use them during its latencies."""
    tier, steps = demand.level.tier, len(cost.plan.phases) if cost.plan else 1
    return max(0.0, cost.seconds - steps * (tier.startup_s + (demand.level.flight_s or 2 * tier.hop_s)))
