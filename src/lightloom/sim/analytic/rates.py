"""What each collective takes on packet switches, for many layouts: a latency, and a time for each byte."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Collective, Fanout, Group, Iteration, Stage
from lightloom.model.job import Parallel
from lightloom.network.network import Network
from lightloom.sim.analytic.placed import by_packets, level_path
from lightloom.workload.placement import Leg, handoff_leg, legs_of

_SIZES_BYTES = 2.0**24, 2.0**34  # the line goes through the times of these
_GROUPS = ("tensor", "context", "expert", "expert-tensor", "shard", "copies", "expert-shard", "expert-copies")


class Rates:
    """Layouts whose groups sit alike on the network share their figures."""

    def __init__(self, cluster: Cluster, parallels: Sequence[Parallel]) -> None:
        self._cluster, self._parallels = cluster, parallels
        network_of: Callable[[tuple[int, ...]], Network] = cache(lambda spans: Network.of(cluster, spans))
        self._networks = [network_of(self._telling_spans(parallel)) for parallel in parallels]
        self._tiers = {network: network.tiers for network in set(self._networks)}
        self.streams = len(self._networks[0].tiers)
        self._path, self._collective, self._line = cache(level_path), cache(self._lines), cache(self._line_of)
        self._tables: dict[Hashable, Floats] = {}

    def of(self, op: Collective) -> Floats:
        """[latency or time a byte, stream, parallel], for an op whose group is only a name."""
        key = op.group.name, op.kind, op.routed, op.fanout
        if key not in self._tables:
            lines = []
            for parallel, network in zip(self._parallels, self._networks, strict=True):
                # The stages matter only to how much of a pod's uplinks each gets.
                stages = (
                    parallel.axes["pipeline"]
                    if network.levels[-1].packing.blocks < self._pods(network)
                    else (1, 1)
                )
                lines.append(self._collective(network, parallel.group(key[0]).axes, stages, *key[1:]))
            self._tables[key] = np.stack(lines, axis=-1)
        return self._tables[key]

    def handoffs(self) -> tuple[Floats, Floats]:
        """[latency or time a byte, stage, none or next or previous, parallel], and their outermost stream."""
        lines, streams = np.zeros((2, max(p.pipeline for p in self._parallels), 3, len(self._parallels))), []
        between = cache(self._between_stages)
        for number, (parallel, network) in enumerate(zip(self._parallels, self._networks, strict=True)):
            lines[:, : parallel.pipeline, :, number], stream = between(network, *parallel.axes["pipeline"])
            streams.append(stream)
        return lines, np.array(streams)

    @staticmethod
    def _pods(network: Network) -> int:
        return next((level.below.packing.blocks for level in network.levels if level.below), 1)

    def _telling_spans(self, parallel: Parallel) -> tuple[int, ...]:
        """Of the job's spans, as few as give the same packing."""
        cluster, groups = self._cluster, map(parallel.group, (*_GROUPS, "pipeline"))
        gpus = cluster.gpus.count
        spans = {1, gpus} | {edge for group in groups for n, step in group.axes for edge in (step, n * step)}
        tiers = (cluster.scale_up, cluster.scale_out, cluster.scale_across)
        blocks = [tier.size for tier in tiers if tier and tier.size < gpus]
        if all(span % block == 0 or block % span == 0 for span in (*spans, *blocks) for block in blocks):
            return (1, *blocks, *(min(span for span in spans if span > block) for block in blocks))
        first, last = max(s for s in spans if s <= min(blocks)), min(s for s in spans if s > max(blocks))
        return tuple(sorted(span for span in spans if first <= span <= last))

    def _lines(
        self,
        network: Network,
        axes: tuple[tuple[int, int], ...],
        stages: tuple[int, int],
        kind: str,
        routed: bool,
        fanout: Fanout | None,
    ) -> Floats:
        lines, op = (
            np.zeros((2, self.streams)),
            Collective("", kind, 1.0, Group("", axes), False, routed, 0, fanout),
        )
        for leg in legs_of(op, self._pipeline(*stages), network) if axes else ():
            lines[:, self._stream(network, leg)] += self._line(leg)
        return lines

    def _between_stages(self, network: Network, stages: int, stride: int) -> tuple[Floats, int]:
        lines, stream, first_ranks = np.zeros((2, stages, 3)), 0, np.arange(stages) * stride
        blocks, pipeline = (
            np.array([level.packing.block_of(first_ranks) for level in network.levels]),
            self._pipeline(stages, stride),
        )
        for step in (1, -1) if stages > 1 else ():
            crossed = 2 ** np.arange(len(blocks)) @ (blocks != blocks[:, (np.arange(stages) + step) % stages])
            for levels in set(crossed.tolist()):
                alike = crossed == levels
                leg = handoff_leg(pipeline, int(alike.argmax()), step, network)
                lines[:, alike, step] = np.array(self._line(leg))[:, None]
                stream = max(stream, self._stream(network, leg))
        return lines, stream

    def _pipeline(self, stages: int, stride: int) -> Iteration:
        ranks = self._cluster.gpus.count
        return Iteration(ranks=ranks, stages=(Stage(()),) * stages, stage_stride=stride, handoff_bytes=1.0)

    def _stream(self, network: Network, leg: Leg) -> int:
        return next(number for number, levels in enumerate(self._tiers[network]) if leg[0].level in levels)

    def _line_of(self, leg: Leg) -> tuple[float, float]:
        small_s, large_s = (
            max(by_packets(d._replace(size_bytes=d.size_bytes * size), 1.0, self._path).seconds for d in leg)
            for size in _SIZES_BYTES
        )
        byte_s = (large_s - small_s) / (_SIZES_BYTES[1] - _SIZES_BYTES[0])
        return small_s - byte_s * _SIZES_BYTES[0], byte_s
