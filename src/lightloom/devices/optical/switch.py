"""What every optical switch can do, and the checked, reversible changes that are made of it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lightloom.base.errors import InputError
from lightloom.devices.change import DeviceError, Record, Refused
from lightloom.devices.journal import Journal
from lightloom.devices.rollback import roll_back
from lightloom.model.plan import NO_RECEIVER

KIND = "optical-switch"
# Each circuit is one fibre, from an input port to an output port. Both sides count from 1.
Circuits = dict[int, int]


class OpticalSwitch(Protocol):
    """Each method may raise DeviceError. One that follows a lost connection connects again."""

    @property
    def timeout_s(self) -> float:
        """How long a call may take, and so how late one that got no answer may still take effect."""

    def record(self) -> Record:
        """All that another process needs to reach it. It holds no secret."""

    def read(self) -> Circuits: ...

    def change(self, remove: Circuits, add: Circuits) -> None:
        """Break some circuits, make others, and return when the new ones stand."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Plane:
    """The ports of one switch that our nodes are on. Its other ports may belong to others."""

    name: str
    switch: OpticalSwitch
    ports: tuple[int, ...]  # of each node, on both sides

    def circuits(self, receivers: Iterable[int]) -> Circuits:
        return {self.ports[u]: self.ports[v] for u, v in enumerate(receivers) if v != NO_RECEIVER}

    def held(self) -> Circuits:
        """The circuits that touch our ports. One that leads to someone else's port stops the work."""
        own = set(self.ports)
        held = {a: b for a, b in self.switch.read().items() if a in own or b in own}
        if foreign := {a: b for a, b in held.items() if not (a in own and b in own)}:
            raise Refused(
                f"{self.name} holds {listed(foreign)}, with one end on a port that is not listed as ours. "
                "Remove that circuit, or correct the ports."
            )
        return held

    def receivers(self) -> list[int]:
        held, node = self.held(), {port: place for place, port in enumerate(self.ports)}
        return [node[held[port]] if port in held else NO_RECEIVER for port in self.ports]

    def expect(self, circuits: Circuits, occasion: str) -> None:
        if (held := self.held()) != circuits:
            raise Refused(
                f"{self.name}, {occasion}, holds {listed(without(held, circuits))} "
                f"in place of {listed(without(circuits, held))}."
            )

    def retune(self, before: Circuits, after: Circuits) -> None:
        """Change what differs, and read it back. Circuits that are in both stay lit."""
        self.switch.change(without(before, after), without(after, before))
        self.expect(after, "after accepting the change")


@dataclass(frozen=True)
class Rewiring:
    """Some inputs of a switch, and the circuits to give back to them."""

    name: str
    switch: OpticalSwitch
    inputs: frozenset[int]
    former: Circuits

    @classmethod
    def of(cls, plane: Plane, held: Circuits, inputs: Collection[int]) -> "Rewiring":
        return cls(plane.name, plane.switch, frozenset(inputs), {a: held[a] for a in held if a in inputs})

    @property
    def undoing(self) -> str:
        return f"restore the circuits of {self.name}"

    def record(self) -> Record:
        return {
            "kind": KIND,
            "name": self.name,
            "switch": self.switch.record(),
            "inputs": sorted(self.inputs),
            "former": sorted(map(list, self.former.items())),
        }

    def undo(self) -> None:
        held = self.switch.read()
        if taken := {a: b for a, b in held.items() if a not in self.inputs and b in self.former.values()}:
            raise DeviceError(f"{self.name} now holds {listed(taken)}, which is not ours to remove")
        if (own := self._own(held)) != self.former:
            self.switch.change(without(own, self.former), without(self.former, own))

    def restored(self) -> bool:
        return self._own(self.switch.read()) == self.former

    def _own(self, held: Circuits) -> Circuits:
        return {a: b for a, b in held.items() if a in self.inputs}


@dataclass(frozen=True)
class PlaneChange:
    plane: Plane
    before: Circuits
    after: Circuits

    def to_dict(self) -> dict[str, object]:
        remove, add = without(self.before, self.after), without(self.after, self.before)
        return {
            "switch": self.plane.name,
            "remove": sorted(map(list, remove.items())),
            "add": sorted(map(list, add.items())),
        }


@dataclass(frozen=True)
class SwitchChanges:
    proposals: tuple[PlaneChange, ...]  # those that change something, in order
    applied: bool

    def to_dict(self) -> dict[str, object]:
        return {"applied": self.applied, "port_changes": [each.to_dict() for each in self.proposals]}


def check_held(proposals: Sequence[PlaneChange]) -> None:
    for proposal in proposals:
        proposal.plane.expect(proposal.before, "which nothing has changed yet")


def apply(proposals: Sequence[PlaneChange], journal: Journal) -> None:
    """Change one switch at a time. If any fails, all that were touched get their circuits back."""
    if journal.pending:
        raise InputError(f"{journal.path}: an earlier change was cut short. Run `lightloom chaos recover`.")
    check_held(proposals)
    touched: list[Rewiring] = []
    try:
        for proposal in (each for each in proposals if each.before != each.after):
            plane, before, after = proposal.plane, proposal.before, proposal.after
            # Checked before the journal names it, so that no rollback undoes someone else's work.
            plane.expect(before, "before the change")
            touched.append(Rewiring.of(plane, before, without(before, after) | without(after, before)))
            journal.open(touched[-1].record(), plane.switch.timeout_s)
            try:
                plane.retune(before, after)
            except Refused:
                journal.open(touched[-1].record())
                raise
            journal.open(touched[-1].record())
    except DeviceError as error:
        outcome = restore(touched, journal) or "Every change was rolled back."
        raise DeviceError(f"{str(error).rstrip('.')}. {outcome}") from None
    except BaseException:
        restore(touched, journal)
        raise
    for rewiring in touched:
        journal.close(rewiring.record())


def restore(rewirings: Sequence[Rewiring], journal: Journal) -> str:
    """Roll back, and say what is left to do, if anything is."""
    within_s = max((each.switch.timeout_s for each in rewirings), default=0.0)
    left = roll_back(rewirings[::-1], journal, within_s)
    if not left:
        return ""
    undoing, why = next(iter(left.items()))
    more = f", and {len(left) - 1} more" * (len(left) > 1)
    return f"Could not {undoing} ({why.rstrip('.')}){more}. Run `lightloom chaos recover`."


def without(circuits: Circuits, others: Circuits) -> Circuits:
    return dict(sorted(circuits.items() - others.items()))


def listed(circuits: Circuits) -> str:
    shown = " ".join(f"{a}>{b}" for a, b in sorted(circuits.items())[:8]) or "nothing"
    return shown + f" and {len(circuits) - 8} more" * (len(circuits) > 8)
