"""The one-forward-one-backward pipeline schedule, with or without interleaving."""

from collections.abc import Iterator
from typing import NamedTuple


class Pass(NamedTuple):
    backward: bool
    chunk: int
    micro_batch: int


def pass_order(stage: int, stages: int, interleave: int, micro_batches: int) -> list[Pass]:
    """The passes of one stage, in the order that it runs them."""
    rounds = list(_rounds(stages, micro_batches))
    chunks = range(interleave)
    forward = [Pass(False, chunk, micro) for batch in rounds for chunk in chunks for micro in batch]
    backward = [Pass(True, chunk, micro) for batch in rounds for chunk in chunks[::-1] for micro in batch]
    ahead = warm_up_passes(stage, stages, interleave, micro_batches)
    steady = [one for pair in zip(forward[ahead:], backward, strict=False) for one in pair]
    return forward[:ahead] + steady + backward[len(forward) - ahead :]


def warm_up_passes(stage: int, stages: int, interleave: int, micro_batches: int) -> int:
    """How many forward passes a stage runs before it starts to alternate."""
    later = stages - stage - 1
    longest_round = max(map(len, _rounds(stages, micro_batches)))
    ahead = later if interleave == 1 else 2 * later + (interleave - 1) * longest_round
    return min(ahead, interleave * micro_batches)


def _rounds(stages: int, micro_batches: int) -> Iterator[range]:
    """Runs of micro-batches that go through a chunk together, each long enough to fill the pipeline."""
    count = max(1, micro_batches // stages)
    return (range(i * micro_batches // count, (i + 1) * micro_batches // count) for i in range(count))
