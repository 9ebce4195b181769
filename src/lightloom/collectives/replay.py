"""Proof that a schedule does its collective, by following every chunk. It knows nothing of the algorithms."""

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Ints
from lightloom.base.errors import CheckError, InputError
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
    program, schedule = schedule.make_program(), schedule.among_members()
    nodes = schedule.nodes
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
    memory = _Buffers(nodes, program, words)
    label, terms = memory.label.reshape(nodes, -1), memory.terms.reshape(nodes, -1)
    bits = memory.bits.reshape(nodes, program.slots, words)
    label[:, : program.chunks], terms[:, : program.chunks] = given, 1
    ranks = np.arange(64 * first_word, min(nodes, 64 * (first_word + words)))
    bits[ranks, : program.chunks, ranks // 64 - first_word] = _bit(ranks)[:, None]
    every_rank = np.bitwise_or.reduce(bits[:, 0], axis=0)
    for number, moves in enumerate(program.rounds, 1):
        try:
            memory.run(moves)
        except CheckError as fault:
            raise CheckError(f"{schedule.algorithm}: in round {number}, {fault}.") from None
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


class _Buffers:
    """The slots of all ranks, in one row of cells."""

    def __init__(self, nodes: int, program: Program, words: int) -> None:
        self.nodes, self.program = nodes, program
        cells = nodes * program.slots
        self.label = np.full(cells, _EMPTY, np.int32)
        self.terms = np.zeros(cells, np.int64)
        self.bits = np.zeros((cells, words), np.uint64)
        self._claim = np.zeros(cells, np.int32)

    def run(self, moves: Round) -> None:
        source, target, adds = self._cells(moves)
        label, terms, bits = self.label[source], self.terms[source], self.bits.take(source, axis=0)
        self._refuse(source[label == _EMPTY], "rank {} reads {}, which it does not hold yet")
        if not adds.all():
            copies = ~adds if adds.any() else slice(None)
            cells = target[copies]
            self._refuse(self._repeated(cells), "rank {} receives two copies into {} at once")
            self.label[cells], self.terms[cells], self.bits[cells] = (
                label[copies],
                terms[copies],
                bits[copies],
            )
            target, label, terms, bits = target[adds], label[adds], terms[adds], bits[adds]
        held = self.label[target]
        self._refuse(target[held == _EMPTY], "rank {} adds to {}, which it does not hold yet")
        self.label[target[held != label]] = _MIXED
        np.add.at(self.terms, target, terms)
        self.terms[target] = np.minimum(self.terms[target], self.nodes + 1)
        if len(self._repeated(target)):
            np.bitwise_or.at(self.bits, target, bits)
        else:
            self.bits[target] = self.bits.take(target, axis=0) | bits

    def _cells(self, moves: Round) -> tuple[Ints, Ints, Bools]:
        """The source and the target of each single chunk, and whether it is added."""
        slots, count = self.program.slots, moves.count
        ranks = np.array([moves.src, moves.dst], np.int64)
        firsts = np.array([moves.src_slot, moves.dst_slot], np.int64)
        outside = ((ranks < 0) | (ranks >= self.nodes) | (firsts < 0) | (firsts + count > slots)).any(axis=0)
        for move in np.flatnonzero(outside | (count < 1)):
            src, dst = (f"rank {ranks[end, move]}, slot {firsts[end, move]}" for end in (0, 1))
            raise CheckError(
                f"a move of {count[move]} chunks from {src} to {dst} "
                f"lies outside the ranks or their {slots} slots"
            )
        starts = ranks * slots + firsts - (np.cumsum(count) - count)
        source, target = np.repeat(starts, count, axis=1) + np.arange(count.sum())
        return source, target, np.repeat(moves.adds, count)

    def _repeated(self, cells: Ints) -> Ints:
        order = np.arange(len(cells), dtype=np.int32)
        self._claim[cells] = order
        return cells[self._claim[cells] != order]

    def _refuse(self, cells: Ints, problem: str) -> None:
        if not len(cells):
            return
        program = self.program
        rank, slot = divmod(int(cells[0]), program.slots)
        if slot >= program.scratch_slot:
            raise CheckError(problem.format(rank, f"scratch chunk {slot - program.scratch_slot}"))
        buffer = "" if program.in_place else "output " if slot >= program.chunks else "input "
        raise CheckError(problem.format(rank, f"{buffer}chunk {slot % program.chunks}"))


def _check_bytes(schedule: Schedule, program: Program) -> None:
    nodes, chunk_bytes = schedule.nodes, schedule.size_bytes / program.chunks
    rounds = [moves for moves in program.rounds if not moves.is_local] if chunk_bytes else []
    if len(rounds) != len(schedule.steps):
        raise CheckError(
            f"{schedule.algorithm}: has {len(schedule.steps)} steps, but its chunks move in {len(rounds)}."
        )
    for number, (step, moves) in enumerate(zip(schedule.steps, rounds, strict=True)):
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
