"""How often a silently dropping link is ranked first among 1,024 hosts, and how long the checklist takes.

python -m benchmarks.chaos
"""

import time
from functools import cache

import numpy as np

from lightloom.chaos.api import checklist
from lightloom.health.blame import suspects
from lightloom.network.routing.ecmp import Router
from lightloom.network.shapes import fat_tree
from lightloom.sim.packet.fabric import PacketFabric, entries
from lightloom.spec.roce import ROCE_DSCP, Roce

HOSTS, PACKETS = 1024, 10_000
BACKGROUND_LOSS, UNRELATED_SHARE = 1e-6, 0.01


@cache
def traffic(seed, flows_per_host):
    network, rng = fat_tree(HOSTS, (8, 8, 16), 50e9, 1e-6), np.random.default_rng(seed)
    src = np.repeat(np.arange(HOSTS), flows_per_host)
    dst = (src + rng.integers(1, HOSTS, len(src))) % HOSTS
    router, never = Router(network, "ecmp", seed), np.zeros(len(network.src), bool)
    ways = [
        router.paths(a, b, np.arange(len(src)), network.bytes_per_s, never)[0]
        for a, b in ((src, dst), (dst, src))
    ]
    flow, entry = entries(ways[0])
    return network, src, dst, ways, flow, ways[0].link[entry]


def drawn_trial(seed, loss):
    """Any link may be the culprit. All others lose a little, and some flows suffer for other reasons."""
    network, src, _, _, flow, link = traffic(seed % 5, 32)
    rng, links = np.random.default_rng([seed, 1]), len(network.src)
    link_loss, culprit = rng.uniform(0, BACKGROUND_LOSS, links), rng.integers(links)
    link_loss[culprit] = loss
    suffered = rng.binomial(PACKETS, np.bincount(flow, link_loss[link])) > 0
    return (
        suspects(flow, link, suffered | (rng.random(len(src)) < UNRELATED_SHARE), links).ranked()[0]
        == culprit
    )


def packet_trial(seed, loss):
    """The symptom is what a NIC counts: a sequence error, or a time-out."""
    network, src, dst, ways, flow, link = traffic(seed % 5, 16)
    links, flows = len(network.src), np.arange(len(src))
    culprit = np.random.default_rng([seed, 2]).integers(links)
    fabric = PacketFabric(network, Roce(), np.full(len(src), ROCE_DSCP), seed)
    fabric.route(flows, src, dst, *ways)
    fabric.set_loss(np.where(np.arange(links) == culprit, loss, 1e-5))
    fabric.post(flows, 50 * 4096)
    fabric.run()
    suffered = (fabric.flows["nak_for"] >= 0) | (fabric.flows["heard_s"] > 1)
    return suspects(flow, link, suffered, links).ranked()[0] == culprit


if __name__ == "__main__":
    for loss in (1e-2, 1e-3, 1e-4, 3e-5, 1e-5):
        print(
            f"loss {loss:g}: first in {np.mean([drawn_trial(1000 + s, loss) for s in range(500)]):.1%} of 500"
        )
    print(f"packets, loss 0.02: first in {sum(packet_trial(1000 + s, 0.02) for s in range(20))} of 20")
    for name in ("commodity", "cloud", "tuned"):
        began = time.process_time()
        checklist(profile=name)
        print(f"checklist with fixes, {name}: {time.process_time() - began:.1f} s of CPU")
