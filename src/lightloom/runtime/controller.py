"""When each port retunes, and the controller on rank 0 that does it."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from lightloom.base.arrays import Ints
from lightloom.devices.change import DeviceError
from lightloom.devices.journal import Journal
from lightloom.devices.optical.site import recorded_rewiring
from lightloom.devices.optical.switch import Circuits, Plane, Rewiring, restore
from lightloom.model.plan import Plan


@dataclass
class Meeting:
    """Before a phase, once every rank has received all that was sent to it."""

    retune: dict[int, Ints] = field(default_factory=dict)  # ports that have drained, and their next circuits
    needed: list[int] = field(default_factory=list)  # ports that must be lit before the phase starts


def starting_circuits(plan: Plan) -> dict[int, Ints]:
    """What each port that the plan uses holds when its clock starts."""
    return {
        port: first if held is None else plan.circuits[held]
        for port, (held, first) in enumerate(zip(plan.holding, plan.first_circuits(), strict=True))
        if first is not None
    }


def meetings(plan: Plan) -> dict[int, Meeting]:
    """By phase. A port retunes as soon as its last phase has ended, while the other ports carry on."""
    found: dict[int, Meeting] = {}
    held, free_from = list(plan.holding), [0] * plan.fabric.ports
    for number, phase in enumerate(plan.all_phases()):
        for port, circuit in enumerate(phase.ports):
            if circuit is None:
                continue
            if held[port] not in (None, circuit):
                found.setdefault(free_from[port], Meeting()).retune[port] = plan.circuits[circuit]
                found.setdefault(number, Meeting()).needed.append(port)
            held[port], free_from[port] = circuit, number + 1
    return found


class Controller:
    """Each plane retunes in a thread of its own. With a journal, closing gives back the former circuits."""

    def __init__(self, planes: Sequence[Plane], journal: Journal | None) -> None:
        self.planes, self._journal = planes, journal
        if journal and journal.pending:  # The last job on these ports was killed.
            with ExitStack() as stack:
                left = [recorded_rewiring(entry["record"], stack) for entry in journal.pending.values()]
                if problem := restore(left, journal):
                    raise DeviceError(problem)
        self._held = [plane.held() for plane in planes]
        self._former = [
            Rewiring.of(plane, held, plane.ports) for plane, held in zip(planes, self._held, strict=True)
        ]
        self._touched: set[int] = set()
        self._threads = ThreadPoolExecutor(len(planes))
        self._retunes: dict[int, Future[None]] = {}

    def hold(self, meeting: Meeting) -> bool:
        """Returns whether any port began to retune."""
        began = False
        for port, receivers in meeting.retune.items():
            plane = self.planes[port]
            if (wanted := plane.circuits(receivers)) != self._held[port]:
                if self._journal and port not in self._touched:
                    self._journal.open(self._former[port].record(), plane.switch.timeout_s)
                    self._touched.add(port)
                self._retunes[port] = self._threads.submit(self._retune, port, wanted)
                began = True
        for port in meeting.needed:
            if port in self._retunes:
                self._retunes[port].result()
                del self._retunes[port]
        return began

    def close(self) -> None:
        self._threads.shutdown()
        if not self._journal:
            return
        for port in self._touched:
            if port not in self._retunes or not self._retunes[port].exception():
                self._journal.open(self._former[port].record())  # No unanswered call can land late.
        touched, self._touched = [self._former[port] for port in sorted(self._touched)], set()
        if problem := restore(touched, self._journal):
            raise DeviceError(problem)

    def _retune(self, port: int, wanted: Circuits) -> None:
        self.planes[port].expect(self._held[port], "before a retune")
        self.planes[port].retune(self._held[port], wanted)
        self._held[port] = wanted


def preset(plan: Plan, controller: Controller | None) -> None:
    if controller:
        circuits = starting_circuits(plan)
        controller.hold(Meeting(circuits, list(circuits)))
