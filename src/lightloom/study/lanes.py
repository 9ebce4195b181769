"""A lane: some of a tier's ports, wired among the members of one shape of group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.cluster import Tier
from lightloom.model.fabric import Fabric
from lightloom.model.iteration import Group
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import route_step
from lightloom.planning.online.estimate import moe_all_to_all_s, sample_demands
from lightloom.planning.planner import plan_collective, plan_schedule
from lightloom.study.network import Network
from lightloom.workload.placement import HANDOFF, Use
from lightloom.workload.streams import Circuits
from lightloom.workload.timing import Priced

NEVER_S = 1e9  # a delay that no plan will pay
_PLANES, _ALL_TO_ALL_PLANES = 8, 32


@dataclass(frozen=True)
class Lane:
    network: Network
    uses: list[Use]  # of one shape, heaviest first
    ports: int

    @cached_property
    def fabric(self) -> Fabric:
        first = self.uses[0]
        peers = first.shape.size - 1 if any(use.kind == "all-to-all" for use in self.uses) else 0
        return bundled(self.network.tier(first.level), first.shape.size, self.ports, peers)

    @cached_property
    def fixed(self) -> dict[Use, Priced]:
        """All the uses on the one topology that suits them best together."""
        counts = self.network.timer.counts
        # A broadcast's own circuits need not lead back to its root.
        leaders = {use.kind.replace("broadcast", "all-gather"): use.size_bytes for use in self.uses[::-1]}
        plans = [_plan(kind, size_bytes, self.fabric, "best-static") for kind, size_bytes in leaders.items()]
        options = map(self._held_on, dict.fromkeys(map(_topology, plans)))
        return min(options, key=lambda prices: sum(counts[use] * prices[use].seconds for use in prices))

    def planned(self, use: Use) -> Priced:
        """With circuits that may change during the collective."""
        if use.routed:
            return self._online(use)
        hopeless = self.fabric.reconfig_s >= self.fixed[use].seconds
        plan = _plan(use.kind, use.size_bytes, self.fabric, "best-static" if hopeless else "best")
        first, last = (
            circuit_keys(use.shape, ends) for ends in (plan.first_circuits(), plan.last_circuits())
        )
        return Priced(plan.time_s, first, last, plan, self.ports)

    def _online(self, use: Use) -> Priced:
        """The online planner's time, where it owes it to retuning and not to a lucky fixed topology."""
        seconds = moe_all_to_all_s(self.fabric, use.size_bytes)
        if seconds >= moe_all_to_all_s(self._frozen, use.size_bytes):
            return self.fixed[use]
        circuits = frozenset([(use.shape, "the online planner's")])
        return replace(self.fixed[use], seconds=seconds, first=circuits, last=circuits, online=True)

    @property
    def _frozen(self) -> Fabric:
        return replace(self.fabric, reconfig_s=NEVER_S)

    def _held_on(self, topology: tuple[bytes, ...]) -> dict[Use, Priced]:
        circuits = [np.frombuffer(row, np.int64) for row in topology]
        keys, prices = circuit_keys(self.uses[0].shape, circuits), {}
        for use in self.uses:
            plan = _plan(use.kind, use.size_bytes, self._frozen, "best-static", topology)
            seconds = skewed_s(use, np.array(circuits), self.fabric) if use.routed else plan.time_s
            prices[use] = Priced(seconds, keys, keys, plan, self.ports)
        return prices


def bundled(tier: Tier, nodes: int, ports: int, peers: int = 0) -> Fabric:
    """Many ports as a few planes of parallel links. An all-to-all wants a plane for each of its `peers`."""
    assert tier.switch
    most = min(ports, max(_PLANES, min(peers, _ALL_TO_ALL_PLANES)))

    def merit(planes: int) -> tuple[float, int]:
        hops = 2 - min(planes, peers) / peers if peers else 1.0
        return (ports - ports % planes) / hops, planes

    planes = max(range(min(2, most), most + 1), key=merit)
    return Fabric(
        nodes=nodes,
        ports=planes,
        bytes_per_s=tier.bytes_per_s * (ports // planes),
        startup_s=tier.startup_s,
        hop_s=tier.hop_s,
        reconfig_s=tier.switch.reconfig_s,
    )


def circuit_keys(shape: Group, circuits: Sequence[Ints | None]) -> Circuits:
    """Names under which one set of circuits contains another, whichever ports hold them."""
    copies = Counter(circuit.astype(np.int64).tobytes() for circuit in circuits if circuit is not None)
    return frozenset((shape, circuit, copy) for circuit, count in copies.items() for copy in range(count))


def skewed_s(use: Use, circuits: Ints, fabric: Fabric) -> float:
    """The mean time of an expert all-to-all on fixed circuits, over a sample of skewed demands."""
    src, dst = np.indices((fabric.nodes, fabric.nodes))
    steps = [
        Step.from_transfers(fabric.nodes, src, dst, use.size_bytes * d) for d in sample_demands(fabric.nodes)
    ]
    routed = [route_step(step, circuits, fabric) for step in steps]
    return fabric.startup_s + float(
        np.mean([fabric.phase_s(r.hops, r.busiest_bytes) if r else NEVER_S for r in routed])
    )


def _topology(plan: Plan) -> tuple[bytes, ...]:
    """The circuits of a static plan, with copies on any ports that it leaves idle."""
    used = [circuit.astype(np.int64).tobytes() for circuit in plan.first_circuits() if circuit is not None]
    return tuple(used[port % len(used)] for port in range(plan.fabric.ports))


@lru_cache(1024)
def _plan(kind: str, size_bytes: float, fabric: Fabric, method: str, held: tuple[bytes, ...] = ()) -> Plan:
    holding = [np.frombuffer(row, np.int64) for row in held] or None
    if kind != HANDOFF:
        return plan_collective(kind, size_bytes, fabric, method=method, holding=holding, baselines=False)
    # Stages do not run in step, so both directions must be open at once.
    step = Step.shifts(fabric.nodes, [1, -1][: fabric.nodes - 1], size_bytes)
    schedule = Schedule(
        collective="custom", algorithm="direct", nodes=fabric.nodes, size_bytes=size_bytes, steps=(step,)
    )
    return plan_schedule(schedule, fabric, "best-static", holding=holding, baselines=False)
