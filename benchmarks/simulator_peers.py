"""The flow simulator side by side with SimGrid and ASTRA-sim, by CPU time and peak memory.

python -m benchmarks.simulator_peers simgrid [CASE...]   needs g++, libsimgrid-dev and GNU time
python -m benchmarks.simulator_peers astra BINARY        ASTRA-sim's analytical, congestion-aware back end
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.simulator import uneven_all_to_all
from lightloom.collectives.library import build
from lightloom.study.simulate.api import simulate

PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
<cluster id="tree" prefix="" suffix="" radical="0-{last}" speed="1Gf" bw="50GBps" lat="{hop}"
  topology="FAT_TREE" topo_parameters="3;{0},{1},{2};1,{0},{1};1,1,1"/>
</platform>
"""
SIMGRID_OPTIONS = ["--cfg=network/model:CM02", "--cfg=network/crosstraffic:0", "--cfg=network/TCP-gamma:0"]
SIMGRID_CASES = {  # shape, schedule, sync, latency of a link
    "ring-barrier": lambda: ((8, 8, 16), build("all-reduce", "ring", 1024, 2**28), "barrier", "500ns"),
    "ring-rank": lambda: ((8, 8, 16), build("all-reduce", "ring", 1024, 2**28), "rank", "500ns"),
    "uneven-64-no-latency": lambda: ((4, 4, 4), uneven_all_to_all(64), "barrier", "0ns"),
    "uneven-128": lambda: ((4, 4, 8), uneven_all_to_all(128), "barrier", "500ns"),
}
ASTRA_CASES = [  # its topology and algorithm; our collective and algorithm
    ("Ring", "ring", "all-reduce", "ring"),
    ("Switch", "ring", "all-reduce", "ring"),
    ("Switch", "direct", "all-to-all", "direct"),
    ("Ring", "halvingDoubling", "all-reduce", "recursive-doubling"),
    ("Switch", "halvingDoubling", "all-reduce", "recursive-doubling"),
]
RANKS, SIZE_BYTES = 1024, 2**28


class Process(NamedTuple):
    cpu_s: float
    peak_mib: float
    out: str


def measured(command, folder, given=""):
    """GNU time starts the process, since a child of this one would count our memory as its own."""
    timed = ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(timed, input=given, cwd=folder, capture_output=True, text=True, check=True)
    user_s, system_s, peak_kib = map(float, done.stderr.split()[-3:])
    return Process(user_s + system_s, peak_kib / 1024, done.stdout)


def ours_against_simgrid(shape, schedule, sync, hop):
    fabric = f"fat-tree:{'x'.join(map(str, shape))}"
    options = {"bandwidth": "50 GB/s", "startup": "0 s", "routing": "destination"}
    started = time.process_time()
    found = simulate(schedule, fabric=fabric, sync=sync, hop=hop, **options)
    return found, time.process_time() - started


def simgrid(folder, *names):
    source = Path(__file__).with_name("simgrid_driver.cpp")
    subprocess.run(["g++", "-std=c++17", "-O3", source, "-lsimgrid", "-o", folder / "driver"], check=True)
    ours_against_simgrid((2, 2, 2), uneven_all_to_all(8), "rank", "1ns")  # loads the kernels
    for name in names or SIMGRID_CASES:
        shape, schedule, sync, hop = case = SIMGRID_CASES[name]()
        (folder / "tree.xml").write_text(PLATFORM.format(*shape, last=schedule.nodes - 1, hop=hop))
        transfers = "".join(
            f"{u} {v} {size:.0f}\n" for u, v, size in zip(*schedule.steps[0].transfers(), strict=True)
        )
        peer = measured(
            ["./driver", "tree.xml", sync, len(schedule.steps), *SIMGRID_OPTIONS], folder, transfers
        )
        (time_s, *finish_s), (found, cpu_s) = map(float, peer.out.split()), ours_against_simgrid(*case)
        print(
            f"{name}: SimGrid {time_s:.7g} s in {peer.cpu_s:.2f} s; ours {found.time_s:.7g} s "
            f"({found.time_s / time_s - 1:+.3%}) in {cpu_s:.3f} s: {peer.cpu_s / cpu_s:.1f}x",
            flush=True,
        )
        if len(schedule.steps) == 1:
            error = np.abs(found.arrival_s / finish_s - 1)
            print(f"  each flow's finish: median error {np.median(error):.3%}, largest {error.max():.3%}")
    if not names:
        found, cpu_s = ours_against_simgrid((4, 8, 8), uneven_all_to_all(256), "barrier", "500ns")
        print(f"uneven-256: ours {found.time_s:.7g} s, {found.flows:,} flows in {cpu_s:.1f} s")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    is_text = isinstance(value, bytes)
    return varint(number << 3 | 2 * is_text) + (varint(len(value)) + value if is_text else varint(value))


def chakra_trace(collective):
    """A header, and one node that names the collective."""
    code = {"all-reduce": 0, "all-to-all": 6}[collective]
    attributes = [(b"is_cpu_op", 27, 0), (b"comm_type", 9, code), (b"comm_size", 9, SIZE_BYTES)]
    node = field(2, collective.encode()) + field(3, 7)
    node += b"".join(field(10, field(1, name) + field(kind, value)) for name, kind, value in attributes)
    return b"".join(varint(len(message)) + message for message in (field(1, b"0.0.4"), node))


def astra_command(folder, binary, topology, algorithm, collective):
    for rank in range(RANKS):
        (folder / f"trace.{rank}.et").write_bytes(chakra_trace(collective))
    system = {
        "scheduling-policy": "LIFO",
        "endpoint-delay": 10,
        "active-chunks-per-dimension": 1,
        "preferred-dataset-splits": 1,
        "collective-optimization": "localBWAware",
        "local-mem-bw": 1600,
        f"{collective}-implementation": [algorithm],
    }
    network = {"topology": [topology], "npus_count": [RANKS], "bandwidth": [50.0], "latency": [500.0]}
    files = {"system": system, "network": network, "remote-memory": {"memory-type": "NO_MEMORY_EXPANSION"}}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return [
        binary,
        "--workload-configuration=trace",
        *(f"--{name}-configuration={name}.json" for name in files),
    ]


def astra(folder, binary):
    """Whole processes, each the best of three, taken in turn."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # it keeps every rank's trace open
    for topology, their_algorithm, collective, algorithm in ASTRA_CASES:
        theirs = astra_command(folder, Path(binary).resolve(), topology, their_algorithm, collective)
        ours = [sys.executable, "-m", "lightloom", "simulate", collective, "--algorithm", algorithm]
        ours += ["--fabric", topology, "--nodes", RANKS, "--size", SIZE_BYTES, "--bandwidth", "50GiB/s"]
        runs = [(measured(theirs, folder), measured([*ours, "--startup", "10ns"], folder)) for _ in range(3)]
        peer, own = map(min, zip(*runs, strict=True))
        simulated_ms = max(map(int, re.findall(r"finished, (\d+) cycles", peer.out))) / 1e6
        print(
            f"{topology} {algorithm} {collective}: ASTRA-sim {peer.cpu_s:.2f} s, {peer.peak_mib:.0f} MiB "
            f"({simulated_ms:.4f} ms); ours {own.cpu_s:.2f} s, {own.peak_mib:.0f} MiB "
            f"({own.out.splitlines()[0]}): {peer.cpu_s / own.cpu_s:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"simgrid": simgrid, "astra": astra}[sys.argv[1]](Path(scratch), *sys.argv[2:])
