"""A port group: some of a level's ports, wired among the members of one shape of group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.iteration import Group
from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.levels.circuits import NEVER_S, CircuitLevel
from lightloom.network.levels.level import Level
from lightloom.network.routing.pricing import route_step
from lightloom.planning.online.estimate import folded_all_to_alls, moe_all_to_alls, sample_demands
from lightloom.planning.planner import plan_collective, plan_schedule
from lightloom.planning.store import remembered
from lightloom.planning.timeline import PhaseChoice, assemble
from lightloom.sim.analytic.placed import Circuits, Cost, PlacedJob
from lightloom.study.circuits.relaying import with_forwarding
from lightloom.workload.placement import HANDOFF, Demand

_SYNTHESIS_NODES = 64  # in a larger group, making an algorithm for the circuits would take minutes
_PLANES, _ALL_TO_ALL_PLANES = 8, 32


@dataclass(frozen=True)
class PortGroup:
    job: PlacedJob
    demands: list[Demand]  # of one shape, heaviest first
    ports: int

    @cached_property
    def fabric(self) -> Fabric:
        first = self.demands[0]
        peers = first.shape.size - 1 if any(demand.kind == "all-to-all" for demand in self.demands) else 0
        return bundled(first.level, first.shape.size, self.ports, peers)

    @cached_property
    def fixed(self) -> dict[Demand, Cost]:
        """All the demands on the one topology that suits them best together."""
        counts = self.job.graph.counts
        if self.ports < ports_to_join(self.demands[0]):
            return dict.fromkeys(self.demands, Cost(NEVER_S))
        # A broadcast's own circuits need not lead back to its root.
        leaders = {
            demand.kind.replace("broadcast", "all-gather"): demand.size_bytes for demand in self.demands[::-1]
        }
        plans = [_plan(kind, size_bytes, self._frozen, "best-static") for kind, size_bytes in leaders.items()]
        options = map(self._held_on, dict.fromkeys(map(_topology, plans)))
        return min(options, key=lambda costs: sum(counts[demand] * costs[demand].seconds for demand in costs))

    def planned(self, demand: Demand, foldfit: bool = True) -> Cost:
        """With circuits that may change during the collective."""
        hopeless = self.fabric.reconfig_s >= self.fixed[demand].seconds
        if self.fixed[demand].plan is None or (hopeless and demand.routed):
            return self.fixed[demand]
        if demand.routed and self.fabric.duplex:
            return self._for_each_routing(demand)
        if demand.routed:
            return self._folded(demand, self._online(demand)) if foldfit else self._online(demand)
        fabric, method = (self._frozen, "best-static") if hopeless else (self.fabric, "best")
        plan = _plan(demand.kind, demand.size_bytes, fabric, method)
        first, last = (
            circuit_keys(demand.shape, ends) for ends in (plan.first_circuits(), plan.last_circuits())
        )
        return with_forwarding(
            one_way(demand, Cost(plan.time_s, first, last, plan, self.ports)), demand.level
        )

    def _online(self, demand: Demand) -> Cost:
        """The online planner's time, where it owes it to retuning and not to a lucky fixed topology."""
        samples, frozen = (
            moe_all_to_alls(fabric, demand.size_bytes) for fabric in (self.fabric, self._frozen)
        )
        if mean_s(samples) >= mean_s(frozen):
            return self.fixed[demand]
        circuits = frozenset([(demand.shape, "the online planner's")])
        online = replace(
            self.fixed[demand], first=circuits, last=circuits, samples=samples, scheduler="online"
        )
        return with_forwarding(replace(online, seconds=mean_s(samples)), demand.level)

    def _folded(self, demand: Demand, rival: Cost) -> Cost:
        """FoldFit's direct circuits for each all-to-all's own sizes, where they are quicker."""
        samples = folded_all_to_alls(self.fabric, demand.size_bytes, rival.seconds)
        if not samples:
            return rival
        circuits = frozenset([(demand.shape, "FoldFit's")])
        folded = replace(
            self.fixed[demand], first=circuits, last=circuits, samples=samples, scheduler="foldfit"
        )
        return replace(folded, seconds=mean_s(samples))

    def _for_each_routing(self, demand: Demand) -> Cost:
        """Each dispatch may wait for circuits that suit its own routing. They are moved back afterwards."""
        fixed = self.fixed[demand]
        assert fixed.plan
        held = fixed.plan.last_circuits()
        samples = tuple(
            plan_schedule(schedule, self.fabric, holding=held, baselines=False)
            for schedule in _skewed(demand, self.fabric.nodes)
        )
        if not any(plan.retunes for plan in samples):
            return fixed
        moved = frozenset([(demand.shape, "those of one routing")])
        return with_forwarding(
            replace(fixed, seconds=mean_s(samples), last=moved, samples=samples), demand.level
        )

    @property
    def _frozen(self) -> Fabric:
        return replace(self.fabric, reconfig_s=NEVER_S)

    def _held_on(self, topology: tuple[bytes, ...]) -> dict[Demand, Cost]:
        circuits = [np.frombuffer(row, np.int64) for row in topology]
        keys, costs = circuit_keys(self.demands[0].shape, circuits), {}
        method = "best-static" if self.fabric.nodes <= _SYNTHESIS_NODES else "static"
        made: dict[str, Plan] = {}
        for demand in self.demands:
            like = made.get(demand.kind)
            if like and like.schedule.size_bytes and _is_mostly_sending(like, demand.size_bytes):
                plan = routed_over(
                    _resized(like.schedule, demand.size_bytes), np.array(circuits), self._frozen
                )
            else:
                plan = made[demand.kind] = _plan(
                    demand.kind, demand.size_bytes, self._frozen, method, topology
                )
            samples = skewed_plans(demand, np.array(circuits), self.fabric) if demand.routed else ()
            cost = Cost(mean_s(samples or [plan]), keys, keys, plan, self.ports, samples=samples)
            costs[demand] = with_forwarding(one_way(demand, cost), demand.level)
        return costs


def by_shape(demands: list[Demand]) -> list[list[Demand]]:
    """Demands among the same nodes can share their circuits."""
    shapes = dict.fromkeys(demand.shape for demand in demands)
    return [[demand for demand in demands if demand.shape == shape] for shape in shapes]


def ports_to_join(demand: Demand) -> int:
    """One two-way circuit at each node joins them only in pairs."""
    two_way = isinstance(demand.level, CircuitLevel) and demand.level.two_way
    return 2 if two_way and demand.shape.size > 2 else 1


def bundled(level: Level, nodes: int, ports: int, peers: int = 0) -> Fabric:
    """Many ports as a few planes of parallel links. An all-to-all wants a plane for each of its `peers`."""
    assert isinstance(level, CircuitLevel)
    most = min(ports, max(_PLANES, min(peers, _ALL_TO_ALL_PLANES)))

    def merit(planes: int) -> tuple[float, int]:
        hops = 2 - min(planes, peers) / peers if peers else 1.0
        return (ports - ports % planes) / hops, planes

    planes = max(range(min(2, most), most + 1), key=merit)
    return replace(
        level.fabric(), nodes=nodes, ports=planes, bytes_per_s=level.tier.bytes_per_s * (ports // planes)
    )


def circuit_keys(shape: Group, circuits: Sequence[Ints | None]) -> Circuits:
    """Names under which one set of circuits contains another, whichever ports hold them."""
    copies = Counter(circuit.astype(np.int64).tobytes() for circuit in circuits if circuit is not None)
    return frozenset((shape, circuit, copy) for circuit, count in copies.items() for copy in range(count))


def one_way(demand: Demand, cost: Cost) -> Cost:
    """Hand-offs are planned all at once, but a stage sends one at a time. Relayed ones meet the others'."""
    if not (demand.direction and cost.plan):
        return cost
    senders = np.arange(demand.shape.size)
    receivers = (senders + demand.direction) % len(senders)
    alone_s, together_s = (partial_s(cost.plan, senders[:count], receivers[:count]) for count in (1, None))
    relayed = any(phase.hops > 1 for phase in cost.plan.all_phases())
    return replace(cost, seconds=alone_s, relayed_s=relayed * together_s / len(senders))


def partial_s(plan: Plan, senders: Ints, receivers: Ints | None = None) -> float:
    """A static plan's time on its own routes if only `senders` send, and only to `receivers` if given."""
    fabric, nodes = plan.fabric, plan.fabric.nodes
    wanted = np.zeros((nodes, nodes), bool)
    wanted[senders, slice(None) if receivers is None else receivers] = True
    total_s = 0.0
    for (step, phases), count in Counter(zip(plan.schedule.steps, plan.phases, strict=True)).items():
        total_s += count * fabric.startup_s
        for phase in phases:
            routes, sizes, links = (
                phase.routes.expanded(nodes),
                np.zeros((nodes, nodes)),
                np.zeros((nodes, nodes + 1)),
            )
            src, dst, size_bytes = step.transfers()
            sizes[src, dst] = size_bytes
            for circuit in (circuit for circuit in phase.ports if circuit is not None):
                links[np.arange(nodes), plan.circuits[circuit]] += 1
            first, last, hops = routes.start[:-1], routes.start[1:] - 1, np.diff(routes.start) - 1
            carried = (sizes * wanted)[routes.path[first], routes.path[last]] * routes.split * phase.share
            u, v = np.delete(routes.path, last), np.delete(routes.path, first)
            loads = np.bincount(u.astype(np.int64) * nodes + v, np.repeat(carried, hops) / links[u, v])
            total_s += count * fabric.phase_s(int(hops[carried > 0].max(initial=0)), loads.max())
    return total_s


def mean_s(plans: Sequence[Plan]) -> float:
    return sum(plan.time_s for plan in plans) / len(plans)


def skewed_plans(demand: Demand, circuits: Ints, fabric: Fabric) -> tuple[Plan, ...]:
    """An expert all-to-all on fixed circuits, for each of a sample of skewed routings."""
    return tuple(routed_over(schedule, circuits, fabric) for schedule in _skewed(demand, fabric.nodes))


def _skewed(demand: Demand, nodes: int) -> list[Schedule]:
    src, dst = np.indices((nodes, nodes))
    steps = (Step.from_transfers(nodes, src, dst, each) for each in demand.size_bytes * sample_demands(nodes))
    return [Schedule.from_steps("experts", nodes, [step]) for step in steps]


def routed_over(schedule: Schedule, circuits: Ints, fabric: Fabric) -> Plan:
    choices = []
    for step in schedule.steps:
        routed = route_step(step, circuits, fabric)
        assert routed, "the topology was planned for these steps"
        choices.append([PhaseChoice(1.0, list(circuits), routed)])
    return assemble(schedule, fabric, choices, method="best-static")


def _is_mostly_sending(plan: Plan, size_bytes: float) -> bool:
    """Whether latency is under 3% of its time at both sizes, so that its algorithm suits the other too."""
    sending_s = sum(phase.busiest_bytes for phase in plan.all_phases()) / plan.fabric.bytes_per_s
    return plan.time_s - sending_s < 0.03 * sending_s * min(1, size_bytes / plan.schedule.size_bytes)


def _resized(schedule: Schedule, size_bytes: float) -> Schedule:
    scaled = {step: step.scaled(size_bytes / schedule.size_bytes) for step in set(schedule.steps)}
    return replace(schedule, size_bytes=size_bytes, steps=tuple(scaled[step] for step in schedule.steps))


def _topology(plan: Plan) -> tuple[bytes, ...]:
    """The circuits of a static plan, with copies on any ports that it leaves idle."""
    used = [circuit.astype(np.int64).tobytes() for circuit in plan.first_circuits() if circuit is not None]
    copies = plan.fabric.ports // len(used) * used
    if plan.fabric.duplex:  # only whole copies keep every link's reverse
        dark = np.full(plan.fabric.nodes, NO_RECEIVER, np.int64).tobytes()
        return tuple(copies + [dark] * (plan.fabric.ports - len(copies)))
    return tuple((copies + used)[: plan.fabric.ports])


@lru_cache(1024)
def _plan(kind: str, size_bytes: float, fabric: Fabric, method: str, held: tuple[bytes, ...] = ()) -> Plan:
    holding = [np.frombuffer(row, np.int64) for row in held] or None
    if kind != HANDOFF:
        job = partial(
            plan_collective, kind, size_bytes, fabric, method=method, holding=holding, baselines=False
        )
        return remembered(job)
    # Stages do not run in step, so both directions must be open at once.
    step = Step.shifts(fabric.nodes, [1, -1][: fabric.nodes - 1], size_bytes)
    schedule = Schedule(
        collective="custom", algorithm="direct", nodes=fabric.nodes, size_bytes=size_bytes, steps=(step,)
    )
    return plan_schedule(schedule, fabric, "best-static", holding=holding, baselines=False)
