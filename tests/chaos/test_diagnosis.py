from itertools import pairwise, permutations

import numpy as np
import pytest

from benchmarks.chaos import drawn_trial, traffic
from lightloom.chaos.api import load_bench
from lightloom.chaos.cycles import find_cycles
from lightloom.chaos.search import search
from lightloom.health.blame import suspects
from lightloom.network.shapes import fat_tree, torus
from lightloom.network.wiring import Wiring
from lightloom.options.chaos import BenchOptions
from lightloom.sim.timers.transport import outage_limit_s
from lightloom.spec.roce import Roce


def has_cycle_by_listing_paths(edges, leaves):
    """Every shortest path between leaves, then peel off the links that wait for nothing."""
    waits = set()
    for source, target in permutations(leaves, 2):
        paths = [(source,)]
        while paths and all(path[-1] != target for path in paths):
            paths = [(*path, b) for path in paths for a, b in edges if a == path[-1] and b not in path]
        waits |= {pair for path in paths if path[-1] == target for pair in pairwise(pairwise(path))}
    while (kept := {(a, b) for a, b in waits if any(b == c for c, _ in waits)}) != waits:
        waits = kept
    return bool(waits)


@pytest.mark.parametrize("seed", range(60))
def test_cycles_match_a_listing_of_all_paths(seed):
    rng, wiring = np.random.default_rng(seed), Wiring.of_ranks(6, "host")
    switches = wiring.add_switches("switch", 8)
    pairs = [(a, b) for a in switches for b in switches if a < b and rng.random() < 0.35]
    wiring.cable(np.arange(6), switches[:6], 1, 1)
    wiring.cable(*np.array(pairs).T, 1, 1)
    expected = has_cycle_by_listing_paths([*pairs, *(pair[::-1] for pair in pairs)], switches[:6])
    found = find_cycles(wiring.graph("random", ranks_forward=False), 1).found
    assert (bool(found) and not found[0].failed) == expected
    for a, b in () if expected else pairs:
        left = [pair for pair in pairs if pair != (a, b)]
        listed = any(set(cycle.failed[0].split("-")) == {wiring.names[a], wiring.names[b]} for cycle in found)
        assert listed == has_cycle_by_listing_paths([*left, *(pair[::-1] for pair in left)], switches[:6])


def test_a_leaf_spine_has_a_cycle_only_after_two_crossed_failures():
    network = fat_tree(8, (2, 4), 1, 1)
    assert not find_cycles(network, 1).found
    found = find_cycles(network, 2).found
    assert len(found) == 4 * 3
    assert all(len({end for cable in cycle.failed for end in cable.split("-")}) == 4 for cycle in found)
    hops = [link.split(">") for link in found[0].cycle]
    assert [a for a, _ in hops[1:] + hops[:1]] == [b for _, b in hops]


def test_a_ring_has_a_cycle_when_healthy():
    assert [cycle.failed for cycle in find_cycles(torus((6,), 1, 1), 1).found] == [()]


def test_the_silent_link_is_ranked_first_among_1024_hosts():
    losses = 10 ** np.random.default_rng(0).uniform(-4, -2, 100)
    assert np.mean([drawn_trial(seed, loss) for seed, loss in enumerate(losses)]) >= 0.95


def test_noise_alone_convicts_no_link():
    network, src, _, _, flow, link = traffic(0, 32)
    for seed in range(20):
        suffered = np.random.default_rng(seed).random(len(src)) < 0.05
        assert not suspects(flow, link, suffered, len(network.src)).convincing().any()


def test_locate_reads_a_table_of_flows(cli, tmp_path):
    routes = [
        (f"host{a}", f"leaf{a % 4}", f"spine{s}", f"leaf{b % 4}", f"host{b}")
        for a, b in permutations(range(8), 2)
        for s in "01"
    ]
    rows = [f"{' -> '.join(route)};{3 * (route[1:3] == ('leaf2', 'spine1'))}" for route in routes]
    (tmp_path / "flows.csv").write_text("\n".join(["Path;Lost", *rows]))
    first = cli("chaos", "locate", "flows.csv", "--json").json["links"][0]
    assert (first["link"], first["flows"], first["suffering"], first["convincing"]) == (
        "leaf2>spine1",
        14,
        14,
        True,
    )
    assert "likeliest: leaf2>spine1" in cli("chaos", "locate", "flows.csv").out
    (tmp_path / "flows.csv").write_text("path,lost\nhost0,1\n")
    assert "line 2" in cli("chaos", "locate", "flows.csv").refusal


def test_search_finds_the_fec_cliff():
    bench, _ = load_bench(BenchOptions(hosts=16, profile="commodity", settings={"link.margin": 5}))
    attenuation, ber, flaps = search(bench, "uplink", 0.8, 0)
    assert 5 < attenuation.survives < attenuation.breaks < 6
    assert 4e-4 < ber.survives < ber.breaks < 1.5e-3
    assert flaps.breaks < 1.01 * flaps.survives


def test_search_finds_the_flap_that_outlasts_nccl():
    """A flap is down for half its period, so the slowest tried lasts 30 s."""
    assert outage_limit_s(Roce(ack_exponent=18)) < 30 < outage_limit_s(Roce(ack_exponent=22))
    for exponent, slowest_breaks in ((18, True), (22, False)):
        bench, _ = load_bench(
            BenchOptions(hosts=16, profile="commodity", settings={"nccl.timeout": exponent})
        )
        assert (list(search(bench, "host-port", 0, 0))[2].survives is None) == slowest_breaks


def test_the_search_command(cli):
    found = cli("chaos", "search", "--hosts", 8, "--profile", "cloud", "--json").json["thresholds"]
    assert [row["name"] for row in found] == ["attenuation_db", "ber", "flaps_per_s"]
    assert " dB" in cli("chaos", "search", "--hosts", 8).out


def test_the_cycles_command(cli, tmp_path):
    assert cli("chaos", "cycles", "fat-tree:2x4", "--json").json == {
        "fabric": "a fat tree of 2x4",
        "cases": 9,
        "cycles": [],
    }
    assert cli("chaos", "cycles", "fat-tree:8").out.startswith("No cycle")
    (tmp_path / "ring.csv").write_text(
        "src,dst\n" + "".join(f"gpu{i},s{i}\ns{i},s{(i + 1) % 5}\n" for i in range(5))
    )
    outcome = cli("chaos", "cycles", "ring.csv")
    assert outcome.status == 1 and "none" in outcome.out
    assert "no size" in cli("chaos", "cycles", "rail").refusal
    assert "too many" in cli("chaos", "cycles", "fat-tree:16x16", "--failures", 4).refusal
