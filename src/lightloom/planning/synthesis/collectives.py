"""All-gathers, reduce-scatters, all-reduces and broadcasts, made for the links that there are."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.progress import progress
from lightloom.collectives import trees
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Routes
from lightloom.model.program import Program, Round
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import Routed
from lightloom.planning.synthesis.links import Links
from lightloom.planning.synthesis.packing import INWARD, OUTWARD, Forest, packings
from lightloom.planning.synthesis.timing import Timing, time_trees

ALGORITHM = "synthesised"
SYNTHESISED = ("all-gather", "reduce-scatter", "all-reduce", "broadcast")
MAX_RANKS = 1024
_USUAL_MOVES, _MOST_MOVES = 2**17, 2**21  # of chunks, in a whole program
_MOST_PARTS = 32  # of one rank's block
_DEPTH_PRICES = (3.0, 0.6, 0.2, 0.05)
_PACKING_EFFORT = 1e8  # prices looked up for one depth price
_TIMING_EFFORT = 3e8  # prices looked up for one number of steps, about a second


class RoutedSchedule(NamedTuple):
    schedule: Schedule
    routed: list[Routed]

    def time_s(self, fabric: Fabric) -> float:
        return fabric.overhead_s(self.schedule.steps) + sum(step.seconds(fabric) for step in self.routed)


def synthesise(
    collective: str, size_bytes: float, links: Links, fabric: Fabric, bound_s: float
) -> RoutedSchedule | None:
    """`bound_s` is about the least time on the busiest link. None if the links do not join the ranks."""
    if not len(links.src):
        return None
    connections = links.connections
    latency_s = np.add.reduceat(links.latency_s[connections.link], connections.start[:-1]).max()
    peers = max(np.diff(connections.first).max() - 1, 0)
    # With no latency at all, ever more steps would each look worth while.
    step_s = max(fabric.startup_s + fabric.message_s * peers + latency_s, 1e-4 * bound_s)
    if collective == "broadcast":
        return _broadcast(size_bytes, links, fabric, bound_s, step_s)
    roots, sides = _roots(collective, links, bound_s / step_s)
    chunks = len(roots) // (1 + (collective == "all-reduce"))
    chunk_s = size_bytes / chunks / links.bytes_per_s

    def fewest_steps(forest: Forest) -> int:
        return int(forest.depth.max(axis=1).reshape(chunks, -1).sum(axis=1).max())

    passes = int(
        np.clip(_PACKING_EFFORT / (len(roots) * (links.ranks**2 + 20 * len(connections.link))), 1, 8)
    )
    goal_s = math.inf if collective == "all-reduce" else bound_s  # an all-reduce may be far from its bound
    forests = [
        next(islice(packings(connections, chunk_s, roots, sides, price, goal_s), passes - 1, None))
        for price in progress(_DEPTH_PRICES, "Packing trees")
    ]
    # Timing evens out small excesses of load, so shallow trees are worth more than their latency.
    forest = min(
        forests,
        key=lambda each: each.load_s.max() * (1 + 0.002 * fewest_steps(each)) + step_s * fewest_steps(each),
    )
    if forest.depth.min() < 0:
        return None
    steps, best, best_s = fewest_steps(forest), None, math.inf
    for _ in progress(range(6), "Timing trees"):
        lookups = steps * len(roots) * (len(connections.link) + links.ranks)
        timing = time_trees(
            connections, chunk_s, sides, forest, steps, int(np.clip(_TIMING_EFFORT / lookups, 4, 12))
        )
        if (time_s := timing.sending_s + steps * step_s) >= best_s:
            break
        best, best_s = timing, time_s
        # A pipeline loses time in inverse proportion to its steps, while their latency grows with them.
        lost_s = timing.sending_s - min(forest.load_s.max(), timing.sending_s)
        more = max(steps + 1, round(min(2 * steps, steps + math.sqrt(lost_s * steps / step_s) / 3)))
        if lost_s < max((more - steps) * step_s * 2, 0.01 * time_s) or lookups > _TIMING_EFFORT:
            break
        steps = more
    assert best
    return _from_timing(collective, size_bytes, links, fabric, sides, chunks, best)


def _roots(collective: str, links: Links, steps_worth: float) -> tuple[Ints, Ints]:
    """The root and the side of every tree. Blocks are cut finely only where bytes outweigh latency."""
    ranks, halves = links.ranks, 1 + (collective == "all-reduce")
    # Rounding loses up to a chunk in every step, and an all-reduce takes many steps, so it is cut finer.
    wanted = min(_MOST_PARTS * halves**2, 4 + halves * steps_worth / 4)
    affordable = max(_USUAL_MOVES / ranks**2, min(4 * halves, _MOST_MOVES / (halves * ranks**2)))
    parts = max(1, int(min(wanted, affordable)))
    if collective != "all-reduce":
        roots = np.arange(ranks).repeat(parts)
        return roots, np.full(len(roots), OUTWARD if collective == "all-gather" else INWARD)
    # A rank need not send the chunks that it sums itself, nor receive their result, so one that is short of
    # links sums more of them.
    rates = links.rank_rates().min(axis=0)
    extra = 0.9 * np.maximum(1 - rates / np.median(rates), 0)
    counts = np.rint(parts * (1 + ranks * extra / max(1, 3 * extra.sum()))).astype(np.int64)
    roots = np.arange(ranks).repeat(counts)
    return np.random.default_rng(0).permutation(roots).repeat(2), np.tile([INWARD, OUTWARD], len(roots))


def _from_timing(
    collective: str, size_bytes: float, links: Links, fabric: Fabric, sides: Ints, chunks: int, timing: Timing
) -> RoutedSchedule:
    tree, rank = np.nonzero(timing.via >= 0)
    order = np.argsort(timing.when[tree, rank], kind="stable")
    tree, rank = tree[order], rank[order]
    taken, slot = timing.via[tree, rank], tree // (len(sides) // chunks)
    src, dst = links.connections.ends[:, taken]
    by_step = np.split(np.arange(len(tree)), 1 + np.flatnonzero(np.diff(timing.when[tree, rank])))
    rounds = tuple(Round.of(src[i], slot[i], dst[i], slot[i], adds=sides[tree[i]] == INWARD) for i in by_step)
    steps = [_step(links, taken[i], size_bytes / chunks, fabric) for i in by_step]
    return _routed_schedule(collective, size_bytes, Program(chunks=chunks, rounds=rounds), steps)


def _broadcast(
    size_bytes: float, links: Links, fabric: Fabric, bound_s: float, step_s: float
) -> RoutedSchedule | None:
    """A few trees that just fill the narrowest cut, with pieces that follow each other down them."""
    connections, ranks = links.connections, links.ranks
    filling = int(np.clip(round(size_bytes / bound_s / np.median(links.bytes_per_s)), 1, 64))
    best: tuple[float, Forest] | None = None
    for count in progress(
        sorted({filling, 2 * filling, *(filling * -(-many // filling) for many in (48, 144))}),
        "Packing trees",
    ):
        chunk_s, roots = size_bytes / count / links.bytes_per_s, np.zeros(count, np.int64)
        passes = int(np.clip(2e7 / (count * (ranks * ranks + 20 * len(connections.link))), 1, 200))
        for price in (100.0, 1.0, 0.5, 0.2, 0.005):
            for forest in islice(
                packings(connections, chunk_s, roots, roots, price, bound_s), 1 if price > 1 else passes
            ):
                if forest.depth.min() < 0:
                    return None
                time_s = pipeline(forest.load_s.max(), forest.depth.max(axis=1), step_s, ranks)[0]
                best = (time_s, forest) if not best or time_s < best[0] * (1 - 1e-9) else best
    assert best
    via, depth, load_s = best[1]
    pieces = pipeline(load_s.max(), depth.max(axis=1), step_s, ranks)[1]
    parents = np.where(via < 0, 0, connections.ends[0, via])
    shapes = list(map(trees.Tree, parents, depth - 1))
    recipe = trees.broadcast(shapes, pieces, level=True)
    program, tree_of = recipe.program(), np.arange(len(via)).repeat(trees.pieces_by_tree(shapes, pieces))
    steps = {
        step: _step(links, via[tree_of[moves.dst_slot], moves.dst], size_bytes / recipe.chunks, fabric)
        for step, moves in dict(zip(recipe.steps, program.rounds, strict=True)).items()
    }
    return _routed_schedule("broadcast", size_bytes, program, [steps[step] for step in recipe.steps])


def pipeline(load_s: float, depths: Ints, step_s: float, ranks: int) -> tuple[float, int]:
    """The least time to send pieces down trees of these depths, and the deepest tree's pieces."""
    pieces = np.arange(1, max(1, min(1024, _MOST_MOVES // (len(depths) * ranks))) + 1)
    steps = pieces + depths.max() - 1
    times_s = steps * (step_s + load_s / (steps + 1 - depths.mean()))
    return float(times_s.min()), int(pieces[times_s.argmin()])


def _step(links: Links, taken: Ints, chunk_bytes: float, fabric: Fabric) -> tuple[Step, Routed]:
    """The step in which one chunk goes over each of the connections `taken`."""
    ends, start, link, _, _ = links.connections
    used, counts = np.unique(taken, return_counts=True)
    (src, dst), hops = ends[:, used], np.diff(start)[used]
    step = Step.repeating(links.ranks, links.ranks, src, dst, counts * chunk_bytes)
    before = np.append(0, hops.cumsum())
    crossed = link[np.repeat(start[used] - before[:-1], hops) + np.arange(before[-1])]
    path = np.insert(links.dst[crossed], before[:-1], src).astype(np.int16)
    pair = np.unique(src * links.ranks + dst, return_inverse=True)[1]
    routes = Routes(
        links.ranks, before + np.arange(len(before)), path, counts / np.bincount(pair, counts)[pair]
    )
    return step, links.measured(step, routes, fabric.bytes_per_s)


def _routed_schedule(
    collective: str, size_bytes: float, program: Program, steps: Sequence[tuple[Step, Routed]]
) -> RoutedSchedule:
    schedule = Schedule(
        collective=collective,
        algorithm=ALGORITHM,
        nodes=steps[0][0].nodes,
        size_bytes=size_bytes,
        steps=tuple(step for step, _ in steps),
        program=program,
    )
    return RoutedSchedule(schedule, [routed for _, routed in steps])
