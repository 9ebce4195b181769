from contextlib import suppress

import pytest

import lightloom
from benchmarks.agreement import buildable_clusters
from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import Network
from lightloom.study.baseline import TREES, Search, best_packet_fabric
from lightloom.study.place import place

# At these prices a scale-up port costs what an Ethernet one does, as the figures below assume.
LLAMA = {
    "job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 8}, "batch": 2048},
    "gpus": {"count": 2048},
    "scale_up": {"prices": {"electrical_port": 1575, "copper": 84.375}},
    "runs": 2,
}


def price_musd(**scale_out):
    bill = Network.of(read_cluster(LLAMA | {"scale_out": scale_out})).bill()
    return sum(line.price_usd for line in bill) / 1e6


def test_the_fat_tree_has_no_needless_tier():
    assert price_musd(topology="clos") == pytest.approx(29.45, abs=0.005)
    assert price_musd() / price_musd(topology="clos") == pytest.approx(1.079, abs=0.0005)
    assert price_musd(pod=64, oversubscription=1) == pytest.approx(26.93, abs=0.005)
    design, _, tree = lightloom.run(LLAMA).to_dict()["fabrics"].values()
    assert tree["network_cost_usd"] <= 29.455e6 < design["network_cost_usd"]
    assert tree["usd_per_million_tokens"] < design["usd_per_million_tokens"]
    counts = ("packet_switches", "optical_switches", "cables")
    # Each of 8 pods has 4 leaves and 3 spines, 256 cables at each tier, and 128 uplinks.
    assert [design["scale_out"][name] for name in counts] == [56, 8, 8 * (256 + 256 + 128)]
    assert tree["scale_out"]["optical_switches"] == 0


def test_the_baseline_does_not_depend_on_the_designs_pods():
    found = set()
    for out in ({}, {"pod": 64}, {"switch": "fat-tree", "pod": 512, "uplinks": 8}, {"topology": "rail-only"}):
        cluster, job = place(read_cluster(LLAMA | {"scale_out": out}))
        found.add(best_packet_fabric(cluster, job.iteration).estimate.usd_per_iteration)
    assert len(found) == 1


def test_the_search_is_as_good_as_trying_every_candidate():
    clusters = (each for _, each in buildable_clusters() if each["scale_up"]["switch"] == "electrical")
    for described in (next(clusters), next(clusters)):
        cluster, job = place(read_cluster(described))
        search, weighed = Search(cluster, job.iteration), []
        sizes = [(pod, uplinks) for pod, choices in search.pods().items() for uplinks in choices]
        for candidate in search.non_blocking + [search.candidate(t, *size) for t in TREES for size in sizes]:
            with suppress(lightloom.InputError):
                weighed.append(search.weighed(candidate).estimate.usd_per_iteration)
        assert search.best().estimate.usd_per_iteration == pytest.approx(min(weighed), rel=0.002)


def test_a_packet_design_is_its_own_baseline_if_none_is_better():
    out = {"topology": "clos", "pod": 64, "uplinks": 7}
    design, tree = lightloom.run(LLAMA | {"scale_out": out}).fabrics.values()
    assert tree.usd_per_iteration() <= design.usd_per_iteration()


def test_an_optical_domain_does_not_set_the_size_of_the_baselines():
    """Its groups fill domains of 32, where each spare has to be a whole domain."""
    job = {"model": "mixtral-8x7b", "parallel": {"tensor": 2, "context": 2, "pipeline": 4, "expert": 8}}

    def baseline_usd(**scale_up):
        scale_up |= {"ports": 4, "bandwidth": "800 Gb/s"}
        cluster, placed = place(read_cluster({"job": job, "gpus": {"count": 512}, "scale_up": scale_up}))
        return best_packet_fabric(cluster, placed.iteration).estimate.usd_per_iteration

    by_size = [baseline_usd(size=size) for size in (8, 16, 32)]
    assert baseline_usd(size=32, switch="silicon-photonic") == pytest.approx(min(by_size))
    assert min(by_size) < 0.95 * by_size[-1]


def test_a_ring_meets_a_rack_that_holds_its_own_spares():
    job = {"model": "llama-3.1-70b", "parallel": {"tensor": 32}}
    ring = {
        "job": job,
        "gpus": {"count": 1024, "per_server": 4},
        "scale_up": {"topology": "ring", "size": 32},
    }
    cluster, placed = place(read_cluster(ring))
    assert best_packet_fabric(cluster, placed.iteration).cluster.scale_up.size == 72
