"""The plan of one all-to-all on circuits that were chosen before its demand was known."""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.step import Step
from lightloom.network.routing.pricing import FULL_EFFORT, Routed, price
from lightloom.network.routing.topology import Topology
from lightloom.planning.foldfit.plans import demand_plan, direct_steps
from lightloom.planning.foldfit.steps import Slice
from lightloom.planning.timeline import PhaseChoice

_METHOD = "online"


def routed_plan(
    sizes: Floats, circuits: Ints, fabric: Fabric, held: Ints | None, effort: float = FULL_EFFORT
) -> Plan:
    """Route over connected circuits. Ports that stay as they are may start while the others retune."""
    src, dst = np.nonzero(sizes)
    step = Step(fabric.nodes, fabric.nodes, src, np.ascontiguousarray(dst), sizes[src, dst])
    holding = None if held is None else list(held)
    if not len(src):
        return demand_plan(sizes, [], fabric, _METHOD, holding)
    routed = _routed(step, circuits, fabric, effort)
    assert routed is not None, "the circuits are not connected"
    phases = [PhaseChoice(1.0, list(circuits), routed)]
    stays = (circuits == held).all(axis=1)
    if stays.any() and not stays.all() and (early := _routed(step, circuits[stays], fabric, effort)):
        room_s = fabric.reconfig_s - fabric.startup_s - fabric.hop_s * early.hops
        share = min(0.99, room_s * fabric.bytes_per_s / early.busiest_bytes)
        if share > 0:
            staying = [row if stay else None for row, stay in zip(circuits, stays, strict=True)]
            phases = [PhaseChoice(share, staying, early), PhaseChoice(1 - share, list(circuits), routed)]
    return demand_plan(sizes, [(step, phases)], fabric, _METHOD, holding)


def _routed(step: Step, circuits: Ints, fabric: Fabric, effort: float) -> Routed | None:
    return price(step, Topology.from_receivers(circuits).graph, fabric, effort)[0]


class ShiftSweep:
    """Every pair gets a direct circuit in turn, a cyclic shift on each port, so no forecast can miss it."""

    def __init__(self, fabric: Fabric) -> None:
        nodes, ports = fabric.nodes, fabric.ports
        self._fabric = fabric
        self._receivers = (np.arange(nodes) + np.arange(nodes)[:, None]) % nodes  # [shift, sender]
        self._pairs = self._receivers + nodes * np.arange(nodes)
        shifts = np.arange(1, nodes)
        self._rounds = np.array(
            [np.resize(shifts[at : at + ports], ports) for at in range(0, nodes - 1, ports)]
        )
        self._links = np.bincount(self._rounds.ravel())[self._rounds]

    def expected(self, sizes: Floats, held: Ints) -> tuple[float, Ints]:
        """The time of a sweep, and the circuits that it ends on."""
        rounds, times_s = self._timed(sizes, held)
        if not len(rounds):
            return np.inf, held
        changes = len(rounds) - np.array_equal(self._receivers[rounds[0]], held)
        overhead_s = len(rounds) * (self._fabric.startup_s + self._fabric.hop_s)
        return float(times_s.sum()) + overhead_s + changes * self._fabric.reconfig_s, self._receivers[
            rounds[-1]
        ]

    def plan(self, sizes: Floats, held: Ints | None) -> Plan:
        slices = list(map(Slice, *self._timed(sizes, held)))
        steps = list(direct_steps(sizes, self._receivers, slices, self._fabric))
        return demand_plan(sizes, steps, self._fabric, _METHOD, None if held is None else list(held))

    def _timed(self, sizes: Floats, held: Ints | None) -> tuple[Ints, Floats]:
        """The rounds with traffic and their times, starting from the end at which the ports stand."""
        times_s = (sizes.ravel()[self._pairs].max(axis=1)[self._rounds] / self._links).max(axis=1)
        order = np.flatnonzero(times_s)
        if len(order) and held is not None and held[0, 0] == self._rounds[order[-1], 0]:
            order = order[::-1]
        return self._rounds[order], times_s[order] / self._fabric.bytes_per_s
