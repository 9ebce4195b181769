import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from benchmarks import simulator
from lightloom import InputError, plan
from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.twin.run import run_on_twin
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.planning.plan_file import plan_from_dict
from lightloom.study.simulate.api import simulate

AS_PLANNED = {"sync": "barrier", "sharing": "bytes"}
BARE = {"bandwidth": "1 GB/s", "startup": "0 s", "hop": "0 s"}


def send(nodes, *transfers):
    return Schedule.from_steps("test", nodes, [Step.from_transfers(nodes, *zip(*transfers, strict=True))])


def test_it_agrees_with_the_planner_on_a_sample_of_the_grid(reference):
    for row in simulator.rows("harvest_grid.csv", reference)[::101]:
        found = simulate(simulator.grid_plan(row, "harvest"), **AS_PLANNED)
        assert found.time_s == approx(found.planned_s, rel=1e-3), row


def test_a_plan_is_timed_from_its_circuits_and_not_from_its_claims():
    """Three shifts of 4 MB at 1 GB/s, each with 1 ms of startup and a hop of 2 ms, and two retunes."""
    fabric = {
        "nodes": 4,
        "ports": 1,
        "bandwidth": "1 GB/s",
        "startup": "1 ms",
        "hop": "2 ms",
        "reconfig": "5 ms",
    }
    honest = plan("all-to-all", size="16 MB", algorithm="pairwise", method="every-step", **fabric)
    erased = {"start_s": 0.0, "end_s": 0.0, "hops": 0, "busiest_bytes": 0.0}
    phases = tuple(tuple(replace(phase, **erased) for phase in step) for step in honest.phases)
    found = simulate(replace(honest, phases=phases, retunes=()))
    assert found.critical_s() == approx(
        {"transfer": 0.012, "retune": 0.010, "latency": 0.006, "startup": 0.003}
    )
    assert found.time_s == approx(0.031)


def test_a_long_route_that_avoids_the_busiest_link_ends_before_the_cost_model_says():
    fabric = BARE | {"ports": 1, "hop": "1 ms"}
    found = simulate(plan(send(8, (0, 1, 4e6), (2, 5, 1e6)), method="static", **fabric), **AS_PLANNED)
    assert (found.time_s, found.planned_s) == approx((0.004 + 0.001, 0.004 + 0.003))


def test_retuning_hides_behind_other_ports_and_a_plan_file_runs_the_same(tmp_path):
    fabric = {"nodes": 16, "ports": 4, "reconfig": "20 us", "holding": [np.roll(np.arange(16), 5)] * 4}
    made = plan("all-reduce", size="32 MiB", algorithm="recursive-doubling", **fabric)
    (tmp_path / "plan.json").write_text(json.dumps(made.to_dict()))
    found = simulate(tmp_path / "plan.json", **AS_PLANNED)
    assert found.time_s == approx(made.time_s, rel=1e-3)
    assert 0 < found.critical_s()["retune"] < 20e-6 * made.reconfigurations
    assert plan_from_dict(made.to_dict(), "").to_dict() == made.to_dict() | {"baselines": {}}


def test_it_agrees_with_real_hardware_from_128_mib(reference):
    large = [row for row in simulator.rows("ring_hardware.csv", reference) if int(row["bytes"]) >= 2**27]
    assert len(large) == 6
    for row in large:
        assert simulator.hardware_s(row) == approx(float(row["milliseconds"]) / 1e3, rel=0.15)


def test_it_agrees_with_astra_sim(reference):
    rows = [r for r in simulator.rows("astra_sim.csv", reference) if simulator.is_comparable(r)]
    assert len(rows) == 22
    for row in (row for row in rows if int(row["npus"]) <= 256):
        assert simulator.astra_s(row) == approx(float(row["sim_ns"]) / 1e9, rel=0.02)


def test_sharing_and_dependencies_by_hand():
    incast = send(3, (0, 2, 1e6), (1, 2, 3e6))
    assert simulate(incast, fabric="switch", **BARE).arrival_s == approx([0.002, 0.004])
    assert simulate(incast, fabric="switch", sharing="bytes", **BARE).arrival_s == approx([0.004, 0.004])
    steps = send(4, (0, 1, 1e6), (2, 3, 3e6)).steps + send(4, (1, 0, 3e6), (3, 2, 1e6)).steps
    staggered = Schedule.from_steps("test", 4, steps)
    assert simulate(staggered, fabric="switch", **BARE).time_s == approx(0.004)
    assert simulate(staggered, fabric="switch", sync="barrier", **BARE).time_s == approx(0.006)


def test_when_each_rank_opened_each_step():
    steps = send(4, (0, 1, 1e6), (2, 3, 3e6)).steps + 2 * send(4, (1, 0, 3e6), (3, 2, 1e6)).steps
    work, options = Schedule.from_steps("test", 4, steps), BARE | {"fabric": "switch", "startup": "1 ms"}
    assert 1e3 * simulate(work, **options).open_s[:, ::2] == approx(np.array([[1, 1], [3, 5], [7, 7]]))
    cut = simulate(work, events="4ms down host0", **options)
    assert 1e3 * cut.open_s[:, ::2] == approx(np.array([[1, 1], [3, 5], [np.nan, 7]]), nan_ok=True)


def test_ecmp_collides_where_spraying_and_more_connections_do_not():
    shift = Schedule.from_steps("shift", 64, [Step.shifts(64, 8, 1e6)])
    hashed, many, sprayed, thin = (
        simulate(shift, fabric="fat-tree:8x8", **BARE, **options).time_s
        for options in (
            {},
            {"connections": 64},
            {"routing": "spray"},
            {"routing": "spray", "oversubscription": 4},
        )
    )
    assert (sprayed, thin) == approx((0.001, 0.004))
    assert sprayed < many < 0.0015 < hashed


@pytest.mark.parametrize(
    ("events", "time_s", "stalled_s"),
    [
        ([], 0.010, 0),
        (["4ms degrade 0-1 50%"], 0.016, 0),
        (["4 ms degrade 0>1 to 25 %", "8 ms up 0>1"], 0.013, 0),
        (["4ms down 1>0"], 0.010, 0),
        (["4ms down 0-1", "5ms up 0-1"], 0.011, 0.001),
        (["4ms down 0-1"], 0.013, 0.003),  # it goes the long way round
        (["0s down 0-1"], 0.010, 0),  # routing knows from the start
        (["4ms down 1", "24ms up 1"], 0.033, 0.023),  # routing learns of the return late, too
        (["0s down 1-2", "4ms retune 1-0 to 4"], 0.012, 0.002),
    ],
)
def test_events_by_hand(events, time_s, stalled_s):
    found = simulate(
        send(5, (0, 1, 1e7)), fabric="ring", events=events, reroute="3 ms", reconfig="2 ms", **BARE
    )
    assert (found.time_s, found.stalled_s) == approx((time_s, stalled_s))
    assert found.critical_s().get("outage", 0) == approx(stalled_s)


def test_a_flow_with_no_path_times_out_and_one_that_returns_in_time_does_not():
    options = {"fabric": "switch", "timeout": "2 s", "reroute": "0 s", **BARE}
    found = simulate(
        send(4, (0, 1, 1e7), (2, 3, 1e7)), events=["4ms down host1", "2.005s up host1"], **options
    )
    assert (found.completed, found.time_s, found.flows, found.late_events) == (False, approx(2.004), 1, 1)
    stuck = {"src": "host0", "dst": "host1", "stage": "step 0", "since_s": 0.004, "left_bytes": approx(6e6)}
    assert found.to_dict()["stuck"] == [stuck]
    assert simulate(send(2, (0, 1, 1e7)), events=["4ms down host1", "2.003s up host1"], **options).completed


@pytest.mark.parametrize("engine", ["flow", "packet"])
@pytest.mark.parametrize(("hold_up", "survives"), [("0 s", True), ("25 s", True), ("40 s", False)])
def test_a_flap_gets_the_same_verdict_as_in_chaos(engine, hold_up, survives):
    roce = {"damping.enabled": "on", "link.hold_up": hold_up}
    events = ["100ms down host0", "1s up host0"]
    found = simulate(
        send(2, (0, 1, 2e6)), fabric="switch", bandwidth="100 Mb/s", events=events, roce=roce, engine=engine
    )
    fault = {"kind": "pulled-port", "select": "host-port", "for": "900 ms"}
    verdict = run_on_twin(
        read_experiment({"roce": roce, "fabric": {"hosts": 4}, "faults": [fault]}), fix=False
    )
    assert found.completed == survives == (verdict.observed.readings["job_failures"].value == 0)


@pytest.mark.parametrize(
    ("dark", "retries"),
    [([(0.1, 0.2)], 1), ([(0.1, 3.5)], 2), ([(0.1, 0.2), (4.3, 4.5)], 2), ([(0.1, 27)], 7)],
)
def test_a_flow_goes_on_at_its_first_retry_that_finds_a_path(dark, retries):
    events = [f"{at}s {act} host0" for span in dark for at, act in zip(span, ("down", "up"), strict=True)]
    played = {"fabric": "switch", "bandwidth": "100 Mb/s", "events": events}
    flow, packet = (simulate(send(2, (0, 1, 2e6)), engine=each, **played) for each in ("flow", "packet"))
    assert flow.time_s == approx(0.16 + retries * 4.096e-6 * 2**20, abs=1e-3)
    assert packet.time_s == approx(flow.time_s, abs=0.05)
    assert sum(flow.critical_s().values()) == approx(flow.time_s)


def test_a_job_fails_if_every_retry_meets_a_flap():
    events = [f"{at + 4.29 * n}s {act} host0" for n in range(8) for at, act in ((0.05, "down"), (0.2, "up"))]
    assert not simulate(send(2, (0, 1, 2e6)), fabric="switch", bandwidth="100 Mb/s", events=events).completed


def test_an_iteration_feels_the_timers_of_its_cluster_file():
    described = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 8}}, "gpus": {"count": 16}}
    described["job"]["compute"] = "10 ms"  # So that the link is busy when it goes down.
    events = ["100ms down gpu0", "1s up gpu0"]
    assert simulate(described, events=events).stalled_s == approx(4.295, abs=0.05)
    assert not simulate(described | {"roce": {"link": {"hold_up": "40 s"}}}, events=events).completed


def test_a_table_of_events_is_read_whole_or_refused(tmp_path):
    def played(text):
        (tmp_path / "events.csv").write_text(text)
        return simulate(send(2, (0, 1, 1e7)), fabric="switch", events=tmp_path / "events.csv", **BARE)

    assert played("time,action,link,value (%),note\n0 s,degrade,host0,1,dust\n").time_s == approx(1)
    with pytest.raises(InputError, match="column 'duration': '2 ms' would be ignored"):
        played("time,action,link,duration\n1 ms,down,host0,2 ms\n")


def test_a_link_that_could_be_two_is_refused(tmp_path):
    (tmp_path / "lab.csv").write_text("src,dst\ngpu0,a\na,b-c\na-b,c\nb-c,a-b\nc,gpu1\n")
    with pytest.raises(InputError, match="could be 'a>b-c' or 'a-b>c'"):
        simulate(send(2, (0, 1, 1e7)), fabric=tmp_path / "lab.csv", events="1ms down a-b-c")


def test_a_plan_goes_round_a_dead_link_on_its_other_circuits():
    ring = plan("all-gather", size="8 MB", nodes=8, ports=2, algorithm="direct", method="static", **BARE)
    found = simulate(ring, events="0s down 0-1")
    links = {link["link"]: link["bytes"] for link in found.to_dict()["links"]}
    assert "0>1" not in links
    assert links["4>5"] == approx(16e6)  # the middle of a line of eight
    assert found.time_s >= 0.016 > ring.time_s


def test_an_edge_list_with_mixed_speeds(tmp_path):
    """Dual-homed hosts do not forward while the switches connect them all."""
    rows = ["h0,left,4G", "h2,left,80G", "h2,right,80G", "h1,right,8G", "left,top,2G", "top,right,8G"]
    (tmp_path / "lab.csv").write_text("\n".join(["from,to,speed", *rows]))
    options = {"fabric": tmp_path / "lab.csv", "routing": "spray", "startup": "0 s", "hop": "1 ms"}
    found = simulate(send(2, (0, 1, 1e6)), **options)
    assert found.time_s == approx(0.004 + 4 * 0.001)
    assert found.to_dict()["links"][0]["link"] == "left>top"
    assert simulate(send(2, (0, 1, 1e6)), events="0s down top", **options).completed is False


@pytest.mark.parametrize("fabric", ["circuits", "ring", "rail"])
def test_one_rank_takes_no_time(fabric):
    assert (
        simulate("all-reduce", size="1 MiB", nodes=1, fabric=fabric, timeline=True).to_dict()["time_s"] == 0
    )


def cluster(**parallel):
    job = {"model": "llama-3.1-70b", "parallel": parallel, "sequence": 4096, "batch": 8 * parallel["data"]}
    return {"job": job, "gpus": {"count": int(np.prod([*parallel.values()]))}}


@pytest.mark.parametrize(
    "tiers",
    [
        {"scale_up": {"size": 8, "switch": "electrical"}, "scale_out": {"pod": 32, "switch": "fat-tree"}},
        {"scale_up": {"size": 16, "switch": "silicon-photonic"}, "scale_out": {"pod": 16, "switch": "mems"}},
    ],
)
def test_an_iteration_is_close_to_the_cost_model_and_feels_one_slow_gpu(tiers):
    described = cluster(tensor=8, pipeline=2, data=4) | tiers
    healthy, slowed = simulate(described), simulate(described, events="0s degrade gpu3 10%")
    assert healthy.time_s == approx(healthy.planned_s, rel=0.05)
    assert slowed.time_s > 1.3 * healthy.time_s
    assert "gpu3" in slowed.network.link_name(slowed.critical_link_s().argmax()).split("#")[0].split(">")


@pytest.mark.parametrize(
    ("section", "options", "reroute_s", "timeout_s"),
    [
        ({}, {}, 0.13, 7 * 4.096e-6 * 2**20),
        ({"profile": "commodity", "nccl.timeout": 14}, {}, 2.1, 7 * 4.096e-6 * 2**14),
        ({"profile": "commodity"}, {"roce": {"routing.converge": "1 s", "nccl.timeout": 0}}, 1.1, 600),
        ({"profile": "tuned"}, {"roce": {"nccl.retries": 1}, "reroute": "1 ms", "timeout": "2 s"}, 1e-3, 2),
    ],
)
def test_timers_come_from_the_file_then_the_settings_then_the_options(section, options, reroute_s, timeout_s):
    described = cluster(tensor=8, pipeline=8, data=1) | {"roce": section}
    found = simulate(described, events="0s down gpu0", **options)
    assert (found.settings.reroute_s, found.stalled_s) == approx((reroute_s, timeout_s))


@pytest.mark.parametrize(
    ("roce", "completed", "time_s"),
    [
        ({"nccl.timeout": 14}, True, 2 * 4.096e-6 * 2**14),
        ({"nccl.timeout": 14, "nccl.retries": 1}, False, 4.096e-6 * 2**14),
        ({"nccl.timeout": 0}, False, 600),
    ],
)
def test_packets_retry_as_the_settings_say(roce, completed, time_s):
    events, roce = (
        ["10us down host1", "80ms up host1"],
        roce | {"routing.converge": "10 ms", "routing.rejoin": "0 s"},
    )
    found = simulate(send(2, (0, 1, 1e7)), fabric="switch", events=events, engine="packet", roce=roce)
    assert (found.completed, found.time_s) == (completed, approx(time_s, rel=0.01))


@pytest.mark.parametrize("switch", ["tunable-laser", "mems"])
def test_experts_on_circuits_get_skewed_traffic(switch):
    job = {"model": "mixtral-8x7b", "parallel": {"data": 8, "expert": 8}, "sequence": 4096, "batch": 16}
    found = simulate(
        {"job": job, "gpus": {"count": 8}, "scale_up": {"size": 8, "ports": 2, "switch": switch}}
    )
    received = np.bincount(found.network.dst, found.links.carried_bytes)[:8]
    assert received.max() > 1.05 * received.min()
    assert found.time_s == approx(found.planned_s, rel=0.1)


@pytest.mark.parametrize("described", [simulator.EXPERTS_ACROSS_PODS, simulator.SHARED_UPLINKS])
def test_flows_between_pods_follow_the_planner(described):
    found = simulate(described)
    assert found.time_s == approx(found.planned_s, rel=0.05)
    network, carried = found.network, found.links.carried_bytes
    arriving, leaving = (np.bincount(end, carried)[network.ranks :] for end in (network.dst, network.src))
    assert arriving == approx(leaving)


def test_a_detour_over_a_dead_link_gives_way_to_shortest_paths():
    healthy = simulate(simulator.EXPERTS_ACROSS_PODS)
    found = simulate(simulator.EXPERTS_ACROSS_PODS, events="50ms down pod0>pod1", reroute="1 ms")
    assert (found.completed, found.flows) == (True, healthy.flows)
    assert found.time_s > healthy.time_s
    assert not simulate(simulator.EXPERTS_ACROSS_PODS, events="50ms down pod1.switch0").completed


def test_an_iteration_whose_groups_do_not_fill_their_domains():
    tiers = {
        "scale_up": {"size": 16, "switch": "silicon-photonic"},
        "scale_out": {"pod": 32, "switch": "mems"},
    }
    found = simulate(cluster(tensor=8, pipeline=2, data=5) | tiers)
    assert found.time_s == approx(found.planned_s, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fabric": "fat-trea"}, "Did you mean 'fat-tree'"),
        ({"fabric": "torus:2x2"}, "has 4 ranks, too few for 8"),
        ({"fabric": "torus:999x999"}, "out of range"),
        ({"fabric": "torus:big"}, "cannot read the shape"),
        ({"fabric": "ring", "radix": 8}, "radix: does not apply"),
        ({"connections": 2}, "connections: does not apply"),
        ({"fabric": "ring", "tolerance": float("nan")}, "tolerance"),
        ({"fabric": "ring", "events": "down 0-1"}, "is not TIME"),
        ({"fabric": "ring", "events": "5 down 0-1"}, "no unit"),
        ({"fabric": "ring", "events": "1ms down 0-4"}, "no link '0-4'"),
        ({"fabric": "ring", "events": "1ms down 0-9"}, "no node '9'"),
        ({"fabric": "ring", "events": "1ms degrade 0-1 50"}, "like 50%"),
        ({"fabric": "ring", "events": "1ms retune 0-1"}, "new far end"),
        ({"algorithm": "ring", "events": "1ms retune 0-1 to 2"}, "its own circuits"),
        ({"fabric": "switch", "algorithm": "direct", "nodes": 4096, "connections": 8}, "over the limit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        simulate("all-reduce", **{"size": "1 MiB", "nodes": 8} | options)


def test_a_step_of_very_many_flows_warns_before_it_runs(monkeypatch):
    monkeypatch.setattr("lightloom.sim.flow.run._SLOW_FLOWS", 50)
    with pytest.warns(UserWarning, match="takes minutes"):
        simulate("all-to-all", size="1 MiB", nodes=8, fabric="switch")
