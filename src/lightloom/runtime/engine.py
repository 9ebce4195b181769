"""A plan, prepared for one rank and one size of tensor, and then run."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from itertools import accumulate

import numpy as np
import torch

from lightloom.base.arrays import Ints
from lightloom.model.plan import Plan
from lightloom.model.program import Program
from lightloom.runtime.chunks import RoundScript
from lightloom.runtime.controller import Controller, Meeting, meetings, preset
from lightloom.runtime.links import PeerLinks, RankError
from lightloom.runtime.script import Message, Tick, Transfers, step_script

Combine = Callable[..., torch.Tensor]  # such as torch.add, which takes `out`


def word_of(*parts: object) -> int:
    """A digest that is the same in every process, and fits a signed 64-bit word."""
    text = b"\0".join(
        part.tobytes() if isinstance(part, np.ndarray) else str(part).encode() for part in parts
    )
    return int.from_bytes(sha256(text).digest()[:7])


def agree(links: PeerLinks, call: str, word: int = 0, then: Callable[[], None] = lambda: None) -> None:
    """Ranks that are not in the same call would exchange the wrong bytes, so they stop instead."""

    def lead(words: list[int]) -> None:
        if others := [rank for rank, each in enumerate(words) if each != words[0]]:
            raise RankError(
                f"rank {others[0]} is not in the same call and plan as rank 0, which is in {call}."
            )
        then()

    links.meet(word_of(call, word), lead)


class Passage:
    """The steps of a plan, as transfers of so many elements between ranks."""

    def __init__(self, plan: Plan, moved: Sequence[Transfers], links: PeerLinks, item_bytes: int) -> None:
        self.plan, self._links, self._meetings = plan, links, meetings(plan)
        self.steps = [
            step_script(plan, phases, transfers, links.rank, item_bytes, links.wire)
            for phases, transfers in zip(plan.phases, moved, strict=True)
        ]
        self._first_phase = [0, *accumulate(map(len, plan.phases))]
        routed = (
            (p.share, p.ports, p.routes.path.astype(np.int64), p.routes.split) for p in plan.all_phases()
        )
        self._word = word_of(
            plan.schedule.algorithm,
            plan.fabric,
            links.wire,
            plan.holding,
            plan.circuits.astype(np.int64),
            *(word_of(*each) for each in (*routed, *moved)),
        )
        self.clock_s: list[float] = []  # on the monotonic clock: the start, and the end of each step

    def begin(self, call: str, device: torch.device, controller: Controller | None) -> None:
        self._controller, self.reconfigurations = controller, 0
        agree(self._links, call, self._word, lambda: preset(self.plan, controller))
        self._links.open(device)
        self.clock_s = [time.monotonic()]

    def step(self, number: int, outgoing: torch.Tensor, incoming: torch.Tensor) -> None:
        for phase, ticks in enumerate(self.steps[number].phases, self._first_phase[number]):
            if meeting := self._meetings.get(phase):
                _drain(incoming.device)
                self._links.meet(lead=partial(self._hold, meeting))
            relayed: dict[tuple[int, int], torch.Tensor] = {}
            for tick in ticks:
                self._tick(tick, outgoing, incoming, relayed)
        self.clock_s.append(time.monotonic())

    def end(self, device: torch.device) -> None:
        """No rank returns until all have their results, so a failure anywhere is raised everywhere."""
        _drain(device)
        self._links.meet()

    def _hold(self, meeting: Meeting, _: object) -> None:
        if self._controller:
            self.reconfigurations += self._controller.hold(meeting)

    def _tick(
        self,
        tick: Tick,
        outgoing: torch.Tensor,
        incoming: torch.Tensor,
        relayed: dict[tuple[int, int], torch.Tensor],
    ) -> None:
        def packed(message: Message) -> torch.Tensor:
            parts = [
                relayed.pop(key) if start is None else outgoing[start : start + length]
                for start, length, key in message.pieces
            ]
            return torch.cat(parts) if parts[1:] else parts[0]

        def room(message: Message) -> torch.Tensor:
            (start, length, _), *others = message.pieces
            if others or start is None:
                return incoming.new_empty(sum(piece.length for piece in message.pieces))
            return incoming[start : start + length]

        arrivals = [(message, room(message)) for message in tick.receives]
        self._links.exchange([(message, packed(message)) for message in tick.sends], arrivals)
        for message, whole in arrivals:
            parts = whole.split([piece.length for piece in message.pieces])
            for (start, length, key), part in zip(message.pieces, parts, strict=True):
                if start is None:
                    relayed[key] = part
                elif len(parts) > 1:
                    incoming[start : start + length] = part


class RankCollective:
    """A chunk program on rows of `width` elements, whose remote moves take the plan's routes."""

    def __init__(
        self, plan: Plan, program: Program, links: PeerLinks, width: int, like: torch.Tensor
    ) -> None:
        self.program, self.width = program, width
        self._rounds = [RoundScript.of(moves, links.rank, links.ranks) for moves in program.rounds]
        moved = [each.chunks_moved for each in self._rounds if each.chunks_moved]
        self.passage = Passage(
            plan, [m._replace(elements=m.elements * width) for m in moved], links, like.itemsize
        )

        def placed(*indices: Ints) -> list[torch.Tensor]:
            return [torch.tensor(each, dtype=torch.int64, device=like.device) for each in indices]

        self._indices = [
            placed(each.sent, each.local, each.copied, each.copied_rows, each.summed, *each.terms)
            for each in self._rounds
        ]

    def run(self, slots: torch.Tensor, combine: Combine) -> None:
        steps = iter(range(len(self.passage.steps)))
        for script, (sent, local, copied, copied_rows, summed, *terms) in zip(
            self._rounds, self._indices, strict=True
        ):
            landed = len(copied) + sum(map(len, terms)) - len(summed)
            rows, arrived = slots.new_empty((landed + len(summed), self.width)), landed - len(local)
            if script.chunks_moved:
                self.passage.step(next(steps), slots.index_select(0, sent).view(-1), rows[:arrived].view(-1))
            if len(local):
                torch.index_select(slots, 0, local, out=rows[arrived:landed])
            if len(copied):
                slots.index_copy_(
                    0, copied, rows if len(copied) == len(rows) else rows.index_select(0, copied_rows)
                )
            if len(summed):
                torch.index_select(slots, 0, summed, out=rows[landed:])
                total = rows.index_select(0, terms[0])
                for term in terms[1:]:
                    combine(total[: len(term)], rows.index_select(0, term), out=total[: len(term)])
                slots.index_copy_(0, summed, total)


def _drain(device: torch.device) -> None:
    """An accelerator queues its transfers, and a circuit must stand until they are done."""
    if torch.accelerator.is_available() and device.type == torch.accelerator.current_accelerator().type:
        torch.accelerator.current_stream(device).synchronize()
