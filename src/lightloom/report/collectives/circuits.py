"""A plan's circuits, named and drawn."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np

from lightloom.base.units import format_count, format_time
from lightloom.model.plan import NO_RECEIVER, Phase, Plan
from lightloom.report.colours import GREY, RED, colour
from lightloom.report.document import Block, Card, Cards, Drawing
from lightloom.report.drawing import DrawnLinks, Node, circle

_MOST_SENDERS, _MOST_CIRCUITS, _MOST_CARDS, _SAMPLE_PAIRS = 64, 16, 96, 2


def circuit_name(plan: Plan, number: int | None) -> str:
    """A shift by its stride; any other matching by its number in the plan file."""
    if number is None:
        return "idle"
    receivers, nodes = plan.circuits[number], plan.fabric.nodes
    strides = (receivers - np.arange(nodes)) % nodes
    if (receivers == NO_RECEIVER).any() or (strides != strides[0]).any():
        return f"c{number}"
    return f"u{strides[0] - nodes * (2 * strides[0] > nodes):+d}"


def circuit_drawing(plan: Plan, phase: Phase) -> Drawing:
    nodes = [Node(f"node {node}") for node in range(plan.fabric.nodes)]
    for node in plan.failed_nodes:
        nodes[node] = Node(f"node {node}, failed", RED)
    groups = []
    for number in list(_ports_by_circuit(phase))[:_MOST_CIRCUITS]:
        pairs = _pairs(plan, number)
        pairs = pairs[:: len(pairs) // (_MOST_SENDERS + 1) + 1]
        groups.append(DrawnLinks(pairs, colour(number), circuit_name(plan, number), arrows=True))
    return circle(nodes, groups)


def step_blocks(plan: Plan, runs: list[list[tuple[int, Phase]]]) -> Iterator[Block]:
    """A drawing for each run of numbered phases that keep the same circuits."""

    @cache
    def described(number: int) -> str:
        name, pairs = circuit_name(plan, number), _pairs(plan, number)
        listed = ", ".join(f"{src}→{dst}" for src, dst in pairs[:_SAMPLE_PAIRS])
        return f"{name} ({listed}{', ...' * (len(pairs) > _SAMPLE_PAIRS)})"

    cards, used = [], set[int]()
    for run in runs[:_MOST_CARDS]:
        (first, opening), (last, closing) = run[0], run[-1]
        by_circuit = _ports_by_circuit(opening)
        lines = [f"{format_time(opening.start_s)} to {format_time(closing.end_s)}"]
        for number, ports in islice(by_circuit.items(), _MOST_CIRCUITS):
            where = format_count(len(ports), "port") if ports[1:] else f"Port {ports[0]}"
            lines.append(f"{where}: {described(number)}")
            used.add(number)
        if len(by_circuit) > _MOST_CIRCUITS:
            lines.append(f"{len(by_circuit) - _MOST_CIRCUITS:,} more circuits are not drawn.")
        title = f"Step {first}" if first == last else f"Steps {first} to {last}"
        cards.append(Card(title, lines, circuit_drawing(plan, opening)))
    yield (
        "Nodes run clockwise from the top. Each colour is one circuit, with an arrow from its first sender."
        + f" Up to {_MOST_SENDERS} senders of each are drawn." * (plan.fabric.nodes > _MOST_SENDERS)
        + f" The first {_MOST_CARDS} of {len(runs):,} settings are drawn." * (len(runs) > _MOST_CARDS)
    )
    legend = [(colour(number), circuit_name(plan, number)) for number in sorted(used)]
    yield Cards(cards, "medium", [(GREY, "node"), *[(RED, "failed node")] * bool(plan.failed_nodes), *legend])


def _ports_by_circuit(phase: Phase) -> dict[int, list[int]]:
    ports: dict[int, list[int]] = {}
    for port, number in enumerate(phase.ports):
        if number is not None:
            ports.setdefault(number, []).append(port)
    return ports


def _pairs(plan: Plan, number: int) -> list[tuple[int, int]]:
    return [(src, dst) for src, dst in enumerate(plan.circuits[number].tolist()) if dst != NO_RECEIVER]
