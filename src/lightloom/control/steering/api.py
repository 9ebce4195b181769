"""One steering decision: whether to reconfigure, which cross-connects to change, and how to split traffic."""

from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, choose
from lightloom.base.names import Names
from lightloom.base.progress import progress
from lightloom.base.units import format_time, parse_time
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.answer import Evaluation, Steering
from lightloom.control.steering.features import Estimate
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.hardware import pod_hardware
from lightloom.control.steering.inputs import earlier_traffic, given_risk, layout_and_demand, recorded_faults
from lightloom.control.steering.past import Observation, Past
from lightloom.control.steering.rules import FAILED_BEFORE, REACTIVE, STATIC, Policy
from lightloom.control.steering.step import rewire, split
from lightloom.control.steering.topology import bundles, is_duplex, match_circuits, usable
from lightloom.control.steering.worth import GAP, best_routing, weigh
from lightloom.formats.steering.cabling import UplinkPorts, read_uplink_ports
from lightloom.model.pods import PodFabric, PortStates, RouteAction, TopoAction
from lightloom.network.routing.mlu import reachable
from lightloom.network.routing.relay_descent import link_loads
from lightloom.options.declare import takes
from lightloom.options.steer import SteerOptions

RULES = {"failed-before": FAILED_BEFORE, "reactive": REACTIVE, "static": STATIC}
POLICIES = ("agents", *RULES)
_RISKY = 0.02  # the chance of failing from which a port is worth leaving
_KEEP = 1e6  # a price for changing a live circuit that nothing pays
_ROOMY = 0.5  # an MLU that delays little
_ASSUMED_SPREAD = 0.02  # of a demand that comes without a history


@takes(SteerOptions)
def steer(options: SteerOptions) -> Steering:
    """`demand` is the bytes between pods in one `interval`: the coming one, or with `traffic` the latest.

    `risk` is a file or `triage(...).to_dict()`. Without `current`, the switches hold an even mesh.
    `cluster` is a cluster file or mapping, whose optical scale-out gives the hardware.
    `cabling` says which real ports are uplinks, so that `risk` and `history` may name those.
    `now` is the present time for `history`, and by default the clock's.
    `policy` may also be your own object with `act(seen)`. It then runs without the guard.
    """
    policy, history, traffic, risk = options.policy, options.history, options.traffic, options.risk
    if isinstance(policy, str) or not hasattr(policy, "act"):
        policy = choose("policy", str(policy), POLICIES)
    interval_s = parse_time(options.interval, "interval")
    if options.now is not None and not history:
        raise InputError("now: applies only to a history. Give one, or leave it out.")
    hardware = pod_hardware(options)
    layout, sizes = layout_and_demand(options.demand, options.current, hardware, interval_s)
    fabric = _fabric(layout.circuits, hardware.switch.reconfig_s, interval_s)
    # Switches that hold one-way circuits now evidently can, whatever the catalogue says of their kind.
    one_way = hardware.duplex and options.duplex is None and not is_duplex(layout.circuits)
    fabric = replace(fabric, duplex=hardware.duplex and not one_way)
    earlier, traffic_notes = (
        earlier_traffic(traffic, layout, interval_s) if traffic else (sizes[None][:0], [])
    )
    names = layout.pods, layout.switches
    cabled = read_uplink_ports(options.cabling, *names) if options.cabling else UplinkPorts(*names)
    known, risk_notes = (
        given_risk(risk, layout, cabled) if risk is not None else (np.zeros(layout.circuits.shape), [])
    )
    record, history_notes = (
        recorded_faults(history, layout, cabled, interval_s, options.now) if history else (None, [])
    )
    notes = [*layout.notes, *traffic_notes, *risk_notes, *history_notes]
    if one_way:
        notes.append(
            f"The present circuits are one-way, and stay so. A {hardware.switch.name} switch's usual optics "
            "need two-way ones, which --duplex gives."
        )
    series = np.concatenate([earlier, [sizes]]) / (hardware.bytes_per_s * interval_s)
    agents = load_agents(options.weights) if policy == "agents" else None
    answer = decide(fabric, layout.circuits, series, record, known, agents or policy)
    if fabric.pods > (switch := hardware.switch).ports:
        notes.append(f"A {switch.name} switch has {switch.ports} ports, too few for {fabric.pods} pods.")
    return replace(answer, pods=layout.pods, switches=layout.switches, notes=(*notes, *answer.notes))


def decide(
    fabric: PodFabric,
    circuits: Ints,
    series: Floats,
    record: PortStates | None,
    known: Floats,
    policy: Policy | str,
) -> Steering:
    """`series` is the traffic so far, in circuits' worth. `record` ends with the interval that starts.

    A change must pay at that scale, so a caller that has only the traffic's shape should give it in bytes.
    """
    down = (known >= 1) | (record.down[-1] if record else False)
    guarded = GuardedAgents(policy) if isinstance(policy, Agents) else None
    past = _replayed(fabric, series, record, guarded)
    seen, expected, notes = Observation(fabric, circuits, down, past), series[-1], []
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

    before = _evaluate(seen, circuits, topo, route, expected)
    must_change = fabric.duplex and not is_duplex(circuits)
    must_try = must_change or (before.cut_off > 0 and policy != "static")
    proposed = rewire(seen, replace(topo, reconfigure=topo.reconfigure or must_try), route)
    reason = "No change would pay for itself." if topo.reconfigure else "The policy leaves them as they are."
    after = before
    meanwhile: float | None = before.mlu
    if must_change:
        after, reason = _evaluate(seen, proposed, topo, route, expected), "The circuits have to be two-way."
        meanwhile = weigh(seen, before, after, expected).mlu_while_switching
    elif not np.array_equal(proposed, circuits):
        change = weigh(seen, before, _evaluate(seen, proposed, topo, route, expected), expected)
        troubled = np.asarray(((topo.risk > _RISKY) | down).any(1))
        fewer = np.where(troubled[:, None], proposed, circuits)
        if not change.pays_in_time and (fewer != proposed).any() and (fewer != circuits).any():
            # The traffic does not pay for the other switches' outage, so try leaving them alone.
            smaller = weigh(seen, before, _evaluate(seen, fewer, topo, route, expected), expected)
            if smaller.pays and smaller.after.mlu <= max(change.after.mlu, _ROOMY):
                change = smaller
        reason = change.reason
        if change.pays:
            after, meanwhile = change.after, change.mlu_while_switching
        elif fabric.duplex and (usable(circuits, down) != circuits).any():
            # These carry nothing either way, so their peers' ports can be put to use with no outage.
            freed = match_circuits(
                circuits, expected, down, topo.risk, risk_penalty=0.0, change_price=_KEEP, duplex=True
            )
            after, reason = _evaluate(seen, freed, topo, route, expected), "Some circuits end on dead ports."
    return Steering(
        policy="agents" if guarded else policy if isinstance(policy, str) else type(policy).__name__,
        fabric=fabric,
        pods=Names.counted(fabric.pods, "pod", "demand"),
        switches=Names.counted(fabric.uplinks, "switch", "uplinks"),
        reason=reason,
        demand=expected,
        before=before,
        after=after,
        lower_bound=best_routing(seen, after.circuits, expected).lower_bound,
        mlu_while_switching=meanwhile,
        risk=topo.risk,
        notes=tuple(notes),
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
    fabric: PodFabric, series: Floats, record: PortStates | None, guarded: GuardedAgents | None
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


def _evaluate(
    seen: Observation, circuits: Ints, topo: TopoAction, route: RouteAction, expected: Floats
) -> Evaluation:
    splits = split(replace(seen, circuits=circuits), circuits, topo.risk, route, GAP).splits
    count, failing = bundles(usable(circuits, seen.down), topo.risk)
    use, total = link_loads(expected, splits) / np.maximum(count, 1), expected.sum() or 1.0
    return Evaluation(
        circuits=circuits,
        splits=splits,
        mlu=float(use.max()),
        hops=max(1.0, float((use * count).sum() / total)),
        at_risk=min(1.0, float((use * failing).sum() / total)),
        cut_off=int(((expected > 0) & ~reachable(count)).sum()),
    )
