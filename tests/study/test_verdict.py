"""A study's failures, recovery and verdict, from the cluster file down."""

import json

import pytest

import lightloom
from lightloom.formats.cluster_file import read_cluster
from lightloom.report.study.verdict import verdict_blocks
from lightloom.study.break_even import break_evens, relock_limits
from lightloom.study.run import study_cluster

LLAMA = {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 8}, "batch": 2048}
BASELINE = {"job": LLAMA, "gpus": {"count": 2048}, "runs": 20}
MIXTRAL = {
    "job": {"model": "mixtral-8x7b", "parallel": {"tensor": 2, "context": 2, "pipeline": 4, "expert": 4}},
    "gpus": {"count": 64, "spare_servers": 8},
    "scale_up": {"size": 16, "ports": 2, "switch": "silicon-photonic"},
    "faults": {"mtbf": {}},
    "runs": 2,
}


def changed(file, **sections):
    return file | {name: file.get(name, {}) | keys for name, keys in sections.items()}


def design(file):
    return study_cluster(read_cluster(file), baselines=False).design


def reactive(file):
    return design(file).campaign.policies["reactive"]


def words(study):
    return "\n".join(block for block in verdict_blocks(study, brief=True) if isinstance(block, str))


@pytest.fixture(scope="module")
def mixtral():
    return lightloom.run(MIXTRAL)


def test_half_a_server_fails_half_as_often():
    electrical = changed(BASELINE, scale_out={"topology": "clos"})
    whole, halves = (reactive(changed(electrical, gpus={"per_server": n})).interruptions for n in (8, 4))
    assert halves == pytest.approx(whole, rel=0.1)
    stated = changed(electrical, faults={"mtbf": {"server": "288 days"}}, gpus={"per_server": 4})
    assert reactive(stated).interruptions == pytest.approx(512 * 30 / 288, rel=0.1)


def test_spares_are_shown_and_are_no_longer_bought_by_the_pod_for_free():
    job = {
        "model": "deepseek-v3",
        "parallel": {"pipeline": 16, "expert": 64},
        "sequence": 4096,
        "batch": 15360,
    }
    file = {"job": job | {"precision": "fp8"}, "gpus": {"count": 2048, "kind": "h200"}, "runs": 2}
    file["scale_out"] = {"pod": 8, "switch": "robotic", "oversubscription": 1}
    study = study_cluster(read_cluster(file), baselines=False)
    spares, table = study.design.campaign.spare_servers, next(verdict_blocks(study, brief=True))
    assert 0 < spares < 64 and table.rows[0][table.header.index("Spare GPUs")] == str(8 * spares)
    assert study.design.capital_usd["spares"] > 8 * spares * study.cluster.gpus.price_usd


def test_a_second_plane_rides_through_a_lost_link():
    links = {"mtbf": {"link": "10 years"}, "remedy": "reroute"}
    one, two = (
        reactive(changed(BASELINE, scale_out={"topology": "clos", "planes": n}, faults=links)) for n in (1, 2)
    )
    assert one.interruptions > 10 and two.interruptions < 0.05 * one.interruptions


def test_flaps_have_a_rate_that_is_stated_and_can_be_turned_off():
    usual, off = (design(changed(BASELINE, faults=faults)).campaign for faults in ({}, {"flaps": False}))
    assert usual.policies["reactive"].lost["stalls"] > 0 == off.policies["reactive"].lost["stalls"]
    assert any("between flaps" in each.name and "assumption" in each.source for each in usual.assumptions)


def test_checkpoints_follow_the_models_size_and_stated_times_win():
    def times(model, **keys):
        job = {"model": model, "parallel": {"tensor": 8}, "checkpoint": keys}
        found = read_cluster({"job": job, "gpus": {"count": 8960}}).checkpoint
        return found.write_s, found.background_s, found.restart_s

    assert times("llama-3.1-405b", mode="async") == pytest.approx((0.59, 51, 480 + 129), rel=0.05)
    assert times("llama-3.1-70b", mode="async")[1] == pytest.approx(51 * 70.6 / 405.9, rel=0.02)
    assert times("llama-3.1-70b", mode="in-memory", write="2 s")[0] == 2
    assert times("llama-3.1-405b") == (30, 0, 600)


def test_each_newer_way_to_recover_keeps_more():
    racks = changed(BASELINE, job={"parallel": {"tensor": 32, "pipeline": 2}}, scale_up={"size": 32})
    racks = changed(racks, gpus={"spare_servers": 8}, faults={"scale": {"link": 0, "switch": 0}})
    goodputs = [
        reactive(changed(racks, job={"recovery": method, "checkpoint": {"mode": mode}})).goodput
        for method, mode in (("restart", "async"), ("drop-replica", "async"), ("shrink-group", "in-memory"))
    ]
    assert goodputs[0] < 0.5 and 0.85 < goodputs[1] < 0.95 < goodputs[2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"recovery": "shrink-group"}, "cannot shrink"),
        ({"recovery": "drop-replica", "parallel": {"tensor": 64, "pipeline": 32}}, "second replica"),
        ({"recovery": {"method": "drop-replica", "replicas": 5}}, "divisor of 32"),
        ({"recovery": {"stall": "1 min"}}, "no effect"),
        ({"checkpoint": {"mode": "async", "interval": "2 s"}}, "background"),
        ({"checkpoint": {"storage": "10 GB/s"}}, "mode"),
    ],
)
def test_a_recovery_that_cannot_work_is_refused(keys, message):
    with pytest.raises(lightloom.InputError, match=message):
        read_cluster(changed(BASELINE, job=keys))


def test_at_a_break_even_price_the_tokens_cost_the_same(mixtral):
    found = {each.name: each.value for each in break_evens(mixtral, mixtral.fabrics["fat-tree"])}
    prices = {"prices": {"electrical_port": found["scale-up electrical switch ports"]}}
    ours, _, theirs = (
        f.usd_per_iteration() for f in lightloom.run(changed(MIXTRAL, scale_up=prices)).fabrics.values()
    )
    assert ours == pytest.approx(theirs, rel=2e-3)


def test_at_the_limit_of_re_lock_half_the_gain_is_left(mixtral):
    def gain(study):
        return study.design.job.time_s(study.circuitry.static) / study.iteration_s - 1

    (limits,) = relock_limits(mixtral)
    slower = study_cluster(
        read_cluster(changed(MIXTRAL, scale_up={"relock": f"{limits.half_s} s"})), baselines=False
    )
    assert 0.49 < gain(slower) / gain(mixtral) < 0.6  # Planning afresh can only gain a little more.


def test_the_verdict_is_in_plain_words_and_names_what_turns_it(mixtral):
    ours, tree = mixtral.design, mixtral.fabrics["fat-tree"]
    slower, dearer = (
        1 - tree.iteration_s / ours.iteration_s,
        ours.usd_per_iteration() / tree.usd_per_iteration() - 1,
    )
    said = words(mixtral)
    assert f"{slower:.1%} slower, {dearer:.1%} dearer a token" in said
    assert "would be cheaper if" in said and "half is left at" in said
    assert json.loads(json.dumps(mixtral.to_dict(), allow_nan=False))["fabrics"]["fat-tree"]["break_even"]


def test_the_same_cubes_keep_more_with_an_optical_switch_than_wired_statically():
    file = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 4}}, "runs": 30}
    file["gpus"] = {"count": 1024, "per_server": 4, "spare_servers": 64}
    file["faults"] = {"mtbf": {"server": "200 days"}, "repair": {"server": "1 day"}}
    switched, static = (
        reactive(file | {"scale_up": {"topology": "torus", "size": 256, "ports": 6} | keys})
        for keys in ({"switch": "mems"}, {})
    )
    # With hosts 99.5% up, 4 of 5 slices are whole 58% of the time, and 16 of 20 cubes 98%.
    assert 1 - static.lost["no_spare_server"] == pytest.approx(0.58, abs=0.05)
    assert 1 - switched.lost["no_spare_server"] == pytest.approx(0.98, abs=0.015)
    assert switched.goodput > 1.5 * static.goodput


@pytest.mark.parametrize(("ports", "forced"), [(2, True), (4, False)])
def test_rails_that_cannot_hold_every_group_are_not_told_to_stand_still(ports, forced):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8, "pipeline": 4, "data": 16}}
    rails = {"topology": "photonic-rails", "switch": "piezo", "relock": "0 s", "nic_ports": ports}
    said = words(lightloom.run({"job": job, "gpus": {"count": 512}, "scale_out": rails, "runs": 2}))
    assert ("have to change" in said) == forced
    assert not (forced and "set the circuits once" in said)
