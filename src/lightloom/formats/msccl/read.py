"""An MSCCL algorithm as a schedule: its dependencies give the steps, and its instructions the program."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lightloom.base.errors import CheckError, InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_size
from lightloom.formats.msccl.elements import (
    EFFECTS,
    NOBODY,
    PAYLOAD,
    Instruction,
    MscclAlgorithm,
    Place,
    read_xml,
)
from lightloom.formats.msccl.races import Races
from lightloom.formats.schedules.ordering import in_steps
from lightloom.model.program import Program, Round
from lightloom.model.schedule import Schedule

MAX_MOVED_CHUNKS = 2**24
_ON_THE_WIRE = 2**62  # later than every local move of the same step


class _Operation(NamedTuple):
    rank: int
    block: int
    place: int  # within the block
    do: Instruction

    def __str__(self) -> str:
        return f"gpu {self.rank}, tb {self.block}, step {self.place}"


def read_msccl(path: PathLike, size_bytes: float) -> Schedule:
    """The file counts chunks, so the collective's size is the caller's."""
    algorithm = read_xml(path)
    operations = [
        _Operation(rank, number, place, do)
        for rank, blocks in enumerate(algorithm.gpus)
        for number, block in enumerate(blocks)
        for place, do in enumerate(block.instructions)
    ]
    if sum(op.do.count for op in operations) > MAX_MOVED_CHUNKS:
        raise InputError(f"{path}: moves over {MAX_MOVED_CHUNKS:,} chunks. Use fewer, larger chunks.")
    waits, sender = _waits(operations, path), _senders(algorithm, operations, path)
    planned = {index: op.do.plan_step - 1 for index, op in enumerate(operations) if op.do.plan_step}
    steps_over = in_steps(waits, sender, lambda index: f"{path}, {operations[index]}", planned)
    builder = _ProgramBuilder(algorithm, path)
    races = Races([op[:2] for op in operations], waits, sender)
    depth: dict[int, int] = {}
    for index, step in steps_over.items():
        start = max((depth[other] for other in waits[index] if steps_over[other] == step), default=0)
        if index in sender:
            builder.deliver(sender[index], index, operations, steps_over[sender[index]])
        depth[index] = builder.run(index, operations[index], step, start)
        if (rival := races.rival(index, *builder.cells(operations[index]))) is not None:
            raise CheckError(
                f"{path}, {operations[index]}: races with {operations[rival]} for a chunk. "
                "Make one wait for the other with depid and deps."
            )
    name = f"msccl:{algorithm.name or Path(path).stem}"  # never mistaken for a built-in algorithm
    schedule = Schedule.from_program(
        algorithm.collective, name, len(algorithm.gpus), size_bytes, builder.program()
    )
    for caveat in _caveats(algorithm, size_bytes):
        warnings.warn(f"{path}: {caveat}", stacklevel=2)
    return (
        replace(schedule, make_program=None, program=None) if algorithm.collective == "custom" else schedule
    )


def _caveats(algorithm: MscclAlgorithm, size_bytes: float) -> Iterator[str]:
    """Where a runtime would do something other than the plan."""
    least, most = algorithm.sizes_bytes
    if algorithm.collective == "custom":
        yield "its coll is none that Lightloom has, so its result is not checked."
    if size_bytes > 1 and not least <= size_bytes <= most:
        yield f"a runtime uses it only from {format_size(least)} to {format_size(most)}."
    if (payload := PAYLOAD[algorithm.protocol]) < 1:
        yield (
            f"under protocol {algorithm.protocol}, {payload:.0%} of what is sent is data. Times count data "
            "alone, so give that part of the bandwidth."
        )


def _waits(operations: list[_Operation], path: PathLike) -> list[list[int]]:
    index_of = {op[:3]: index for index, op in enumerate(operations)}
    waits = [[index - 1] if op.place else [] for index, op in enumerate(operations)]
    for op, earlier in zip(operations, waits, strict=True):
        if op.do.waits_for is not None:
            other = index_of.get((op.rank, *op.do.waits_for))
            if other is None or not operations[other].do.signals:
                problem = (
                    "does not exist. Correct depid and deps" if other is None else 'needs hasdep="1". Set it'
                )
                block, place = op.do.waits_for
                raise InputError(f"{path}, {op}: waits for tb {block}, step {place}, which {problem}.")
            earlier.append(other)
    return waits


def _senders(algorithm: MscclAlgorithm, operations: list[_Operation], path: PathLike) -> dict[int, int]:
    """For each receive, its send. A connection is two ranks and a channel, and delivers in order."""
    ends: dict[tuple[int, int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, op in enumerate(operations):
        block = algorithm.gpus[op.rank][op.block]
        for side, (effect, key, peer) in enumerate([("s", "send", block.send), ("r", "recv", block.receive)]):
            if effect not in EFFECTS[op.do.kind]:
                continue
            if peer in (NOBODY, op.rank):
                raise InputError(
                    f'{path}, {op}: needs a peer, but its tb has {key}="{peer}". Name another gpu.'
                )
            queue = ends[(peer, op.rank, block.channel) if side else (op.rank, peer, block.channel)][side]
            if queue and operations[queue[0]].block != op.block:
                raise InputError(
                    f"{path}, {op}: shares its peer and channel with another tb. Change its chan."
                )
            queue.append(index)
    sender = {}
    for (src, dst, channel), (sends, receives) in ends.items():
        if len(sends) != len(receives):
            raise InputError(
                f"{path}: on channel {channel}, gpu {src} sends {len(sends)} times to gpu {dst}, which "
                f"receives {len(receives)} times. Add the missing step."
            )
        for send, receive in zip(sends, receives, strict=True):
            if operations[send].do.count != operations[receive].do.count:
                raise InputError(
                    f"{path}, {operations[receive]}: its cnt differs from that of its send at "
                    f"{operations[send]}. Make them equal."
                )
            sender[receive] = send
    return sender


class _ProgramBuilder:
    """Each message gets scratch slots of its own at both ends, as it may be sent long before it is taken."""

    def __init__(self, algorithm: MscclAlgorithm, path: PathLike) -> None:
        self.algorithm, self.path = algorithm, path
        # How the buffers of an unknown collective overlap is unknown too, so they are kept apart.
        in_place = algorithm.in_place and algorithm.collective != "custom"
        self.layout = Program(
            chunks=algorithm.chunks, rounds=(), in_place=in_place, scratch=algorithm.scratch
        )
        self.free = [self.layout.slots] * len(algorithm.gpus)
        self.message: dict[int, int] = {}  # operation -> the first slot of what it received or sends
        self.moves: dict[tuple[int, int], list[tuple[int, ...]]] = defaultdict(list)  # by (step, depth)

    def deliver(self, send: int, receive: int, operations: list[_Operation], step: int) -> None:
        src, dst = operations[send], operations[receive]
        slot = self._message_slot(receive, dst)
        if dst.do.count:
            move = (src.rank, self.message[send], dst.rank, slot, dst.do.count, False)
            self.moves[step, _ON_THE_WIRE].append(move)

    def run(self, index: int, op: _Operation, step: int, depth: int) -> int:
        """Add the local moves of one instruction from `depth` on, and give the depth after them."""
        effects, moves = EFFECTS[op.do.kind], []
        if "s" in effects or "r" in effects:
            message = self.message[index] if "r" in effects else self._message_slot(index, op)
            if "i" in effects:
                moves.append((self._slot(op, op.do.source), message, "r" in effects))
            if "o" in effects:
                moves.append((message, self._slot(op, op.do.target), False))
        elif effects:
            moves.append((self._slot(op, op.do.source), self._slot(op, op.do.target), op.do.kind == "re"))
        for source, target, adds in moves if op.do.count else []:
            self.moves[step, depth].append((op.rank, source, op.rank, target, op.do.count, adds))
            depth += 1
        return depth

    def cells(self, op: _Operation) -> Iterator[range]:
        """What the instruction reads, then what it writes, numbered across all ranks."""
        for effect, place in (("i", op.do.source), ("o", op.do.target)):
            count = op.do.count if effect in EFFECTS[op.do.kind] else 0
            first = op.rank * self.layout.slots + self._slot(op, place) if count else 0
            yield range(first, first + count)

    def program(self) -> Program:
        rounds = tuple(Round.of(*np.array(self.moves[time]).T) for time in sorted(self.moves))
        first_sender = next((int(moves.src[0]) for moves in rounds if not moves.is_local), 0)
        root = first_sender if self.algorithm.collective == "broadcast" else 0
        return replace(
            self.layout, rounds=rounds, scratch=max(self.free) - self.layout.scratch_slot, root=root
        )

    def _message_slot(self, index: int, op: _Operation) -> int:
        self.message[index] = self.free[op.rank]
        self.free[op.rank] += op.do.count
        return self.message[index]

    def _slot(self, op: _Operation, place: Place) -> int:
        starts = {"i": 0, "o": self.layout.output_slot, "s": self.layout.scratch_slot}
        if place.buffer not in starts:
            raise InputError(f"{self.path}, {op}: {place.buffer!r} is not a buffer. Use i, o or s.")
        size = self.algorithm.buffer_chunks(place.buffer)
        if op.do.count and not 0 <= place.offset <= size - op.do.count:
            raise InputError(
                f"{self.path}, {op}: {op.do.count} chunks at offset {place.offset} do not fit in buffer "
                f"{place.buffer}, which has {size}. Correct the offset or cnt."
            )
        own_block = place.buffer != "s" and size < self.algorithm.chunks
        return starts[place.buffer] + op.rank * size * own_block + place.offset
