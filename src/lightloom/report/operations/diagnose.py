"""The suspects of a hung or slow job, for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from lightloom.diagnosis.result import Diagnosis, listed, listed_ranks
from lightloom.report.document import Block, Heading, Table

_NETWORK = {
    "at fault": "The network is at fault.",
    "not to blame": "The network is not to blame.",
    "no fault found": "What was measured shows no fault in the network.",
    "unknown": "Whether the network is at fault is unknown.",
}


def diagnosis_blocks(found: Diagnosis, top: int | None = None) -> Iterator[Block]:
    yield Heading(_headline(found))
    yield _NETWORK[found.network]
    if found.waiting:
        yield f"Only waited: {listed_ranks(found.waiting)}."
    if found.suspects:
        rows = [(s.name, s.kind, s.confidence, "\n".join(s.evidence)) for s in found.suspects[:top]]
        yield Table(["Suspect", "Kind", "Confidence", "Evidence"], rows)
        yield from _more(len(found.suspects), top, "suspects")
    for number, group in enumerate(found.groups, 1):
        yield f"Group {number}, of {len(group):,} hosts: {', '.join(group)}"
    yield from found.notes
    if found.next_tests:
        yield Heading("To decide, run nccl-tests on these pairs, and give their logs too")
        yield from (f"{a} with {b}" for a, b in found.next_tests[:top])
        yield from _more(len(found.next_tests), top, "tests")
    yield Heading("What was read")
    yield ", ".join(f"{kind}: {count:,}" for kind, count in Counter(found.files_read.values()).most_common())
    by_reason = defaultdict(list)
    for path, why in found.files_not_read.items():
        by_reason[why].append(path)
    yield from [f"Not read: {listed(paths)}: {why}" for why, paths in by_reason.items()][:top]
    yield from _more(len(by_reason), top, "reasons")
    yield from [f"Unknown: {text[0].lower()}{text[1:]}" for text in found.unknown][:top]
    yield from _more(len(found.unknown), top, "unknowns")


def _headline(found: Diagnosis) -> str:
    if not found.suspects:
        return "No suspect"
    tied = [suspect.name for suspect in found.suspects if suspect.weight == found.suspects[0].weight]
    return f"Likeliest: {tied[0]}" if len(tied) == 1 else f"Equally likely: {listed(tied)}"


def _more(count: int, top: int | None, what: str) -> list[str]:
    return (
        [f"{top:,} of {count:,} {what} are shown. --top or --json gives more."] if top and count > top else []
    )
