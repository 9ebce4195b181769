"""`run` against `simulate` on seeded random cluster files, and whether more hardware is ever slower.

python -m benchmarks.agreement [FILES] [--first SEED] [--family NAME] [--more]
"""

import argparse
import json
import math
from copy import deepcopy
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lightloom import InputError, simulate
from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import Network
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.flags import obstacles_to
from lightloom.study.place import place

SWITCHES = ("tunable-laser", "plzt", "silicon-photonic", "mems", "piezo")
MOST_GPUS = 256


def random_cluster(seed):
    """Uneven degrees, domains and pods, thin links, every ZeRO stage, and any order of the axes."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    model = pick("llama-3.1-8b", "llama-3.1-8b", "llama-3.1-70b", "mixtral-8x7b")
    expert = pick(1, 2, 4, 8) if "mixtral" in model else 1
    degrees = {"tensor": pick(1, 2, 4, 8, 8, 16), "context": pick(1, 1, 1, 2, 4)}
    degrees |= {"pipeline": pick(1, 1, 2, 3, 4, 8), "data": expert * pick(1, 2, 3, 4, 5, 8)}
    axes = ["tensor", "expert", "context", "data", "pipeline"]
    order = pick(
        axes, axes, ["tensor", "context", "pipeline", "expert", "data"], rng.permutation(axes).tolist()
    )
    job = {
        "model": model,
        "parallel": degrees | {"expert": expert} | ({"order": order} if order != axes else {}),
        "sequence": pick(2048, 3072, 4096, 8192),
        "batch": degrees["data"] * degrees["pipeline"] * pick(1, 2, 4),
        "interleave": pick(1, 1, 2) if degrees["pipeline"] > 1 else 1,
        "zero": pick(0, 1, 1, 1, 2, 3),
        "overlap": pick(True, True, False, ["data", "pipeline", "context", "tensor", "expert"]),
    }
    domain, switch = (
        pick(4, 8, 8, 16, 24, 32, 72),
        pick("electrical", "electrical", pick(*SWITCHES), pick(*SWITCHES)),
    )
    scale_up = {"size": domain, "switch": switch, "ports": pick(1, 2, 3, 4, 6, 8)}
    scale_up["bandwidth"] = f"{pick(100, 200, 400, 800)} Gb/s"
    if switch == "electrical":
        scale_up |= pick(
            {}, {}, {"radix": 16, "oversubscription": pick(1, 2)}, {"topology": "torus", "ports": 4}
        )
    pod = domain * pick(1, 2, 3, 4, 8)
    scale_out = {
        "pod": pod,
        "uplinks": max(1, pod // pick(1, 2, 2, 4, 8)),
        "electrical_radix": pick(16, 64, 128),
    }
    scale_out |= {
        "switch": pick("fat-tree", "mems", pick(*SWITCHES)),
        "bandwidth": f"{pick(100, 400, 800)} Gb/s",
    }
    gpus = {"count": math.prod(degrees.values()), "kind": pick("h100", "b200"), "per_server": 4}
    return {"job": job, "gpus": gpus, "scale_up": scale_up, "scale_out": scale_out, "runs": 2}


def random_packet_cluster(seed):
    """The same jobs on rails, planes, dual-homed NICs and several sites."""
    described, rng = random_cluster(seed), np.random.default_rng([seed, 1])

    def pick(*options):
        return options[rng.integers(len(options))]

    usual = described["scale_out"]
    out = {"topology": pick("clos", "rail-optimised", "rail-only"), "radix": pick(8, 16, 64)}
    out |= pick({}, {}, {"oversubscription": pick(2, 3)}, {key: usual[key] for key in ("pod", "uplinks")})
    out |= pick({}, {}, {"planes": pick(2, 4)}, {"nic_ports": 2}, {"planes": 2, "nic_ports": 4})
    described["scale_out"] = out | {"bandwidth": usual["bandwidth"]}
    if rng.random() < 0.4:
        far = {"distance": pick("10 km", "1000 km"), "bandwidth": pick("400 Gb/s", "6.4 Tb/s")}
        described["scale_across"] = {"sites": pick(2, 2, 3, 4), **far}
        described["scale_out"] = pick(described["scale_out"], usual)
    return described


@cache
def _scratch():
    return TemporaryDirectory()


def random_wired_cluster(seed, slow=0.0):
    """One site of those fabrics as an edge list, with a `slow` share of its cables at half their rate."""
    described, rng = random_packet_cluster(seed), np.random.default_rng([seed, 2])
    described.pop("scale_across", None)
    if "topology" not in described["scale_out"] or described["gpus"]["count"] > MOST_GPUS:
        return described | {"gpus": {"count": 0}}
    graph = Network.of(read_cluster(described)).graph(1)
    rates = graph.bytes_per_s[::2] / (1 + (rng.random(len(graph.src) // 2) < slow))
    cables = zip(graph.src[::2], graph.dst[::2], rates, strict=True)
    path = Path(_scratch().name) / f"{seed}-{slow}.csv"
    rows = (f"{graph.names[one]},{graph.names[other]},{rate:.0f} B/s" for one, other, rate in cables)
    path.write_text("\n".join(["src,dst,bandwidth", *rows]))
    return described | {"scale_out": {"wiring": str(path)}}


def random_optical_cluster(seed):
    """The same jobs on tori, rings, fixed cabling, photonic rails and hybrids."""
    described, rng = random_cluster(seed), np.random.default_rng([seed, 2])

    def pick(*options):
        return options[rng.integers(len(options))]

    up, out = described["scale_up"], described["scale_out"]
    torus = {"topology": "torus", "size": pick(16, 32, 64, 96, 256), "ports": pick(4, 6, 6, 8)}
    torus |= {"cube": pick(8, 16, 64), "link": "pluggable"}
    inner = pick(
        torus,
        torus | {"switch": "mems"},
        {"topology": "ring", "size": pick(8, 16, 32), "ports": pick(2, 4), "bypass": pick(1, 2, 3)},
        {"topology": "cabled", "size": up["size"], "ports": pick(2, 3, 4, 6)},
        {"size": pick(4, 8, 16)},
        {"size": 8},
    )
    switch = {"switch": pick("piezo", "silicon-photonic"), "relock": pick("3 us", "5 s")}
    rails = switch | {"topology": "photonic-rails", "nic_ports": pick(2, 2, 4)}
    hybrid = switch | {"topology": "hybrid", "pod": inner["size"] * pick(2, 4, 8)}
    pods = {"topology": pick("cabled", "direct-connect"), "pod": inner["size"] * 2}
    outer = pick(rails, hybrid, *[pods, {"topology": "clos"}] * 2 * ("topology" in inner))
    described["scale_up"] = {"ports": 4} | inner | {"bandwidth": up["bandwidth"]}
    described["scale_out"] = outer | {"bandwidth": out["bandwidth"]}
    return described


FAMILIES = {
    "pods": random_cluster,
    "packet": random_packet_cluster,
    "wired": random_wired_cluster,
    "uneven": partial(random_wired_cluster, slow=0.02),
    "optical": random_optical_cluster,
}


def buildable_clusters(first_seed=0, most_gpus=MOST_GPUS, family="pods"):
    for seed in count(first_seed):
        try:
            described = FAMILIES[family](seed)
            if not 1 < described["gpus"]["count"] <= most_gpus:
                continue
            cluster, job = place(read_cluster(described))
            job.network.bill()
        except InputError:
            continue
        if not any(obstacles_to(cluster, job.network)):
            yield seed, described


def iteration_s(described):
    """What `run` gives, without its fault campaign."""
    _, job = place(read_cluster(described))
    return job.time_s(plan_circuits(job).planned)


def with_more_hardware(described):
    """(what changed, the file) for one more port or uplink, twice as many, and faster links."""
    up, out = described["scale_up"], described["scale_out"]
    step = 2 if "topology" in up else 1
    changes = [("scale_up", "ports", ports) for ports in {up["ports"] + step, 2 * up["ports"]}]
    if uplinks := out.get("uplinks"):
        changes += [("scale_out", "uplinks", n) for n in {uplinks + 1, 2 * uplinks} if n <= out["pod"]]
    for tier in ("scale_up", "scale_out"):
        changes.append((tier, "bandwidth", f"{1.5 * int(described[tier]['bandwidth'].split()[0]):g} Gb/s"))
    for tier, key, value in changes:
        changed = deepcopy(described)
        changed[tier][key] = value
        yield f"{tier}.{key}: {value}", changed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="?", default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--family", choices=FAMILIES, default="pods")
    parser.add_argument("--more", action="store_true", help="add hardware, in place of simulating")
    arguments = parser.parse_args()
    changes, limit = [], 0.005 if arguments.more else 0.05
    for seed, described in islice(
        buildable_clusters(arguments.first, family=arguments.family), arguments.files
    ):
        if arguments.more:
            before_s = iteration_s(described)
            found = {
                name: max(0, iteration_s(more) / before_s - 1) for name, more in with_more_hardware(described)
            }
        else:
            try:
                simulated = simulate(described)
            except InputError as error:
                print(f"seed {seed} is refused: {error}")
                continue
            found = {"simulate": simulated.time_s / simulated.planned_s - 1}
        changes += found.values()
        for name, change in found.items():
            if abs(change) > limit:
                print(f"seed {seed}, {name}: {change:+.1%} {json.dumps(described)}", flush=True)
    sizes = np.abs(changes)
    print(f"{len(sizes)} cases: median {np.median(sizes):.2%}, worst {sizes.max():.2%}, ", end="")
    print(f"{np.mean(sizes <= limit):.1%} within {limit:.1%}")


if __name__ == "__main__":
    main()
