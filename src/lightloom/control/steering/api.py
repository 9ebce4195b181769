"""One steering decision: whether to reconfigure, which cross-connects to change, and how to split traffic."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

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
from lightloom.control.steering.rules import FAILED_BEFORE, REACTIVE, STATIC, Policy, Rule
from lightloom.control.steering.step import rewire, split
from lightloom.control.steering.topology import bundles, circuit_counts, is_duplex, usable
from lightloom.control.steering.worth import PAYBACK, Outlook, Wired, waiting, weigh
from lightloom.formats.steering.cabling import UplinkPorts, read_uplink_ports
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import PodFabric, PortStates, RouteAction, TopoAction
from lightloom.network.routing.mlu import Routing, balance, reachable
from lightloom.network.routing.relay_descent import link_loads
from lightloom.options.declare import takes
from lightloom.options.steer import SteerOptions

RULES = {"failed-before": FAILED_BEFORE, "reactive": REACTIVE, "static": STATIC}
POLICIES = ("agents", *RULES)
_RISKY = 0.02  # the chance of failing from which a port is worth leaving
_GAP = 0.01  # how close to optimal the routings are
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
    payback_s = None if options.payback is None else parse_time(options.payback, "payback")
    if payback_s == 0:
        raise InputError("payback: is no time. Give how long new circuits will serve, such as '1 h'.")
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
    payback = payback_s and payback_s / interval_s
    agents = load_agents(options.weights) if policy == "agents" else None
    answer = decide(fabric, layout.circuits, series, record, known, agents or policy, payback)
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
    payback: float | None = None,
) -> Steering:
    """`series` is the traffic so far, in circuits' worth. `record` ends with the interval that starts.

    A change must pay at that scale, so a caller that has only the traffic's shape should give it in bytes.
    `payback` is the intervals within which it must, in place of the policy's own judgement.
    """
    down = (known >= 1) | (record.down[-1] if record else False)
    guarded = GuardedAgents(policy) if isinstance(policy, Agents) else None
    past = _replayed(fabric, series, record, guarded)
    seen, expected, notes = Observation(fabric, circuits, down, past), series[-1], []
    acting = RULES[policy] if isinstance(policy, str) else policy
    is_time: Callable[[Outlook], bool] = partial(_pays_within, getattr(acting, "payback", PAYBACK))
    if guarded:
        estimated, forecast = guarded.watch_ports(past, down), guarded.watch_traffic(past)
        estimate = Estimate(np.maximum(known, estimated if record else 0.0) * ~down, *forecast)
        if len(series) == 1:
            estimate = estimate._replace(demand=expected, spread=past.spread[..., -1])
        estimate = guarded.trusted(seen, estimate)
        topo, route = guarded.propose(seen, estimate)
        expected, notes, is_time = estimate.demand, guarded.notes(), partial(guarded.is_time, seen, estimate)
    elif isinstance(acting, Rule):
        topo, route = acting.propose(seen, acting.risk(past))
    else:
        topo, route = acting.act(seen)
    topo = replace(topo, risk=np.maximum(topo.risk, known) * ~down)

    evaluate = partial(_evaluate, seen, topo=topo, route=route, expected=expected)
    before = after = evaluate(circuits)
    reason, outlook = "The policy leaves them as they are.", None
    if fabric.duplex and not is_duplex(circuits):
        after = evaluate(rewire(seen, replace(topo, reconfigure=True), route))
        reason = "The circuits have to be two-way."
    elif topo.reconfigure or (before.cut_off and policy != "static"):
        after, reason, outlook = _choose(
            seen, before, replace(topo, reconfigure=True), route, expected, is_time, payback
        )
    kept = np.where(after.circuits == circuits, circuits, NO_RECEIVER)
    joined = reachable(circuit_counts(kept, down))[expected > 0].all()
    meanwhile = before.mlu if after is before else _best_routing(seen, kept, expected).mlu if joined else None
    return Steering(
        policy="agents" if guarded else policy if isinstance(policy, str) else type(policy).__name__,
        fabric=fabric,
        pods=Names.counted(fabric.pods, "pod", "demand"),
        switches=Names.counted(fabric.uplinks, "switch", "uplinks"),
        reason=reason,
        outlook=outlook,
        demand=expected,
        before=before,
        after=after,
        lower_bound=_best_routing(seen, after.circuits, expected).lower_bound,
        mlu_while_switching=meanwhile,
        risk=topo.risk,
        notes=tuple(notes),
    )


def _choose(
    seen: Observation,
    before: Evaluation,
    topo: TopoAction,
    route: RouteAction,
    expected: Floats,
    is_time: Callable[[Outlook], bool],
    payback: float | None,
) -> tuple[Evaluation, str, Outlook]:
    """The circuits to go on with, why, and the outlook of the change that was made or put off."""

    if payback:
        is_time = partial(_pays_within, payback)

    def weighed(circuits: Ints) -> tuple[Evaluation, Outlook]:
        after = _evaluate(seen, circuits, topo, route, expected)
        old, new = Wired(before.circuits, before.splits), Wired(circuits, after.splits)
        return after, weigh(seen, old, new, expected, topo.risk)

    after, outlook = weighed(rewire(seen, topo, route))
    if after.cut_off < before.cut_off:
        return after, "Some pods that exchange traffic have no path.", outlook
    risk = topo.risk * (seen.circuits != NO_RECEIVER if seen.fabric.duplex else 1)
    # If the traffic does not pay for a whole change, try giving up the risky ports, and then only the worst.
    bars = sorted({_RISKY, max(_RISKY, risk.max() / 2)}) if risk.max() > _RISKY else []
    for bar in [] if is_time(outlook._replace(risk_s=0.0)) else bars:
        without = replace(seen, down=seen.down | (topo.risk > bar))
        fewer, its_outlook = weighed(rewire(without, waiting(topo), route))
        pays = is_time(its_outlook) or its_outlook.payback < (payback or PAYBACK)
        if pays and fewer.cut_off == before.cut_off:
            return fewer, its_outlook.explained(acts=True), its_outlook
        if its_outlook.gain_s > outlook.gain_s and fewer.cut_off == before.cut_off:
            after, outlook = fewer, its_outlook
    if after.cut_off > before.cut_off:
        return before, "The change that was tried would cut pods off.", outlook
    if is_time(outlook):
        return after, outlook.explained(acts=True), outlook
    freed, its_outlook = weighed(rewire(seen, waiting(topo), route))
    why_not = outlook.explained(acts=False)
    if freed.cut_off == before.cut_off and its_outlook.gain_s > 0 and not its_outlook.stall_s:
        return freed, f"{its_outlook.explained(acts=True)} Working circuits stay. {why_not}", outlook
    if (usable(seen.circuits, seen.down) != seen.circuits).any():
        return freed, f"Some circuits end on dead ports. Working circuits stay. {why_not}", outlook
    return before, why_not, outlook


def _pays_within(intervals: float, outlook: Outlook) -> bool:
    return outlook.payback < intervals


def _best_routing(seen: Observation, circuits: Ints, demand: Floats) -> Routing:
    """The routing of least MLU over the circuits that work, with no hedge."""
    count = circuit_counts(circuits, seen.down)
    return balance(count, demand, np.ones_like(count), gap=_GAP, burst=np.zeros_like(count))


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
    splits = split(replace(seen, circuits=circuits), circuits, topo.risk, route, _GAP).splits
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
