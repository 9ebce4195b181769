"""One steering decision: whether to reconfigure, which cross-connects to change, and how to split traffic."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.progress import progress
from lightloom.base.units import format_time, parse_count, parse_rate, parse_time
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.answer import Outlook, Steering
from lightloom.control.steering.features import Estimate
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.inputs import (
    circuits_of,
    demand_of,
    earlier_traffic,
    given_risk,
    recorded_faults,
)
from lightloom.control.steering.past import Past, Seen
from lightloom.control.steering.rules import FAILED_BEFORE, REACTIVE, STATIC, Policy
from lightloom.control.steering.step import rewire, split
from lightloom.control.steering.topology import bundles, mesh, usable
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import MAX_UPLINKS, PodFabric, PortFaults, RouteAction, TopoAction
from lightloom.network.routing.mlu import Routing, balance, reachable
from lightloom.network.routing.relay_descent import link_loads
from lightloom.spec.catalogue.switches import SWITCHES

RULES = {"failed-before": FAILED_BEFORE, "reactive": REACTIVE, "static": STATIC}
POLICIES = ("agents", *RULES)
USUAL_UPLINKS = 128
_GAP = 0.01
_SAFER = 0.02  # circuits' worth of traffic that a change must save from failure
_ASSUMED_SPREAD = 0.02  # of a demand that comes without a history


def steer(
    demand: PathLike | ArrayLike,
    *,
    risk: PathLike | Mapping[str, Any] | None = None,
    history: PathLike | None = None,
    current: PathLike | ArrayLike | None = None,
    traffic: PathLike | None = None,
    uplinks: int | None = None,
    bandwidth: str = "400 Gb/s",
    interval: str = "1 min",
    switch: str = "mems",
    policy: str | Policy = "agents",
    weights: PathLike | None = None,
) -> Steering:
    """`demand` is the bytes between pods in one `interval`: the coming one, or with `traffic` the latest.

    `risk` is a file or `triage(...).to_dict()`. Without `current`, the switches hold an even mesh.
    `policy` may also be your own object with `act(seen)`. It then runs without the guard.
    """
    if isinstance(policy, str) or not hasattr(policy, "act"):
        policy = choose("policy", str(policy), POLICIES)
    circuit_bytes = parse_rate(bandwidth) * parse_time(interval, "interval")
    sizes = demand_of(demand)
    circuits = _present(current, len(sizes), uplinks)
    technology = SWITCHES[choose("switch", switch, SWITCHES)]
    fabric = _fabric(circuits, technology.reconfig_s, parse_time(interval, "interval"))
    series = np.concatenate([earlier_traffic(traffic, len(sizes)), [sizes]]) if traffic else sizes[None]
    known, notes = given_risk(risk, fabric) if risk is not None else (np.zeros(circuits.shape), [])
    record = recorded_faults(history, fabric) if history else None
    agents = load_agents(weights) if policy == "agents" else None
    answer = decide(fabric, circuits, series / circuit_bytes, record, known, agents or policy)
    if fabric.pods > technology.ports:
        notes.append(
            f"A {technology.name} switch has {technology.ports} ports, too few for {fabric.pods} pods."
        )
    if current is None:
        notes.append(
            f"No circuits were given, so the {fabric.uplinks} switches are taken to hold an even mesh."
        )
    return replace(answer, notes=(*notes, *answer.notes))


def decide(
    fabric: PodFabric,
    circuits: Ints,
    series: Floats,
    record: PortFaults | None,
    known: Floats,
    policy: Policy | str,
) -> Steering:
    """`series` is the traffic so far, in circuits' worth. `record` ends with the interval that starts."""
    down = (known >= 1) | (record.down[-1] if record else False)
    guarded = GuardedAgents(policy) if isinstance(policy, Agents) else None
    past = _replayed(fabric, series, record, guarded)
    seen, expected, notes = Seen(fabric, circuits, down, past), series[-1], []
    if guarded:
        estimated, forecast = guarded.watch_ports(past, down), guarded.watch_traffic(past)
        estimate = Estimate(np.maximum(known, estimated if record else 0.0), *forecast)
        if len(series) == 1:
            estimate = estimate._replace(demand=expected, spread=past.spread[..., -1])
        topo, route = guarded.given(seen, estimate)
        expected, notes = estimate.demand, guarded.notes()
    else:
        topo, route = (RULES[policy] if isinstance(policy, str) else policy).act(seen)
    topo = replace(topo, risk=np.maximum(topo.risk, known) * ~down)

    before = _outlook(seen, circuits, topo, route, expected)
    proposed = rewire(
        seen,
        replace(topo, reconfigure=topo.reconfigure or (before.cut_off > 0 and policy != "static")),
        route,
    )
    after = before if np.array_equal(proposed, circuits) else _outlook(seen, proposed, topo, route, expected)
    reason = _why_change(before, after)
    after = after if reason else before
    kept = np.where(after.circuits == circuits, circuits, NO_RECEIVER)
    return Steering(
        policy="agents" if guarded else policy if isinstance(policy, str) else type(policy).__name__,
        fabric=fabric,
        reason=reason
        or ("No change would pay for itself." if topo.reconfigure else "The policy leaves them as they are."),
        demand=expected,
        before=before,
        after=after,
        lower_bound=_best(_counts(seen, after.circuits), expected).lower_bound,
        mlu_while_switching=_mlu_if_joined(_counts(seen, kept), expected) if reason else after.mlu,
        risk=topo.risk,
        notes=tuple(notes),
    )


def _present(current: PathLike | ArrayLike | None, pods: int, uplinks: int | None) -> Ints:
    wanted = None if uplinks is None else parse_count(uplinks, "uplinks", 1, MAX_UPLINKS)
    if current is None:
        return mesh(pods, wanted or USUAL_UPLINKS)
    circuits = circuits_of(current, pods)
    if wanted and wanted < len(circuits):
        raise InputError(
            f"uplinks: is {wanted}, but the present circuits are on {len(circuits)} switches. Leave it out."
        )
    return np.pad(
        circuits, ((0, (wanted or len(circuits)) - len(circuits)), (0, 0)), constant_values=NO_RECEIVER
    )


def _fabric(circuits: Ints, reconfig_s: float, interval_s: float) -> PodFabric:
    fabric = PodFabric(
        pods=circuits.shape[1], uplinks=len(circuits), reconfig_s=reconfig_s, interval_s=interval_s
    )
    if interval_s <= fabric.change_s:
        raise InputError(
            f"interval: {format_time(interval_s)} is too short, as a change of circuit takes "
            f"{format_time(fabric.change_s)}. Give a longer one."
        )
    return fabric


def _replayed(
    fabric: PodFabric, series: Floats, record: PortFaults | None, guarded: GuardedAgents | None
) -> Past:
    """The guards score the agents on the history, as if they had been running through it."""
    past = Past.empty(fabric)
    if record:
        for down, failed in progress(
            zip(record.down[:-1], record.failed, strict=False), "Replaying", len(record.down) - 1
        ):
            if guarded:
                guarded.watch_ports(past, down)
            past = past.with_ports(down, failed)
    for demand in series:
        if guarded and past.matrices:
            guarded.watch_traffic(past)
        past = past.with_traffic(demand)
    if len(series) == 1:
        past = replace(past, spread=_ASSUMED_SPREAD * past.traffic[..., : past.spread.shape[-1]])
    return past


def _outlook(seen: Seen, circuits: Ints, topo: TopoAction, route: RouteAction, expected: Floats) -> Outlook:
    splits = split(replace(seen, circuits=circuits), circuits, topo.risk, route, _GAP).splits
    count, failing = bundles(usable(circuits, seen.down), topo.risk)
    use, total = link_loads(expected, splits) / np.maximum(count, 1), expected.sum() or 1.0
    return Outlook(
        circuits=circuits,
        splits=splits,
        mlu=float(use.max()),
        hops=max(1.0, float((use * count).sum() / total)),
        at_risk=min(1.0, float((use * failing).sum() / total)),
        cut_off=int(((expected > 0) & ~reachable(count)).sum()),
    )


def _why_change(before: Outlook, after: Outlook) -> str:
    """Empty if the change gains too little to be worth an operator's trouble."""
    if after.cut_off != before.cut_off:
        return "Some pods that exchange traffic have no path." if after.cut_off < before.cut_off else ""
    gains = {
        "Other circuits suit the traffic better.": after.mlu < (1 - _GAP) * before.mlu,
        "Traffic can move off risky ports.": before.at_risk - after.at_risk > _SAFER / after.circuits.size,
    }
    return " ".join(reason for reason, gained in gains.items() if gained)


def _counts(seen: Seen, circuits: Ints) -> Floats:
    return bundles(usable(circuits, seen.down), np.zeros(circuits.shape))[0]


def _best(count: Floats, demand: Floats) -> Routing:
    return balance(count, demand, np.ones_like(count), gap=_GAP, burst=np.zeros_like(count))


def _mlu_if_joined(count: Floats, demand: Floats) -> float | None:
    return _best(count, demand).mlu if reachable(count)[demand > 0].all() else None
