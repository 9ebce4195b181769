"""Cycles of buffers, suspect links and breaking points."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lightloom.chaos.cycles import CycleSearch
from lightloom.chaos.search import FAULT_S, Threshold
from lightloom.health.blame import Suspects
from lightloom.report.document import Block, Heading, Table

_LISTED = 10
_LEVELS = {
    "attenuation_db": ("attenuation", "{:.2f} dB"),
    "ber": ("pre-FEC BER", "{:.2e}"),
    "flaps_per_s": ("flap rate", "{:.3g} a second"),
}


def cycles_json(search: CycleSearch) -> dict[str, Any]:
    return {
        "fabric": search.fabric,
        "cases": search.cases,
        "cycles": [asdict(cycle) for cycle in search.found],
    }


def cycles_blocks(search: CycleSearch) -> list[Block]:
    if not search.found:
        return [f"No cycle of buffers in {search.cases:,} cases, on {search.fabric}."]
    rows = [(", ".join(h.failed) or "none", ", ".join(h.cycle)) for h in search.found[:_LISTED]]
    return [
        Heading(f"PFC can deadlock: a cycle of buffers in {len(search.found):,} of {search.cases:,} cases"),
        f"The search was on {search.fabric}.",
        Table(("failed cables", "links that wait for one another"), rows),
        *[f"These are the first {_LISTED}; --json lists all."] * (len(search.found) > _LISTED),
    ]


def suspects_json(names: Sequence[str], found: Suspects) -> dict[str, Any]:
    columns = {
        "score": found.score,
        "flows": found.flows,
        "suffering": found.suffering,
        "convincing": found.convincing(),
    }
    ranked = (link for link in found.ranked()[:_LISTED] if found.score[link] > 0)
    return {
        "links": [
            {"link": names[link], **{key: c[link].item() for key, c in columns.items()}} for link in ranked
        ]
    }


def suspects_blocks(names: Sequence[str], found: Suspects) -> list[Block]:
    links = suspects_json(names, found)["links"]
    rows = [
        (row["link"], f"{row['score']:.1f}", f"{row['suffering']:,} of {row['flows']:,}") for row in links
    ]
    guilty = bool(links) and links[0]["convincing"]
    tied = [row["link"] for row in links if row["score"] == links[0]["score"]]
    return [
        Heading(f"The likeliest: {' or '.join(tied)}" if guilty else "No link stands out beyond chance"),
        *[Table(("link", "score", "flows that lost packets"), rows, (1, 2))] * bool(rows),
    ]


def thresholds_json(thresholds: Sequence[Threshold]) -> dict[str, Any]:
    return {"thresholds": [asdict(threshold) for threshold in thresholds]}


def thresholds_blocks(thresholds: Sequence[Threshold], select: str, throughput: float) -> list[Block]:
    def row(threshold: Threshold) -> tuple[str, ...]:
        name, form = _LEVELS[threshold.name]
        levels = (
            "-" if level is None else form.format(level) for level in (threshold.survives, threshold.breaks)
        )
        return name, *levels, threshold.why or "nothing tried breaks it"

    return [
        Heading(f"Where the job breaks (simulated): {FAULT_S // 60} minutes of each fault on one {select}"),
        f"It breaks when it fails, or keeps under {throughput:.0%} of its speed.",
        Table(("fault", "survives", "breaks", "why"), [*map(row, thresholds)]),
    ]
