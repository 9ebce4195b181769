"""A fabric as drawings: where the job's stages lie, and one block of each level with what crosses it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.units import format_count, format_rate, format_size, format_time
from lightloom.model.graph import LinkGraph
from lightloom.network.levels.level import Level
from lightloom.network.wiring import Wiring
from lightloom.report.collectives.circuits import circuit_drawing
from lightloom.report.colours import GOLD, GREY, colour
from lightloom.report.document import Block, Card, Cards, Drawing, Folded, Shape
from lightloom.report.drawing import DrawnLinks, Node, circle, tree
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.study.result import FabricResult

_MOST_PODS, _MOST_DOMAINS, _MOST_NAMED_STAGES, _POD_WIDTH = 24, 2048, 32, 200
_ROW_NODES, _ROW_SWITCHES, _CIRCLE_NODES, _MOST_CHORDS = 32, 16, 128, 1500
_RUNS = 4
_MOST_CABLES = 40_000  # in a block that is wired cable by cable
_SWITCH = "var(--soft)"


def map_blocks(job: PlacedJob) -> Iterator[Block]:
    """Every domain as a tile in its pod, coloured by the pipeline stages on it."""
    inner, gpus = job.network.tiers[0][-1], job.network.gpus
    if inner.packing.blocks == len(job.iteration.stages) == 1:
        return
    split = (level for level in job.network.tiers[-1] if level.packing.blocks > 1)
    outer = next((level for level in split if level.packing.size >= inner.packing.size), None)
    ranks = np.arange(gpus)
    domains, pods = inner.packing.block_of(ranks), outer.packing.block_of(ranks) if outer else 0 * ranks
    drawn = (pods < _MOST_PODS) & (domains < _MOST_DOMAINS)
    cards = [
        Card(
            (f"{outer.role.block.capitalize()} {pod}" if outer else "The cluster")
            + f": {np.count_nonzero(pods == pod):,} GPUs",
            drawing=_tiles(job, domains, ranks[drawn & (pods == pod)], _POD_WIDTH * (1 if outer else 4)),
        )
        for pod in np.unique(pods[drawn]).tolist()
    ]
    stages = len(job.iteration.stages)
    yield (
        f"Each tile is a {inner.role.block} of up to {format_count(inner.packing.size, 'GPU')}"
        + f", coloured by which of the {stages} pipeline stages it runs" * (stages > 1)
        + "."
        + f" The first {np.count_nonzero(drawn):,} of {gpus:,} GPUs are drawn." * (not drawn.all())
    )
    legend = [(colour(stage), f"stage {stage}") for stage in range(stages)]
    yield Cards(cards, "small" if outer else "wide", legend if 1 < stages <= _MOST_NAMED_STAGES else ())


def level_cards(fabric: FabricResult) -> Cards:
    levels = [level for level in fabric.job.network.levels if level.block_nodes]
    return Cards([_level_card(fabric, level) for level in reversed(levels)])


def circuit_blocks(fabric: FabricResult) -> Iterator[Block]:
    """Collectives that start on the same circuits share a drawing."""
    cards: dict[tuple[str, str], Card] = {}
    for demand, cost in fabric.costs.items():
        plan = cost.samples[0] if cost.samples else cost.plan
        if plan and plan.phases and not plan.network:
            title = f"{demand.level.name}, among {format_count(plan.fabric.nodes, 'node')}"
            drawing = circuit_drawing(plan, plan.phases[0][0])
            card = cards.get(key := (title, repr(drawing)), Card(title, (), drawing))
            later = f", then {format_count(plan.reconfigurations, 'change')}" * bool(plan.retunes)
            users = dict.fromkeys([*card.lines, fabric.job.graph.labels[demand] + later])
            cards[key] = card._replace(lines=list(users))
    if cards:
        drawn: list[Block] = ["Arrows are those of the first node.", Cards(list(cards.values()), "medium")]
        yield Folded("The circuits that each collective starts on", drawn)


def _stages_of(job: PlacedJob, ranks: Ints) -> Ints:
    pipeline = job.iteration.pipeline
    return ranks // (pipeline.span // pipeline.size) % pipeline.size


def _tiles(job: PlacedJob, domains: Ints, ranks: Ints, width: int) -> Drawing:
    tiles = np.split(ranks, np.flatnonzero(np.diff(domains[ranks])) + 1)
    side = min(25.0, width / np.ceil(np.sqrt(len(tiles) * width / 100)))
    columns, shapes = round(width / side), []
    for place, own in enumerate(tiles):
        stages = np.unique(_stages_of(job, own)).tolist()
        x, y, size = place % columns * side, place // columns * side, 0.86 * side
        for part, stage in enumerate(stages):
            box = {"x": x + part * size / len(stages), "y": y, "width": size / len(stages), "height": size}
            name = f"Domain {domains[own[0]]:,}: ranks {own[0]:,} to {own[-1]:,}, stage {stage}"
            shapes.append(
                Shape("rect", {k: round(v, 1) for k, v in box.items()} | {"fill": colour(stage)}, name)
            )
    return Drawing(width, round(side * -(-len(tiles) // columns)), shapes)


def _level_card(fabric: FabricResult, level: Level) -> Card:
    job, tier, nodes = fabric.job, level.tier, max(level.block_nodes)
    node = level.below.role.block if level.below else "GPU"
    counts, blocks = Counter[str](), sum(level.block_nodes.values())
    for part, count in level.parts[0].items():
        counts[part.name] += count
    switching = (
        f"Optical switches: {tier.switch.name}, {format_time(tier.switch.reconfig_s)} to reconfigure."
        if tier.switch and level.switch_ports
        else "Packet switches."
        if any(part.kind == "switch" for part in level.parts[0])
        else "Direct cables."
    )
    carried: dict[str, str] = {}  # The heaviest of each name stands for the others.
    for demand in job.demands(level):
        label, size = job.graph.labels[demand], format_size(demand.size_bytes)
        way = ", round by the NICs" * fabric.costs[demand].by_nics
        carried.setdefault(label, f"{label} ({job.graph.counts[demand]:,} × {size}{way})")
    drawing, shown = _block_drawing(job, level, nodes, node)
    lines = [
        f"{switching} Each {node} has {level.ports:,} × {format_rate(tier.bytes_per_s / tier.efficiency)}.",
        f"In all: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.",
        f"Carries, heaviest first: {'; '.join(carried.values())}."
        if carried
        else "Carries none of this job's traffic.",
        f"Drawn: {shown}" + f", in one {level.role.block}" * (blocks > 1) + ".",
    ]
    each = f"{blocks:,} {level.role.block}s of " if blocks > 1 else "joining "
    title = f"{level.name[0].upper()}{level.name[1:]}: {each}{format_count(nodes, node)}"
    return Card(title, lines, drawing, badge=tier.name)


def _block_drawing(job: PlacedJob, level: Level, nodes: int, noun: str) -> tuple[Drawing, str]:
    """Any level is drawn from its own `wire`. Also returns what the shapes are."""
    firsts = np.arange(job.network.gpus)
    if level.below:
        firsts = np.flatnonzero(np.diff(level.below.packing.block_of(firsts), prepend=-1))

    def ends(numbers: Ints) -> list[Node]:
        stages = _stages_of(job, firsts[numbers]).tolist()
        return [Node(f"{noun} {n}, stage {s}", colour(s)) for n, s in zip(numbers, stages, strict=True)]

    # Runs of neighbours show the rails, and spreading the runs reaches several leaves.
    runs = np.array_split(np.arange(nodes), _RUNS)
    sample = np.concatenate([run[: _ROW_NODES // _RUNS] for run in runs])
    row = ends(sample)

    def share(drawn: int, whole: int, what: str) -> str:
        return f"{drawn:,} of " * (drawn < whole) + format_count(whole, what)

    if level.switch and level.switch_ports:
        count = sum(n for part, n in level.parts[0].items() if part.kind == "switch")
        count = max(1, count // sum(level.block_nodes.values()))
        switches = [Node(f"optical switch {n}", GOLD, "optical switch") for n in range(count)][:_ROW_SWITCHES]
        pairs = [(end, len(row) + switch) for end in range(len(row)) for switch in range(len(switches))]
        optical = share(len(switches), count, "optical switch") + " (diamonds)"
        return tree([row, switches], pairs), f"{share(len(row), nodes, noun)} (dots) and {optical}"
    physical = nodes * level.ports <= _MOST_CABLES
    wiring = Wiring([""] * nodes, 0 if level.below else nodes, physical=physical)
    level.wire(wiring, np.broadcast_to(np.arange(nodes)[:, None], (nodes, level.ports)), "")
    graph = wiring.graph(level.name, ranks_forward=True)
    if len(graph.names) == nodes:
        first = np.arange(min(nodes, _CIRCLE_NODES))
        links = DrawnLinks(_pairs(graph, first)[:_MOST_CHORDS], GREY)
        return circle(ends(first), [links]), f"{share(len(first), nodes, noun)}, with the links among them"
    rows = _switch_rows(graph, nodes, sample)
    above = [[Node(graph.names[n], _SWITCH, "packet switch") for n in each] for each in rows[1:]]
    packet = share(sum(map(len, above)), len(graph.names) - nodes, "switch") + " (boxes)"
    packet += "" if physical else ", with parallel planes as one"
    drawing = tree([row, *above], _pairs(graph, np.concatenate(rows)))
    return drawing, f"{share(len(row), nodes, noun)} (dots) and {packet}"


def _switch_rows(graph: LinkGraph, nodes: int, drawn: Ints) -> list[Ints]:
    """The drawn nodes, and above each row some of the next tier's switches that it reaches."""
    rows, reached = [drawn], np.arange(len(graph.names)) < nodes
    while len(above := np.unique(graph.dst[np.isin(graph.src, rows[-1]) & ~reached[graph.dst]])):
        rows.append(above[: _ROW_SWITCHES if rows[1:] else _ROW_NODES])
        reached[graph.dst[reached[graph.src]]] = True
    return rows


def _pairs(graph: LinkGraph, drawn: Ints) -> list[tuple[int, int]]:
    """The links among the drawn nodes, by their places in `drawn`."""
    place = np.full(len(graph.names), -1)
    place[drawn] = np.arange(len(drawn))
    ends = np.sort(np.stack((place[graph.src], place[graph.dst]), axis=1))
    return [(a, b) for a, b in np.unique(ends[ends[:, 0] >= 0], axis=0).tolist()]
