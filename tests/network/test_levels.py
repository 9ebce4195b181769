import json
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import lightloom
from benchmarks.agreement import buildable_clusters, random_cluster
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Group
from lightloom.network.levels.clos import ClosLevel
from lightloom.network.levels.level import TOPOLOGIES, Level, Role
from lightloom.network.levels.nic_circuits import SharedNics
from lightloom.network.network import PORTS, UPLINKS, Network, wire_tier
from lightloom.network.wiring import Part, Wiring
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.settings import Settings
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.parts import inside_servers, inventory
from lightloom.study.place import place
from lightloom.study.simulate.iteration import iteration_traffic


def described(gpus=32, scale_up=(), scale_out=()):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}, "sequence": 2048, "batch": gpus // 4}
    return {
        "job": job,
        "gpus": {"count": gpus},
        "scale_up": dict(scale_up),
        "scale_out": dict(scale_out),
        "runs": 2,
    }


@pytest.mark.parametrize("seed", range(40))
def test_billed_parts_links_and_failing_parts_are_the_same(seed):
    content = random_cluster(seed)
    content["scale_out"]["electrical_radix"] = (6, 8, 16, 64)[seed % 4]  # up to five tiers of switches
    check_parts(content)


@pytest.mark.parametrize("family", ["packet", "uneven", "optical"])
def test_so_they_are_on_every_other_family(family):
    for _, content in islice(buildable_clusters(family=family), 20):
        check_parts(content)


def check_parts(content):
    cluster, job = place(read_cluster(content))
    network = job.network
    graph, counts = network.graph(), {part.name: count for _, part, count in network.parts()}
    assert {name: len(set(units)) for name, (units, _) in graph.parts.items()} == counts

    # Count the hardware on the graph itself. A fibre to an optical switch has one end, and a cable two.
    billed, found = Counter(), Counter()
    for line in network.bill():
        billed["ends" if "transceivers" in line.part or "ends" in line.part else line.part] += line.count
    for level, part, count in network.parts():
        if part.kind == "link" and level.switch_ports and not part.link:
            found.update({"ends": count / level.breakout, "optical switch ports": count})
            found["electrical switch ports"] += count * bool(level.below)
        elif part.kind == "link":
            links = graph.parts[part.name][1]
            ends = graph.bytes_per_s[links] / (level.tier.bytes_per_s * level.breakout)  # of whole ports
            ends = np.ones(len(links)) if isinstance(level, SharedNics) else ends  # its rate is a GPU's share
            found.update(
                {"ends": ends.sum(), "electrical switch ports": ends @ (graph.src[links] >= graph.ranks)}
            )
    # Split and slower ports are rounded to whole ones.
    rounded = sum(level.breakout > 1 or bool(level.tier.wiring) for level in network.levels)
    assert billed == pytest.approx(+found + Counter(NICs=graph.ranks), abs=1e-6 + rounded)

    # The simulator merges parallel cables, and has as much bandwidth between real switches.
    for levels in (levels for levels in network.tiers if not any(level.switch for level in levels)):
        if isinstance(levels[0], SharedNics):  # a domain that is partly filled still has whole NICs
            continue
        merged = Wiring.of_ranks(graph.ranks)
        wire_tier(merged, levels)
        merged, whole = merged.graph("", ranks_forward=False), network.graph(network.tiers.index(levels))
        assert merged.bytes_per_s[merged.latency_s > 0].sum() == pytest.approx(
            whole.bytes_per_s.sum(), rel=0.02
        )

    if not job.optical_levels:
        failing = inventory(job, cluster, [plan_circuits(job).static]).parts
        outside = {p.name: n for level, p, n in network.parts() if not inside_servers(level, cluster.gpus)}
        assert {p.name: p.count for p in failing if p.kind != "laser"} == outside
    links = coo_array((graph.bytes_per_s, (graph.src, graph.dst)), shape=(len(graph.names),) * 2)
    if cluster.scale_out.ports > 1 and cluster.scale_out.topology not in ("rail-only", "custom"):
        assert len(set(connected_components(links)[1][: graph.ranks])) == 1


def test_a_pod_of_two_tiers_by_hand():
    """256 NICs and 128 uplinks do not fit one 128-port switch: 4 leaves of 64, and 3 spines."""
    network = Network.of(read_cluster(described(512, scale_out={"pod": 256, "uplinks": 128})))
    counts = {part.name: count for level, part, count in network.parts() if level.role != PORTS}
    assert counts == {
        **{"NIC links": 512, "leaf switches": 8, "leaf-spine links": 512, "spine switches": 6},
        **{"uplinks": 256, "core switches": 4},
    }
    assert {"pod1.leaf3", "pod1.spine2"} <= set(network.graph().names)


def test_the_planner_and_steering_see_the_circuit_levels():
    up = {"size": 16, "ports": 6, "bandwidth": "1 GB/s", "switch": "silicon-photonic"}
    network = Network.of(read_cluster(described(128, up, {"pod": 32, "uplinks": 12})))
    fabric, pods = network.circuits(PORTS).fabric(), network.circuits(UPLINKS).pod_fabric()
    assert (fabric.nodes, fabric.ports, fabric.bytes_per_s, fabric.reconfig_s) == pytest.approx(
        (16, 6, 1e9, 1e-5)
    )
    assert (pods.pods, pods.uplinks) == (4, 12)
    with pytest.raises(lightloom.InputError, match="no optical switch"):
        network.on_packet_switches().circuits(PORTS, UPLINKS)


def test_a_torus_has_the_bandwidth_of_its_mean_distance():
    """On a 4 x 4 torus the other 15 nodes are 32 hops away in all, and a node has 4 links."""
    up = {"topology": "torus", "size": 16, "ports": 4, "bandwidth": "1 GB/s"}
    level = Network.of(read_cluster(described(32, up))).level(PORTS)
    assert level.path(Group.of("", (16, 1))).bytes_per_s == pytest.approx(4e9 * 15 / 32)


def test_a_fourth_level_carries_what_leaves_the_third():
    cluster, job = place(
        read_cluster(described(64, scale_out={"pod": 8, "uplinks": 4, "switch": "fat-tree"}))
    )
    ports, nics, core = job.network.levels
    core = replace(core, packing=nics.packing.grouped(4), places=4, uplinks=1)
    role = Role("long links", "wan", "long links", "routers", "router links", "core routers")
    wan = ClosLevel(role=role, tier=core.tier, packing=core.packing.grouped(2), places=2, ports=1, below=core)
    job = PlacedJob(job.iteration, Network((ports, nics, core, wan)))
    costs = plan_circuits(job).planned
    (gradients,) = (d for d in job.demands(wan) if d.kind == "reduce-scatter")
    assert costs[gradients].seconds == pytest.approx(4 * 8.03e9 / 2 / (0.92 * 50e9), rel=0.01)
    simulated = run_traffic(*iteration_traffic(job, costs), Settings(routing="spray"))
    assert simulated.time_s == pytest.approx(job.time_s(costs), rel=0.02)
    assert {p.name: p.count for p in inventory(job, cluster, [costs]).parts}["long links"] == 2


@pytest.fixture
def star():
    class Star(Level):
        """Every node is cabled to the first."""

        topology = "star"

        def wire(self, wiring, ends, prefix):
            part = Part("spokes", "link", self.ports)
            wiring.cable(ends[1:], ends[0], self.tier.bytes_per_s, self.tier.hop_s, part)
            return ends[:1, 0]

    yield described(
        16,
        {"topology": "star", "size": 16, "ports": 2, "bandwidth": "400 GB/s", "link": "pluggable"},
        {"bandwidth": "10 Gb/s"},
    )
    del TOPOLOGIES["star"]


def test_a_new_level_is_one_class(star):
    study, simulated = lightloom.run(star), lightloom.simulate(star)
    assert {line.part: line.count for line in study.design.parts if line.tier == "scale-up"} == {
        "pluggable transceivers": 60
    }
    assert {parts.name: parts.count for parts in study.design.inventory.parts}["spokes"] == 30
    assert simulated.time_s == pytest.approx(study.iteration_s, rel=0.02)
    assert "gpu0" in simulated.network.link_name(np.argmax(simulated.links.carried_bytes))


def test_a_new_level_takes_chaos_experiments(star, tmp_path):
    (tmp_path / "star.yaml").write_text(json.dumps(star))
    experiment = {
        "cluster": str(tmp_path / "star.yaml"),
        "fabric": {"tier": "scale_up"},
        "roce": {"profile": "tuned"},
    }

    def survives(spokes):
        faults = [
            {"kind": "pulled-port", "select": f"spokes {n}", "at": "5 s", "for": "10 min"} for n in spokes
        ]
        verdict = lightloom.run_experiment(experiment | {"faults": faults}).to_dict()
        return next(check["passed"] for check in verdict["checks"] if check["name"] == "job_failures")

    assert survives([4]), "each GPU has a second spoke"
    assert not survives([4, 5])


def test_a_topology_is_checked_against_its_switch_and_ports():
    for up, words in (
        ({"topology": "taurus"}, "Did you mean 'torus'"),
        ({"topology": "cabled", "switch": "mems"}, "cannot be built with the optical switch"),
        ({"topology": "ring", "ports": 3}, "ports in pairs"),
    ):
        with pytest.raises(lightloom.InputError, match=words):
            lightloom.run(described(scale_up=up))
