"""Which part of each collective crosses which level of the network."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightloom.model.iteration import Collective, Group, Iteration
from lightloom.network.levels.level import Level
from lightloom.network.network import Network
from lightloom.network.packing import Packing

HANDOFF = "hand-off"  # a member sends the whole size to a neighbour
REDUCIBLE = ("all-reduce", "reduce-scatter", "all-gather")  # only a share of these leaves each block
# The copies of the data that a link carries when the switch adds, from nccl-tests on 4 and 8 GPUs.
_REDUCED_COPIES = 1.4


class Demand(NamedTuple):
    """A collective among the nodes of one level.

    Where a node is a block of GPUs, such as a pod, the size is that of all of one stage's groups in it.
    """

    level: Level
    kind: str
    size_bytes: float
    shape: Group  # in nodes of the level, and unnamed, so that groups with the same members are equal
    routed: bool = False
    direction: int = 0  # of a hand-off on circuits: 1 is to the next node, and -1 to the one before
    carried: float = 1.0  # the share of the collective's bytes that merging leaves, which the size includes


Leg = tuple[
    Demand, ...
]  # on the levels of one tier. They carry the same bytes at once, so the slowest counts.


def legs_of(op: Collective, iteration: Iteration, network: Network) -> list[Leg]:
    """In order. Reductions shrink the data on the inner tiers before any of it goes further out."""
    crossed, inner = [], Packing.singly(network.levels[0].packing.spans)
    for levels in network.tiers if op.size_bytes else ():
        if _joined(op.group, inner, levels[-1].packing) > 1:
            crossed.append((levels, inner))
        inner = levels[-1].packing
    if op.kind == "all-reduce" and crossed:
        *within, outermost = crossed
        steps = [("reduce-scatter", tier) for tier in within] + [(op.kind, outermost)]
        steps += [("all-gather", tier) for tier in within[::-1]]
    else:
        steps = [(op.kind, tier) for tier in crossed[:: -1 if op.kind in ("all-gather", "broadcast") else 1]]
    return [tuple(_demands(op, kind, iteration.pipeline, *tier)) for kind, tier in steps]


def handoff_leg(iteration: Iteration, sender: int, direction: int, network: Network) -> Leg:
    """Between two stages. They do not run in step, so circuits between them would tie up a GPU's ports."""
    stages, size_bytes = iteration.pipeline, iteration.handoff_bytes
    stride, receiver = stages.span // stages.size, (sender + direction) % stages.size

    def together(level: Level) -> bool:
        return bool(level.packing.block_of(sender * stride) == level.packing.block_of(receiver * stride))

    tiers = network.tiers
    first, *stacked = next((t for t in tiers[:-1] if together(t[-1]) and not t[0].switch), tiers[-1])
    # A stage needs circuits to both its neighbours, so they are planned for the whole pipeline.
    chain = Group.of("", (stages.size if first.switch else 2, stride))
    leg = [Demand(first, HANDOFF, size_bytes, chain, direction=direction * (chain.size > 2))]
    for level in stacked:
        # What goes further out leaves before any circuits, as a collective does.
        if level.below and not together(level.below) and (together(level) or not level.switch):
            blocks = level.below.packing
            senders = blocks.size // blocks.members(stages)
            shape = _shape(stages, blocks, level.packing)
            way = direction if level.switch and shape.size > 2 else 0
            leg.append(Demand(level, HANDOFF, size_bytes * senders, shape, direction=way))
    return tuple(leg)


def _demands(
    op: Collective, kind: str, stages: Group, levels: list[Level], inner: Packing
) -> Iterator[Demand]:
    """On a GPU's own ports, each member works with its like in the other blocks of the tier before."""
    group, reach = op.group, levels[-1].packing
    for level in levels:
        blocks = level.below.packing if level.below else inner
        # What goes further out crosses packet switches too, but leaves before any circuits.
        shape = _shape(group, blocks, level.packing if level.below and level.switch else reach)
        if shape.size == 1:
            continue
        # Uneven blocks: a GPU of the emptiest has most to send, and a pod's uplinks carry most if it is full.
        members, total = blocks.members(group, fewest=not level.below), reach.members(group)
        senders = blocks.size // blocks.members(stages) if level.below else 1
        if kind == "all-to-all":
            copies = senders * (total - members) * shape.size / (total * (shape.size - 1))
        else:
            copies = senders / members if level.below or kind in REDUCIBLE else 1
        if not level.below and kind in REDUCIBLE and len(levels) > 1:
            copies = _busiest_share(group, blocks, level.packing, reach) / (1 - 1 / shape.size)
        if not level.below:
            shape = Group.of("", *((size, stride * inner.size) for size, stride in shape.axes))
        carried = _carried(op, kind, level, inner, shape.size)
        yield Demand(level, kind, op.size_bytes * copies * carried, shape, op.routed, carried=carried)


def _carried(op: Collective, kind: str, level: Level, inner: Packing, nodes: int) -> float:
    """A dispatcher sends a token once to each block of the tier before, and a switch may do the adding."""
    if op.fanout:
        return float(op.fanout.share(inner.of_blocks(op.group).size))
    if kind == "all-reduce" and level.tier.reduction and level.topology == "clos":
        return min(1.0, _REDUCED_COPIES * nodes / (2 * (nodes - 1)))
    return 1.0


def _busiest_share(group: Group, domains: Packing, pods: Packing, reach: Packing) -> float:
    """Of the data, what the busiest NIC sends. Each pod takes an equal share, however full it is."""
    members, peers = np.array(domains.members(group, fewest=True)), np.array(_joined(group, domains, pods))
    if pods.period == domains.period and group.between(domains.unit, domains.period).size > 1:
        pod = pods.block_of(domains.edges[:-1])
        members, peers = np.diff(domains.edges) * members // min(domains.sizes), np.bincount(pod)[pod]
    return float(np.max((1 - 1 / (peers * _joined(group, pods, reach))) / members))


def _shape(group: Group, blocks: Packing, outer: Packing) -> Group:
    """The blocks that one set of the group touches within an outer block."""
    return blocks.of_blocks(group).first(_joined(group, blocks, outer))


def _joined(group: Group, blocks: Packing, outer: Packing) -> int:
    return -(-blocks.of_blocks(group).size // outer.of_blocks(group).size)
