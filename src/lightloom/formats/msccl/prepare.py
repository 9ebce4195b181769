"""Rewriting a program into rounds that thread blocks can run without reading what they overwrite."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.program import Program, Round


def single_chunks(moves: Round) -> Round:
    move = np.repeat(np.arange(len(moves.count)), moves.count)
    within = np.arange(len(move)) - (np.cumsum(moves.count) - moves.count)[move]
    src_slot, dst_slot = moves.src_slot[move] + within, moves.dst_slot[move] + within
    return Round.of(moves.src[move], src_slot, moves.dst[move], dst_slot, 1, moves.adds[move])


def gathered_chunks(program: Program) -> Program:
    """Renumber the chunks so that those which travel together are neighbours, and go as one message.

    This is right for all-reduce and broadcast, which treat all chunks alike. Moves are single chunks.
    """
    if program.scratch or not program.in_place or not program.rounds:
        return program
    routes = np.zeros((len(program.rounds), program.chunks), np.uint64)
    for route, moves in zip(routes, program.rounds, strict=True):
        # Any mix of the pairs serves: a collision only costs a longer list of messages.
        pair = (moves.src.astype(np.uint64) << np.uint64(16)) + moves.dst.astype(np.uint64)
        np.add.at(route, moves.src_slot, pair**3)
    renamed = np.argsort(np.lexsort(routes[::-1]))
    rounds = (replace(r, src_slot=renamed[r.src_slot], dst_slot=renamed[r.dst_slot]) for r in program.rounds)
    return replace(program, rounds=tuple(rounds))


def out_of_place(program: Program, collective: str, nodes: int) -> Program:
    """Work on a copy, so that the input stays as it was. Moves are single chunks."""
    chunks = program.chunks
    rank, chunk = np.divmod(np.arange(nodes * chunks), chunks)
    own = chunk * nodes // chunks == rank
    given = {"all-gather": own, "broadcast": rank == program.root}.get(collective, np.ones_like(own))
    # A reduce-scatter's output is too small to work in.
    in_scratch = collective == "reduce-scatter"
    shift = 2 * chunks if in_scratch else chunks
    rounds = [Round.of(rank[given], chunk[given], rank[given], shift + chunk[given])]
    rounds += [replace(r, src_slot=r.src_slot + shift, dst_slot=r.dst_slot + shift) for r in program.rounds]
    if in_scratch:
        rounds.append(Round.of(rank[own], shift + chunk[own], rank[own], chunks + chunk[own]))
    return replace(program, rounds=tuple(rounds), in_place=False, scratch=program.scratch + shift - chunks)


def without_clashes(program: Program, nodes: int) -> Iterator[Round]:
    """Where a round writes a chunk that it also reads, land in new scratch slots and move on from there."""
    for moves in program.rounds:
        read = np.zeros((nodes, program.slots), np.bool_)
        read[moves.src, moves.src_slot] = True
        written = moves.dst.astype(np.int64) * program.slots + moves.dst_slot
        clash = np.flatnonzero(read.ravel()[written])
        if not len(clash):
            yield moves
            continue
        clash = clash[np.lexsort((moves.src_slot[clash], moves.src[clash], moves.dst[clash]))]
        rank = moves.dst[clash]
        landing = program.slots + np.arange(len(clash)) - np.searchsorted(rank, rank)
        dst_slot, adds = moves.dst_slot.copy(), moves.adds.copy()
        dst_slot[clash], adds[clash] = landing, False
        yield replace(moves, dst_slot=dst_slot, adds=adds)
        yield Round.of(rank, landing, rank, moves.dst_slot[clash], 1, moves.adds[clash])


def messages(moves: Round, nodes: int, borders: list[int], longest: int) -> Ints:
    """Rows of (src, src_slot, dst, dst_slot, count, adds) for runs of neighbouring chunks within a buffer.

    All ranks follow the rows' order, which is why they cannot wait for each other in a cycle.
    """
    order = np.lexsort((moves.src_slot, moves.src, (moves.dst - moves.src) % nodes, moves.adds))
    rows = np.stack([moves.src, moves.src_slot, moves.dst, moves.dst_slot, moves.count, moves.adds], 1)[order]
    continues = (np.diff(rows, axis=0) == [0, 1, 0, 1, 0, 0]).all(axis=1)
    starts = np.append(True, ~continues)[: len(rows)] | np.isin(rows[:, [1, 3]], borders).any(axis=1)
    position = np.arange(len(rows))
    first = np.flatnonzero((position - np.maximum.accumulate(position * starts)) % longest == 0)
    runs = rows[first]
    runs[:, 4] = np.diff(first, append=len(rows))
    return runs
