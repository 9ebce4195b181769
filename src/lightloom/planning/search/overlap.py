"""Retune some ports while the others carry traffic.

A beam search walks the steps. Each step picks the circuits that it wants, on as many ports as it likes.
It may lead with a phase on the ports that are ready first, and trail with a phase that lets some go early.
A port retunes from the end of its last use, so no retune has to be decided ahead of time.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.step import Step
from lightloom.network.routing.pricing import Routed, price
from lightloom.network.routing.topology import Circuit, Topology
from lightloom.planning.ports import Ports, spliced
from lightloom.planning.search.intervals import Split, effort_per_step
from lightloom.planning.timeline import PhaseChoice
from lightloom.planning.topologies.families import direct_links

Use = tuple[tuple[int, Circuit], ...]  # (port, circuit)
_BEAM_WORK = 400  # steps x width
_WIDEST_BEAM = 16


class _Phase(NamedTuple):
    share: float
    use: Use
    routed: Routed


class _State(NamedTuple):
    now_s: float
    held: tuple[Circuit | None, ...]
    used_s: tuple[float, ...]  # when each port was last in use
    phases: list[_Phase]  # of the latest step
    before: "_State | None"


def overlapped(split: Split, fabric: Fabric, ports: Ports) -> list[list[PhaseChoice]]:
    """Phases for the split's steps, drawing on its topologies and on each step's own pairs."""
    steps = split.schedule.steps
    search = _Search(fabric, ports, effort_per_step(split.schedule) / 4)
    width = min(_WIDEST_BEAM, max(2, _BEAM_WORK // len(steps)))
    beam = [_State(0.0, ports.held, (0.0,) * fabric.ports, [], None)]
    for i, step in enumerate(progress(steps, "Overlapping retunes")):
        search.begin(step, split.topologies[i], split.routed[i])
        following = split.topologies[i + 1] if i + 1 < len(steps) else None
        beam = search.advance(beam, following, width)
    state: _State | None = min(beam, key=lambda last: last.now_s)
    chosen = []
    while state and state.before:
        chosen.append([search.choice(phase) for phase in state.phases])
        state = state.before
    return chosen[::-1]


class _Search:
    def __init__(self, fabric: Fabric, ports: Ports, effort: float) -> None:
        self.fabric, self.dark, self.effort = fabric, ports.dark if any(ports.dark) else None, effort
        whole = fabric.ports
        self.counts = sorted({1, whole // 4, whole // 2, whole - whole // 4, whole - 1, whole} - {0})

    def begin(self, step: Step, planned: Topology, routed: Routed) -> None:
        self.step = step
        self.prices: dict[object, Routed | None] = {self._key(tuple(enumerate(planned.circuits))): routed}
        own = (topology.circuits for count in self.counts for topology in direct_links(step, count)[:1])
        self.targets = list(dict.fromkeys([planned.circuits, *own]))
        # Pricing parts of a large irregular topology is slow, and they seldom serve.
        self.affordable = (
            max(planned.period, step.period) if self.dark or planned.period <= 2 else step.period
        )

    def advance(self, beam: list[_State], following: Topology | None, width: int) -> list[_State]:
        """The next beam: for each kind of move, the earliest state and the one whose ports are readiest."""
        moves: dict[tuple[int, int], list[_State]] = {}
        for state in beam:
            for kind, use in enumerate(self._uses(state)):
                for released, reached in self._runs(state, use, following):
                    moves.setdefault((kind, released), []).append(reached)
        kept = (min(states, key=key) for states in moves.values() for key in (_now_s, self._outlook_s))
        ranked = sorted({id(state): state for state in kept}.values(), key=self._outlook_s)
        planned = min(moves[0, 0], key=_now_s)
        return [planned, *(state for state in ranked if state is not planned)][:width]

    def choice(self, phase: _Phase) -> PhaseChoice:
        used = {port: self._on_port(port, circuit).receivers for port, circuit in phase.use}
        return PhaseChoice(phase.share, [used.get(port) for port in range(self.fabric.ports)], phase.routed)

    def _uses(self, state: _State) -> Iterator[Use]:
        """Each target on the ports that can have it soonest; then all that the ports hold already."""
        order = sorted(range(self.fabric.ports), key=lambda p: (state.held[p] is not None, state.used_s[p]))
        for kind, target in enumerate(self.targets):
            if self.dark and kind == 0:
                yield tuple(enumerate(target))
                continue
            missing, use, spare = list(target), [], []
            for port in order:
                if (held := state.held[port]) in missing:
                    missing.remove(held)
                    use.append((port, held))
                else:
                    spare.append(port)
            yield (*use, *zip(spare, missing, strict=False))
        yield tuple((port, held) for port, held in enumerate(state.held) if held)

    def _runs(self, state: _State, use: Use, following: Topology | None) -> Iterator[tuple[int, _State]]:
        """The ways to run the step on these ports, each with the number of ports that it lets go early."""
        fabric, routed = self.fabric, self._price(use)
        if not routed:
            return
        ready_s = [
            state.now_s
            if state.held[port] in (None, circuit)
            else max(state.now_s, state.used_s[port] + fabric.reconfig_s)
            for port, circuit in use
        ]
        first_s, all_s = min(ready_s), max(ready_s)
        leads: list[tuple[float, list[_Phase]]] = [(all_s + fabric.startup_s, [])]
        early = tuple(pair for pair, at_s in zip(use, ready_s, strict=True) if at_s == first_s)
        if lead := self._lasting(early, all_s - first_s - fabric.startup_s):
            leads.append((all_s, [lead]))
        trails: list[list[_Phase]] = [[]]
        if following and routed.busiest_bytes > fabric.hop_s * fabric.bytes_per_s:
            staying = sorted(use, key=lambda pair: pair[1] not in following.circuits)
            needed = Counter(following.circuits) != Counter(circuit for _, circuit in use)
            parts = (tuple(staying[:count]) for count in self.counts if needed and count < len(use))
            trails += [[trail] for part in parts if (trail := self._lasting(part, fabric.reconfig_s))]
        for start_s, before in leads:
            for after in trails:
                if (share := 1 - sum(phase.share for phase in before + after)) > 0:
                    main_s = start_s + routed.seconds(fabric, share)
                    phases = [*before, _Phase(share, use, routed), *after]
                    yield (
                        len(use) - len(phases[-1].use),
                        self._reached(state, use, phases, main_s, bool(after)),
                    )

    def _reached(self, state: _State, use: Use, phases: list[_Phase], main_s: float, trails: bool) -> _State:
        held, used_s = list(state.held), list(state.used_s)
        now_s = main_s + trails * self.fabric.reconfig_s
        for port, circuit in use:
            held[port], used_s[port] = circuit, main_s
        for port, _ in phases[-1].use:
            used_s[port] = now_s
        return _State(now_s, tuple(held), tuple(used_s), phases, state)

    def _lasting(self, use: Use, seconds: float) -> _Phase | None:
        """The phase on these ports that takes exactly so long, if it carries some of the step but not all."""
        if seconds <= self.fabric.hop_s or not (routed := self._price(use)) or not routed.busiest_bytes:
            return None
        share = (seconds - self.fabric.hop_s * routed.hops) * self.fabric.bytes_per_s / routed.busiest_bytes
        return _Phase(share, use, routed) if 0 < share < 1 else None

    def _outlook_s(self, state: _State) -> float:
        """Now, plus the mean wait for a port to take a new circuit."""
        ready_s = state.now_s - self.fabric.reconfig_s
        waits_s = [
            at - ready_s for at, held in zip(state.used_s, state.held, strict=True) if held and at > ready_s
        ]
        return state.now_s + sum(waits_s) / self.fabric.ports

    def _price(self, use: Use) -> Routed | None:
        key = self._key(use)
        if key not in self.prices:
            topology = Topology(tuple(self._on_port(port, circuit) for port, circuit in use))
            wanted = use and (topology.period <= max(self.affordable, 2) or topology.nodes <= 16)
            self.prices[key] = (
                price(self.step, topology.graph, self.fabric, self.effort)[0] if wanted else None
            )
        return self.prices[key]

    def _key(self, use: Use) -> object:
        return frozenset(use) if self.dark else tuple(sorted([circuit for _, circuit in use], key=hash))

    def _on_port(self, port: int, circuit: Circuit) -> Circuit:
        return spliced(circuit, self.dark[port]) if self.dark else circuit


def _now_s(state: _State) -> float:
    return state.now_s
