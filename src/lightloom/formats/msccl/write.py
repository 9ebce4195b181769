"""A schedule as an MSCCL algorithm that keeps the runtime's limits.

A thread block sends to one peer, receives from one, or works locally, so nothing relies on the runtime's
buffering. Each rank finishes its part of a round before it starts the next, as a plan assumes.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.formats.msccl import prepare
from lightloom.formats.msccl.elements import (
    COLLECTIVE_NAMES,
    NOBODY,
    Instruction,
    MscclAlgorithm,
    Place,
    ThreadBlock,
)
from lightloom.model.program import Program
from lightloom.model.schedule import Schedule

# The limits of Azure's msccl-executor-nccl in its default build.
MAX_RANKS = 1024
MAX_INSTRUCTIONS = 64  # of a thread block
MAX_BLOCKS = 127  # a dependency names its block in a signed byte
MAX_CHANNELS = 32
MAX_PEERS = 32  # on a channel, each way
MAX_COUNT = 71  # chunks in an instruction
MAX_ELEMENTS = 4095  # that the parser keeps: every <gpu>, and all within one of them
MAX_OFFSET = 2**15 - 1

_ELEMENTS = f"{MAX_ELEMENTS:,} XML elements for a GPU"
_OFFSETS = f"{MAX_OFFSET:,} chunks in a buffer"
_NOWHERE = Place("i", NOBODY)
_LOCAL = (NOBODY, NOBODY)
_MOST_WAITS = 8  # before one instruction; more are gathered in stages

Position = tuple[int, int]  # (thread block, instruction)


class _OverLimitError(Exception):
    pass


def to_msccl(schedule: Schedule, *, out_of_place: bool = False) -> MscclAlgorithm:
    """The thread blocks of every rank. An all-to-all or send/receive is always out of place."""
    if schedule.make_program is None or schedule.collective not in COLLECTIVE_NAMES:
        raise InputError(f"{schedule.algorithm}: gives bytes, but not which chunks move. Give it a program.")
    make_program, schedule = schedule.make_program, schedule.among_members()
    try:
        if schedule.nodes > MAX_RANKS:
            raise _OverLimitError(f"{MAX_RANKS:,} ranks")
        return _compile(schedule, _prepared(schedule, make_program(), out_of_place))
    except _OverLimitError as limit:
        raise InputError(
            f"{schedule.algorithm} on {schedule.nodes} nodes: needs more than MSCCL's limit of {limit}. "
            "Use fewer nodes, or an algorithm with fewer peers and steps."
        ) from None


def _prepared(schedule: Schedule, program: Program, out_of_place: bool) -> Program:
    if program.chunks > MAX_OFFSET:
        raise _OverLimitError(_OFFSETS)
    program = replace(program, rounds=tuple(map(prepare.single_chunks, program.rounds)))
    if schedule.collective in ("all-reduce", "broadcast"):
        program = prepare.gathered_chunks(program)
    if out_of_place and program.in_place:
        program = prepare.out_of_place(program, schedule.collective, schedule.nodes)
    rounds = tuple(prepare.without_clashes(program, schedule.nodes))
    used = max((int(moves.dst_slot.max(initial=0)) + 1 for moves in rounds), default=0)
    program = replace(program, rounds=rounds, scratch=max(0, used - program.scratch_slot))
    if program.scratch > MAX_OFFSET:
        raise _OverLimitError(_OFFSETS)
    return program


def _compile(schedule: Schedule, program: Program) -> MscclAlgorithm:
    nodes = schedule.nodes
    gpus = [_Gpu(MAX_ELEMENTS - 1 - nodes) for _ in range(nodes)]
    algorithm = MscclAlgorithm(
        name=schedule.algorithm,
        collective=schedule.collective,
        chunks=program.chunks,
        scratch=program.scratch,
        in_place=program.in_place,
        gpus=[gpu.blocks for gpu in gpus],
    )
    places = _places(algorithm, program)
    plan_steps = np.cumsum([not moves.is_local for moves in program.rounds]).tolist()
    rounds = progress(_messages(program, nodes), "Writing the algorithm")
    for rows, plan_step in zip(rounds, plan_steps, strict=True):
        for src, src_slot, dst, dst_slot, count, adds in rows.tolist():
            source, target, written = places[src_slot], places[dst_slot], range(dst_slot, dst_slot + count)
            if src == dst:
                # Runtimes fuse a chain of sums whatever their counts, unless each of them signals.
                local = Instruction("re" if adds else "cpy", source, target, count, signals=bool(adds))
                gpus[dst].add_local(local, gpus[dst].waits(written), written)
            else:
                send = Instruction("s", source, target, count, plan_step=plan_step)
                receive = Instruction("rrc" if adds else "r", target if adds else source, target, count)
                _connect(gpus, src, dst, send, receive, written)
        for gpu in gpus:
            gpu.end_round()
    return algorithm


def _messages(program: Program, nodes: int) -> list[Ints]:
    """The messages of every round. Counting them here refuses a hopeless algorithm before the slow part."""
    borders, rounds = [program.output_slot, program.scratch_slot], []
    elements = np.full(nodes, nodes)
    for moves in program.rounds:
        rounds.append(prepare.messages(moves, nodes, borders, MAX_COUNT))
        src, dst = rounds[-1][:, 0], rounds[-1][:, 2]
        elements += np.bincount(np.append(src[src != dst], dst), minlength=nodes)
        if elements.max() > MAX_ELEMENTS:
            raise _OverLimitError(_ELEMENTS)
    return rounds


def _places(algorithm: MscclAlgorithm, program: Program) -> list[Place]:
    """The buffer and offset of each slot."""
    whole = "o" if algorithm.collective == "all-gather" else "i"
    buffers = whole if program.in_place else "io"
    places = [
        Place(buffer, chunk % algorithm.buffer_chunks(buffer))
        for buffer in buffers
        for chunk in range(program.chunks)
    ]
    return places + [Place("s", offset) for offset in range(program.scratch)]


class _Gpu:
    def __init__(self, elements: int) -> None:
        self.blocks: list[ThreadBlock] = []
        self.elements_left = elements
        self.open: dict[tuple[int, int], int] = {}  # (send, receive) peers -> the block that serves them now
        self.peers: Counter[tuple[int, bool]] = Counter()  # by (channel, whether sending)
        self.last_round: dict[int, int] = {}  # block -> its last instruction there
        self.this_round: dict[int, int] = {}
        self.writer: dict[int, Position] = {}  # slot -> who wrote it last in this round

    def end_round(self) -> None:
        if self.this_round:
            self.last_round, self.this_round, self.writer = self.this_round, {}, {}

    def waits(self, written: range) -> dict[int, int]:
        """The instruction in each block that must be over before this round writes those slots."""
        earlier = dict(sorted(self.writer[slot] for slot in written if slot in self.writer))
        if earlier:
            return self._gathered(earlier)
        if len(self.last_round) > 2:
            self.last_round = self._gathered(self.last_round, most=1)
        return self.last_round

    def _gathered(self, waits: dict[int, int], most: int = _MOST_WAITS) -> dict[int, int]:
        """Let an empty copy wait for many, so that others need wait only for it."""
        left = list(waits.items())
        while len(left) > most:
            hosts = (block for block, _ in left if self._fits(block, _MOST_WAITS))
            if (block := next(hosts, None)) is None:
                block = self._local_block(_MOST_WAITS)
            gate = self._append(block, Instruction("cpy", _NOWHERE, _NOWHERE, 0), dict(left[:_MOST_WAITS]))
            left = [gate, *(wait for wait in left[_MOST_WAITS:] if wait[0] != block)]
        return dict(left)

    def has_room(self, peers: tuple[int, int], instructions: int) -> bool:
        return peers in self.open and self._fits(self.open[peers], instructions)

    def _fits(self, block: int, instructions: int) -> bool:
        return len(self.blocks[block].instructions) + instructions <= MAX_INSTRUCTIONS

    def needs(self, peers: tuple[int, int], waits: dict[int, int]) -> dict[int, int]:
        """`waits` without what the order within the open block already ensures."""
        block = self.open.get(peers)
        return {} if waits is self.last_round and block in self.this_round else waits

    def open_block(self, peers: tuple[int, int], channel: int) -> None:
        if len(self.blocks) == MAX_BLOCKS:
            raise _OverLimitError(f"{MAX_BLOCKS} thread blocks on a GPU")
        self.open[peers] = len(self.blocks)
        self.blocks.append(ThreadBlock(*peers, channel))
        self.elements_left -= 1

    def _local_block(self, instructions: int) -> int:
        if not self.has_room(_LOCAL, instructions):
            self.open_block(_LOCAL, 0)
        return self.open[_LOCAL]

    def add_local(self, do: Instruction, waits: dict[int, int], written: range) -> None:
        self._local_block(max(1, len(waits)))
        self.add(_LOCAL, do, waits, written)

    def add(self, peers: tuple[int, int], do: Instruction, waits: dict[int, int], written: range) -> None:
        block, index = self._append(self.open[peers], do, self.needs(peers, waits))
        self.this_round[block] = index
        self.writer.update(dict.fromkeys(written, (block, index)))

    def _append(self, block: int, do: Instruction, waits: dict[int, int]) -> Position:
        """An instruction waits for one other; any more go on nops before it."""
        others = [wait for wait in waits.items() if wait[0] != block]
        for other, index in others:
            self.blocks[other].instructions[index].signals = True
        do.waits_for = others.pop() if others else None
        instructions = self.blocks[block].instructions
        instructions += [*(Instruction("nop", _NOWHERE, _NOWHERE, 0, wait) for wait in others), do]
        self.elements_left -= len(others) + 1
        if self.elements_left < 0:
            raise _OverLimitError(_ELEMENTS)
        return block, len(instructions) - 1


def _connect(
    gpus: list[_Gpu], src: int, dst: int, send: Instruction, receive: Instruction, written: range
) -> None:
    """Add one message. When either end's block is full, both move to another channel."""
    sender, receiver, to, source = gpus[src], gpus[dst], (dst, NOBODY), (NOBODY, src)
    before_send, before_receive = sender.waits(range(0)), receiver.waits(written)
    if not (
        sender.has_room(to, max(1, len(sender.needs(to, before_send))))
        and receiver.has_room(source, max(1, len(receiver.needs(source, before_receive))))
    ):
        channel = sender.blocks[sender.open[to]].channel + 1 if to in sender.open else 0
        while MAX_PEERS in (sender.peers[channel, True], receiver.peers[channel, False]):
            channel += 1
        if channel >= MAX_CHANNELS:
            raise _OverLimitError(f"{MAX_CHANNELS} channels")
        sender.peers[channel, True] += 1
        receiver.peers[channel, False] += 1
        sender.open_block(to, channel)
        receiver.open_block(source, channel)
    sender.add(to, send, before_send, range(0))
    receiver.add(source, receive, before_receive, written)
