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
from lightloom.planning.ports import PortState, spliced
from lightloom.planning.search.intervals import Partition, effort_per_step
from lightloom.planning.timeline import PhaseChoice
from lightloom.planning.topologies.duplex import is_duplex
from lightloom.planning.topologies.families import direct_links

Assignment = tuple[tuple[int, Circuit], ...]  # (port, circuit)
_BEAM_WORK = 400  # steps x width
_WIDEST_BEAM = 16


class _PhaseOption(NamedTuple):
    share: float
    assignment: Assignment
    routed: Routed


class _State(NamedTuple):
    now_s: float
    held: tuple[Circuit | None, ...]
    used_s: tuple[float, ...]  # when each port was last in use
    phases: list[_PhaseOption]  # of the latest step
    before: "_State | None"


def overlapped(partition: Partition, fabric: Fabric, ports: PortState) -> list[list[PhaseChoice]]:
    """Phases for the partition's steps, drawing on its topologies and on each step's own pairs."""
    steps = partition.schedule.steps
    search = _Search(fabric, ports, effort_per_step(partition.schedule) / 4)
    width = min(_WIDEST_BEAM, max(2, _BEAM_WORK // len(steps)))
    beam = [_State(0.0, ports.held, (0.0,) * fabric.ports, [], None)]
    for i, step in enumerate(progress(steps, "Overlapping retunes")):
        search.begin(step, partition.topologies[i], partition.routed[i])
        following = partition.topologies[i + 1] if i + 1 < len(steps) else None
        beam = search.advance(beam, following, width)
    state: _State | None = min(beam, key=lambda last: last.now_s)
    chosen = []
    while state and state.before:
        chosen.append([search.choice(phase) for phase in state.phases])
        state = state.before
    return chosen[::-1]


class _Search:
    def __init__(self, fabric: Fabric, ports: PortState, effort: float) -> None:
        self.fabric, self.dark, self.effort = fabric, ports.dark if any(ports.dark) else None, effort
        whole, self.allowed = fabric.ports, ports.allowed
        self.counts = sorted(
            {2 if fabric.duplex else 1, whole // 4, whole // 2, whole - whole // 4, whole - 1, whole} - {0}
        )

    def begin(self, step: Step, planned: Topology, routed: Routed) -> None:
        self.step, self.startup_s = step, self.fabric.step_s(step)
        self.prices: dict[object, Routed | None] = {self._key(tuple(enumerate(planned.circuits))): routed}
        own = (
            self.allowed(topology).circuits
            for count in self.counts
            for topology in direct_links(step, count)[:1]
        )
        self.targets = list(dict.fromkeys([planned.circuits, *own]))
        # Pricing parts of a large irregular topology is slow, and they seldom serve.
        self.affordable = (
            max(planned.period, step.period) if self.dark or planned.period <= 2 else step.period
        )

    def advance(self, beam: list[_State], following: Topology | None, width: int) -> list[_State]:
        """The next beam: for each kind of move, the earliest state and the one whose ports are readiest."""
        moves: dict[tuple[int, int], list[_State]] = {}
        for state in beam:
            for kind, assignment in enumerate(self._assignments(state)):
                for released, reached in self._runs(state, assignment, following):
                    moves.setdefault((kind, released), []).append(reached)
        kept = (min(states, key=key) for states in moves.values() for key in (_now_s, self._outlook_s))
        ranked = sorted({id(state): state for state in kept}.values(), key=self._outlook_s)
        planned = min(moves[0, 0], key=_now_s)
        return [planned, *(state for state in ranked if state is not planned)][:width]

    def choice(self, phase: _PhaseOption) -> PhaseChoice:
        used = {port: self._on_port(port, circuit).receivers for port, circuit in phase.assignment}
        return PhaseChoice(phase.share, [used.get(port) for port in range(self.fabric.ports)], phase.routed)

    def _assignments(self, state: _State) -> Iterator[Assignment]:
        """Each target on the ports that can have it soonest; then all that the ports hold already."""
        order = sorted(range(self.fabric.ports), key=lambda p: (state.held[p] is not None, state.used_s[p]))
        for kind, target in enumerate(self.targets):
            if self.dark and kind == 0:
                yield tuple(enumerate(target))
                continue
            missing, assignment, spare = list(target), [], []
            for port in order:
                if (held := state.held[port]) in missing:
                    missing.remove(held)
                    assignment.append((port, held))
                else:
                    spare.append(port)
            yield (*assignment, *zip(spare, missing, strict=False))
        yield tuple((port, held) for port, held in enumerate(state.held) if held)

    def _runs(
        self, state: _State, assignment: Assignment, following: Topology | None
    ) -> Iterator[tuple[int, _State]]:
        """The ways to run the step on these ports, each with the number of ports that it lets go early."""
        fabric, routed = self.fabric, self._price(assignment)
        if not routed:
            return
        ready_s = [
            state.now_s
            if state.held[port] in (None, circuit)
            else max(state.now_s, state.used_s[port] + fabric.reconfig_s)
            for port, circuit in assignment
        ]
        first_s, all_s = min(ready_s), max(ready_s)
        leads: list[tuple[float, list[_PhaseOption]]] = [(all_s + self.startup_s, [])]
        early = tuple(pair for pair, at_s in zip(assignment, ready_s, strict=True) if at_s == first_s)
        if lead := self._lasting(early, all_s - first_s - self.startup_s):
            leads.append((all_s, [lead]))
        trails: list[list[_PhaseOption]] = [[]]
        if following and routed.busiest_bytes > fabric.hop_s * fabric.bytes_per_s:
            staying = sorted(assignment, key=lambda pair: pair[1] not in following.circuits)
            needed = Counter(following.circuits) != Counter(circuit for _, circuit in assignment)
            parts = (tuple(staying[:count]) for count in self.counts if needed and count < len(assignment))
            trails += [[trail] for part in parts if (trail := self._lasting(part, fabric.reconfig_s))]
        for start_s, before in leads:
            for after in trails:
                if (share := 1 - sum(phase.share for phase in before + after)) > 0:
                    main_s = start_s + routed.seconds(fabric, share)
                    phases = [*before, _PhaseOption(share, assignment, routed), *after]
                    yield (
                        len(assignment) - len(phases[-1].assignment),
                        self._reached(state, assignment, phases, main_s, bool(after)),
                    )

    def _reached(
        self, state: _State, assignment: Assignment, phases: list[_PhaseOption], main_s: float, trails: bool
    ) -> _State:
        held, used_s = list(state.held), list(state.used_s)
        now_s = main_s + trails * self.fabric.reconfig_s
        for port, circuit in assignment:
            held[port], used_s[port] = circuit, main_s
        for port, _ in phases[-1].assignment:
            used_s[port] = now_s
        return _State(now_s, tuple(held), tuple(used_s), phases, state)

    def _lasting(self, assignment: Assignment, seconds: float) -> _PhaseOption | None:
        """The phase on these ports that takes exactly so long, if it carries some of the step but not all."""
        if (
            seconds <= self.fabric.hop_s
            or not (routed := self._price(assignment))
            or not routed.busiest_bytes
        ):
            return None
        share = (seconds - self.fabric.hop_s * routed.hops) * self.fabric.bytes_per_s / routed.busiest_bytes
        return _PhaseOption(share, assignment, routed) if 0 < share < 1 else None

    def _outlook_s(self, state: _State) -> float:
        """Now, plus the mean wait for a port to take a new circuit."""
        ready_s = state.now_s - self.fabric.reconfig_s
        waits_s = [
            at - ready_s for at, held in zip(state.used_s, state.held, strict=True) if held and at > ready_s
        ]
        return state.now_s + sum(waits_s) / self.fabric.ports

    def _price(self, assignment: Assignment) -> Routed | None:
        key = self._key(assignment)
        if key not in self.prices:
            topology = Topology(tuple(self._on_port(port, circuit) for port, circuit in assignment))
            wanted = assignment and (topology.period <= max(self.affordable, 2) or topology.nodes <= 16)
            wanted = wanted and (not self.fabric.duplex or is_duplex(topology))
            self.prices[key] = (
                price(self.step, topology.graph, self.fabric, self.effort)[0] if wanted else None
            )
        return self.prices[key]

    def _key(self, assignment: Assignment) -> object:
        return (
            frozenset(assignment)
            if self.dark
            else tuple(sorted([circuit for _, circuit in assignment], key=hash))
        )

    def _on_port(self, port: int, circuit: Circuit) -> Circuit:
        return spliced(circuit, self.dark[port]) if self.dark else circuit


def _now_s(state: _State) -> float:
    return state.now_s
