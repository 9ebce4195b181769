"""A plan as links and traffic. Its circuits, routes and shares are used, and none of its times."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.units import format_count
from lightloom.model.fabric import Fabric
from lightloom.model.graph import LinkGraph, Paths
from lightloom.model.plan import NO_RECEIVER, Phase, Plan
from lightloom.model.step import Step
from lightloom.model.traffic import Pattern, Traffic, check_flows
from lightloom.network.routing.ecmp import check_hops
from lightloom.network.wiring import Wiring
from lightloom.sim.flow.schedules import Placer, describe, distinct_shapes, growth
from lightloom.sim.flow.script import After, Caption, Script


def plan_traffic(plan: Plan) -> tuple[LinkGraph, Traffic]:
    nodes, ports = plan.fabric.nodes, plan.fabric.ports
    names, script = plan.schedule.names, Script()
    if plan.network:
        PlannedSteps(plan, np.arange(nodes)[None], plan.network).play(script, Caption("", "steps"), ())
        return plan.network, Traffic(describe(plan.schedule), nodes, tuple(script.stages))
    wiring = Wiring(list(names.labels), nodes) if names else Wiring.of_ranks(nodes)
    PlannedSteps(plan, np.arange(nodes)[None], CircuitLinks(wiring)).play(script, Caption("", "steps"), ())
    network = wiring.graph(f"its planned circuits ({format_count(ports, 'port')})", ranks_forward=True)
    return network, Traffic(describe(plan.schedule), nodes, tuple(script.stages))


class CircuitLinks:
    """One link for each pair that a port ever joins. Only a phase that holds its circuit may use it."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.added: list[int] = []
        self._known: dict[Hashable, dict[int, int]] = defaultdict(dict)

    def of(self, circuit: Ints, port: int, members: Ints, fabric: Fabric) -> Ints:
        """[set, member] -> the link that leaves it, or -1."""
        lit = np.flatnonzero(circuit != NO_RECEIVER)
        src, dst = members[:, lit].ravel(), members[:, circuit[lit]].ravel()
        known, pairs = self._known[port, fabric.bytes_per_s], (src.astype(np.int64) << 32 | dst).tolist()
        new = [place for place, pair in enumerate(pairs) if pair not in known]
        added = self._wiring.link(src[new], dst[new], fabric.bytes_per_s, fabric.hop_s, port=port)
        known.update(zip(map(pairs.__getitem__, new), added.tolist(), strict=True))
        self.added += added.tolist()
        links = np.full(members.shape, -1, np.int32)
        links[:, lit] = np.reshape([known[pair] for pair in pairs], (len(members), len(lit)))
        return links


class _Phase(NamedTuple):
    label: str
    uses: list[tuple[int, int]]  # each port that it uses, and the circuit there
    startup_s: float
    pattern: Pattern
    scale: float


class PlannedSteps:
    """A plan, run by every row of `members` at once."""

    def __init__(
        self,
        plan: Plan,
        members: Ints,
        links: CircuitLinks | LinkGraph,
        place: Placer = lambda pattern: pattern,
    ) -> None:
        self._plan, self._members = plan, members.astype(np.int32)
        shapes = distinct_shapes(plan.schedule.steps)
        listed = [
            (number, order, step, phase, (shapes[step], phase.routes, phase.ports))
            for number, (step, phases) in enumerate(zip(plan.schedule.steps, plan.phases, strict=True))
            for order, phase in enumerate(phases)
        ]
        distinct = {key: phase for *_, phase, key in listed}
        routes = [phase.routes for phase in distinct.values()]
        check_flows(members.size * sum(len(each.split) / each.period for each in routes))
        check_hops(
            int(members.size * sum((len(each.path) - len(each.split)) / each.period for each in routes))
        )
        held = dict.fromkeys(use for phase in distinct.values() for use in _uses(phase.ports))
        self._links = (
            {(port, c): links.of(plan.circuits[c], port, members, plan.fabric) for port, c in held}
            if isinstance(links, CircuitLinks)
            else {}
        )
        patterns = {key: place(self._pattern(key[0], phase)) for key, phase in distinct.items()}
        self._phases = [
            _Phase(
                f"step {number}" + (f", phase {order}" if len(plan.phases[number]) > 1 else ""),
                _uses(phase.ports),
                0.0 if order else plan.fabric.step_s(step),
                patterns[key],
                phase.share * growth(step, key[0]),
            )
            for number, order, step, phase, key in listed
        ]

    def play(self, script: Script, cue: Caption, after: After) -> After:
        """A port retunes once the last phase on its old circuit has ended. Its next phase waits for it."""
        held = list(self._plan.holding)
        if self._phases and (call_s := self._plan.fabric.call_s):
            after = script.add(cue._replace(label=cue.label or "call"), after, "startup", call_s)
        freed = [after] * len(held)
        for phase in self._phases:
            label, moving = cue.label or phase.label, defaultdict(list)
            for port, circuit in phase.uses:
                if held[port] not in (None, circuit):
                    moving[freed[port]].append(port)
            for since, ports in moving.items():
                track = cue.track if cue.label else f"port {', '.join(map(str, ports))}"
                retune = Caption(f"retune for {label}", track, cue.repeats)
                after += script.add(retune, since, "retune", self._plan.fabric.reconfig_s)
            named = cue if cue.label else cue._replace(label=label)
            after = script.add(named, after, "startup", phase.startup_s, phase.pattern, phase.scale)
            for port, circuit in phase.uses:
                held[port], freed[port] = circuit, after
        return after

    def _pattern(self, step: Step, phase: Phase) -> Pattern:
        """A flow for each route."""
        members, routes = self._members, phase.routes.expanded(step.nodes)
        first, last = routes.start[:-1], routes.start[1:] - 1
        hops = (
            np.delete(routes.path, last),
            np.delete(routes.path, first),
            np.append(0, (last - first).cumsum()),
        )
        pinned, over = (
            _on_network(self._plan.network, *hops) if self._plan.network else self._on_circuits(phase, *hops)
        )
        senders, receivers, size_bytes = step.transfers()
        pairs = routes.path[first].astype(np.int64) * step.nodes + routes.path[last]
        sizes = size_bytes[np.searchsorted(senders * step.nodes + receivers, pairs)] * routes.split
        src, dst = (members[:, routes.path[end]].ravel() for end in (first, last))
        return Pattern(
            src=src,
            dst=dst,
            size_bytes=np.tile(sizes, len(members)),
            src_thread=src,
            dst_thread=dst,
            over=over,
            pinned=pinned,
        )

    def _on_circuits(self, phase: Phase, sender: Ints, receiver: Ints, starts: Ints) -> tuple[Paths, Ints]:
        """Route r is the hops from `starts[r]`. Ports that join the same two nodes share a hop equally."""
        plan, members, sets, uses = self._plan, self._members, len(self._members), _uses(phase.ports)
        hop, use = np.nonzero(plan.circuits[[circuit for _, circuit in uses]].T[sender] == receiver[:, None])
        parallel = np.bincount(hop, minlength=len(sender))
        links = np.array([self._links[each] for each in uses], np.int32).reshape(len(uses), *members.shape)
        edges = np.append(0, parallel.cumsum())[starts] + len(hop) * np.arange(sets)[:, None]
        pinned = Paths(
            first=edges[:, :-1].ravel(),
            end=edges[:, 1:].ravel(),
            link=links[use, :, sender[hop]].T.ravel(),
            share=np.tile(1 / parallel[hop], sets),
            latency_s=np.tile(np.diff(starts) * plan.fabric.hop_s, sets),
        )
        return pinned, links[links >= 0]


def _on_network(network: LinkGraph, sender: Ints, receiver: Ints, starts: Ints) -> tuple[Paths, None]:
    """The same on fixed links, where parallel ones share a hop in proportion to their rates."""
    nodes = len(network.names)
    pairs, wanted = (
        network.src.astype(np.int64) * nodes + network.dst,
        sender.astype(np.int64) * nodes + receiver,
    )
    order = np.argsort(pairs, kind="stable")
    low, high = (np.searchsorted(pairs[order], wanted, side) for side in ("left", "right"))
    hop, before = np.repeat(np.arange(len(wanted)), high - low), np.append(0, (high - low).cumsum())
    link = order[low[hop] + np.arange(len(hop)) - before[hop]].astype(np.int32)
    rates, hop_s = network.bytes_per_s[link], np.zeros(len(wanted))
    np.maximum.at(hop_s, hop, network.latency_s[link])
    latency_s = np.diff(np.append(0, hop_s.cumsum())[starts])
    return Paths(
        before[starts[:-1]], before[starts[1:]], link, rates / np.bincount(hop, rates)[hop], latency_s
    ), None


def _uses(ports: tuple[int | None, ...]) -> list[tuple[int, int]]:
    return [(port, circuit) for port, circuit in enumerate(ports) if circuit is not None]
