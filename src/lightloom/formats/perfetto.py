"""Traces in the JSON event format that Perfetto and chrome://tracing open."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lightloom.base.files import PathLike
from lightloom.base.outputs import TIMELINE, write_output


class Trace:
    """Groups hold rows, and both are shown in the order of their first use."""

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._groups: dict[str, int] = {}
        self._threads: dict[tuple[str, str, int], int] = {}
        self._busy_ns: dict[tuple[str, str], list[int]] = defaultdict(list)

    def span(self, group: str, row: str, name: str, start_s: float, end_s: float, **details: object) -> None:
        """Spans on one thread may not overlap, so a row gets as many threads as it needs."""
        start_ns, end_ns, busy_ns = round(start_s * 1e9), round(end_s * 1e9), self._busy_ns[group, row]
        layer = next((layer for layer, until in enumerate(busy_ns) if until <= start_ns), len(busy_ns))
        busy_ns[layer : layer + 1] = [end_ns]
        times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
        self._add("X", group, name, details, tid=self._thread(group, row, layer), **times)

    def instant(self, group: str, row: str, name: str, time_s: float) -> None:
        self._add("i", group, name, {}, tid=self._thread(group, row, 0), ts=time_s * 1e6)

    def counter(self, group: str, name: str, time_s: float, values: Mapping[str, float]) -> None:
        self._add("C", group, name, values, ts=time_s * 1e6)

    def write(self, path: PathLike) -> None:
        content = {"displayTimeUnit": "ns", "traceEvents": self._events}
        write_output(path, json.dumps(content, allow_nan=False), TIMELINE)

    def _thread(self, group: str, row: str, layer: int) -> int:
        if (key := (group, row, layer)) not in self._threads:
            tid = self._threads[key] = 1000 + len(self._threads)
            self._add("M", group, "thread_name", {"name": row}, tid=tid)
            self._add("M", group, "thread_sort_index", {"sort_index": tid}, tid=tid)
        return self._threads[key]

    def _add(self, phase: str, group: str, name: str, args: Mapping[str, object], **fields: object) -> None:
        if group not in self._groups:
            self._groups[group] = len(self._groups) + 1
            self._add("M", group, "process_name", {"name": group})
            self._add("M", group, "process_sort_index", {"sort_index": self._groups[group]})
        self._events.append({"ph": phase, "pid": self._groups[group], "name": name, "args": args, **fields})
