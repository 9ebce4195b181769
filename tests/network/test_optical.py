import json
import math
from collections import Counter

import numpy as np
import pytest

import lightloom
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Group
from lightloom.network.grid import BOTH_WAYS, ONE_WAY, TO_ALL, Buckets, TorusLayout, ring_load
from lightloom.network.network import Network
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.flags import obstacles_to
from lightloom.study.place import place

TORUS = {"topology": "torus", "size": 128, "bandwidth": "50 GB/s"}


def described(gpus=64, scale_up=(), scale_out=(), **parallel):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8} | parallel, "sequence": 2048, "batch": gpus}
    tiers = {"scale_up": dict(scale_up), "scale_out": dict(scale_out)}
    return {"job": job, "gpus": {"count": gpus, "per_server": 4}, "runs": 2, **tiers}


def bill(content, tier):
    return {line.part: line.count for line in Network.of(read_cluster(content)).bill() if line.tier == tier}


def obstacles(content):
    cluster = read_cluster(content)
    return " ".join(obstacles_to(cluster, Network.of(cluster)))


@pytest.mark.parametrize("pattern", [BOTH_WAYS, ONE_WAY, TO_ALL])
@pytest.mark.parametrize("axes", [[(12, 1)], [(3, 1)], [(6, 2)], [(2, 6)], [(2, 1), (3, 4)]])
def test_the_load_on_a_ring_is_that_of_walking_every_route(pattern, axes):
    group, load = Group.of("", *axes), Counter()
    shifts = {BOTH_WAYS: [1, -1], ONE_WAY: [1], TO_ALL: range(1, group.size)}[pattern]
    for members in group.members(12):
        for place_, src in enumerate(members):
            for shift in shifts:
                hops = {way: (members[(place_ + shift) % group.size] - src) * way % 12 for way in (1, -1)}
                ways = [way for way in hops if hops[way] == min(hops.values())]
                for way in ways:
                    load.update({((src + way * n) % 12, way): 1 / len(ways) for n in range(hops[way])})
    assert ring_load(12, group, pattern).busiest == pytest.approx(max(load.values()) / len(shifts))


def test_the_bucket_algorithm_fills_all_six_links_of_a_torus():
    whole = Group.of("", (64, 1))
    gather, exchange = (
        Buckets.of(kind, 6.0, whole, TorusLayout(((4, 4, 4),)), [1.0] * 3)
        for kind in ("all-gather", "all-to-all")
    )
    assert gather.sending_s == pytest.approx(63 / 64) and gather.relayed_bytes == 0
    assert exchange.sending_s == pytest.approx(6 * 3 / 6), (
        "a byte goes 3 hops on average, and there are 6 links"
    )
    assert sum(step.size_bytes.sum() for step in gather.schedule().steps) == pytest.approx(6 * 63)


def test_a_torus_takes_the_shape_that_suits_the_job():
    def timed(**shape):
        _, job = place(read_cluster(described(128, TORUS | shape, tensor=16)))
        return job.time_s(plan_circuits(job).planned), job.network.levels[0].layout_of()

    (free_s, layout), (long_s, _) = timed(), timed(shape="2x2x32")
    assert free_s < long_s and sorted(layout.sides) == [4, 4, 8] and math.prod(layout.boxes[0]) == 16


def test_rings_that_are_filled_unevenly_run_the_bucket_algorithm_in_both_engines():
    content = described(20, {"topology": "ring", "size": 16, "ports": 2, "bandwidth": "1 GB/s"}, tensor=4)
    content["job"] |= {"parallel": {"tensor": 1, "context": 4}, "zero": 3}
    simulated = lightloom.simulate(content)
    assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.05)


def test_switched_cubes_are_the_same_torus_as_cabled_ones():
    switched, cabled = (described(128, TORUS | more) for more in ({"switch": "mems"}, {}))
    faces = {"copper cable ends": 2 * 2 * 144, "pluggable transceivers": 2 * 96}
    assert bill(cabled, "scale-up") == faces
    assert bill(switched, "scale-up") == faces | {"optical switch ports": 2 * 96}
    one, other = (Network.of(read_cluster(content)) for content in (switched, cabled))
    assert Counter(zip(one.graph(0).src, one.graph(0).dst, strict=True)) == Counter(
        zip(other.graph(0).src, other.graph(0).dst, strict=True)
    )
    assert (one.levels[0].lost_together, other.levels[0].lost_together) == (64, 128)


@pytest.mark.parametrize(("bypass", "modules", "copper_ends"), [(2, 16, 16), (3, 24, 8)])
def test_a_server_of_a_bypass_ring_has_the_published_parts(bypass, modules, copper_ends):
    ring = {"topology": "ring", "size": 32, "ports": 8, "bypass": bypass}
    expected = {"pluggable transceivers": 16 * modules, "copper cable ends": 16 * copper_ends}
    assert bill(described(64, ring), "scale-up") == expected


def test_photonic_rails_join_only_like_gpus_and_move_between_phases():
    rails = {"topology": "photonic-rails"}
    content = described(512, {"size": 8}, rails, pipeline=8)
    graph = Network.of(read_cluster(content)).graph(1)
    assert (graph.src % 8 == graph.dst % 8).all() and len(graph.names) == 512
    quick, slow = (
        place(read_cluster(content | {"scale_out": rails | {"relock": relock}}))[1]
        for relock in ("10 s", "11 s")
    )
    costs = plan_circuits(quick).planned
    assert any(span.label == "retuning" for span in quick.timeline(costs))
    extra_s = slow.time_s(plan_circuits(slow).planned) - quick.time_s(costs)
    assert extra_s == pytest.approx(2, rel=0.01), "all the stages move at once, there and back"


def test_a_hybrid_splits_each_servers_nics():
    content = described(128, {"size": 8}, {"topology": "hybrid", "optical_nics": 6})
    assert bill(content, "scale-out") == {
        **{"NICs": 128, "electrical switch ports": 16 * 2, "optical switch ports": 16 * 6},
        "pluggable transceivers": 16 * (6 + 2 * 2),
    }


@pytest.mark.parametrize(
    ("scale_out", "words"),
    [
        ({"switch": "fat-tree", "link": "copper"}, "Copper does not reach"),
        ({"switch": "fat-tree", "link": "active-copper"}, "reaches 7 m"),
        ({"length": "3 km"}, "scale_out.optics: lr8"),
        ({"optics": "dr4", "length": "500 m"}, "3.2 dB of 3 dB"),
        ({"circulators": True, "length": "500 m"}, "4.6 dB of 4 dB"),
        ({"link": "linear"}, "lose too much light"),
        ({"optics": "sr4"}, "Multimode"),
        ({"duplex": False}, "One-way circuits do not come up"),
        ({"uplinks": 1}, "only in pairs"),
        ({"topology": "photonic-rails"}, "512 domains on a 128-port"),
        ({"length": "500 m"}, ""),
        ({"circulators": True, "optics": "lr8"}, ""),
        ({"link": "linear", "loss": "1 dB"}, ""),
    ],
)
def test_what_cannot_be_built_is_said_so(scale_out, words):
    found = obstacles(described(2048, scale_out=scale_out, tensor=4))
    assert words in found if words else not found


def test_copper_across_a_cluster_is_not_buildable(cli, tmp_path):
    content = described(512, scale_out={"switch": "fat-tree", "link": "copper"})
    (tmp_path / "copper.yaml").write_text(json.dumps(content))
    assert cli("run", "copper.yaml", "--json").json["buildable"] is False


def test_fibres_set_the_ports_that_are_billed():
    def ports(**keys):
        return bill(described(512, scale_out=keys), "scale-out")["optical switch ports"]

    assert (ports(), ports(optics="dr4"), ports(circulators=True)) == (256, 1024, 128)


@pytest.mark.parametrize(("switch", "duplex"), [("mems", True), ("silicon-photonic", False)])
def test_circuits_are_two_way_where_the_switch_needs_it(switch, duplex):
    _, job = place(read_cluster(described(128, scale_out={"pod": 16, "uplinks": 3, "switch": switch})))
    plans = [cost.plan for cost in plan_circuits(job).planned.values() if cost.plan]
    assert plans and all(plan.fabric.duplex == duplex for plan in plans)
    for plan in plans if duplex else ():
        links = Counter(pair for row in plan.first_circuits() if row is not None for pair in enumerate(row))
        assert all(links[dst, src] == count for (src, dst), count in links.items() if dst >= 0)


def test_a_link_has_one_relock_time():
    cluster = read_cluster(described(scale_up={"switch": "silicon-photonic", "relock": "2 ms"}))
    assert cluster.faults.lasers.warm_switch_s == cluster.scale_up.switch.relock_s == 2e-3
    pluggables = [described(scale_out={"switch": name, "link": "pluggable"}) for name in ("mems", "plzt")]
    assert [read_cluster(content).scale_out.switch.relock_s for content in pluggables] == [5.67, 5.67]


def test_relaying_through_gpus_takes_time():
    """On a ring of 8, a byte of an all-to-all goes 2 hops on average, and one in 8 stays at home."""

    def exchange_s(**keys):
        ring = {"topology": "ring", "size": 8, "ports": 2, "forward": "0 s"} | keys
        content = described(8, ring, tensor=1, expert=8)
        content["job"] |= {"model": "mixtral-8x7b"}
        _, job = place(read_cluster(content))
        demand = next(d for d in job.graph.counts if d.kind == "all-to-all")._replace(routed=False)
        return job.by_packets(demand).seconds, demand.size_bytes

    (free_s, size_bytes), (paid_s, _) = (exchange_s(forward_bandwidth=rate) for rate in ("off", "100 GB/s"))
    assert paid_s - free_s == pytest.approx(size_bytes * (2 - 7 / 8) / 100e9)


def test_best_static_pays_for_no_optical_switch():
    study = lightloom.run(described(64, {"size": 16, "switch": "silicon-photonic"}, {"pod": 16}))
    static = study.fabrics["best-static"]
    assert (
        not any("optical" in line.part for line in static.parts) and static.cost_usd < study.design.cost_usd
    )
    assert np.isclose(static.iteration_s, study.iteration_s, rtol=0.2)


@pytest.mark.parametrize(
    ("tiers", "words"),
    [
        ({"scale_up": {"size": 4096}}, "only a torus"),
        ({"scale_up": TORUS | {"shape": "4x4x2"}}, "multiply to"),
        ({"scale_up": TORUS | {"shape": "4 by 32"}}, "is not a shape"),
        ({"scale_up": TORUS | {"shape": "4x4x8", "ports": 4}}, "has 3 sides"),
        ({"scale_up": {"bypass": 2}}, "only to the topology ring"),
        ({"scale_out": {"topology": "hybrid", "optical_nics": 4}}, "none for packets"),
        ({"scale_out": {"topology": "photonic-rails", "pod": 32}}, "does not apply"),
        ({"scale_out": {"link": "active-copper"}}, "cannot reach an optical switch"),
    ],
)
def test_keys_that_do_not_fit_are_refused(tiers, words):
    with pytest.raises(lightloom.InputError, match=words):
        Network.of(read_cluster(described(**tiers)))
