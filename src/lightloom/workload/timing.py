"""The time of a repeating iteration, given what each use of the network costs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.cluster import SCALE_OUT, SCALE_UP
from lightloom.model.iteration import Collective, Compute, Iteration, Op, Stage
from lightloom.model.plan import Plan
from lightloom.workload.pipeline import finish_times
from lightloom.workload.placement import PORTS, Leg, Placement, Use
from lightloom.workload.streams import Circuits, Span, Streams, Transfer, Work


@dataclass(frozen=True, slots=True)
class Priced:
    """How one use of the network is carried."""

    seconds: float
    first: Circuits = frozenset()  # those that it needs to start; none on packet switches
    last: Circuits = frozenset()
    plan: Plan | None = None
    ports: int = 0  # of the tier's, those that the plan runs on
    by_nics: bool = False  # scale-up traffic that has no circuits, and goes round by the NICs
    online: bool = False  # timed by the online planner; `plan` is then for even traffic


Prices = Mapping[Use, Priced]


class _Crossing(NamedTuple):
    label: str
    leg: Leg
    background: bool


_Items = tuple[int, ...]  # indices into the timer's distinct crossings and pieces of work


class _StageItems(NamedTuple):
    opening: _Items
    forward: tuple[_Items, ...]  # by chunk, each with its hand-off last
    backward: tuple[_Items, ...]
    reducing: _Items  # the background part of the closing
    closing: _Items
    handoffs: tuple[tuple[int | None, ...], ...]  # [backward][chunk]


class _StageTimes(NamedTuple):
    opening_s: float  # what the opening adds to the first passes, and the closing to the last
    closing_s: float
    pass_s: list[list[float]]  # [backward][chunk], until the hand-off has arrived
    handoff_s: list[list[float]]


class IterationTimer:
    """An iteration placed on the network, ready to be timed under many sets of prices."""

    def __init__(self, iteration: Iteration, placement: Placement, *, handoff_on_ports: bool) -> None:
        self.iteration, self.placement = iteration, placement
        self._handoff_on_ports = handoff_on_ports
        self._index: dict[_Crossing | Work, int] = {}
        self._of_op: dict[Op, list[int]] = {}
        self._stages = [self._stage_items(number, stage) for number, stage in enumerate(iteration.stages)]
        self.counts: Counter[Use] = Counter()  # runs in an iteration, on the stage that has most
        self.repeated: set[Use] = set()  # those of every micro-batch
        self.labels: dict[Use, str] = {}
        for stage in dict.fromkeys(self._stages):
            self._count(stage)

    def time_s(self, prices: Prices, reconfig_s: dict[str, float]) -> float:
        priced = self._priced(prices)
        distinct = {stage: _time_stage(stage, priced, Streams(reconfig_s)) for stage in set(self._stages)}
        stages = [distinct[stage] for stage in self._stages]
        arrive_s: Floats = np.array([stage.pass_s for stage in stages])
        busy_s = (
            arrive_s if self.iteration.handoff_blocks else arrive_s - [stage.handoff_s for stage in stages]
        )
        start_s = np.array([stage.opening_s for stage in stages])
        end_s = finish_times(start_s, busy_s, arrive_s, self.iteration.micro_batches)
        return float(np.max(end_s + [stage.closing_s for stage in stages]))

    def timeline(self, prices: Prices, reconfig_s: dict[str, float]) -> list[Span]:
        """On the first stage: the opening, one micro-batch forward and backward, and the closing."""
        stage, priced, streams = self._stages[0], self._priced(prices), Streams(reconfig_s, record=True)
        _last_passes(stage, priced, streams)
        spans: list[Span] = []
        streams.spans, start_s = spans, streams.now_s
        _first_passes(stage, priced, streams)
        _last_passes(stage, priced, streams)
        return [span._replace(start_s=span.start_s - start_s, end_s=span.end_s - start_s) for span in spans]

    def _priced(self, prices: Prices) -> list[Transfer | Work]:
        return [item if isinstance(item, Work) else _transfer(item, prices) for item in self._index]

    def _stage_items(self, number: int, stage: Stage) -> _StageItems:
        onward, back = (
            tuple(self._handoff(number, chunk, step) for chunk in range(len(stage.chunks)))
            for step in (1, -1)
        )
        return _StageItems(
            opening=self._items(stage.opening),
            forward=tuple(map(self._pass, (chunk.forward for chunk in stage.chunks), onward)),
            backward=tuple(map(self._pass, (chunk.backward for chunk in stage.chunks), back)),
            reducing=self._items(op for op in stage.closing if _in_background(op)),
            closing=self._items(op for op in stage.closing if not _in_background(op)),
            handoffs=(onward, back),
        )

    def _pass(self, ops: Iterable[Op], handoff: int | None) -> _Items:
        return self._items(ops) + (() if handoff is None else (handoff,))

    def _handoff(self, stage: int, chunk: int, step: int) -> int | None:
        iteration, stages = self.iteration, len(self.iteration.stages)
        goes_on = 0 <= chunk * stages + stage + step < stages * iteration.interleave
        if not (goes_on and iteration.handoff_bytes and stages > 1):
            return None
        leg = self.placement.handoff(
            iteration, stage, (stage + step) % stages, on_ports=self._handoff_on_ports
        )
        return self._number(_Crossing("pipeline hand-off", leg, background=False))

    def _items(self, ops: Iterable[Op]) -> _Items:
        return tuple(item for op in ops for item in self._of(op))

    def _of(self, op: Op) -> list[int]:
        if op not in self._of_op:
            if isinstance(op, Compute):
                self._of_op[op] = [self._number(Work(op.name, op.seconds))]
            else:
                label = f"{op.group.name} {op.kind}"
                legs = self.placement.legs(op)
                self._of_op[op] = [self._number(_Crossing(label, leg, op.background)) for leg in legs]
        return self._of_op[op]

    def _number(self, item: _Crossing | Work) -> int:
        return self._index.setdefault(item, len(self._index))

    def _count(self, stage: _StageItems) -> None:
        items, counts = list(self._index), Counter[Use]()

        def uses(numbers: Iterable[int]) -> Iterator[Use]:
            for item in map(items.__getitem__, numbers):
                if isinstance(item, _Crossing):
                    self.labels |= dict.fromkeys(item.leg, item.label)
                    yield from item.leg

        for use in uses(number for chunk in stage.forward + stage.backward for number in chunk):
            counts[use] += self.iteration.micro_batches
        self.repeated |= set(counts)
        counts.update(uses(stage.opening + stage.reducing + stage.closing))
        self.counts |= counts


def _in_background(op: Op) -> bool:
    return isinstance(op, Collective) and op.background


def _transfer(crossing: _Crossing, prices: Prices) -> Transfer:
    outermost = prices[crossing.leg[-1]]
    tier = SCALE_UP if crossing.leg[0].level == PORTS and not outermost.by_nics else SCALE_OUT
    seconds = max(prices[use].seconds for use in crossing.leg)
    return Transfer(crossing.label, tier, seconds, outermost.first, outermost.last, crossing.background)


def _time_stage(stage: _StageItems, priced: list[Transfer | Work], streams: Streams) -> _StageTimes:
    """Each part is timed after the one that comes before it in a repeating iteration."""
    _run(stage.backward[0] or stage.forward[0], priced, streams)
    forward_s = [_run(chunk, priced, streams) for chunk in stage.forward]
    backward_s = [_run(chunk, priced, streams) for chunk in stage.backward[::-1]][::-1]
    _run(stage.forward[-1], priced, streams)
    closing_s = _last_passes(stage, priced, streams) - sum(backward_s)
    opening_s = _first_passes(stage, priced, streams) - sum(forward_s)
    handoff_s = [
        [0.0 if sent is None else priced[sent].seconds for sent in sends] for sends in stage.handoffs
    ]
    return _StageTimes(opening_s, closing_s, [forward_s, backward_s], handoff_s)


def _first_passes(stage: _StageItems, priced: list[Transfer | Work], streams: Streams) -> float:
    return _run(sum(stage.forward, stage.opening), priced, streams)


def _last_passes(stage: _StageItems, priced: list[Transfer | Work], streams: Streams) -> float:
    passes_s = _run(sum(stage.backward[::-1], stage.reducing), priced, streams)
    return passes_s + _run(stage.closing, priced, streams)


def _run(items: _Items, priced: list[Transfer | Work], streams: Streams) -> float:
    return streams.run(map(priced.__getitem__, items))
