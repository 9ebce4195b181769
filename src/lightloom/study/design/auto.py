"""`parallel: auto`: the fastest layout that fits in memory.

All the layouts are timed at once as if optical switches were packet switches, which is a lower bound. They
are then placed on the real network one by one, the most promising first, until no other could win.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster, Tier
from lightloom.model.job import RECOMPUTE, Job
from lightloom.network.levels.level import TOPOLOGIES
from lightloom.sim.analytic.layouts import layout_times_s
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.spec.tiers import is_tree
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.design.layouts import layout_keys, needed_bytes, nothing_fits, open_layouts, with_layout
from lightloom.study.place import loaded, place
from lightloom.workload.layout_table import LayoutTable
from lightloom.workload.memory import peak_memory
from lightloom.workload.operators import Operators

TOLERANCE = 0.002  # a gain that is not worth a further try
TRIES = 12  # layouts that are placed on the real network
_MEMORY_DOUBT = 1.1  # the closed form takes all stages to be alike, so it may be out by about this much
_FIRST_BATCH, _SHORTLISTED = 2000, 40
_SLOWEST = 1.25  # Layouts with more compute than this times the best iteration are not timed.


class Timed(NamedTuple):
    cluster: Cluster  # with its layout
    job: PlacedJob
    costs: Costs
    iteration_s: float


def timed(cluster: Cluster) -> Timed:
    cluster, job = place(cluster)
    costs = plan_circuits(job).planned
    return Timed(cluster, job, costs, job.time_s(costs))


class Ranking:
    """The open layouts of a job, fastest first on packet switches."""

    def __init__(self, cluster: Cluster, slowest: float = _SLOWEST) -> None:
        self._cluster, self._keys = cluster, dict[int, dict[str, Any] | None]()
        everything = open_layouts(cluster)
        shares = needed_bytes(everything) / cluster.gpus.memory_bytes
        table = everything.take((shares <= _MEMORY_DOUBT) & ~_recomputes_needlessly(everything, shares))
        self.refusal = nothing_fits(cluster, everything)
        if not len(table):
            raise self.refusal
        times_s = _times_s(loaded(on_packet_switches(cluster)), table, slowest)
        order = np.argsort(times_s, kind="stable")[: np.isfinite(times_s).sum()]
        self.table, self.bounds_s, self.considered = table.take(order), times_s[order], len(everything)

    def keys(self, row: int) -> dict[str, Any] | None:
        """None if the layout proves not to fit, stage by stage."""
        if row not in self._keys:
            keys, self._keys[row] = layout_keys(self.table, row), None
            try:
                job = with_layout(self._cluster, keys).job
            except InputError:
                return None
            if isinstance(job, Job) and peak_memory(job).total_bytes <= self._cluster.gpus.memory_bytes:
                self._keys[row] = keys
        return self._keys[row]

    def best_s(self) -> float:
        """On packet switches."""
        return float(self.bounds_s[self.best_row()])

    def best_row(self) -> int:
        for row in np.argsort(self.bounds_s, kind="stable").tolist():
            if self.keys(row):
                return int(row)
        raise self.refusal

    def row_of(self, keys: dict[str, Any]) -> int:
        """Of a layout that `keys` has given."""
        return next((row for row, own in self._keys.items() if own == keys), 0)

    def shortlist(self) -> Self:
        """The fastest few, and the fastest of many ways to split the model, which other fabrics may need."""
        fitting = np.flatnonzero(self.bounds_s <= 2 * self.best_s())
        layout, rows = self.table.take(fitting).layout, self.table.rows[fitting]
        inner = (layout.tensor * 2048 + layout.context) * 2048 + layout.expert
        ways = rows["parallel"] * 2 + (rows["interleave"] > 1), inner * 2 + (layout.pipeline > 1)
        kept = {*fitting[:_SHORTLISTED].tolist(), self.best_row()}
        for way in map(np.asarray, ways):
            for first in np.sort(np.unique(way, return_index=True)[1])[:_SHORTLISTED]:
                kept.update(
                    islice((row for row in fitting[way == way[first]][:4].tolist() if self.keys(row)), 1)
                )
        short, order = copy(self), np.array(sorted(kept))
        short.table, short.bounds_s = self.table.take(order), self.bounds_s[order]
        short._keys = {new: self._keys[old] for new, old in enumerate(order.tolist()) if old in self._keys}
        return short

    def on(self, cluster: Cluster) -> Self:
        """The same rows on another network."""
        other = copy(self)
        other.bounds_s = _placeable_times_s(loaded(on_packet_switches(cluster)), self.table)
        return other

    def promising(
        self, time_s: Callable[[int], float], below_s: float = np.inf, losses: Floats | None = None
    ) -> Iterator[int]:
        """Rows that could beat both `below_s` and those before them, each given once `time_s` has timed it.

        What one layout loses against its bound, others that send the same traffic are expected to lose too.
        `losses` are the shares that are expected already, and get what is learnt.
        """
        rows, layout, untried = self.table.rows, self.table.layout, np.ones(len(self.table), bool)
        losses = np.zeros(len(rows)) if losses is None else losses
        orders = np.array([parallel.order[-1] == "data" for parallel in self.table.parallels])[
            rows["parallel"]
        ]
        zero = np.array([job.zero > 1 for job in self.table.settings])[rows["settings"]]
        traits = np.array([layout.tensor, layout.context, layout.expert, layout.pipeline, orders, zero])
        traits = np.vstack((traits, traits[0] * traits[1], np.asarray(layout.interleave) > 1))
        while (hopeful := np.flatnonzero(untried & (self.bounds_s < below_s * (1 - TOLERANCE)))).size:
            row = int(hopeful[(self.bounds_s * (1 + losses))[hopeful].argmin()])
            untried[row] = False
            if self.keys(row):
                found_s = time_s(row)
                below_s, lost = min(below_s, found_s), min(found_s / self.bounds_s[row] - 1, 10.0)
                alike = 0.5 ** (traits != traits[:, row, None]).sum(0)
                np.maximum(losses, lost * alike, out=losses)
                yield row


def fastest_layout(cluster: Cluster, timer: Callable[[Cluster], Timed] = timed, tries: int = TRIES) -> Timed:
    ranking, found, refusals = Ranking(cluster), list[Timed](), list[InputError]()

    def time_s(row: int) -> float:
        try:
            found.append(timer(with_layout(cluster, ranking.keys(row) or {})))
        except InputError as error:
            refusals.append(error)
            return np.inf
        return found[-1].iteration_s

    if not [*islice(ranking.promising(time_s), tries)] or not found:
        raise refusals[0] if refusals else ranking.refusal
    return min(found, key=lambda each: each.iteration_s)


def on_packet_switches(cluster: Cluster) -> Cluster:
    """With the same ports, on switches that carry any pattern at their full rate."""

    def tree(tier: Tier) -> Tier:
        if tier.switch is None and is_tree(tier.topology):
            return tier
        kind = TOPOLOGIES.get(tier.topology or "circuits")
        tier = replace(tier.electrical(), topology="clos", wiring=None, reduction=False)
        if tier.name == cluster.scale_up.name or kind is None or kind.joins_pods:
            return tier
        return replace(tier, size=cluster.gpus.count, oversubscription=1.0, nic_ports=tier.planes)

    return replace(cluster, scale_up=tree(cluster.scale_up), scale_out=tree(cluster.scale_out))


def _recomputes_needlessly(table: LayoutTable, shares: Floats) -> Bools:
    """Whether the same layout is sure to fit with less recomputation."""
    needless, sure = np.zeros(len(table), bool), shares * _MEMORY_DOUBT <= 1
    covered: dict[tuple[int, str], Bools] = {}
    # Settings that differ only in recomputation have the same rows.
    for job, rows in sorted(table.by_settings(), key=lambda pair: RECOMPUTE.index(pair[0].recompute)):
        needless[rows] = covered.get((job.zero, job.schedule), False)
        covered[job.zero, job.schedule] = needless[rows] | sure[rows]
    return needless


def _times_s(cluster: Cluster, table: LayoutTable, slowest: float) -> Floats:
    """Infinite for layouts whose compute alone rules them out."""
    compute_s, times_s = np.empty(len(table)), np.full(len(table), np.inf)
    for job, rows in table.by_settings():
        compute_s[rows] = Operators(job, cluster.gpus.kind, table.take(rows).layout).passes_s()
    compute_s *= cluster.compute_scale
    sure = needed_bytes(table) * _MEMORY_DOUBT <= cluster.gpus.memory_bytes
    first = np.flatnonzero(sure)[np.argsort(compute_s[sure])[:_FIRST_BATCH]]
    if len(table) > 4 * _FIRST_BATCH and len(first):
        times_s[first] = _placeable_times_s(cluster, table.take(first))
    rest = np.isinf(times_s) & (compute_s <= slowest * times_s.min())
    if rest.any():
        times_s[rest] = _placeable_times_s(cluster, table.take(rest))
    return times_s


def _placeable_times_s(cluster: Cluster, table: LayoutTable) -> Floats:
    """Infinite for layouts whose groups a site would cut unevenly."""
    site = cluster.scale_across.size if cluster.scale_across else 1
    whole = np.array([all(span % site == 0 or site % span == 0 for span in p.spans) for p in table.parallels])
    times_s, rows = np.full(len(table), np.inf), whole[table.rows["parallel"]]
    if rows.any():
        times_s[rows] = layout_times_s(cluster, table.take(rows))
    return times_s
