"""A collective as an ordered list of steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.names import Names
from lightloom.model.program import Program
from lightloom.model.step import Step

COLLECTIVES = ("all-reduce", "reduce-scatter", "all-gather", "all-to-all", "broadcast", "send-receive")
MAX_NODES = 4096
_SHORT_NAMES = {"sendrecv": "send-receive", "p2p": "send-receive", "bcast": "broadcast", "a2a": "all-to-all"}


@lru_cache(maxsize=64)
def collective_name(word: str, where: str = "collective") -> str:
    """The member of COLLECTIVES that `word` spells: `AllReduce`, `all_to_all`, `send/recv` and so on."""
    letters = "".join(filter(str.isalnum, str(word).lower()))
    return _SHORT_NAMES.get(letters) or choose(where, word, COLLECTIVES)


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    collective: str  # one of COLLECTIVES, or "custom" for bare demand
    algorithm: str
    nodes: int
    size_bytes: float  # as nccl-tests counts it
    steps: tuple[Step, ...]
    names: Names | None = None  # the user's, if a file calls the nodes anything but 0, 1, 2...
    # Planning needs only the steps, so chunks are expanded on request. None where only bytes are known.
    make_program: Callable[[], Program] | None = field(default=None, repr=False)
    program: Program | None = field(default=None, repr=False)  # kept whole where no name can rebuild it
    # If some nodes have failed, the others in order. The program's rank r is the node `members[r]`.
    members: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if (program := self.program) and not self.make_program:
            object.__setattr__(self, "make_program", lambda: program)

    def among_members(self) -> Self:
        """The same schedule with its nodes numbered as the program's ranks are."""
        if self.members is None:
            return self
        count, rank = len(self.members), np.full(self.nodes, -1)
        rank[list(self.members)] = np.arange(count)
        renumbered = {}
        for number, step in enumerate(self.steps):
            if step not in renumbered:
                src, dst, size_bytes = step.transfers()
                if len(dead := np.setdiff1d(np.append(src, dst), self.members)):
                    raise InputError(
                        f"step {number} uses failed node {dead[0]}. Take its transfers out first."
                    )
                renumbered[step] = Step.from_transfers(count, rank[src], rank[dst], size_bytes)
        return replace(
            self, nodes=count, steps=tuple(renumbered[step] for step in self.steps), names=None, members=None
        )

    def __getstate__(self) -> dict[str, Any]:
        """`make_program` is often a closure."""
        from lightloom.base.closures import Portable

        return vars(self) | {"make_program": Portable(self.make_program)}

    def __copy__(self) -> Self:
        return self

    @classmethod
    def from_steps(cls, algorithm: str, nodes: int, steps: Iterable[Step]) -> Self:
        """Bare demand. Its size is the most that one node sends in all; empty steps are left out."""
        kept = tuple(step for step in steps if len(step.src))
        sent = np.zeros(nodes)
        for step in kept:
            sent += np.tile(np.bincount(step.src, step.size_bytes, step.period), nodes // step.period)
        return cls(
            collective="custom", algorithm=algorithm, nodes=nodes, size_bytes=float(sent.max()), steps=kept
        )

    @classmethod
    def from_program(
        cls, collective: str, algorithm: str, nodes: int, size_bytes: float, program: Program
    ) -> Self:
        """The schedule whose steps carry the program's moves."""
        chunk_bytes = size_bytes / program.chunks
        steps = tuple(
            Step.from_transfers(nodes, moves.src, moves.dst, moves.count).scaled(chunk_bytes)
            for moves in program.rounds
            if size_bytes and not moves.is_local
        )
        return cls(
            collective=collective,
            algorithm=algorithm,
            nodes=nodes,
            size_bytes=size_bytes,
            steps=steps,
            program=program,
        )
