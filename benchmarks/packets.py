"""The packet simulator beside the flow simulator or, given the path of its htsim_roce, beside htsim.

python -m benchmarks.packets [PATH]
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

import lightloom
from lightloom.collectives.library import build
from lightloom.network.routing.ecmp import Router
from lightloom.network.shapes import fat_tree
from lightloom.sim.flow.plans import plan_traffic
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.schedules import schedule_traffic
from lightloom.sim.flow.settings import Settings
from lightloom.sim.packet.fabric import PacketFabric
from lightloom.sim.packet.run import run_packets
from lightloom.spec.roce import ROCE_DSCP, Roce

HOSTS, SIZE_BYTES, MTU, SEEDS = 128, 2_000_000, 4000, range(20)
# htsim's RoCE: an acknowledgement for each packet, a pause at 15 packets, and no congestion control.
LIKE_HTSIM = Roce(mtu_bytes=MTU, ack_every=1, ecn=False, xoff_bytes=15 * MTU)


def permutation(seed):
    order = np.random.default_rng(seed).permutation(HOSTS)
    return order, np.roll(order, 1)


def ours(seed):
    """CPU time with all setting up, the last and the mean finish, and the hops of data packets."""
    began = time.process_time()
    network, (src, dst) = fat_tree(HOSTS, (4, 4, 8), 12.5e9, 1e-6), permutation(seed)
    router, flows, never = Router(network, "ecmp", seed), np.arange(HOSTS), np.zeros(len(network.src), bool)
    out, back = (
        router.paths(a, b, 0 * flows, network.bytes_per_s, never)[0] for a, b in ((src, dst), (dst, src))
    )
    fabric = PacketFabric(network, LIKE_HTSIM, np.full(HOSTS, ROCE_DSCP), seed)
    fabric.route(flows, src, dst, out, back)
    fabric.post(flows, SIZE_BYTES)
    fabric.run()
    acked_s = fabric.flows["heard_s"]
    return time.process_time() - began, acked_s.max(), acked_s.mean(), fabric.tally["data_hops"]


def htsim(binary, seed):
    rows = [
        f"{a}->{b} id {i + 1} start 0 size {SIZE_BYTES}"
        for i, (a, b) in enumerate(zip(*permutation(seed), strict=True))
    ]
    options = f"-nodes {HOSTS} -tm flows -strat ecmp_host -paths 1 -mtu {MTU} -q 1000 -end 3000 -seed {seed}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "flows").write_text("\n".join([f"Nodes {HOSTS}", f"Connections {HOSTS}", *rows, ""]))
        before = children_cpu_s()
        printed = subprocess.run(
            [binary, *options.split()], cwd=folder, capture_output=True, text=True, check=True
        )
    finish_s = 1e-6 * np.array(re.findall(r"finished at ([\d.]+)", printed.stdout), float)
    assert len(finish_s) == HOSTS
    return children_cpu_s() - before, finish_s.max(), finish_s.mean()


def children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def race(binary):
    ours(0)
    runs = np.array([(*ours(seed), *htsim(binary, seed)) for seed in SEEDS])
    cpu_s, last_s, mean_s, hops, peer_cpu_s, peer_last_s, peer_mean_s = runs.mean(axis=0)
    print(f"{len(SEEDS)} permutations, {hops:,.0f} data-packet hops each")
    for name, cpu, last, mean in (
        ("lightloom", cpu_s, last_s, mean_s),
        ("htsim", peer_cpu_s, peer_last_s, peer_mean_s),
    ):
        print(
            f"{name:10} {hops / cpu / 1e6:.2f} M hops/s, last {last * 1e6:.0f} us, mean {mean * 1e6:.0f} us"
        )
    print(f"{peer_cpu_s / cpu_s:.2f}x as fast; finish time {last_s / peer_last_s - 1:+.1%}")


def plans():
    fabric = {"nodes": 12, "bandwidth": "800 Gb/s", "startup": "2 us", "hop": "250 ns", "size": "256 MiB"}
    for collective, ports, reconfig in product(
        ("all-reduce", "all-to-all", "broadcast"), (1, 3), ("10 us", "1 s")
    ):
        plan = lightloom.plan(collective, ports=ports, reconfig=reconfig, **fabric)
        yield *plan_traffic(plan), Settings(barriers=True, by_bytes=True)


def on_trees(routing, size_bytes):
    works = ("all-reduce", "ring"), ("all-reduce", "swing"), ("all-to-all", "direct"), ("all-to-all", "bruck")
    for work, (leaf, oversubscription) in product(works, ((2, 1), (4, 2))):
        network = fat_tree(8, (leaf, 8 // leaf), 50e9, 1e-6, oversubscription)
        yield network, schedule_traffic(build(*work, 8, size_bytes), 1e-6), Settings(routing=routing, seed=7)


def agreement():
    groups = {
        "plans on circuits, 256 MiB": plans(),
        "sprayed fat trees, 256 MiB": on_trees("spray", 2**28),
        "ECMP fat trees, 256 MiB": on_trees("ecmp", 2**28),
        "ECMP fat trees, 4 GiB": on_trees("ecmp", 2**32),
    }
    for name, cases in groups.items():
        ratios = np.array([longer(*case) for case in cases]).T
        for label, own in zip(("DCQCN", "PFC alone"), ratios, strict=True):
            spread = f"{own.min():+.1%} to {own.max():+.1%}, median {np.median(own):+.1%}"
            print(
                f"{name}, {label}: {spread}; {np.sum(abs(own) <= 0.1)} of {len(own)} within 10%", flush=True
            )


def longer(*case):
    flows_s = run_traffic(*case).time_s
    return [
        run_packets(*case, roce=Roce(reorder=True, ecn=ecn)).time_s / flows_s - 1 for ecn in (True, False)
    ]


if __name__ == "__main__":
    race(Path(sys.argv[1]).resolve()) if sys.argv[1:] else agreement()
