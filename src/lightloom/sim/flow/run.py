"""One run: the event loop, stopped wherever a link changes or routing learns of it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.model.fault_events import NO_FAULTS, Effect, FaultEvents
from lightloom.model.graph import LinkGraph
from lightloom.model.traffic import Traffic
from lightloom.network.routing.ecmp import Router
from lightloom.sim.flow.critical import Outages, critical_path
from lightloom.sim.flow.engine import DONE, NEVER_OPENED, advance
from lightloom.sim.flow.layout import Flows, lay_out
from lightloom.sim.flow.result import FlowStall, LinkLoads, Simulation, Stuck
from lightloom.sim.flow.routes import route_all
from lightloom.sim.flow.settings import Settings
from lightloom.sim.flow.sharing import EXACT, FULL, IDLE, STALLED, empty_links
from lightloom.sim.timers.links import beliefs

_SAMPLES = 128  # when there are so many, every other one goes
_FIRST_SAMPLE_S = 1e-7
_LONG_AGO_S = -1e12
_SLOW_FLOWS = 4_000_000  # in one stage


def run_traffic(
    network: LinkGraph, traffic: Traffic, settings: Settings, faults: FaultEvents = NO_FAULTS
) -> Simulation:
    most = max((len(stage.pattern.src) for stage in traffic.stages if stage.pattern), default=0)
    if most > _SLOW_FLOWS:
        warnings.warn(
            f"{most / 1e6:,.1f} million flows run at once, which takes minutes and gigabytes. "
            "Fewer nodes, --routing spray on a fat tree, or a larger --tolerance is quicker.",
            stacklevel=2,
        )
    return FlowRun(network, traffic, settings, faults).play("Simulating")


def _as_routing_knows(network: LinkGraph, faults: FaultEvents, settings: Settings) -> FaultEvents:
    """The same faults once the timers have run. One that is there from the start has long been known."""
    faults = faults._replace(start_s=np.where(faults.start_s > 0, faults.start_s, _LONG_AGO_S))
    to_host = (np.minimum(network.src, network.dst) < network.ranks) & (not network.ranks_forward)
    avoided = FaultEvents.from_rows(
        (start_s, end_s, link, Effect.DOWN, 1.0)
        for link, belief in beliefs(settings.timers, faults, to_host, {}).items()
        for start_s, end_s in belief.everywhere
    )
    slow, delay_s = faults.having(Effect.SLOW), settings.reroute_s
    slow = slow._replace(start_s=slow.start_s + delay_s, end_s=slow.end_s + delay_s)
    return FaultEvents.joined([avoided, slow, faults.having(Effect.RETUNING)])


def _rates(network: LinkGraph, faults: FaultEvents) -> Floats:
    """Of each link while these faults are in force."""
    share = np.ones(len(network.src))
    np.minimum.at(share, faults.part, np.where(faults.effect == Effect.SLOW, faults.amount, 0.0))
    return share * network.bytes_per_s


class FlowRun:
    """The parts that `faults` names are the network's links."""

    def __init__(self, network: LinkGraph, traffic: Traffic, settings: Settings, faults: FaultEvents):
        self.network, self.traffic, self.settings = network, traffic, settings
        self.faults, self.known = faults, _as_routing_knows(network, faults, settings)
        self.flows = Flows.of(traffic)
        self.work, self.records = lay_out(
            traffic, self.flows, barriers=settings.barriers, by_bytes=settings.by_bytes
        )
        self.clock = self.work.clock[0]
        links = len(network.src)
        self.steady = np.ones(links, bool)
        self.steady[faults.part] = False
        self.carried_bytes, self.full_s = np.zeros(links), np.zeros(links)
        self.peak_flows = np.zeros(links, int)
        self.routed_for = np.array([np.nan])  # equal to no belief
        self.stalled_s = 0.0
        self.lost = np.zeros(len(self.records), bool)  # the flows that wait for an acknowledgement
        self.outages: Outages = defaultdict(dict)
        self.samples: list[Floats] = [np.zeros(links)]
        self.sample_s = _FIRST_SAMPLE_S if settings.sampled else np.inf

    def play(self, label: str) -> Simulation:
        for _ in progress(self._percents(), label, 100):
            pass
        return self._result()

    def _percents(self) -> Iterator[None]:
        """Play to the end, yielding once for each hundredth of the flows."""
        total = max(1, np.append(np.diff(self.flows.start), 0)[self.work.stages["pattern"]].sum())
        shown = 0
        for end_s in self._epochs():
            while (began_s := self.clock["now_s"]) < end_s:
                self._begin_epoch()
                until_s, reached = min(end_s, self._hold_for_retries()), False
                while not reached:
                    reached = self._advance(until_s)
                    done = 100 * self.clock["flows_done"] // total
                    yield from [None] * (done - shown)
                    shown = done
                self._end_epoch(began_s)
                if self._over():
                    return

    def _epochs(self) -> Iterator[float]:
        """Set the links' rates for each stretch in which nothing changes, and yield its end."""
        edges_s = np.concatenate(
            [self.faults.start_s, self.faults.end_s, self.known.start_s, self.known.end_s]
        )
        for start_s, end_s in pairwise(np.union1d(edges_s[edges_s > 0], [0, np.inf]).tolist()):
            self.actual = _rates(self.network, self.faults.at(start_s))
            self.believed = _rates(self.network, self.known.at(start_s))
            yield end_s

    def _begin_epoch(self) -> None:
        """Route every flow again if need be, and let those under way ask for a rate."""
        if not np.array_equal(self.routed_for, self.believed):
            router = Router(self.network, self.settings.routing, self.settings.seed)
            self.paths, self.stand_in = route_all(router, self.flows, self.believed, self.steady)
            self.routed_for = self.believed.copy()
        self.net = empty_links(
            self.records, self.paths, self.actual, self.settings.tolerance, self.clock["now_s"]
        )
        self.paths = replace(self.paths, link=self.net.hops["link"], share=self.net.hops["share"])  # one copy
        if not self.actual.all():
            self.records["latency_s"][self.paths.crosses(self.actual == 0)] = np.inf
        waiting = np.flatnonzero(self.records["owner"] != IDLE)
        self.work.fresh[: len(waiting)] = waiting
        self.clock["fresh"], self.clock["stalled_s"] = len(waiting), np.inf

    def _hold_for_retries(self) -> float:
        """Keep stalled the flows that have a path again but no retry due, and return the next retry."""
        wait_s, now_s = self.settings.retry_s, self.clock["now_s"]
        if not wait_s:
            return np.inf
        flows = self.records
        ready = np.flatnonzero(self.lost & (flows["latency_s"] < np.inf))
        # Retries that are within the tolerance of each other go together, as each stop costs a new solution.
        since_s, early_s = flows["since_s"][ready], wait_s * max(self.settings.tolerance, EXACT)
        tries = np.maximum(1, np.ceil((now_s - since_s) / wait_s - 2 * EXACT))
        due_s = since_s + wait_s * (tries - EXACT)  # The last retry leaves just before the time-out.
        held = np.isinf(due_s) | (due_s > now_s + early_s)
        flows["latency_s"][ready[held]] = np.inf
        return float(due_s[held].min(initial=np.inf))

    def _advance(self, until_s: float) -> bool:
        sample_s = len(self.samples) * self.sample_s
        if not advance(self.work, self.net, min(until_s, sample_s), self.settings.timeout_s):
            return False
        if self.clock["now_s"] >= sample_s:
            self._sample()
        return self.clock["now_s"] >= until_s or self._over()

    def _sample(self) -> None:
        self.samples.append(self._carried_bytes())
        if len(self.samples) > _SAMPLES:
            self.samples, self.sample_s = self.samples[::2], 2 * self.sample_s

    def _end_epoch(self, began_s: float) -> None:
        now_s, links, flows = self.clock["now_s"], self.net.links[self.stand_in], self.records
        self.carried_bytes = self._carried_bytes()
        self.full_s += links["full_s"] + (now_s - links["since_s"]) * (
            links["load"] > FULL * links["capacity"]
        )
        self.peak_flows = np.maximum(self.peak_flows, links["peak_flows"])
        self.stalled_s += max(0.0, now_s - max(began_s, self.clock["stalled_s"]))
        stalled = np.flatnonzero(flows["owner"] == STALLED)
        if self.settings.retry_s:
            # A retune is announced, so a flow that meets only that loses no packet.
            down = any(len(f.at(began_s).having(Effect.DOWN).part) for f in (self.faults, self.known))
            self.lost = (flows["owner"] == STALLED) & (self.lost | down)
        for flow, (stage, since_s) in zip(
            stalled.tolist(), flows[["stage", "since_s"]][stalled].tolist(), strict=True
        ):
            self.outages[stage, flow][since_s] = float(now_s)
        running = np.flatnonzero(flows["owner"] >= 0)
        moving = flows[running]
        flows["left_bytes"][running] -= moving["level"] * moving["weight"] * (now_s - moving["since_s"])
        flows["level"][running], flows["since_s"][running] = 0.0, now_s

    def _carried_bytes(self) -> Floats:
        links = self.net.links
        so_far = links["carried_bytes"] + links["load"] * (self.clock["now_s"] - links["since_s"])
        return self.carried_bytes + so_far[self.stand_in]

    def _over(self) -> bool:
        timed_out = self.clock["now_s"] >= self.clock["stalled_s"] + self.settings.timeout_s
        return bool(timed_out or self.clock["tasks_done"] == len(self.work.tasks))

    def _result(self) -> Simulation:
        tasks, stuck = self.work.tasks, np.flatnonzero(self.records["owner"] == STALLED)
        stuck = stuck[np.argsort(self.records["since_s"][stuck], kind="stable")]
        time_s = float(self.clock["now_s"] if len(stuck) else tasks["end_s"].max(initial=0.0))
        if len(stuck):
            tasks["end_s"][tasks["count"] != DONE] = time_s
            tasks["cause"][(tasks["count"] != DONE) & (tasks["count"] <= 0)] = NEVER_OPENED
        first = int(stuck[0]) if len(stuck) else None
        return Simulation(
            network=self.network,
            traffic=self.traffic,
            settings=self.settings,
            time_s=time_s,
            flows=int(self.clock["flows_done"]),
            stalled_s=float(self.stalled_s),
            stuck=Stuck(
                self.flows.src[stuck], self.flows.dst[stuck], *(self.records[n][stuck] for n in Stuck.FIELDS)
            ),
            links=LinkLoads(self.carried_bytes, self.full_s, self.peak_flows, *self._series(time_s)),
            critical_path=critical_path(
                self.traffic, self.flows, self.work, self.records, self.outages, first
            ),
            faults=self.faults,
            stalls=tuple(self._stalls()) if self.settings.sampled else (),
            cause=tasks["cause"].reshape(-1, self.work.threads),
            end_s=tasks["end_s"].reshape(-1, self.work.threads),
            arrival_s=np.where(self.records["owner"] == IDLE, self.records["since_s"], np.inf)
            + self.records["latency_s"],
        )

    def _stalls(self) -> Iterator[FlowStall]:
        for (stage, flow), spans in self.outages.items():
            threads = self.records["src_thread"].item(flow), self.records["dst_thread"].item(flow)
            yield from (FlowStall(stage, threads, *span) for span in spans.items())

    def _series(self, time_s: float) -> tuple[Floats, Floats]:
        times_s = np.append(0.0, np.arange(1, len(self.samples)) * self.sample_s)
        kept = np.searchsorted(times_s, time_s * (1 - 1e-9))
        return np.append(times_s[:kept], time_s), np.array([*self.samples[:kept], self.carried_bytes])
