from itertools import islice

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import lightloom
from benchmarks.agreement import buildable_clusters
from benchmarks.fabrics import network
from lightloom.chaos.clusters import cluster_bench
from lightloom.chaos.fabrics import equipped
from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import Network
from lightloom.network.outline import Outline
from lightloom.sim.campaign.sources import find_sources
from lightloom.spec.faults import FaultSettings
from lightloom.study.bundled import cluster_path

FAR = {"sites": 2, "distance": "1000 km", "bandwidth": "800 Gb/s"}


def described(scale_out, **more):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}, "sequence": 2048, "batch": 16}
    return {"job": job, "gpus": {"count": 64}, "scale_out": scale_out, "runs": 2, **more}


def islands(graph):
    links = coo_array((graph.bytes_per_s, (graph.src, graph.dst)), shape=(len(graph.names),) * 2)
    return connected_components(links)[1][: graph.ranks]


def leaves_of(graph, gpu):
    return sorted(graph.names[node].removeprefix("pod0.") for node in graph.dst[graph.src == gpu])


def test_nic_r_of_a_units_servers_joins_its_leaf_r():
    graph = network(128, topology="rail-optimised", radix=16).graph(1)
    assert [leaves_of(graph, gpu) for gpu in (0, 3, 59, 67)] == [["leaf0"], ["leaf3"], ["leaf3"], ["leaf11"]]


def test_nothing_joins_the_rails_of_rail_only():
    assert islands(network(256, topology="rail-only", radix=16).graph(1)).tolist() == [*range(8)] * 32


@pytest.mark.parametrize("topology", ["clos", "rail-optimised", "rail-only"])
@pytest.mark.parametrize("split", [{"planes": 2}, {"nic_ports": 2}])
def test_a_second_port_rides_through_a_lost_link_or_leaf(topology, split):
    out = {"topology": topology, "radix": 8}
    one, two = (lightloom.run(described(each)).design for each in (out, out | split))
    assert len(set(leaves_of(two.job.network.graph(1), 5))) == 2
    assert two.iteration_s == pytest.approx(one.iteration_s, rel=1e-3)
    for name in ("NIC links", "leaf switches"):
        single, dual = (next(p for p in f.inventory.parts if p.name == name).slowdown for f in (one, two))
        assert single == () and len(dual) == 1 and dual[0] > 0


def test_each_of_hpns_core_switches_joins_all_the_rails_of_one_plane():
    graph = Network.of(read_cluster(cluster_path("alibaba-hpn"))).graph(1)
    planes, leaves = zip(
        *(name.split(".")[-2:] for name in leaves_of(graph, len(graph.names) - 1)), strict=True
    )
    assert (len(leaves), len(set(planes)), len(set(leaves))) == (15 * 8, 1, 8)


def test_planes_save_a_tier():
    whole, split = (Outline.of(network(8192, topology="clos", radix=64, planes=planes)) for planes in (1, 2))
    assert (whole.cables, split.cables) == (3 * 8192, 2 * 8192)
    assert (whole.packet_switches, split.packet_switches) == (5 * 8192 / 64, 3 * 8192 / 64)


def test_an_nvl72_rack_has_its_real_parts_at_nvlink_prices():
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}}
    rack = {
        "job": job,
        "gpus": {"count": 72, "kind": "gb200"},
        "scale_up": {"topology": "switched", "size": 72},
    }
    design = lightloom.run(rack | {"runs": 2}).design
    counts = {part.name: count for _, part, count in design.job.network.parts()}
    assert (counts["scale-up switches"], counts["scale-up links"]) == (18, 1296)
    price_usd = sum(line.price_usd for line in design.parts if line.tier == "scale-up")
    assert price_usd == pytest.approx(18 * 3600 + 5184 * 35.6)


def test_gradients_cross_the_long_link_once():
    """Each site sends half of the 4-byte gradients, and the light takes 4.9 ms."""
    design = lightloom.run(described({"topology": "clos"}, scale_across=FAR)).design
    (demand,) = (d for d in design.costs if d.level.name == "long links" and d.kind == "reduce-scatter")
    assert design.costs[demand].seconds == pytest.approx(4.9e-3 + 4 * 8.03e9 / 2 / 100e9, rel=0.002)
    assert {line.part: line.count for line in design.parts if line.tier == "scale-across"} == {
        "electrical switch ports": 4,
        "pluggable transceivers": 4,
    }


def test_the_flight_comes_after_the_nics_have_sent():
    """The NICs are slower than the long links here, so the delay cannot hide behind the slowest level."""
    content = described(
        {"topology": "clos", "bandwidth": "100 Gb/s"}, scale_across=FAR | {"bandwidth": "25.6 Tb/s"}
    )
    content["job"] |= {"zero": 3, "overlap": False}
    simulated = lightloom.simulate(content)
    assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.02)


def test_a_hand_off_between_sites_leaves_before_the_pods_circuits():
    sites = described({"topology": "direct-connect", "pod": 16}, scale_across=FAR)
    sites["job"] |= {"parallel": {"tensor": 8, "pipeline": 2}}
    design = lightloom.run(sites).design
    assert {d.level.name for d in design.costs if d.kind == "hand-off"} == {"NICs", "long links"}
    assert lightloom.simulate(sites).time_s == pytest.approx(design.iteration_s, rel=0.05)


def test_the_halves_of_a_split_cable_share_its_failure_rate():
    def faults_per_s(**keys):
        inventory = lightloom.run(described({"topology": "clos", **keys})).design.inventory
        (links,) = (r for r in find_sources(inventory, FaultSettings()).rated if r.parts.name == "NIC links")
        return links.failures_per_s

    assert faults_per_s(planes=2) == pytest.approx(faults_per_s()) == pytest.approx(64 * 1800e-9 / 3600)


def test_sites_meet_only_at_the_long_links():
    graph = lightloom.run(described({"pod": 16}, scale_across=FAR)).design.job.network.graph(1)
    long = graph.parts["long links"][1]
    assert len(set(islands(graph))) == 1
    graph.bytes_per_s[long] = 0
    kept = graph.bytes_per_s > 0
    links = coo_array((graph.bytes_per_s[kept], (graph.src[kept], graph.dst[kept])), (len(graph.names),) * 2)
    assert np.bincount(connected_components(links)[1][:64]).tolist() == [32, 32]


def test_run_and_simulate_agree():
    for seed, content in islice(buildable_clusters(2, 64, "packet"), 5):
        simulated = lightloom.simulate(content)
        assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.05), seed


def test_simulate_can_change_rails_only_in_a_server():
    found = lightloom.simulate("all-to-all", size="1MiB", nodes=32, fabric="rail-only:4")
    assert not any("spine" in name for name in found.network.names)
    # Each GPU's 28 remote shares leave by the four NICs of its server, once each.
    from_gpus = (found.network.src < 32) & np.char.startswith(
        np.array(found.network.names)[found.network.dst], "rail"
    )
    assert found.links.carried_bytes[from_gpus] == pytest.approx(28 * 2**20 / 32)


def test_a_chaos_bench_knows_of_the_second_port():
    bench = cluster_bench(described({"topology": "rail-optimised", "radix": 8, "planes": 2}), hosts=8)
    _, graph = equipped(bench.fabric, bench.roce.nic_ports)
    assert bench.roce.nic_ports == 2 and len(leaves_of(graph, 0)) == len(set(leaves_of(graph, 0))) == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (described({"topology": "clos", "rails": 4}), "needs the topology rail-optimised or rail-only"),
        (described({"topology": "rail-only", "rails": 3}), "do not divide a domain of 8"),
        (
            described({"topology": "rail-only", "radix": 8}, scale_up={"switch": "piezo", "ports": 1}),
            "scale-up ports cannot join the tensor",
        ),
        (described({"planes": 2, "nic_ports": 1}), "cannot be shared by 2 planes"),
        (described({"topology": "rail-only", "radix": 4, "pod": 32, "uplinks": 2}), "cannot serve"),
        (described({}, scale_across=FAR | {"sites": 3}), "cannot be shared equally by 3"),
        (described({}, scale_across=FAR | {"sites": 2, "distance": 1000}), "has no unit"),
        (described({}, scale_across={"sites": 2}), "scale_across"),
        (
            described({}, scale_across=FAR, gpus={"count": 24})
            | {"job": described({})["job"] | {"batch": 6}},
            "Give 3 or",
        ),
    ],
)
def test_refusals(content, words):
    with pytest.raises(lightloom.InputError, match=words):
        lightloom.run(content)
