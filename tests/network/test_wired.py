from itertools import islice

import numpy as np
import pytest

import lightloom
from benchmarks.agreement import buildable_clusters
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Group
from lightloom.network.levels.level import NICS, Level
from lightloom.network.network import Network

JOB = {"model": "llama-3.1-8b", "parallel": {"tensor": 4}, "sequence": 2048, "batch": 8}


def described(**tiers):
    return {"job": JOB, "gpus": {"count": 16, "per_server": 4}, "runs": 2, **tiers}


@pytest.fixture
def listed(tmp_path):
    def save(rows, header="src,dst"):
        (tmp_path / "links.csv").write_text("\n".join([header, *rows]))
        return {"wiring": str(tmp_path / "links.csv")}

    return save


def leaf_spine(gpus=16):
    """What `clos` builds from switches of 8 ports."""
    down = [f"gpu{gpu},leaf{gpu // 4}" for gpu in range(gpus)]
    return down + [f"leaf{leaf},spine{cable // 2}" for leaf in range(4) for cable in range(4)]


def test_a_listed_tree_is_the_built_in_one(listed):
    own, built = (
        lightloom.run(described(scale_out=out)).design
        for out in (listed(leaf_spine()), {"topology": "clos", "radix": 8})
    )
    assert own.iteration_s == pytest.approx(built.iteration_s, rel=1e-4)
    assert own.parts == built.parts
    ours, theirs = (
        {p.name: (p.count, len(p.slowdown), p.servers_lost) for p in f.inventory.parts} for f in (own, built)
    )
    assert ours == theirs


def test_simai_nvswitches_are_left_to_scale_up(tmp_path):
    links = [f"{gpu} {to} 400Gbps 0.001ms 0" for gpu in range(16) for to in (16 + gpu // 4, 20 + gpu % 4)]
    (tmp_path / "topo").write_text("\n".join(["24 4 4 4 32 H100", " ".join(map(str, range(16, 24))), *links]))
    own, built = (
        lightloom.run(described(scale_out=out)).design
        for out in ({"wiring": str(tmp_path / "topo")}, {"topology": "rail-only", "radix": 4})
    )
    assert own.parts == built.parts and own.iteration_s == pytest.approx(built.iteration_s, rel=1e-4)


def test_a_domain_takes_its_size_and_rate_from_the_file(listed):
    up = listed([f"gpu{a},gpu{b},800 Gb/s" for a in range(4) for b in range(a)], "src,dst,bandwidth")
    tier = read_cluster(described(scale_up=up)).scale_up
    assert (tier.size, tier.ports, tier.bytes_per_s) == (4, 3, 1e11)
    simulated = lightloom.simulate(described(scale_up=up))
    assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.02)


def test_a_group_that_ends_early_is_no_faster_than_a_nic(listed):
    rows = [f"gpu{gpu},switch" for gpu in range(16)]
    level = Network.of(read_cluster(described(scale_out=listed(rows)))).level(NICS)
    assert level.path(Group.of("", (2, 12))).bytes_per_s == 50e9


def test_merging_like_nodes_changes_no_rate():
    """Against routing every pair over every cable."""
    for seed, content in islice(buildable_clusters(most_gpus=64, family="uneven"), 8):
        level = Network.of(read_cluster(content)).level(NICS)
        stride = level.server
        if (group := Group.of("", (content["gpus"]["count"] // stride, stride))).size > 1:
            plain = Level.path(level, group)
            assert np.allclose(level.path(group), plain, rtol=1e-9, atol=0), seed


@pytest.mark.parametrize(
    ("rows", "more", "words"),
    [
        (leaf_spine(12), {}, "12 ranks, too few for 16"),
        ([*leaf_spine()[:16], "leaf0,leaf1", "leaf2,leaf3"], {}, "'gpu8' has no path to 'gpu0'"),
        (leaf_spine(), {"pod": 8}, "scale_out.pod: is decided by the wiring file"),
        (leaf_spine(), {"switch": "mems"}, "cannot be built with the optical switch"),
        (leaf_spine(), {"ranks": "h*"}, "Name them with scale_out.ranks"),
    ],
)
def test_refusals(listed, rows, more, words):
    with pytest.raises(lightloom.InputError, match=words):
        lightloom.run(described(scale_out=listed(rows) | more))
