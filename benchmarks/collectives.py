"""CPU time of building, replaying, exporting and reading collectives: `python -m benchmarks.collectives`."""

import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.inputs import DATA
from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.collectives import families
from lightloom.collectives.library import build
from lightloom.collectives.replay import replay
from lightloom.formats.msccl.elements import to_xml
from lightloom.formats.msccl.write import to_msccl
from lightloom.formats.steps import read_schedule
from lightloom.formats.workloads.chakra import read_trace
from lightloom.report.document import Table
from lightloom.report.terminal import print_blocks

SIZE = 2.0**26
CASES = [
    ("all-reduce", "ring"),
    ("all-reduce", "recursive-doubling"),
    ("all-reduce", "swing-torus"),
    ("all-reduce", "breadth-first"),
    ("all-to-all", "pairwise"),
    ("all-to-all", "bruck"),
    ("broadcast", "ring:64"),
]


def timed(work):
    start = time.process_time()
    result = work()
    return format_time(time.process_time() - start), result


def algorithm_row(collective, algorithm):
    small = build(collective, algorithm, 64, SIZE, ports=4)
    build_time, large = timed(lambda: build(collective, algorithm, 1024, SIZE, ports=4))
    return [f"{collective} {algorithm}", build_time, *(timed(partial(replay, s))[0] for s in (small, large))]


def msccl_row(collective, algorithm, nodes, folder):
    schedule, path = build(collective, algorithm, nodes, SIZE, ports=4), Path(folder) / "algorithm.xml"
    try:
        write_time, _ = timed(lambda: path.write_text(to_xml(to_msccl(schedule))))
    except InputError:
        return [f"{collective} {algorithm}", str(nodes), "over the limits", "", ""]
    read_time, _ = timed(lambda: read_schedule(path, size_bytes=SIZE))
    return [
        f"{collective} {algorithm}",
        str(nodes),
        f"{path.stat().st_size / 1e6:.1f} MB",
        write_time,
        read_time,
    ]


def family_time():
    forms = [(2**a, 2**b, 2**c) for a, b, c in product(range(1, 9), repeat=3) if a + b + c < 10]
    start = time.process_time()
    for radices in forms:
        rest = 1024 // (radices[0] * radices[1] * radices[2])
        families.mixed_radix("all-reduce", 1024, SIZE, radices, [rest])
    return format_time((time.process_time() - start) / len(forms))


def main():
    algorithms = [algorithm_row(*case) for case in CASES]
    with tempfile.TemporaryDirectory() as folder:
        files = [msccl_row(*case, nodes, folder) for case in CASES[:2] for nodes in (8, 64, 256)]
    print_blocks(
        [
            Table(["4 ports", "Build, 1,024", "Replay, 64", "Replay, 1,024"], algorithms, [1, 2, 3]),
            f"A mixed-radix all-reduce at 1,024 nodes, in a search: {family_time()}",
            Table(["MSCCL", "Nodes", "File", "Write", "Read"], files, [1, 2, 3, 4]),
        ]
    )
    trace = DATA / "chakra/pytorch/chakra.0.et"
    if trace.exists():
        print(f"The PyTorch Chakra trace: {timed(lambda: read_trace(trace))[0]}")


if __name__ == "__main__":
    main()
