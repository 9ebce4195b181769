"""The packet simulator beside htsim, and beside the flow simulator.

python -m benchmarks.packets [PATH_OF_htsim_roce]
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lightloom.model.roce import ROCE_DSCP, Roce
from lightloom.routing.ecmp import Router
from lightloom.routing.network_shapes import fat_tree
from lightloom.sim.packet.fabric import PacketFabric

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


if __name__ == "__main__":
    if sys.argv[1:]:
        race(Path(sys.argv[1]).resolve())
