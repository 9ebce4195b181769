"""Time every command and public function, cold and warm, on three sizes; then race the peers.

python -m benchmarks [CASE...] [--no-cold] [--peers] [--cores] [--astra BINARY] [--htsim BINARY]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.entrances import CASES, cluster, written
from benchmarks.processes import measure
from lightloom.network.routing.pricing import forget

ROOT = Path(__file__).parents[1]


def time_case(name, cache):
    """With an empty `cache`, the usual size runs first, and compiles. A small call loads the kernels."""
    unit, sizes, prepare = CASES[name]
    first, commands, calls, peak = "", [], [], ""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if cache and (line := prepare(sizes[1])[0]):
            first = f"{measure(line, cache)[0]:.1f}"
        if call := prepare(sizes[0])[1]:
            call()
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            line, call = prepare(size)
            if line:
                cpu_s, _, peak_mib = measure(line, cache)
                commands, peak = [*commands, f"{cpu_s:.1f}"], f"{peak_mib:.0f}"
            if call:
                forget()
                started = time.process_time()
                call()
                calls.append(f"{time.process_time() - started:.3f}")
    shown = f"{' / '.join(f'{size:,}' for size in sizes)} {unit}"
    print(
        "|", " | ".join((name, shown, first, " / ".join(commands), " / ".join(calls), peak)), "|", flush=True
    )


def cores():
    """A sweep's wall time on one worker and on two, each with its kernels compiled and no point kept."""
    grid = "--vary scale_out.uplinks=48,96,192 --vary scale_up.ports=2,3,4 --vary days=20,30,40,50,60,70"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        line = f"sweep {written('cluster.yaml', cluster(3072))} {grid} --json"
        measure("run cluster.yaml")
        walls_s = [measure(f"{line} --workers {n} --seed {time.time_ns() % 10**9}")[1] for n in (1, 2)]
    one_s, two_s = walls_s
    print(f"54 points: {one_s:.1f} s on one worker, {two_s:.1f} s on two: {one_s / two_s:.2f}x")


def peers(astra, htsim):
    races = [
        ["planner", "paper"],
        ["synthesis", "tacos"],
        ["route", "highs"],
        ["route", "ssdo"],
        ["campaign"],
        ["simulator_peers", "simgrid"],
    ]
    races += [["simulator_peers", "astra", astra]] * bool(astra) + [["packets", htsim]] * bool(htsim)
    for module, *arguments in races:
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], cwd=ROOT, check=False)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--no-cold", action="store_true", help="use the kernels that are compiled already")
    parser.add_argument("--peers", action="store_true", help="only race the peers")
    parser.add_argument("--cores", action="store_true", help="only time a sweep on one core and on two")
    parser.add_argument("--astra", help="ASTRA-sim's congestion-aware binary")
    parser.add_argument("--htsim", help="htsim's RoCE binary")
    options = parser.parse_args()
    everything = not (options.cases or options.peers or options.cores)
    if everything or options.cases:
        print(f"--help: {min(measure('--help')[0] for _ in range(3)):.2f} s")
        print("| Job | Sizes | First use | Command | Call | MiB |\n|---|---|--:|--:|--:|--:|")
    for name in options.cases or CASES if everything or options.cases else ():
        with tempfile.TemporaryDirectory() as empty:
            time_case(name, None if options.no_cold else Path(empty))
    if everything or options.cores:
        cores()
    if everything or options.peers:
        peers(options.astra, options.htsim)


if __name__ == "__main__":
    main()
