"""Undoing journalled changes, until each device shows its former state."""

import time
from collections.abc import Collection, Iterable

from lightloom.devices.change import DeviceError, Reversible
from lightloom.devices.journal import Journal, key_of

_POLL_S = 0.2
_REPEAT_S = 3.0  # between undos that succeed and do not show


def roll_back(
    changes: Iterable[Reversible], journal: Journal, within_s: float, undone: Collection[str] = ()
) -> dict[str, str]:
    """Undo each change until its device shows it restored. Returns what is left to do, and why.

    The changes whose keys are in `undone` are checked before their undo is repeated.
    """
    start_s = time.monotonic()
    waiting = {key: change for change in changes if (key := key_of(change.record())) in journal.pending}
    # An action that got no answer may land after its undo, so a good state counts only later.
    sure_s = {key: start_s + journal.pending[key]["late_s"] for key in waiting}
    due_s = dict.fromkeys(undone, start_s + _REPEAT_S)
    deadline_s, problems = max([start_s, *sure_s.values()]) + within_s, dict.fromkeys(waiting, "")
    while waiting:
        last = time.monotonic() > deadline_s
        for key, change in waiting.items():
            if time.monotonic() >= due_s.get(key, 0.0):
                problems[key] = _undo(change)
                due_s[key] = time.monotonic() + _REPEAT_S * (not problems[key])
        for key, change in list(waiting.items()):
            try:
                if time.monotonic() >= sure_s[key] and change.restored():
                    journal.close(waiting.pop(key).record())
            except DeviceError as error:
                problems[key] = problems[key] or str(error)
        if last or not waiting:
            break
        time.sleep(_POLL_S)
    return {
        change.undoing: problems[key] or "it was done, and the former state did not return"
        for key, change in waiting.items()
    }


def _undo(change: Reversible) -> str:
    try:
        change.undo()
    except DeviceError as error:
        return str(error)
    return ""
