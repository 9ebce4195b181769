"""A small, a usual and a ten times larger input for every command and public function.

Each case writes its input to the current folder, and returns the command line and the same job as a call.
"""

import json
import time
from pathlib import Path

import numpy as np

import lightloom
from benchmarks.telemetry import HOURS, write_fleet
from lightloom.model.fabric import Fabric

CASES = {}


def case(unit, *sizes):
    def register(function):
        CASES[function.__name__.strip("_").replace("_", " ")] = (unit, sizes, function)

    return register


def written(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def cluster(gpus):
    return {
        "job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 4}},
        "gpus": {"count": gpus},
        "scale_up": {"size": 16, "ports": 3, "switch": "silicon-photonic"},
        "scale_out": {"pod": 384, "uplinks": 96, "switch": "piezo"},
    }


def demand(nodes):
    matrix = np.random.default_rng(nodes).lognormal(17, 1.5, (nodes, nodes)) * (1 - np.eye(nodes))
    np.save("demand.npy", matrix)
    return matrix


@case("GPUs", 384, 3072, 30720)
def run(gpus):
    return f"run {written('cluster.yaml', cluster(gpus))}", lambda: lightloom.run("cluster.yaml")


@case("points", 2, 4, 40)
def sweep(points):
    days, path = list(range(20, 20 + points)), written("cluster.yaml", cluster(1536))
    seed = time.time_ns() % 10**9  # a new one, so that no point is resumed
    line = f"sweep {path} --vary days={','.join(map(str, days))} --seed {seed} --workers 1"
    return line, lambda: lightloom.sweep(path, {"days": days}, seed=seed + 1, workers=1)


@case("nodes", 12, 96, 960)
def plan(nodes):
    line = f"plan all-reduce --size 24MiB --nodes {nodes} --ports 3 --no-cache"
    return line, lambda: lightloom.plan("all-reduce", size="24 MiB", nodes=nodes, ports=3, cache=False)


@case("pairs", 132, 2256, 22650)
def plan_demand(pairs):
    matrix = demand(round(pairs**0.5 + 0.5))
    fabric = Fabric(nodes=len(matrix), ports=2, bytes_per_s=1e11, startup_s=5e-7, hop_s=5e-7, reconfig_s=1e-5)
    return "plan --steps demand.npy --no-cache", lambda: lightloom.plan_demand(matrix, fabric)


def ring_plan(transfers):
    nodes = round((transfers / 2) ** 0.5 + 0.5)
    found = lightloom.plan(
        "all-reduce", size="24 MiB", nodes=nodes, algorithm="ring", method="static", cache=False
    )
    return written("plan.json", found.to_dict())


@case("transfers", 264, 18240, 183012)
def check(transfers):
    return f"check {ring_plan(transfers)}", lambda: lightloom.check("plan.json")


@case("transfers", 264, 18240, 183012)
def simulate(transfers):
    return f"simulate {ring_plan(transfers)}", lambda: lightloom.simulate("plan.json")


@case("nodes", 6, 24, 240)
def export(nodes):
    line = f"export all-gather --algorithm swing --nodes {nodes} --out algorithm.xml"
    return line, lambda: lightloom.replay(lightloom.build("all-gather", "swing", nodes, 2.0**24))


@case("items", 30, 3000, 30000)
def pack(items):
    sizes = np.random.default_rng(items).uniform(0.05, 0.7, items).tolist()
    return None, lambda: lightloom.pack(sizes, 1.0)


@case("tests", 1, 10, 100)
def calibrate(tests):
    rows = [
        "# Collective test starting: all_reduce_perf",
        "# nThread 1 nGpus 8 minBytes 8 maxBytes 8589934592",
    ]
    rows += [f"#  Rank {rank} Group 0 Pid 1 on host device {rank} [0x00] GPU" for rank in range(8)]
    rows += ["# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"]
    for size in 2 ** np.arange(3, 34):
        time_us = 30 + size * 1.75 / 2e5
        half = f"{time_us:.2f} {size / time_us / 1e3:.2f} {1.75 * size / time_us / 1e3:.2f} 0"
        rows.append(f"{size} {size // 4} float sum -1 {half} {half}")
    path = written("nccl.log", "\n".join([*rows, "# Avg bus bandwidth : 100", ""]) * tests)
    return f"calibrate {path}", lambda: lightloom.calibrate(path)


@case("iterations", 2, 10, 100)
def moe(iterations):
    rng = np.random.default_rng(3)
    np.save("counts.npy", rng.poisson(rng.lognormal(5, 1, 24), (iterations, 12, 24)))
    return "moe counts.npy", lambda: lightloom.plan_moe("counts.npy")


@case("lasers", 96, 12000, 120000)
def reserve(lasers):
    line = f"reserve --lasers {lasers} --enclosure 12 --p-laser 2e-3 --p-enclosure 3e-4"
    return line, lambda: lightloom.reserve(lasers, enclosure=12, p_laser=2e-3, p_enclosure=3e-4)


@case("phases", 2, 10, 100)
def thermal(phases):
    path = written("power.csv", "duration_ms,power_w\n" + "70,650\n45,160\n" * (phases // 2))
    return f"thermal {path}", lambda: lightloom.thermal(path)


@case("modules", 30, 600, 6000)
def triage(modules):
    write_fleet(Path("fleet.csv"), modules, lanes=1, hours=HOURS)
    return "triage fleet.csv", lambda: lightloom.triage("fleet.csv")


@case("action bits", 4, 24, 240)
def verify(bits):
    return f"verify --action-bits {bits}", lambda: lightloom.verify(action_bits=bits)


@case("pairs", 132, 2256, 22650)
def route(pairs):
    matrix = demand(round(pairs**0.5 + 0.5))
    return None, lambda: lightloom.route(1 - np.eye(len(matrix)), matrix)


@case("pairs", 30, 552, 5550)
def steer(pairs):
    demand(round(pairs**0.5 + 0.5))
    return "steer demand.npy", lambda: lightloom.steer("demand.npy")


@case("updates", 1, 2, 20)
def train(updates):
    return f"train --updates {updates} --out by-command.npz", lambda: lightloom.train(
        "by-call.npz", updates=updates
    )


@case("seconds of flaps", 6, 90, 900)
def chaos_run(seconds):
    fault = {
        "kind": "link-flap",
        "select": ["leaf0", "spine1"],
        "at": "2 s",
        "every": "4 s",
        "down": "150 ms",
    }
    content = {"roce": {"profile": "tuned"}, "faults": [fault | {"for": f"{seconds} s"}]}
    return f"chaos run {written('experiment.yaml', content)}", None


@case("hosts", 16, 48, 480)
def chaos_checklist(hosts):
    return f"chaos checklist --hosts {hosts} --profile tuned", None


@case("modules", 30, 600, 6000)
def watch(modules):
    """One poll and one scrape, as the command never ends."""
    from lightloom.devices.watch.files import FileSource
    from lightloom.devices.watch.metrics import module_metrics
    from lightloom.devices.watch.watcher import Watcher

    def poll():
        watcher = Watcher([FileSource(Path("fleet.csv").resolve(), Path.cwd())])
        watcher.poll()
        return module_metrics(watcher)

    write_fleet(Path("fleet.csv"), modules, lanes=1, hours=HOURS)
    return None, poll
