"""What `export` wrote, and when a runtime can use it."""

from collections.abc import Iterator

from lightloom.base.units import format_size
from lightloom.planning.export import Export
from lightloom.report.document import Block, Table

_SLICE_BYTES = 2 * 2**20  # half of NCCL_BUFFSIZE


def export_blocks(export: Export) -> list[Block]:
    rows = [
        ("Steps", str(export.steps)),
        ("Buffers", "in place" if export.in_place else "out of place"),
        ("Chunks (must divide the element count)", str(export.chunks)),
        ("Scratch chunks", str(export.scratch_chunks)),
        ("Thread blocks (each needs an SM)", str(export.thread_blocks)),
        ("Channels", str(export.channels)),
        ("Used for calls of", f"{format_size(export.min_bytes)} to {format_size(export.max_bytes)}"),
        ("Runtimes", ", ".join(export.runtimes)),
    ]
    return [
        f"Wrote {export.path}: {export.collective} by {export.algorithm} on {export.nodes} GPUs.",
        Table(("Algorithm", export.algorithm[:40]), rows, numeric=[1]),
        *_cautions(export),
    ]


def _cautions(export: Export) -> Iterator[str]:
    if export.collective == "broadcast":
        yield "MSCCL does not match files by root: load this one only where every broadcast has its root."
    if export.max_bytes > export.chunks * _SLICE_BYTES:
        yield (
            f"Above {format_size(export.chunks * _SLICE_BYTES)}, a runtime repeats the whole program "
            "for each slice, so its steps no longer line up with circuits that change."
        )
