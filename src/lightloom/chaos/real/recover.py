"""Rollback, at the end of a run or from the journals of runs that crashed."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from lightloom.base.errors import InputError
from lightloom.base.extras import require_extra
from lightloom.devices import tether
from lightloom.devices.change import Record, Reversible
from lightloom.devices.journal import Journal, JournalBusyError, journal_folder
from lightloom.devices.optical import site, switch
from lightloom.devices.programs import Programs
from lightloom.devices.rollback import roll_back


@dataclass(frozen=True)
class RecoveryReport:
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)  # what is still to do, and why
    running: list[str] = field(default_factory=list)  # journals whose experiments are alive

    def to_dict(self) -> dict[str, object]:
        outcomes = [*((name, "") for name in self.restored), *self.left.items()]
        checks = [
            {"name": name, "passed": not why, "measured": int(bool(why)), "limit": 0, "why": why}
            for name, why in outcomes
        ]
        return {"schema": "lightloom.recovery/1", "checks": checks, "running": self.running}


def recover(within_s: float = 60.0) -> RecoveryReport:
    """Finish the rollback of every experiment that died. One that is still running is left alone."""
    recovery = RecoveryReport()
    for path in sorted(journal_folder().glob("*.jsonl")):
        try:
            with Journal(path.stem) as journal:
                _finish(journal, within_s, recovery)
        except JournalBusyError:
            recovery.running.append(str(path))
        except InputError as error:
            recovery.left[f"read {path}"] = str(error)
    return recovery


def _finish(journal: Journal, within_s: float, recovery: RecoveryReport) -> None:
    records = [entry["record"] for entry in reversed(journal.pending.values())]
    # Processes go first, or else an injector could act after its undo.
    for record in (record for record in records if record["kind"] == tether.KIND):
        name = f"end process group {record['group']}"
        if tether.end_group(record):
            journal.close(record)
            recovery.restored.append(name)
        else:
            recovery.left[name] = "some of its processes do not end"
    with ExitStack() as stack:
        changes = list(_changes(records, journal, stack, recovery))
        left = roll_back(changes, journal, within_s)
    recovery.left.update(left)
    recovery.restored.extend(change.undoing for change in changes if change.undoing not in left)


def _changes(
    records: list[Record], journal: Journal, stack: ExitStack, recovery: RecoveryReport
) -> Iterator[Reversible]:
    for record in records:
        try:
            if record["kind"] == "command":
                yield Programs.from_record(record, journal)
            elif record["kind"] == "gnmi":
                require_extra("the gnmi target", "devices", "grpc", "pygnmi")
                from lightloom.devices.gnmi_ports import DisabledPort

                port = DisabledPort.from_record(record)
                stack.enter_context(port.client)
                yield port
            elif record["kind"] == switch.KIND:
                yield site.recorded_rewiring(record, stack)
            elif record["kind"] == "lab":
                journal.close(record)  # its port ended with the lab's processes
        except InputError as error:
            recovery.left[f"prepare undo {len(recovery.left) + 1} of {journal.path}"] = str(error)
