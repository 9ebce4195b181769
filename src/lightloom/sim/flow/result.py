"""What a simulation found."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fault_events import NO_FAULTS, FaultEvents, Marker
from lightloom.model.graph import LinkGraph
from lightloom.model.traffic import Traffic
from lightloom.sim.flow.critical import Segment
from lightloom.sim.flow.engine import NEVER_OPENED
from lightloom.sim.flow.settings import Settings

SCHEMA = "lightloom.simulation/1"
_STUCK_LISTED = 1000


@dataclass(frozen=True, eq=False)
class LinkLoads:
    """By link, in the network's order."""

    carried_bytes: Floats
    full_s: Floats  # at over 99% of its rate of the moment
    peak_flows: Ints
    sample_times_s: Floats
    sampled_bytes: Floats  # [sample, link]: carried until then


@dataclass(frozen=True, eq=False)
class Stuck:
    """The flows that had no path at the time-out, those that waited longest first."""

    FIELDS: ClassVar = ("stage", "since_s", "left_bytes")
    src: Ints
    dst: Ints
    stage: Ints
    since_s: Floats
    left_bytes: Floats

    def __len__(self) -> int:
        return len(self.src)


class FlowStall(NamedTuple):
    """A time for which one flow had no path."""

    stage: int
    threads: tuple[int, int]
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation:
    network: LinkGraph
    traffic: Traffic
    settings: Settings
    time_s: float  # of the last arrival, or of the time-out
    flows: int  # that were delivered
    stalled_s: float  # during which some flow had no path
    stuck: Stuck
    links: LinkLoads
    critical_path: tuple[Segment, ...]
    end_s: Floats  # [stage, thread]
    cause: Ints  # likewise: the place in `end_s` that it waited for longest, plus one
    arrival_s: Floats  # of each flow of each distinct pattern, in its last run
    faults: FaultEvents = NO_FAULTS  # of the links
    stalls: tuple[FlowStall, ...] = ()  # kept only for a timeline
    engine: str = "flow"
    planned_s: float | None = None  # what the cost model expects of the healthy fabric
    obstacles: tuple[str, ...] = ()  # why a cluster cannot be built, or its job cannot run on it
    scheduled: tuple[Marker, ...] = ()  # the user's events, in order of time

    @property
    def events(self) -> tuple[Marker, ...]:
        """Those that came before the end."""
        return tuple(event for event in self.scheduled if event.time_s <= self.time_s)

    @property
    def late_events(self) -> int:
        return len(self.scheduled) - len(self.events)

    @property
    def completed(self) -> bool:
        return not len(self.stuck)

    @cached_property
    def open_s(self) -> Floats:
        """[stage, thread]: when its delay was over; NaN if a time-out came first."""
        delay_s = np.array([stage.delay_s * stage.repeats for stage in self.traffic.stages])
        open_s: Floats = np.append(0.0, self.end_s)[self.cause]
        open_s += delay_s[:, None]
        open_s[self.cause == NEVER_OPENED] = np.nan
        return open_s

    @cached_property
    def utilisation(self) -> Floats:
        """Of each link: its bytes, over what it could carry in the whole run at its nominal rate."""
        return self.links.carried_bytes / (self.network.bytes_per_s * (self.time_s or 1.0))

    def sampled_utilisation(self, links: Ints) -> Floats:
        """[interval, link], between the `sample_times_s`."""
        seconds = np.diff(self.links.sample_times_s)[:, None]
        carried_bytes = np.maximum(0, np.diff(self.links.sampled_bytes[:, links], axis=0))
        return carried_bytes / seconds / self.network.bytes_per_s[links]

    def busiest_links(self) -> Ints:
        """Those that carried something, by falling utilisation."""
        order = np.argsort(-self.utilisation.round(9), kind="stable")
        return order[self.links.peak_flows[order] > 0]

    def notable_links(self, count: int) -> Ints:
        """The busiest, after those that held the critical path longest: a slowed link carries little."""
        busiest, critical_s = self.busiest_links(), self.critical_link_s()
        critical = busiest[np.argsort(-critical_s[busiest], kind="stable")][: count // 2]
        critical = critical[critical_s[critical] > 0]
        return np.append(critical, busiest[~np.isin(busiest, critical)])[:count]

    @cached_property
    def tie_of(self) -> Ints:
        """For each link, the first that has the same rate, load and time at full load."""
        full = self.links.full_s / (self.time_s or 1.0)
        figures = np.stack((self.network.bytes_per_s, self.utilisation.round(6), full.round(6)), axis=1)
        _, first, group = np.unique(figures, axis=0, return_index=True, return_inverse=True)
        return first[group.ravel()]

    def stage_spans(self) -> list[tuple[int, float, float]]:
        """(stage, start, end) of those that began, from the first thread's delay to the last thread's end."""
        delay_s = [stage.delay_s * stage.repeats for stage in self.traffic.stages]
        start_s = np.maximum(0, np.fmin.reduce(self.open_s, axis=1) - delay_s)
        end_s = np.minimum(self.time_s, self.end_s.max(axis=1))
        begun = np.flatnonzero(start_s < self.time_s)
        return list(zip(begun.tolist(), start_s[begun].tolist(), end_s[begun].tolist(), strict=True))

    def spaced_threads(self, most: int) -> list[int]:
        """Evenly spaced, for a view that cannot show them all."""
        threads = self.end_s.shape[1]
        return np.linspace(0, threads - 1, min(threads, most)).round().astype(int).tolist()

    def critical_s(self) -> dict[str, float]:
        """The critical path's time by kind, largest first. It adds up to `time_s`."""
        totals: dict[str, float] = defaultdict(float)
        for segment in self.critical_path:
            totals[segment.kind] += segment.end_s - segment.start_s
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def critical_link_s(self) -> Floats:
        """How long the critical path's transfers lasted, by the link that held each back."""
        seconds = np.zeros(len(self.network.src))
        for segment in self.critical_path:
            if segment.link is not None:
                seconds[segment.link] += segment.end_s - segment.start_s
        return seconds

    def to_dict(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "schema": SCHEMA,
            "buildable": not self.obstacles,
            "obstacles": list(self.obstacles),
            "engine": self.engine,
            "traffic": self.traffic.description,
            "fabric": self.network.description,
            "ranks": self.network.ranks,
            "sync": "barrier" if settings.barriers else "rank",
            "sharing": "bytes" if settings.by_bytes else "fair",
            **{
                key: getattr(settings, key)
                for key in ("routing", "seed", "reroute_s", "timeout_s", "tolerance")
            },
            "completed": self.completed,
            "time_s": self.time_s,
            "planned_s": self.planned_s,
            "flows": self.flows,
            "stalled_s": self.stalled_s,
            "stuck_flows": len(self.stuck),
            "stuck": [self._stuck_dict(row) for row in range(min(len(self.stuck), _STUCK_LISTED))],
            "events": [{"time_s": event.time_s, "event": event.label} for event in self.events],
            "late_events": self.late_events,
            "critical": {f"{kind}_s": seconds for kind, seconds in self.critical_s().items()},
            "critical_path": [self.segment_dict(segment) for segment in self.critical_path],
            "links": self._link_dicts(),
        }

    def _stuck_dict(self, row: int) -> dict[str, Any]:
        stuck, names = self.stuck, self.network.names
        return {
            "src": names[stuck.src[row]],
            "dst": names[stuck.dst[row]],
            "stage": self.traffic.stages[stuck.stage[row]].label,
            "since_s": float(stuck.since_s[row]),
            "left_bytes": float(stuck.left_bytes[row]),
        }

    def segment_dict(self, segment: Segment) -> dict[str, Any]:
        names = self.network.names
        return segment._asdict() | {
            "stage": self.traffic.stages[segment.stage].label,
            "src": None if segment.src is None else names[segment.src],
            "dst": None if segment.dst is None else names[segment.dst],
            "link": None if segment.link is None else self.network.link_name(segment.link),
        }

    def _link_dicts(self) -> list[dict[str, Any]]:
        columns = {
            "bandwidth_bytes_per_s": self.network.bytes_per_s,
            "bytes": self.links.carried_bytes,
            "utilisation": self.utilisation,
            "full_s": self.links.full_s,
            "peak_flows": self.links.peak_flows,
            "critical_s": self.critical_link_s(),
        }
        order = self.busiest_links()
        rows = zip(
            map(self.network.link_name, order), *(c[order].tolist() for c in columns.values()), strict=True
        )
        return [dict(zip(("link", *columns), row, strict=True)) for row in rows]

    def __repr__(self) -> str:
        return f"Simulation(time_s={self.time_s:.6g}, completed={self.completed}, flows={self.flows})"
