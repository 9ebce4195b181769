"""A training iteration as traffic for the flow and packet engines.

The task graph gives the order of the passes, and its timetable the order of the tasks on each stream and
where background transfers are interrupted. None of its times is used: they come from the flows.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from typing import NamedTuple

from lightloom.base.progress import progress
from lightloom.model.graph import LinkGraph
from lightloom.model.iteration import Compute
from lightloom.model.traffic import Traffic, check_stages
from lightloom.network.network import describe
from lightloom.sim.analytic.placed import Costs, Piece, PlacedJob
from lightloom.sim.flow.script import After, Caption, Script
from lightloom.study.simulate.legs import Legs
from lightloom.workload.task_graph import Transfer

_SAME_TIME_S = 1e-10


class Stretch(NamedTuple):
    """Pieces that nothing before or after them overlaps. Equal sections of a slot are played as one."""

    pieces: list[Piece]  # whose `after` counts from the first of these
    repeats: int


def iteration_traffic(job: PlacedJob, costs: Costs) -> tuple[LinkGraph, Traffic]:
    iteration, arrays, script, legs = job.iteration, job.graph.arrays, Script(), Legs(job, costs)
    timetable = job.timetable(costs)
    players = [StagePlayer(job, costs, legs, script, stage) for stage in range(len(iteration.stages))]

    @cache
    def laid_out(kind: int, slot: int) -> tuple[list[Stretch], Piece | None]:
        pieces = timetable.get((kind, slot), [])
        last = job.graph.tasks[pieces[-1].task] if pieces else None
        hands_off = isinstance(last, Transfer) and last.direction
        return _sections(pieces[:-1] if hands_off else pieces), pieces[-1] if hands_off else None

    sent: list[After] = []
    for stage, slot, source in progress(arrays.rows.tolist(), "Laying out the passes"):
        sent.append(
            players[stage].play(*laid_out(arrays.kind_of[stage], slot), sent[source] if source >= 0 else ())
        )
        check_stages(len(script.stages))
    threads = iteration.ranks // len(players)
    traffic = Traffic(f"one iteration of {iteration.ranks:,} GPUs", threads, tuple(script.stages))
    return legs.wiring.graph(describe(job.network.tiers), ranks_forward=True), traffic


class StagePlayer:
    """Writes one pipeline stage's slots into the script."""

    def __init__(self, job: PlacedJob, costs: Costs, legs: Legs, script: Script, number: int) -> None:
        self._job, self._costs, self._script, self._number = job, costs, script, number
        self._samples = cache(lambda task: cycle(legs.of(task, number)))
        self._now: After = ()  # what the next section waits for
        self._free: dict[int, After] = defaultdict(tuple)  # by stream: its latest transfer
        self._circuits: dict[int, After] = defaultdict(tuple)  # and the latest use or change of its circuits

    def play(self, sections: list[Stretch], handoff: Piece | None, arrived: After) -> After:
        """Returns what the receiver of the hand-off has to wait for."""
        self._now += arrived
        for pieces, repeats in sections:
            ended: list[After] = []
            for piece in pieces:
                # What starts before its slot does not wait for the slot's input.
                issued = (
                    ended[piece.after] if piece.after >= 0 else self._now * (piece.start_s > -_SAME_TIME_S)
                )
                ended.append(self._play(piece, issued, repeats))
            latest = {(piece.stream, piece.retune): after for piece, after in zip(pieces, ended, strict=True)}
            self._now = sum(latest.values(), self._now if pieces[0].start_s < 0 else ())
        if handoff is None:
            return self._now
        delivered = self._play(handoff, self._now, 1)
        if self._job.iteration.handoff_blocks:
            self._now = delivered
        return delivered

    def _play(self, piece: Piece, after: After, repeats: int) -> After:
        task, stream = self._job.graph.tasks[piece.task], piece.stream
        track = f"stage {self._number} {self._job.streams[stream]}"
        if isinstance(task, Compute):
            return self._script.add(Caption(task.name, track, repeats), after, "compute", task.seconds)
        if piece.retune:
            after += self._circuits[stream]
            cue, seconds = Caption(f"retune for {task.label}", track, repeats), piece.end_s - piece.start_s
            self._circuits[stream] = self._script.add(cue, after, "retune", seconds)
            return self._circuits[stream]
        on_circuits = any(self._costs[demand].plan for demand in task.leg)
        after += self._free[stream] + self._circuits[stream] * on_circuits
        cue = Caption(task.label, track, repeats * round(piece.share, 9))
        if forwarding_s := max(self._costs[demand].forwarding_s for demand in task.leg):
            after = self._script.add(cue, after, "startup", forwarding_s)
        self._free[stream] = (
            sum((part.play(self._script, cue, after) for part in next(self._samples(task))), ()) or after
        )
        if on_circuits:
            self._circuits[stream] = self._free[stream]
        return self._free[stream]


def _sections(pieces: list[Piece]) -> list[Stretch]:
    found: dict[tuple[object, ...], Stretch] = {}
    for section in _between_lulls(pieces):
        began_s = max(0.0, section[0].start_s)
        key = tuple(
            (p.task, p.retune, max(p.after, -1), round(p.share, 6), round(p.start_s - began_s, 9))
            for p in section
        )
        found[key] = Stretch(section, found[key].repeats + 1 if key in found else 1)
    return list(found.values())


def _between_lulls(pieces: list[Piece]) -> Iterator[list[Piece]]:
    section: list[Piece] = []
    places: dict[int, int] = {}
    busy_until_s = 0.0
    for number, piece in sorted(enumerate(pieces), key=lambda each: each[1].start_s):
        if section and piece.start_s > busy_until_s - _SAME_TIME_S:
            yield section
            section, places = [], {}
        places[number], busy_until_s = len(section), max(busy_until_s, piece.end_s)
        section.append(piece._replace(after=places.get(piece.after, -1)))
    if section:
        yield section
