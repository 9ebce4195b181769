import copy
import csv
import itertools
import json
import math
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest

import lightloom
from lightloom import CheckError
from lightloom.model.schedule import COLLECTIVES
from lightloom.planning import store
from lightloom.planning.synthesis.cuts import cut_bound_s
from lightloom.planning.synthesis.links import Links


def proved(collective, **options):
    """A plan that passes the checker and the replay, and takes as long in the simulator."""
    plan = lightloom.plan(collective, cache=False, **options)
    stored = json.loads(json.dumps(plan.to_dict()))
    assert lightloom.check(stored).chunks_replayed
    played = lightloom.simulate(stored, sync="barrier", sharing="bytes")
    assert played.time_s == pytest.approx(plan.time_s, rel=0.01, abs=len(plan.phases) * 2e-6)
    return plan


def random_cables(path, seed):
    """Six to nine GPUs and up to two switches, on a ring with chords, at three rates."""
    rng = np.random.default_rng(seed)
    names = [f"gpu{i}" for i in range(rng.integers(6, 10))] + [f"sw{i}" for i in range(seed % 3)]
    ring = rng.permutation(names).tolist()
    pairs = [*itertools.pairwise([*ring, ring[0]]), *(rng.choice(names, 2, replace=False) for _ in range(5))]
    rows = [
        f"{u},{v},{rng.choice([100, 400, 800])} Gb/s,{rng.choice([300, 900])} ns"
        for u, v in map(sorted, pairs)
    ]
    path.write_text("\n".join(["from,to,bandwidth,latency", *rows]))
    return path


def test_no_slower_than_tacos(reference):
    rows = list(csv.DictReader((reference / "tacos.csv").read_text().splitlines()))
    ratios = []
    for row in [*rows[:2], *rows[4:8]]:  # the benchmark plans the 8x8 rows too
        options = {
            "fabric": row["fabric"],
            "size": row["size_bytes"],
            "bandwidth": "50GiB/s",
            "startup": "0s",
        }
        plan = lightloom.plan("all-gather", cache=False, **options)
        ratios.append(lightloom.check(plan).time_s * 1e6 / float(row["tacos_us"]))
    assert max(ratios) <= 1.02
    assert geometric_mean(ratios) < 1


@pytest.mark.parametrize(
    ("options", "cut_s"),
    [
        ({"fabric": "mesh:3x7"}, 20 / 21 / 2e11),  # into a corner
        ({"fabric": "torus:3x3x2"}, 17 / 18 / 6e11),
        ({"fabric": "fat-tree:4x4", "oversubscription": 8}, 3 / 4 / 0.5e11),  # into a leaf
        ({"fabric": "rail:4", "nodes": 12, "bandwidth": "400Gb/s"}, 2 / 3 / 2e11),  # into a server
    ],
)
def test_a_large_all_gather_is_near_the_cut_bound(options, cut_s):
    plan = proved("all-gather", size=1e9, **options)
    assert 1e9 * cut_s < plan.lower_bound_s < 1.01e9 * cut_s
    assert plan.time_s < 1.15e9 * cut_s


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_bound_is_that_of_the_worst_subset(seed):
    rng = np.random.default_rng(seed)
    src, dst = np.hstack([[np.arange(8), np.roll(np.arange(8), 1)], rng.integers(8, size=(2, 20))])
    rates = rng.choice([1.0, 3.0, 20.0], len(src))
    worst_s = max(
        sum(inside[:6]) / 6 / rates[np.array(inside)[src] > np.array(inside)[dst]].sum()
        for inside in itertools.product((0, 1), repeat=8)
        if 0 < sum(inside[:6]) < 6
    )
    assert cut_bound_s("all-gather", 1.0, Links.merged(6, 8, src, dst, rates, 0 * rates)) == pytest.approx(
        worst_s
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_collective_on_mixed_links(tmp_path, seed):
    collective, size = COLLECTIVES[seed % 6], ["1GB", "20kB"][seed // 6]
    plan = proved(
        collective, size=size, fabric=random_cables(tmp_path / "cables.csv", seed), call="2us", message="1us"
    )
    assert plan.lower_bound_s <= plan.time_s <= min(plan.baselines.values()) * (1 + 1e-6)
    if size == "1GB" and collective != "all-reduce":
        assert plan.time_s < 1.15 * plan.lower_bound_s


def test_failed_ranks_and_cables_are_left_out(cli):
    options = ("--size", "8MiB", "--fabric", "torus:3x4", "--failed-nodes", 6, "--failed-ports", "0:0")
    assert (
        "38 one-way links" in cli("plan", "all-reduce", *options, "--out", "p.json", "--report", "p.html").out
    )
    assert len(json.loads(Path("p.json").read_text())["network"]["links"]) == 48 - 8 - 2
    assert cli("check", "p.json", "--json").json["chunks_replayed"]
    assert cli("simulate", "p.json", "--json").json["time_s"] > 0


def test_a_named_algorithm_is_only_routed():
    plan = proved("all-gather", size=8e6, fabric="switch", nodes=8, algorithm="ring", call="3us")
    assert plan.time_s == pytest.approx(3e-6 + 7 * (1.5e-6 + 1e6 / 1e11))


def test_a_synthesised_program_survives_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SLOW_S", 0)
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path)
    first, again, other = (
        lightloom.plan("all-gather", size="8MiB", fabric=f"mesh:{x}") for x in ("3x3", "3x3", "1x9")
    )
    assert again.to_dict() == first.to_dict()
    assert other.time_s > first.time_s
    lightloom.replay(again.schedule)


FAULTS = {
    "no link joins": lambda p: p["network"]["links"].pop(0),
    "ends at": lambda p: p["network"]["links"][0].__setitem__(3, 1e9),
    "out of range": lambda p: p["network"]["links"][0].__setitem__(4, math.nan),
    "does not hold yet": lambda p: p["program"]["rounds"].reverse(),
    "has a failed node": lambda p: p["failed_nodes"].append(2),
    "starts at": lambda p: p.update(call_s=1e-6),
}


def test_the_checker_names_each_fault():
    good = lightloom.plan("all-gather", size="8MiB", fabric="mesh:3x3", cache=False).to_dict()
    for message, damage in FAULTS.items():
        damage(plan := copy.deepcopy(good))
        with pytest.raises(CheckError, match=message):
            lightloom.check(plan)
    relayed = lightloom.plan("all-to-all", size="8MiB", fabric="mesh:3x3", cache=False).to_dict()
    relayed["network"]["ranks_forward"] = False
    with pytest.raises(CheckError, match="does not forward"):
        lightloom.check(relayed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--fabric", "mesh:3x3", "--ports", 4), "ports: does not apply"),
        (("--nodes", 8, "--radix", 8), "radix: does not apply"),
        (("--fabric", "mesh:3x3", "--nodes", 10), "too few for 10"),
        (("--fabric", "mesh:1x5", "--failed-nodes", 2), "no path from 0 to 3"),
        (("--fabric", "torus:64x64"), "limit of 1,024 ranks"),
    ],
)
def test_refusals(cli, options, message):
    assert message in cli("plan", "all-gather", "--size", "1MiB", *options).refusal
