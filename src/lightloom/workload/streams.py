"""One GPU's clock through a list of ops: compute, the two tiers, and the circuits that they hold."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

RETUNE = "retuning"
Circuits = frozenset[Hashable]


class Transfer(NamedTuple):
    """One leg of a collective, priced."""

    label: str
    tier: str
    seconds: float
    first: Circuits  # that it needs to start
    last: Circuits  # that it leaves
    background: bool


class Work(NamedTuple):
    label: str
    seconds: float


class Span(NamedTuple):
    row: str  # a tier, or "compute"
    label: str
    start_s: float
    end_s: float


@dataclass(slots=True)
class _Waiting:
    transfer: Transfer
    issued_s: float
    left_s: float


@dataclass(slots=True)
class _Links:
    """A tier's links, which serve one transfer at a time."""

    reconfig_s: float
    free_s: float = 0.0
    holding: Circuits = frozenset()  # nothing before the first use, whose circuits are free
    released_s: float = 0.0  # when the circuits last carried something
    waiting: deque[_Waiting] = field(default_factory=deque)

    def retune_s(self, holding: Circuits, needed: Circuits) -> float:
        return 0.0 if not holding or needed <= holding else self.reconfig_s

    def ready_s(self, transfer: Transfer) -> float:
        return max(self.free_s, self.released_s + self.retune_s(self.holding, transfer.first))


class Streams:
    """A tier starts to retune as soon as its last transfer ends, so compute in between hides the delay.

    Background transfers use the gaps that the others leave, less the time to retune there and back.
    """

    def __init__(self, reconfig_s: dict[str, float], *, record: bool = False) -> None:
        self.now_s = 0.0
        self.spans: list[Span] | None = [] if record else None
        self._tiers = {tier: _Links(seconds) for tier, seconds in reconfig_s.items()}

    def run(self, ops: Iterable[Transfer | Work]) -> float:
        """Run the ops, wait for their background transfers, and return the time that it took."""
        start_s = self.now_s
        for op in ops:
            if isinstance(op, Work):
                self._note("compute", op.label, self.now_s, op.seconds)
                self.now_s += op.seconds
            elif op.background:
                self._tiers[op.tier].waiting.append(_Waiting(op, self.now_s, op.seconds))
            else:
                self.now_s = self._block_on(op)
        for links in self._tiers.values():
            while links.waiting:
                waiting = links.waiting.popleft()
                self.now_s = max(self.now_s, self._serve(waiting.transfer, waiting.issued_s, waiting.left_s))
        return self.now_s - start_s

    def _block_on(self, transfer: Transfer) -> float:
        links = self._tiers[transfer.tier]
        while links.waiting:
            waiting = links.waiting[0]
            latest_s = self.now_s - links.retune_s(waiting.transfer.last, transfer.first)
            gap_s = latest_s - max(links.ready_s(waiting.transfer), waiting.issued_s)
            if gap_s <= 0:
                break
            self._serve(waiting.transfer, waiting.issued_s, min(gap_s, waiting.left_s))
            waiting.left_s -= gap_s
            if waiting.left_s > 0:
                break
            links.waiting.popleft()
        return self._serve(transfer, self.now_s, transfer.seconds)

    def _serve(self, transfer: Transfer, earliest_s: float, seconds: float) -> float:
        links = self._tiers[transfer.tier]
        start_s = max(earliest_s, links.ready_s(transfer))
        self._note(transfer.tier, RETUNE, links.released_s, links.retune_s(links.holding, transfer.first))
        self._note(transfer.tier, transfer.label, start_s, seconds)
        links.free_s = start_s + seconds
        if transfer.last:
            links.holding, links.released_s = transfer.last, links.free_s
        return links.free_s

    def _note(self, row: str, label: str, start_s: float, seconds: float) -> None:
        if self.spans is not None and seconds:
            self.spans.append(Span(row, label, start_s, start_s + seconds))
