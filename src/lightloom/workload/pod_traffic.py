"""What a job's ranks send from pod to pod in one iteration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.iteration import Collective, Iteration
from lightloom.network.packing import Packing


class PodFlows(NamedTuple):
    """One entry for each pair of ranks in different pods, and each thing that they exchange."""

    pods: int
    src: Ints  # the sender's pod
    dst: Ints
    size_bytes: Floats

    def demand(self) -> Floats:
        total = np.bincount(self.src * self.pods + self.dst, self.size_bytes, self.pods**2)
        return total.reshape(self.pods, self.pods).astype(np.float64)


def pod_flows(iteration: Iteration, pods: Packing) -> PodFlows:
    """Hand-offs go both ways between stages, an all-to-all goes direct, and the rest round a ring."""
    found = []
    for src, dst, size_bytes in _exchanges(iteration):
        src, dst = pods.block_of(src.ravel()), pods.block_of(dst.ravel())
        leaving = src != dst
        found.append((src[leaving], dst[leaving], np.full(leaving.sum(), size_bytes)))
    return PodFlows(pods.blocks, *map(np.concatenate, zip(*found, strict=True)))


def _exchanges(iteration: Iteration) -> Iterator[tuple[Ints, Ints, float]]:
    chains = iteration.pipeline.members(iteration.ranks)
    once = iteration.handoff_bytes * iteration.micro_batches
    for src, dst, times in (
        (chains[:, :-1], chains[:, 1:], iteration.interleave),
        (chains[:, -1], chains[:, 0], 0 if iteration.schedule == "dualpipe" else iteration.interleave - 1),
    ):
        if times:
            yield from ((src, dst, once * times), (dst, src, once * times))
    for index, stage in enumerate(iteration.stages):
        totals: dict[Collective, int] = {}
        for op, count in stage.collectives(iteration.micro_batches):
            totals[op] = totals.get(op, 0) + count
        for op, count in totals.items():
            members, size = op.group.members(iteration.ranks), op.group.size
            members = members[np.isin(members[:, 0], chains[:, index])]
            share = count * op.size_bytes / size
            if op.kind == "all-to-all":
                yield from ((members, np.roll(members, -shift, 1), share) for shift in range(1, size))
            else:
                yield members, np.roll(members, -1, 1), share * (size - 1) * (1 + (op.kind == "all-reduce"))
