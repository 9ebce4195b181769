"""Where ranks sit, and so which part of each collective crosses which part of the network."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from lightloom.model.iteration import Collective, Group, Iteration

PORTS, NICS, UPLINKS = LEVELS = ("scale-up ports", "NICs", "uplinks")
HANDOFF = "hand-off"  # every member sends the whole size to both its neighbours


class Use(NamedTuple):
    """A collective among the nodes of one level: GPUs for ports and NICs, and pods for uplinks.

    On uplinks, the size is that of all the groups that share a pod's links.
    """

    level: str
    kind: str
    size_bytes: float
    shape: Group  # in nodes of the level, and unnamed, so that groups with the same members are equal
    routed: bool = False


Leg = tuple[Use, ...]  # uses that carry the same bytes at once, so the slowest sets the time


@dataclass(frozen=True)
class Placement:
    """Consecutive ranks fill a domain, and consecutive domains a pod, keeping inner groups whole."""

    spans: tuple[int, ...]  # of all groups, rising
    domain: int  # ranks in each
    pod: int

    @classmethod
    def of(cls, iteration: Iteration, domain: int, pod: int) -> Self:
        groups = {op.group for stage in iteration.stages for op, _ in stage.collectives(1)}
        edges = {edge for group in (*groups, iteration.pipeline) for edge in (group.stride, group.span)}
        spans = tuple(sorted({1, *edges}))
        filled = _filled(domain, spans)
        room = pod // domain * filled
        return cls(spans, filled, _filled(room, tuple(sorted({*spans, filled}))))

    @property
    def domains(self) -> int:
        return self._blocks(self.spans[-1], self.domain)

    @property
    def pods(self) -> int:
        return self._blocks(self.spans[-1], self.pod)

    def legs(self, op: Collective) -> list[Leg]:
        """In order. Reductions shrink the data inside a domain before any of it leaves."""
        group = op.group
        inside = _inside(group, self.domain)

        def up(kind: str) -> list[Leg]:
            shape = Group("", inside, group.stride)
            return [(Use(PORTS, kind, op.size_bytes, shape, op.routed),)] if inside > 1 else []

        if group.size == 1 or not op.size_bytes:
            return []
        if inside == group.size:
            return up(op.kind)
        out = [self._leaving(op, inside)]
        if op.kind == "all-reduce":
            return up("reduce-scatter") + out + up("all-gather")
        return out + up(op.kind) if op.kind in ("all-gather", "broadcast") else up(op.kind) + out

    def handoff(self, iteration: Iteration, sender: int, receiver: int, *, on_ports: bool) -> Leg:
        """Between two stages. `on_ports` says whether scale-up may carry it inside a domain."""
        stages, size_bytes = iteration.pipeline, iteration.handoff_bytes
        pair = Group("", 2, 1)

        def together(block: int) -> bool:
            return sender * stages.stride // block == receiver * stages.stride // block

        if on_ports and together(self.domain):
            return (Use(PORTS, HANDOFF, size_bytes, pair),)
        nics = Use(NICS, HANDOFF, size_bytes, pair)
        if together(self.pod):
            return (nics,)
        return nics, Use(
            UPLINKS, HANDOFF, size_bytes * min(stages.stride, self.pod), self._among_pods(stages)
        )

    def _leaving(self, op: Collective, inside: int) -> Leg:
        """The part between domains: each member works with its like in the others."""
        group = op.group
        shrinks = op.kind in ("all-reduce", "reduce-scatter", "all-gather")
        shape = Group("", -(-group.size // inside), group.stride * inside)
        nics = Use(NICS, op.kind, op.size_bytes / (inside if shrinks else 1), shape, op.routed)
        in_pod = _inside(group, self.pod)
        if in_pod == group.size:
            return (nics,)
        senders = self.pod if op.kind == "all-to-all" else self.pod / in_pod
        return nics, Use(UPLINKS, op.kind, op.size_bytes * senders, self._among_pods(group), op.routed)

    def _among_pods(self, group: Group) -> Group:
        stride = self._blocks(group.stride, self.pod)
        return Group("", max(2, self._blocks(group.span, self.pod) // stride), stride)

    def _blocks(self, ranks: int, block: int) -> int:
        """How many domains or pods so many ranks take, when every group wider than one starts a new one."""
        inner = next((span for span in self.spans if span > block), ranks)
        return -(-ranks // block) if ranks <= inner else -(-inner // block) * -(-ranks // inner)


def _filled(room: int, spans: tuple[int, ...]) -> int:
    """The ranks that go into `room` places, in whole groups of the widest kind that fits."""
    widest = max(span for span in spans if span <= room)
    return min(room // widest * widest, spans[-1])


def _inside(group: Group, block: int) -> int:
    return min(group.size, max(1, block // group.stride))
