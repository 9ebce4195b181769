"""One rank's part of a chunk program: the slots that it sends, and where the arrivals land."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Ints
from lightloom.model.program import Program, Round
from lightloom.runtime.script import Transfers


@dataclass(frozen=True)
class RoundScript:
    """The rank gathers rows of one chunk each: the arrivals, then the slots `local`, then the slots `summed`.

    The terms of a sum are taken in order of rank, so ranks that add the same terms get the same bits.
    """

    chunks_moved: Transfers | None  # by all ranks; None if the round is local
    sent: Ints  # slots, in order of receiver
    local: Ints
    copied: Ints  # slots
    copied_rows: Ints
    summed: Ints  # slots, those with most terms first
    terms: list[Ints]  # [n]: the row of the nth term of each sum that has one

    @classmethod
    def of(cls, moves: Round, rank: int, ranks: int) -> "RoundScript":
        is_remote = moves.src != moves.dst
        pairs, pair = np.unique(
            (moves.src.astype(np.int64) * ranks + moves.dst)[is_remote], return_inverse=True
        )
        counts = np.bincount(pair, moves.count[is_remote]).astype(np.int64)
        outgoing = _in_order(is_remote & (moves.src == rank), moves.dst)
        local = np.flatnonzero(~is_remote & (moves.dst == rank))
        landing = np.append(_in_order(is_remote & (moves.dst == rank), moves.src), local)
        target = _slots(moves.dst_slot[landing], moves.count[landing])
        source, adds = (
            np.repeat(column[landing], moves.count[landing]) for column in (moves.src, moves.adds)
        )
        summed, terms = _sums(target, source, np.flatnonzero(adds), rank)
        return cls(
            Transfers(pairs // ranks, pairs % ranks, counts) if len(pairs) else None,
            _slots(moves.src_slot[outgoing], moves.count[outgoing]),
            _slots(moves.src_slot[local], moves.count[local]),
            target[~adds],
            np.flatnonzero(~adds),
            summed,
            terms,
        )


def _in_order(chosen: Bools, peer: Ints) -> Ints:
    moves = np.flatnonzero(chosen)
    return moves[np.argsort(peer[moves], kind="stable")]


def _slots(first: Ints, count: Ints) -> Ints:
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum(), dtype=np.int64)


def _sums(target: Ints, source: Ints, rows: Ints, rank: int) -> tuple[Ints, list[Ints]]:
    """What a slot holds already is one more term, in a row after all the others."""
    slots, sum_of, added = np.unique(target[rows], return_inverse=True, return_counts=True)
    longest_first = np.argsort(-added, kind="stable")
    own = np.arange(len(slots))
    sum_of = np.append(np.argsort(longest_first)[sum_of], own)
    order = np.lexsort((np.append(source[rows], np.full(len(slots), rank)), sum_of))
    place = np.arange(len(order)) - np.searchsorted(sum_of[order], sum_of[order])
    row = np.append(rows, len(target) + own)[order]
    return slots[longest_first], [row[place == n] for n in range(place.max(initial=-1) + 1)]


def sums_alike(program: Program, ranks: int) -> bool:
    """Whether all ranks of an all-reduce add in the same order, and so round alike. It follows hashes."""
    cells = _mixed(np.arange(1, ranks * program.slots + 1, dtype=np.uint64))
    for moves in program.rounds:
        source = _slots(moves.src.astype(np.int64) * program.slots + moves.src_slot, moves.count)
        target = _slots(moves.dst.astype(np.int64) * program.slots + moves.dst_slot, moves.count)
        sent, adds = cells[source], np.repeat(moves.adds, moves.count)
        cells[target[~adds]] = sent[~adds]
        sums = np.unique(target[adds])
        cell, term = np.append(target[adds], sums), np.append(sent[adds], cells[sums])
        order = np.lexsort((np.append(source[adds], sums) // program.slots, cell))
        place = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
        cells[sums] = 0
        # The first two terms commute, so they share a place.
        np.add.at(cells, cell[order], _mixed(term[order] + np.maximum(place, 1).astype(np.uint64)))
    outputs = cells.reshape(ranks, -1)[:, program.output_slot : program.scratch_slot]
    return bool((outputs == outputs[0]).all())


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        words = (words ^ words >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return words
