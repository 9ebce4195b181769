"""A log of uplinks going down and coming up."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, letters
from lightloom.base.files import PathLike, read_text
from lightloom.base.names import Names
from lightloom.formats.operator.files import read_fleet
from lightloom.formats.operator.syslog import is_log
from lightloom.formats.steering.cabling import UplinkPorts
from lightloom.formats.steering.ports import PORT_COLUMNS, Uplinks, table_uplinks
from lightloom.formats.tables.measures import seconds
from lightloom.formats.tables.table import Quantity, parse_table
from lightloom.formats.tables.units import TIME
from lightloom.model.fault_events import Effect, FaultEvents, Row
from lightloom.model.fleet.port import State
from lightloom.model.pods import MAX_UPLINKS, PortStates

MAX_HISTORY_BYTES = 32 * 2**20
_MAX_CELLS = 50_000_000  # ports x intervals, of which the latest are kept


class UplinkEvent(IntEnum):
    DOWN = 0
    UP = 1
    FLAP = 2


_EVENTS = {
    **dict.fromkeys(("down", "linkdown", "fail", "failed", "failure", "fault"), UplinkEvent.DOWN),
    **dict.fromkeys(("up", "linkup", "ok", "repaired", "restored"), UplinkEvent.UP),
    **dict.fromkeys(("flap", "linkflap"), UplinkEvent.FLAP),
}


@dataclass(frozen=True, eq=False)
class UplinkLog:
    """Events in order of time."""

    time_s: Floats
    dated: bool  # whether the times count from 1970, and not from a start of the log's own
    uplinks: Uplinks
    event: Ints  # UplinkEvent
    notes: tuple[str, ...] = ()

    def record(self, interval_s: float) -> PortStates:
        """The whole log, to learn from. Its pods and switches are those that it names or numbers."""
        where = self.uplinks.where
        if not len(self.time_s):
            raise InputError(f"{where}: has no events. Give a log with failures in it.")
        if not interval_s:
            raise InputError("interval: is no time. Give the time between decisions, such as '1 min'.")
        pods, switches = (
            _implied(self.uplinks.pods, "pod", where),
            _implied(self.uplinks.ports, "switch", where),
        )
        ports = self.uplinks.places(pods, switches)
        return self.intervals(ports, interval_s, self.time_s[-1], (len(switches), len(pods)), 20_000)

    def intervals(
        self, ports: Ints, interval_s: float, now_s: float, shape: tuple[int, ...], most: int
    ) -> PortStates:
        """The `most` latest intervals, and an empty one that starts now. `shape` is (uplinks, pods).

        `ports` holds the (pod, switch) of the first so many events, and the rest are left out.
        """
        uplinks, pods = shape
        ago = np.maximum(now_s - self.time_s[: len(ports)], 0) // interval_s
        count = int(min(ago.max(initial=0) + 1, most, _MAX_CELLS // (uplinks * pods)))
        interval = np.maximum(count - 1 - ago, -1).tolist()
        outages: list[Row] = []
        since: dict[int, float] = {}  # of the ports that are down
        for now, (pod, switch), event in zip(interval, ports.tolist(), self.event.tolist(), strict=False):
            port = pod * uplinks + switch
            if event != UplinkEvent.UP:
                since.setdefault(port, now)
            if event != UplinkEvent.DOWN and port in since:
                outages.append((since.pop(port), now + 1, port, Effect.DOWN, 1.0))
        outages += [(start, np.inf, port, Effect.DOWN, 1.0) for port, start in since.items()]
        return PortStates.of(FaultEvents.from_rows(outages), count + 1, uplinks, pods)


def read_history(path: PathLike, cabled: UplinkPorts | None = None) -> UplinkLog:
    """A table, or with `cabled` also syslog. Without an `event` column, every row is a flap."""
    if cabled and (Path(path).is_dir() or Path(path).suffix == ".gz"):
        return _from_syslog(path, cabled)
    text = read_text(path, MAX_HISTORY_BYTES)
    if is_log(text.lstrip().partition("\n")[0]) and is_log(text):  # A table would begin with its header.
        return _from_syslog(path, cabled)
    table = parse_table(
        text,
        str(path),
        required={"time": Quantity(TIME, ["timestamp", "date", "datetime", "when"])},
        optional={**PORT_COLUMNS, "event": ["state", "status", "oper status", "action", "event type"]},
    )
    if not len(table):
        return UplinkLog(np.zeros(0), True, Uplinks(str(path), [], []), np.zeros(0, np.int64))
    if "event" not in table:
        table.refuse_unread_down("Name the column 'event'.")
    table.refuse_unread(
        r"^(count|flaps|date|day)$", "Give each event a row, with its whole date and time in one cell.", 1
    )
    table.refuse_unread(r"^(end|until)\b|duration|downtime", "Give a 'down' row and an 'up' row instead.", 0)
    time_s, dated = seconds(table, "time")
    words = table.text("event") if "event" in table else ["flap"] * len(table)
    events = np.array([_EVENTS.get(letters(word), -1) for word in words])
    if "event" in table:
        table.require("event", events >= 0, "Write down, up or flap.")
    # A log that runs backwards also lists the events of one second backwards.
    rows = np.arange(len(table))[:: -1 if time_s[0] > time_s[-1] else 1]
    order = rows[np.argsort(time_s[rows], kind="stable")]
    where, pods, ports = table_uplinks(table, cabled)
    uplinks = Uplinks(where, [pods[row] for row in order], [ports[row] for row in order])
    return UplinkLog(time_s[order], dated, uplinks, events[order])


def _from_syslog(path: PathLike, cabled: UplinkPorts | None) -> UplinkLog:
    """A port that was shut carries nothing, so it counts as down."""
    if not cabled:
        raise InputError(
            f"{path}: is syslog, which names real ports. Give --cabling, to say which are uplinks."
        )
    fleet = read_fleet([path])
    for name, why in fleet.skipped.items():
        raise InputError(f"{name}: {why}")
    changes = [event for event in fleet.events if event.kind in (State.UP, State.DOWN, State.SHUT)]
    known = [(event, uplink) for event in changes if (uplink := cabled.find(event.port))]
    others = sorted({event.port for event in changes if not cabled.find(event.port)})
    notes = [f"Skipped in {part}." for part in fleet.skipped_parts]
    if others:
        notes.append(f"Ports of the log that are on no uplink: {len(others):,}, such as {others[0]}.")
    return UplinkLog(
        np.array([event.time_s for event, _ in known]),
        True,
        Uplinks(str(path), [pod for _, (pod, _) in known], [switch for _, (_, switch) in known]),
        np.array([UplinkEvent.UP if e.kind == State.UP else UplinkEvent.DOWN for e, _ in known], np.int64),
        (*fleet.notes, *notes),
    )


def _implied(mentions: list[str], noun: str, where: str) -> Names:
    """Numbered things that never fail are in no row, so the numbers are filled in from 0."""
    names = Names.mentioned(mentions, noun, where)
    count = names.numbers[-1] + 1 if names.numbers else len(names)
    if count > MAX_UPLINKS:
        raise InputError(
            f"{where}: its {noun} numbers run to {count - 1:,}. Keep them under {MAX_UPLINKS:,}."
        )
    return names.numbered(range(count)) if names.numbers else names
