"""Published figures of real fabrics, their failures and their costs, beside what the product's model gives.

python -m benchmarks.fabrics
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import NICS, Network
from lightloom.network.outline import Outline
from lightloom.study.bundled import cluster_path


class Check(NamedTuple):
    number: int
    what: str
    published: Sequence[float]
    ours: Callable[[], Iterable[float]]
    tolerance: float = 0.0  # in the figures' own unit
    quick: bool = True  # these are tests too


def network(gpus, scale_up=None, **scale_out):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}}
    return Network.of(
        read_cluster({"job": job, "gpus": {"count": gpus}, "scale_up": scale_up, "scale_out": scale_out})
    )


def superpod(*servers, cables):
    """Leaves, spines, and then cables or cores, counted on the graph."""
    for count in servers:
        graph = network(8 * count, topology="rail-optimised", radix=64).graph(1)
        leaves, spines, cores = (
            sum(tier in name for name in graph.names) for tier in ("leaf", "spine", "core")
        )
        yield from (leaves, spines, len(graph.src) // 2 if cables else cores)


def rail_only_savings():
    """The least and most, in percent, of cost and then of power."""
    terms = {
        "prices": {"electrical_port": 694, "pluggable": 199, "nic": 0},
        "power": {"electrical_port": 18, "pluggable": 9, "nic": 0},
    }

    def bill(gpus, radix, topology):
        lines = network(gpus, {"size": 256}, topology=topology, radix=radix, **terms).bill()
        return np.sum([(line.price_usd, line.power_w) for line in lines if line.tier == "scale-out"], axis=0)

    sizes = ((32768, 64), (32768, 128), (32768, 256), (65536, 256))
    cost, power = np.transpose(
        [1 - bill(*size, "rail-only") / bill(*size, "rail-optimised") for size in sizes]
    )
    return 100 * np.array([cost.min(), cost.max(), power.min(), power.max()])


def switches_and_cables(radix, *designs, host_cables=True):
    for gpus, topology in designs:
        outline = Outline.of(network(gpus, topology=topology, radix=radix))
        yield from (outline.packet_switches, outline.cables - gpus * (not host_cables))


def hpn():
    """The GPUs that a segment's leaves join, and a leaf's bandwidth down over its bandwidth up."""
    whole = Network.of(read_cluster(cluster_path("alibaba-hpn")))
    graph = whole.graph(1)
    leaves = [node for node, name in enumerate(graph.names) if name.startswith("pod0.")]
    down = np.isin(graph.src, leaves) & (graph.dst < graph.ranks)
    first = graph.src == leaves[0]
    assert len(leaves) == 16 and whole.level(NICS).packing.blocks == 15
    ratio = graph.bytes_per_s[first & down].sum() / graph.bytes_per_s[first & ~down].sum()
    return len(set(graph.dst[down])), round(ratio, 3)


def most_in_two_tiers(radix):
    """Found by bisection, in servers. A tree of two tiers has two cables for each GPU."""
    fits, too_many = radix, radix**2 // 8
    while too_many - fits > 1:
        servers = (fits + too_many) // 2
        two_tiers = Outline.of(network(8 * servers, topology="clos", radix=radix)).cables <= 16 * servers
        fits, too_many = (servers, too_many) if two_tiers else (fits, servers)
    return 8 * fits


CHECKS = [
    Check(
        1,
        "SuperPOD of 128 and 256 servers: leaves, spines, cables",
        (32, 16, 2048, 64, 32, 4096),
        partial(superpod, 128, 256, cables=True),
    ),
    Check(
        2,
        "SuperPOD of 512 and 2,048 servers: leaves, spines, cores",
        (128, 128, 64, 512, 512, 256),
        partial(superpod, 512, 2048, cables=False),
    ),
    Check(
        3, "Rail-only's least and most saving of cost and power, %", (38, 77, 37, 75), rail_only_savings, 1
    ),
    Check(
        4,
        "Rail-optimised and rail-only, 16,384 GPUs: switches, cables",
        (640, 49152, 384, 32768),
        partial(switches_and_cables, 128, (16384, "rail-optimised"), (16384, "rail-only")),
    ),
    Check(
        5,
        "DeepSeek's FT2, MPFT and FT3: switches, links between them",
        (96, 2048, 768, 16384, 5120, 131072),
        partial(
            switches_and_cables, 64, (2048, "clos"), (16384, "rail-only"), (65536, "clos"), host_cables=False
        ),
    ),
    Check(6, "HPN: GPUs in a segment, and a leaf's oversubscription", (1024, 1.067), hpn),
    Check(
        7,
        "GPUs in two tiers of radix 128 and 512",
        (8192, 131072),
        partial(map, most_in_two_tiers, (128, 512)),
    ),
]


def measured(check):
    """Our figures, and whether all are within the tolerance."""
    ours = list(check.ours())
    return ours, len(ours) == len(check.published) and np.allclose(ours, check.published, 0, check.tolerance)


def main():
    for check in sorted(CHECKS, key=lambda check: check.number):
        ours, met = measured(check)
        published, found = (" ".join(f"{figure:,.6g}" for figure in row) for row in (check.published, ours))
        print(f"{check.number:2} {'met' if met else 'MISSED':6} {check.what}")
        print(f"{'':10}published {published}; ours {found}")


if __name__ == "__main__":
    main()
