"""What `watch` tells the person who started it: each change, once."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from lightloom.devices.watch.watcher import Watcher

Conditions = dict[tuple[str, str], str]  # by kind and subject


def conditions(watcher: Watcher, now_s: float) -> Conditions:
    found = {
        ("at risk", module.ports[0]): f"{module.risk:.0%}. {module.reason}"
        for module in watcher.result.modules
        if module.ports[0] in watcher.risky_samples
    }
    for state in (source.state for source in watcher.sources):
        found |= {("not understood", path): why for path, why in state.skipped}
        if state.problem:
            found["failing", state.name] = state.problem.removeprefix(f"{state.name}: ")
        elif now_s - state.heard_at_s > state.silent_after_s:
            found["silent", state.name] = "No new data." if state.heard_at_s else "No data yet."
    return found


def changes(before: Conditions, after: Conditions, now_s: float) -> Iterator[dict[str, Any]]:
    for (kind, subject), text in (after | before).items():
        if ((kind, subject) in before) != (active := (kind, subject) in after):
            yield {"time_s": now_s, "kind": kind, "subject": subject, "active": active, "text": text * active}


def change_line(change: dict[str, Any]) -> str:
    when = f"{datetime.fromtimestamp(change['time_s'], UTC):%Y-%m-%dT%H:%M:%SZ}"
    if change["active"]:
        return f"{when} {change['subject']} is {change['kind']}: {change['text']}"
    return f"{when} {change['subject']} is cleared (was {change['kind']})."
