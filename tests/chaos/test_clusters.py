"""Experiments on the network that a cluster file describes."""

from collections import Counter

import numpy as np
import pytest
import yaml

import lightloom
from lightloom.chaos.clusters import cluster_bench, tier_graph
from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.fabrics import equipped, hops_from, part_of
from lightloom.chaos.selectors import select_cables
from lightloom.formats.cluster_file import read_cluster

PODS = {"pod": 64, "uplinks": 16, "switch": "mems"}
RING = {"topology": "ring", "switch": "electrical", "size": 8, "ports": 2}


def cluster(gpus, **sections):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}}
    return {"job": job, "gpus": {"count": gpus}, "roce": {"profile": "tuned"}, **sections}


@pytest.fixture
def experiment(tmp_path):
    def described(cluster, fault, **more):
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(cluster))
        workload = {"size": "1 GiB", "compute": "0 s"}
        return {"cluster": str(tmp_path / "cluster.yaml"), "workload": workload, "faults": [fault], **more}

    return described


def cables(graph):
    return Counter((graph.names[a], graph.names[b]) for a, b in zip(graph.src, graph.dst, strict=True))


def measured(experiment, probe):
    return next(c.measured for c in lightloom.run_experiment(experiment).checks if c.probe == probe)


def test_a_small_cluster_is_taken_whole():
    described = cluster(128, scale_out=PODS)
    whole = tier_graph(read_cluster(described), "scale_out")
    assert cables(cluster_bench(described, 128).fabric) == cables(whole)


@pytest.mark.parametrize("switch", ["mems", "electrical"])
def test_a_part_keeps_its_leaves_uplinks_and_the_distances_of_its_job(switch):
    described = cluster(4096, scale_out={"pod": 256, "uplinks": 128, "switch": switch})
    whole = tier_graph(read_cluster(described), "scale_out")
    part = part_of(whole, 32)
    own, every, nodes = cables(part), cables(whole), [whole.names.index(name) for name in part.names]
    assert part.ranks == 32 and len(own) < len(every) / 2
    assert all(every[ends] == count for ends, count in own.items())
    leaves = {upper for lower, upper in own if lower.startswith("gpu")}
    assert len({leaf.split(".")[0] for leaf in leaves}) == 2
    assert all(ends in own for ends in every if ends[0] in leaves and not ends[1].startswith("gpu"))
    for host in range(32):
        for peer in (0, (host + 1) % 32):
            assert hops_from(part, host)[peer] == hops_from(whole, nodes[host])[nodes[peer]]


def test_losing_an_uplink_costs_what_the_files_uplinks_say(experiment):
    """Two pods, with all traffic between them on the uplinks."""

    def throughput(uplinks):
        fault = {"kind": "pulled-port", "select": "uplinks 0", "for": "10 min"}
        described = cluster(32, scale_out={"pod": 16, "uplinks": uplinks, "switch": "mems"})
        return measured(experiment(described, fault, probes=["throughput"]), "throughput")

    assert [throughput(2), throughput(4)] == pytest.approx([1 / 2, 3 / 4], abs=0.02)


def test_an_optical_switch_takes_the_circuits_that_the_network_gives_it(experiment):
    described = cluster(128, scale_out=PODS)
    fault = {"kind": "spine-power-cycle", "select": "core switches 1"}
    read = read_experiment(experiment(described, fault, fabric={"hosts": 128}))
    cabling, whole = equipped(read.fabric, 2)[0], tier_graph(read_cluster(described), "scale_out")
    hit = [cabling.cables[cable] for cable in select_cables(cabling, read.faults[0], 0)]
    units, links = whole.parts["core switches"]
    up = np.unique(links[units == 1] // 2) * 2
    expected = [{whole.names[whole.src[link]], whole.names[whole.dst[link]]} for link in up]
    assert len(hit) == 4 and all({cable.lower, cable.upper} in expected for cable in hit)


@pytest.mark.parametrize("select", ["uplink", ["leaf0", "spine*"], ["pod0.leaf0", "pod0.spine*"]])
def test_a_fault_falls_on_a_cable_that_the_job_uses(experiment, select):
    roce = {"routing.mode": "ecmp", "nic.connections": 1}
    fault = {"kind": "pulled-port", "select": select}
    file = experiment(
        cluster(256, scale_out=PODS | {"pod": 128}), fault, roce=roce, fabric={"hosts": 4}, probes=["stall"]
    )
    assert measured(file, "stall") > 1


def test_a_ring_of_gpus_survives_one_cut_but_not_two(experiment):
    def failures(count):
        fault = {"kind": "pulled-port", "select": {"role": "host-port", "count": count}}
        file = experiment(cluster(16, scale_up=RING), fault, fabric={"tier": "scale_up"})
        return measured(file, "job_failures")

    assert (failures(1), failures(2)) == (0, 1)
    with pytest.raises(lightloom.InputError, match="pause-storm needs leaf switches"):
        measured(
            experiment(cluster(16, scale_up=RING), {"kind": "pause-storm"}, fabric={"tier": "scale_up"}), ""
        )


def test_cycles_are_those_of_the_files_network(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(cluster(16, scale_up=RING)))
    assert cli("chaos", "cycles", "c.yaml", "--json").json["cycles"] == []
    (found,) = cli("chaos", "cycles", "c.yaml", "--tier", "scale_up", "--json").failure["cycles"]
    assert (found["failed"], len(found["cycle"])) == ([], 8)


def test_the_checklist_says_what_a_single_switch_lacks():
    found = lightloom.checklist(cluster(16)).to_dict()
    assert found["not_applicable"] == ["uplink pulled", "spine power-cycle"]
    assert (found["status"], found["hosts"]) == ("passed", 16)
    assert found["fabric"].startswith("16 of 16 GPUs, 1 of 1 packet switches")


def test_thin_uplinks_are_not_blamed_on_bursts(experiment):
    described = cluster(64, scale_out={"pod": 8, "uplinks": 2, "switch": "mems"})
    assert measured(experiment(described, {"kind": "buffer-exhaustion"}), "queueing") < 1e-6
