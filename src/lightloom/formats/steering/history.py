"""A log of uplinks going down and coming up."""

from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import parse_time
from lightloom.formats.steering.ports import PORT_COLUMNS, table_ports
from lightloom.formats.tables.table import Table, read_table
from lightloom.model.pods import PortFaults

MAX_HISTORY_BYTES = 32 * 2**20
_MAX_CELLS = 50_000_000  # ports x intervals, of which the latest are kept
_DOWN, _UP, _FLAP = range(3)
_EVENTS = {
    **dict.fromkeys(("down", "linkdown", "fail", "failed", "failure", "fault"), _DOWN),
    **dict.fromkeys(("up", "linkup", "ok", "repaired", "restored"), _UP),
    **dict.fromkeys(("flap", "linkflap"), _FLAP),
}


@dataclass(frozen=True, eq=False)
class History:
    """In order of time. The log is taken to run up to its last row."""

    time_s: Floats
    ports: Ints  # [event, (pod, port)]
    event: Ints

    def record(
        self, interval_s: float, shape: tuple[int, int] | None = None, most: int = 20_000
    ) -> PortFaults:
        """The `most` latest intervals, and an empty one that starts now. `shape` is (uplinks, pods)."""
        if not len(self.time_s) and shape is None:
            raise InputError("history: has no events. Give a log with failures in it.")
        if not interval_s:
            raise InputError("interval: is no time. Give the time between decisions, such as '1 min'.")
        uplinks, pods = shape or (self.ports.max(0) + 1)[::-1]
        ago = (self.time_s[-1:] - self.time_s) // interval_s
        count = int(min(ago.max(initial=0) + 1, most, _MAX_CELLS // (uplinks * pods)))
        down, failed = (np.zeros((count + 1, uplinks, pods), bool) for _ in range(2))
        since: dict[tuple[int, int], int] = {}
        for index, (pod, port), event in zip(
            np.maximum(count - 1 - ago, -1).astype(int).tolist(),
            self.ports.tolist(),
            self.event.tolist(),
            strict=True,
        ):
            if event != _UP and index >= 0 and (port, pod) not in since:
                failed[index, port, pod] = True
            if event == _DOWN:
                since.setdefault((port, pod), index)
            elif (port, pod) in since:
                down[since.pop((port, pod)) + 1 : index + 1, port, pod] = True
        for (port, pod), index in since.items():
            down[index + 1 :, port, pod] = True
        return PortFaults(down, failed & ~down)


def read_history(path: PathLike) -> History:
    """Without an `event` column, every row is a flap."""
    table = read_table(
        path,
        required={"time": ["timestamp", "date", "time s", "when"]},
        optional={**PORT_COLUMNS, "event": ["state", "status"]},
        limit_bytes=MAX_HISTORY_BYTES,
    )
    if not len(table):
        return History(np.zeros(0), np.zeros((0, 2), np.int64), np.zeros(0, np.int64))
    time_s = _times_s(table)
    table.require("time", np.isfinite(time_s), "Give the time of the event.")
    words = table.text("event") if "event" in table else ["flap"] * len(table)
    events = np.array([_EVENTS.get("".join(filter(str.isalpha, word.lower())), -1) for word in words])
    if "event" in table:
        table.require("event", events >= 0, "Write down, up or flap.")
    # A log that runs backwards also lists the events of one second backwards.
    rows = np.arange(len(table))[:: -1 if time_s[0] > time_s[-1] else 1]
    order = rows[np.argsort(time_s[rows], kind="stable")]
    return History(time_s[order], table_ports(table)[order], events[order])


def _times_s(table: Table) -> Floats:
    if not table.holds_numbers("time"):
        return table.times("time")
    numbers, heading = table.numbers("time"), table.heading("time")
    unix = not ((numbers < 1e9) | (numbers > 1e10)).any()
    unit = table.unit("time") or ("s" if unix or heading.lower().endswith("_s") else "")
    if not unit:
        raise InputError(
            f"{table.where}: column {heading!r} has no unit. Name it like 'time (s)', or give dates."
        )
    return numbers * parse_time(f"1 {unit}", f"{table.where}, {heading}")
