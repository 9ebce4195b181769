"""Published figures of real fabrics, their failures and their costs, beside what the product's model gives.

python -m benchmarks.fabrics
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lightloom.formats.cluster_file import read_cluster
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Seating
from lightloom.network.network import NICS, Network
from lightloom.network.outline import Outline
from lightloom.sim.campaign.domains import outage_events
from lightloom.sim.campaign.fleet import ServerFleet
from lightloom.sim.campaign.job import KEPT, job_ledger
from lightloom.sim.campaign.recovery import DropReplica, Recovery
from lightloom.spec.costs import CostTerms
from lightloom.spec.recovery import Checkpoint
from lightloom.study.bundled import cluster_path
from lightloom.study.ownership import Holdings, usd_for, usd_per_hour
from lightloom.study.parts import seating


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


def fleet(down, gpus, tensor, per_server, **scale_up):
    """A job's servers as `run` seats them, with spares in all empty places. Each is `down` so often."""
    model = {"model": "llama-3.1-405b", "parallel": {"tensor": tensor}}
    cluster = read_cluster(
        {"job": model, "gpus": {"count": gpus, "per_server": per_server}, "scale_up": scale_up}
    )
    seats = seating(cluster, Network.of(cluster))
    return ServerFleet(seats, seats.places - seats.filled[0], down_share=-math.log1p(-down))


def usable_percent(servers):
    usable, shares = servers.usable
    return 100 * usable @ shares / servers.sizes.sum()


def slices_percent(chips, down):
    """Of 64 cubes of 16 hosts, those in whole slices."""
    hosts = chips // 4
    working = 1024 // hosts * hosts
    seats = Seating(filled=(working,), places=1024, group=hosts, block=16)
    return usable_percent(ServerFleet(seats, 1024 - working, down_share=-math.log1p(-down)))


def stranded_percent():
    for size in (72, 64):
        racks = fleet(0.0116, 64 * 64, 32, 4, size=size)
        yield 100 * racks.stranded / racks.sizes.sum()


def kept_percent(recovery, every_s, interval_s=1e9):
    """With evenly spaced faults, and a spare for each."""
    starts_s = (np.arange(100) + 0.5) * every_s
    events = [outage_events(FaultEvents.of(starts_s, starts_s + 1))]
    return [job_ledger(events, recovery, interval_s, 1, 100 * every_s)[KEPT] / every_s]


def dropping(replicas, stall_s, restart_s, iteration_s=0.0):
    return DropReplica(Checkpoint(0, restart_s), iteration_s, stall_s=stall_s, replicas=replicas, servers=360)


def h200_hour():
    hourly = usd_per_hour(Holdings(8, 0, 361_255 / 8, 10_930 / 8, 0, 0), CostTerms())
    return hourly["gpus"] / 8, (sum(hourly.values()) - hourly["gpus"]) / 8


def cubes():
    """Optical switches, and the ports in use on them."""
    for count in (64, 144):
        up = {"topology": "torus", "size": 64 * count, "switch": "mems-320"}
        whole = network(64 * count, up, topology="clos")
        yield next(n for level, part, n in whole.parts() if level.switch_ports and part.kind == "switch")
        yield next(line.count for line in whole.bill() if line.part == "optical switch ports")


def billed(whole, tier):
    """Dollars and watts."""
    return np.sum([(line.price_usd, line.power_w) for line in whole.bill() if line.tier == tier], axis=0)


def opus_advantage(figure):
    """Over a rail-optimised tree of three tiers. The paper leaves the NICs out."""
    terms = {
        "prices": {"electrical_port": 37_299 / 64, "pluggable": 879, "optical_port": 520, "nic": 0},
        "power": {"electrical_port": 2524 / 64, "pluggable": 10, "optical_port": 0.39, "nic": 0},
    }
    tree = network(4096, topology="rail-optimised", radix=64, **terms)
    rails = network(4096, topology="photonic-rails", switch="piezo", **terms)
    return [(billed(tree, "scale-out") / billed(rails, "scale-out"))[figure]]


def ring_over_nvl72():
    """In percent, by dollars for each GB/s of a GPU."""
    ring = Network.of(read_cluster(cluster_path("infinitehbd")))
    up = {"topology": "switched", "size": 72, "ports": 18, "bandwidth": "50 GB/s"}
    rack = network(72, up | {"prices": {"electrical_port": 18 * 28_000 / 1296}})
    ours, theirs = (
        billed(each, "scale-up")[0] / (each.gpus * each.levels[0].ports * each.levels[0].tier.bytes_per_s)
        for each in (ring, rack)
    )
    return [100 * ours / theirs]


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
    Check(8, "64 and 144 TPU cubes: optical switches, ports", (48, 6144, 48, 13824), cubes),
    Check(
        9,
        "TPU v4's goodput in slices of 2,048 and 3,072, hosts 99% and 99.5% up, %",
        (50, 50, 75, 75),
        lambda: [slices_percent(chips, down) for chips in (2048, 3072) for down in (0.01, 0.005)],
        1.5,
    ),
    Check(10, "A rail-optimised tree's cost over Opus's", (4,), partial(opus_advantage, 0), 0.4),
    Check(10, "A rail-optimised tree's power over Opus's", (23,), partial(opus_advantage, 1), 2.3),
    Check(11, "InfiniteHBD's dollars for a GB/s over NVL72's, %", (31,), ring_over_nvl72, 1),
    Check(12, "GPUs stranded at TP 32 in domains of 72 and 64, %", (10.04, 7.56), stranded_percent, 0.5),
    Check(
        13,
        "GPUs usable at TP 64 with 0.1% down, %",
        (94,),
        lambda: [usable_percent(fleet(0.001, 32768, 64, 1, size=64))],
        0.5,
    ),
    Check(
        14,
        "Goodput with a 10 min restart every 18 min, %",
        (44,),
        lambda: kept_percent(Recovery(Checkpoint(0, 600)), 18 * 60, interval_s=1),
        1,
    ),
    Check(
        15,
        "The same, dropping 1 of 12 replicas, %",
        (80,),
        lambda: kept_percent(dropping(12, 180, 600), 1080),
        1,
    ),
    Check(
        16,
        "torchft's steps kept with a fault a minute, %",
        (82.3,),
        lambda: kept_percent(dropping(30, 0, 0, 10.9), 60),
        1.5,
    ),
    Check(17, "An H200's hour: dollars of capital, and of running", (1.15, 0.44), h200_hour, 0.0044),
    Check(
        18,
        "Dollars for a million tokens of GPT-3",
        (0.542,),
        lambda: [usd_for(1e6, 0.395 * 1979e12 / (6 * 175e9), 1.42)],
        0.05 * 0.542,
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
