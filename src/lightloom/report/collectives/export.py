"""What `export` wrote, and when a runtime can use it."""

from lightloom.planning.export import Export
from lightloom.report.document import Block, Table

_CAUTIONS = {
    "broadcast": "MSCCL does not match files by root: load this one only where every broadcast has its root.",
    "send-receive": "MSCCL runtimes have no send/receive collective, so this file is for other tools.",
}


def export_blocks(export: Export) -> list[Block]:
    rows = [
        ("Steps", str(export.steps)),
        ("Buffers", "in place" if export.in_place else "out of place"),
        ("Chunks (must divide the element count)", str(export.chunks)),
        ("Scratch chunks", str(export.scratch_chunks)),
        ("Thread blocks (each needs an SM)", str(export.thread_blocks)),
        ("Channels", str(export.channels)),
    ]
    return [
        f"Wrote {export.path}: {export.collective} by {export.algorithm} on {export.nodes} GPUs.",
        Table(("Algorithm", export.algorithm[:40]), rows, numeric=[1]),
        *([_CAUTIONS[export.collective]] if export.collective in _CAUTIONS else []),
    ]
