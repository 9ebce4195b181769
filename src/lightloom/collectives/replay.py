"""Proof that a schedule does its collective, by following every chunk. It knows nothing of the algorithms."""

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Ints
from lightloom.base.errors import CheckError, InputError
from lightloom.base.kernel import kernel
from lightloom.base.progress import progress
from lightloom.model.program import Program, Round
from lightloom.model.schedule import COLLECTIVES, Schedule

MAX_SLOTS = 2**27  # over all ranks
_MASK_WORDS = 2**24  # in memory at once; more ranks take more passes
_EMPTY, _MIXED = -1, -2
_SUMS = ("all-reduce", "reduce-scatter")


def replay(schedule: Schedule) -> None:
    """Raise CheckError unless each rank ends with exactly what it is owed, and the steps carry just that.

    A slot holds a label (which input chunk), the number of terms in its sum, and a bit for each rank that is
    among them. A sum of n terms with all n bits set has every contribution exactly once.
    """
    if schedule.make_program is None or schedule.collective not in COLLECTIVES:
        raise InputError(
            f"{schedule.algorithm}: gives bytes, but not which chunks move, so it cannot be replayed. "
            "Use a built-in algorithm or an MSCCL file."
        )
    program, nodes = schedule.make_program(), schedule.nodes
    if nodes * program.slots > MAX_SLOTS:
        raise InputError(
            f"{schedule.algorithm}: {nodes * program.slots:,} chunks are over the replay's limit of "
            f"{MAX_SLOTS:,}. Replay it on fewer nodes."
        )
    _check_shape(schedule, program)
    words = (nodes + 63) // 64 if schedule.collective in _SUMS else 0
    width = min(words, max(1, _MASK_WORDS // (nodes * program.slots)))
    for first_word in progress(range(0, words, width) if words else [0], "Replaying"):
        _follow(schedule, program, first_word, min(width, words - first_word))
    _check_bytes(schedule, program)


def _check_shape(schedule: Schedule, program: Program) -> None:
    in_blocks = schedule.collective in ("all-gather", "reduce-scatter", "all-to-all")
    if program.chunks < 1 or (in_blocks and program.chunks % schedule.nodes):
        raise CheckError(
            f"{schedule.algorithm}: {program.chunks} chunks do not split over {schedule.nodes} ranks."
        )
    if not 0 <= program.root < schedule.nodes:
        raise CheckError(f"{schedule.algorithm}: the root, {program.root}, is not one of the ranks.")


def _labels(schedule: Schedule, program: Program) -> tuple[Ints, Ints]:
    """[rank, chunk]: what the input holds at first, and what the output is owed. _EMPTY is nothing."""
    nodes, chunks = schedule.nodes, program.chunks
    rank, chunk = np.arange(nodes, dtype=np.int32)[:, None], np.arange(chunks, dtype=np.int32)
    block, part = np.divmod(chunk, max(1, chunks // nodes))
    own = np.where(block == rank, chunk, _EMPTY)
    match schedule.collective:
        case "all-reduce":
            return chunk, chunk
        case "reduce-scatter":
            return chunk, own
        case "all-gather":
            return own, chunk
        case "broadcast":
            return np.where(rank == program.root, chunk, _EMPTY), chunk
        case "all-to-all":
            return rank * chunks + chunk, block * chunks + rank * (chunks // nodes) + part
    return rank * chunks + chunk, (rank - 1) % nodes * chunks + chunk


def _follow(schedule: Schedule, program: Program, first_word: int, words: int) -> None:
    """Run the whole program, keeping the bits of the ranks in `words` 64-bit words."""
    nodes, output = schedule.nodes, slice(program.output_slot, program.scratch_slot)
    given, owed = _labels(schedule, program)
    label = np.full((nodes, program.slots), _EMPTY, np.int32)
    label[:, : program.chunks] = given
    terms = np.ones_like(label)
    bits = np.zeros((nodes, program.slots, words), np.uint64)
    ranks = np.arange(64 * first_word, min(nodes, 64 * (first_word + words)))
    bits[ranks, : program.chunks, ranks // 64 - first_word] = _bit(ranks)[:, None]
    every_rank = np.bitwise_or.reduce(bits[:, 0], axis=0)
    written = np.zeros_like(label)
    for number, moves in enumerate(program.rounds, 1):
        columns = (moves.src, moves.src_slot, moves.dst, moves.dst_slot, moves.count, moves.adds)
        if len({len(column) for column in columns}) > 1:
            raise CheckError(f"{schedule.algorithm}: round {number} has columns of different lengths.")
        move, offset, fault = _apply(*columns, number, label, terms, bits, written)
        if fault:
            raise CheckError(
                f"{schedule.algorithm}: in round {number}, {_fault(program, moves, move, offset, fault)}."
            )
    due = nodes if words else 1
    wrong = (
        (label[:, output] != owed) | (terms[:, output] != due) | (bits[:, output] != every_rank).any(axis=2)
    )
    wrong &= owed != _EMPTY
    if wrong.any():
        rank, chunk = np.unravel_index(wrong.argmax(), wrong.shape)
        at = (rank, program.output_slot + chunk)
        absent = ranks[bits[at][ranks // 64 - first_word] & _bit(ranks) == 0]
        expected = np.broadcast_to(owed, wrong.shape)[rank, chunk]
        problem = _shortfall(schedule, program, int(label[at]), int(expected), int(terms[at]), absent)
        raise CheckError(f"{schedule.algorithm}: rank {rank}, chunk {chunk} {problem}.")


def _bit(ranks: Ints) -> NDArray[np.uint64]:
    return np.uint64(1) << (ranks % 64).astype(np.uint64)


def _shortfall(schedule: Schedule, program: Program, label: int, owed: int, terms: int, absent: Ints) -> str:
    def describe(value: int) -> str:
        rank, chunk = divmod(value, program.chunks)
        personal = schedule.collective in ("all-to-all", "send-receive")
        return f"chunk {chunk} of rank {rank}" if personal else f"chunk {chunk}"

    if label == _EMPTY:
        return "never arrives"
    if label == _MIXED:
        return "is a sum of different chunks"
    if label != owed:
        return f"holds {describe(label)} in place of {describe(owed)}"
    if len(absent):
        return f"lacks the contribution of rank {absent[0]}"
    if schedule.collective in _SUMS and terms < schedule.nodes:
        return f"has only {terms} of {schedule.nodes} contributions"
    return "has a contribution more than once"


_OUTSIDE, _READS_NOTHING, _ADDS_TO_NOTHING, _WRITTEN_TWICE = range(1, 5)


def _fault(program: Program, moves: Round, move: int, offset: int, fault: int) -> str:
    def place(slot: int) -> str:
        if slot >= program.scratch_slot:
            return f"scratch chunk {slot - program.scratch_slot}"
        buffer = "" if program.in_place else "output " if slot >= program.chunks else "input "
        return f"{buffer}chunk {slot % program.chunks}"

    src, dst = moves.src[move], moves.dst[move]
    source, target = place(moves.src_slot[move] + offset), place(moves.dst_slot[move] + offset)
    return {
        _OUTSIDE: f"a move of {moves.count[move]} chunks from rank {src}, slot {moves.src_slot[move]} to "
        f"rank {dst}, slot {moves.dst_slot[move]} lies outside the ranks or their {program.slots} slots",
        _READS_NOTHING: f"rank {src} reads {source}, which it does not hold yet",
        _ADDS_TO_NOTHING: f"rank {dst} adds to {target}, which it does not hold yet",
        _WRITTEN_TWICE: f"rank {dst} receives two copies into {target} at once",
    }[fault]


@kernel
def _apply(
    src: Ints,
    src_slot: Ints,
    dst: Ints,
    dst_slot: Ints,
    count: Ints,
    adds: Bools,
    number: int,
    label: Ints,
    terms: Ints,
    bits: NDArray[np.uint64],
    written: Ints,
) -> tuple[int, int, int]:
    """Run one round. Gives (move, offset within it, fault), with fault 0 if all went well."""
    nodes, slots, words = bits.shape
    total = 0
    for i in range(len(src)):
        if min(src[i], dst[i], src_slot[i], dst_slot[i], count[i] - 1) < 0 or max(src[i], dst[i]) >= nodes:
            return i, 0, _OUTSIDE
        if max(src_slot[i], dst_slot[i]) + count[i] > slots:
            return i, 0, _OUTSIDE
        total += count[i]
    sent = np.empty((total, 2), np.int32)
    sent_bits = np.empty((total, words), np.uint64)
    at = 0
    for i in range(len(src)):
        for k in range(count[i]):
            rank, slot = src[i], src_slot[i] + k
            if label[rank, slot] == _EMPTY:
                return i, k, _READS_NOTHING
            sent[at, 0], sent[at, 1] = label[rank, slot], terms[rank, slot]
            for word in range(words):
                sent_bits[at, word] = bits[rank, slot, word]
            at += 1
    for adding in (False, True):
        at = 0
        for i in range(len(src)):
            for k in range(count[i] if adds[i] == adding else 0):
                rank, slot = dst[i], dst_slot[i] + k
                if adding:
                    if label[rank, slot] == _EMPTY:
                        return i, k, _ADDS_TO_NOTHING
                    if label[rank, slot] != sent[at + k, 0]:
                        label[rank, slot] = _MIXED
                    terms[rank, slot] = min(terms[rank, slot] + sent[at + k, 1], nodes + 1)
                    for word in range(words):
                        bits[rank, slot, word] |= sent_bits[at + k, word]
                else:
                    if written[rank, slot] == number:
                        return i, k, _WRITTEN_TWICE
                    written[rank, slot] = number
                    label[rank, slot], terms[rank, slot] = sent[at + k, 0], sent[at + k, 1]
                    for word in range(words):
                        bits[rank, slot, word] = sent_bits[at + k, word]
            at += count[i]
    return 0, 0, 0


def _check_bytes(schedule: Schedule, program: Program) -> None:
    nodes, chunk_bytes = schedule.nodes, schedule.size_bytes / program.chunks
    rounds = [moves for moves in program.rounds if not moves.is_local] if chunk_bytes else []
    if len(rounds) != len(schedule.steps):
        raise CheckError(
            f"{schedule.algorithm}: has {len(schedule.steps)} steps, but its chunks move in {len(rounds)}."
        )
    for number, (step, moves) in enumerate(zip(schedule.steps, rounds, strict=True), 1):
        src, dst, size_bytes = step.transfers()
        remote = moves.src != moves.dst
        ends = np.append(src * nodes + dst, (moves.src * nodes + moves.dst)[remote])
        pairs, index = np.unique(ends, return_inverse=True)
        planned = np.bincount(index[: len(src)], size_bytes, len(pairs))
        moved = np.bincount(index[len(src) :], moves.count[remote], len(pairs)) * chunk_bytes
        wrong = ~(abs(planned - moved) <= 1e-9 * moved)
        if wrong.any():
            first = wrong.argmax()
            raise CheckError(
                f"{schedule.algorithm}: step {number} carries {planned[first]:.12g} bytes from rank "
                f"{pairs[first] // nodes} to rank {pairs[first] % nodes}, "
                f"but its chunks come to {moved[first]:.12g}."
            )
