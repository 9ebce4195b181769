"""FoldFit: any demand matrix as an ordinary plan, and an iteration's configurations in windows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.formats.demand import checked_demand
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Plan, Routes
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import Routed
from lightloom.planning.foldfit.decompose import FULL_EFFORT, decompose
from lightloom.planning.foldfit.packing import pack
from lightloom.planning.foldfit.steps import Slice, best_slices
from lightloom.planning.foldfit.switches import covers
from lightloom.planning.timeline import Circuits, PhaseChoice, assemble

MAX_CONFIGURATIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Configuration:
    demand: int  # which of the iteration's demands it serves
    receivers: Ints
    time_s: float  # without the delay before it


class _Option(NamedTuple):
    time_s: float
    receivers: Ints
    slices: list[Slice]


def plan_demand(
    demand: ArrayLike, fabric: Fabric, *, holding: Circuits | None = None, effort: float = FULL_EFFORT
) -> Plan:
    """Send `demand[sender, receiver]` bytes over direct circuits, as steps whose transfers add up to it."""
    sizes = between_nodes(demand, fabric)
    best = min(
        _options(sizes / fabric.bytes_per_s, fabric, holding, effort), key=lambda option: option.time_s
    )
    steps = list(direct_steps(sizes, best.receivers, best.slices, fabric))
    return demand_plan(sizes, steps, fabric, "foldfit", holding)


def fold(demands: Iterable[ArrayLike], fabric: Fabric, window_s: float) -> list[list[Configuration]]:
    """Decompose an iteration's demands, and pack the configurations into few windows of one switch each.

    A configuration takes its time and one delay. The demands must be free to run in any order.
    """
    room_s, configurations = window_s - fabric.reconfig_s, list[Configuration]()
    if not room_s > 0:
        raise InputError(f"window: {window_s} s is no longer than the reconfiguration delay. Lengthen it.")
    for index, demand in enumerate(demands):
        cover = decompose(between_nodes(demand, fabric) / fabric.bytes_per_s, fabric.reconfig_s)
        if len(configurations) + cover.times_s.sum() / room_s > MAX_CONFIGURATIONS:
            raise InputError(f"window: {window_s} s makes over {MAX_CONFIGURATIONS:,} pieces. Lengthen it.")
        for receivers, time_s in zip(cover.receivers, cover.times_s.tolist(), strict=True):
            whole, rest_s = divmod(time_s, room_s)
            pieces = [room_s] * int(whole) + [rest_s] * (rest_s > 1e-12 * time_s)
            configurations += [Configuration(index, receivers, piece_s) for piece_s in pieces]
    windows = pack([c.time_s + fabric.reconfig_s for c in configurations], window_s)
    return [[configurations[item] for item in window] for window in windows]


def demand_plan(
    sizes: Floats,
    steps: Sequence[tuple[Step, list[PhaseChoice]]],
    fabric: Fabric,
    method: str,
    holding: Circuits | None,
) -> Plan:
    """Time steps that add up to `sizes`. The plan's bound holds however the demand is cut and routed."""
    schedule = Schedule(
        collective="custom",
        algorithm="foldfit" if len(steps) > 1 else "direct",
        nodes=fabric.nodes,
        size_bytes=float(sizes.sum(axis=1).max()),
        steps=tuple(step for step, _ in steps),
    )
    plan = assemble(schedule, fabric, [phases for _, phases in steps], method=method, holding=holding)
    return replace(plan, lower_bound_s=demand_bound_s(sizes, fabric))


def demand_bound_s(sizes: Floats, fabric: Fabric) -> float:
    """One step, in which the busiest sender or receiver keeps all its ports full."""
    busiest_bytes = max(sizes.sum(axis=0).max(), sizes.sum(axis=1).max()) / fabric.ports
    return (
        float(fabric.call_s + fabric.startup_s + fabric.phase_s(1, busiest_bytes)) * (1 - 1e-12)
        if busiest_bytes
        else 0.0
    )


def direct_steps(
    sizes: Floats, receivers: Ints, slices: Sequence[Slice], fabric: Fabric
) -> Iterator[tuple[Step, list[PhaseChoice]]]:
    """Fill each slice with the traffic still waiting for its circuits."""
    nodes, left, rounding_bytes = fabric.nodes, sizes.ravel().copy(), 1e-9 * sizes.max()
    for matchings, time_s in slices:
        ports = np.flatnonzero(matchings >= 0)
        row, src = np.nonzero(receivers[matchings[ports]] != NO_RECEIVER)
        pair = src * nodes + receivers[matchings[ports[row]], src]
        waiting = left[pair] > 0
        pairs, links = np.unique(pair[waiting], return_counts=True)
        if not len(pairs):
            continue
        room = links * time_s * fabric.bytes_per_s
        sent = np.where(left[pairs] - room <= rounding_bytes, left[pairs], room)
        left[pairs] -= sent
        used = set(ports[row[waiting]].tolist())
        circuits = [receivers[matchings[port]] if port in used else None for port in range(fabric.ports)]
        step = Step(nodes, nodes, pairs // nodes, pairs % nodes, sent)
        path = np.column_stack((step.src, step.dst)).ravel()
        routes = Routes(nodes, np.arange(0, len(path) + 1, 2), path, np.ones(len(pairs)))
        yield step, [PhaseChoice(1.0, circuits, Routed(routes, 1, float((sent / links).max())))]
    assert not left.any(), "the slices do not cover the demand"


def between_nodes(demand: ArrayLike, fabric: Fabric) -> Floats:
    """The demand without what each node sends to itself."""
    sizes = checked_demand(demand).copy()
    if len(sizes) != fabric.nodes:
        raise InputError(
            f"demand: has {len(sizes)} nodes but the fabric has {fabric.nodes}. Make them agree."
        )
    np.fill_diagonal(sizes, 0)
    return sizes


def _options(demand_s: Floats, fabric: Fabric, holding: Circuits | None, effort: float) -> Iterator[_Option]:
    """Schedules that start afresh and, where ports hold circuits, ones that use those first."""
    held = list(holding or [None] * fabric.ports)
    is_held = np.array([circuit is not None for circuit in held])
    kept = np.array([np.full(fabric.nodes, NO_RECEIVER) if c is None else c for c in held], np.int64)
    starts = [(demand_s, np.zeros(fabric.ports))]
    if is_held.any() and (drained := _drained(demand_s, kept))[1].any():
        starts.append(drained)
    for left_s, first_s in starts:
        for cover in covers(
            left_s, fabric.ports, fabric.reconfig_s + fabric.startup_s + fabric.hop_s, effort
        ):
            time_s, slices = best_slices(cover, is_held, first_s, fabric)
            yield _Option(time_s, np.concatenate((cover.receivers, kept)), slices)


def _drained(demand_s: Floats, kept: Ints) -> tuple[Floats, Floats]:
    """Let each held circuit serve its pairs in full. Returns what is left, and each port's time."""
    port, src = np.nonzero(kept != NO_RECEIVER)
    dst, links, first_s = kept[port, src], np.zeros(demand_s.shape), np.zeros(len(kept))
    np.add.at(links, (src, dst), 1)
    np.maximum.at(first_s, port, demand_s[src, dst] / links[src, dst])
    return np.where(links > 0, 0.0, demand_s), first_s
