import numpy as np
import pytest

import lightloom
from lightloom.base.errors import InputError
from lightloom.collectives.library import build
from lightloom.model.fault_events import FaultEvents
from lightloom.network.shapes import fat_tree
from lightloom.sim.flow.plans import plan_traffic
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.schedules import schedule_traffic
from lightloom.sim.flow.settings import Settings, rerouting_after
from lightloom.sim.packet.run import run_packets
from lightloom.spec.roce import Roce

TREE = fat_tree(8, (2, 4), 50e9, 1e-6)


def on_tree(collective, algorithm, size_bytes):
    return TREE, schedule_traffic(build(collective, algorithm, 8, size_bytes), 1e-6)


def both(*arguments):
    return run_traffic(*arguments), run_packets(*arguments)


@pytest.mark.parametrize(
    ("collective", "algorithm", "ports", "reconfig"),
    [
        ("all-reduce", "swing", 2, "10 us"),
        ("all-reduce", "recursive-doubling", 1, "1 s"),
        ("all-to-all", "direct", 2, "1 s"),
    ],
)
def test_plans_on_circuits_agree_with_the_flow_simulator(collective, algorithm, ports, reconfig):
    fabric = {
        "nodes": 8,
        "ports": ports,
        "bandwidth": "400 Gb/s",
        "startup": "1 us",
        "hop": "500 ns",
        "reconfig": reconfig,
    }
    plan = lightloom.plan(collective, size="32 MiB", algorithm=algorithm, **fabric)
    flows, packets = both(*plan_traffic(plan), Settings(barriers=True, by_bytes=True))
    assert flows.time_s < packets.time_s < 1.1 * flows.time_s
    assert packets.links.carried_bytes == pytest.approx(flows.links.carried_bytes, rel=1e-3)
    assert sum(packets.critical_s().values()) == pytest.approx(packets.time_s)


@pytest.mark.parametrize(
    ("work", "routing"),
    [
        (("all-reduce", "ring"), "ecmp"),
        (("all-reduce", "recursive-doubling"), "ecmp"),
        (("all-reduce", "recursive-doubling"), "spray"),
        (("all-to-all", "direct"), "spray"),
    ],
)
def test_pfc_on_a_fat_tree_agrees_with_the_flow_simulator(work, routing):
    case = *on_tree(*work, 2**26), Settings(routing=routing)
    flows, packets = run_traffic(*case), run_packets(*case, roce=Roce(reorder=True, ecn=False))
    assert packets.completed and packets.flows == flows.flows
    assert packets.time_s == pytest.approx(flows.time_s, rel=0.1)


def test_colliding_flows_agree_only_once_dcqcn_has_settled():
    """Fair rates know neither of DCQCN's first cuts, nor of the flows that a pause holds back in vain."""
    short, long = ((*on_tree("all-to-all", "direct", size), Settings()) for size in (2**28, 2**31))
    for ecn in (True, False):
        assert run_packets(*short, roce=Roce(ecn=ecn)).time_s > 1.1 * run_traffic(*short).time_s
    assert run_packets(*long).time_s == pytest.approx(run_traffic(*long).time_s, rel=0.1)


def test_a_failed_link_costs_packets_a_timeout_and_a_lost_host_stops_both():
    network, traffic = on_tree("all-reduce", "ring", 2**24)
    settings = Settings(routing="spray", timers=rerouting_after(Roce(), 0.01), timeout_s=0.7, sampled=True)
    uplink, own = (np.flatnonzero(network.src == node)[-1:] for node in (network.ranks, 0))
    flows, packets = both(network, traffic, settings, FaultEvents.of(1e-4, part=uplink))
    assert (flows.time_s, packets.time_s) == pytest.approx((0.01, 0.1), abs=2e-3)
    flows, packets = both(network, traffic, settings, FaultEvents.of(1e-4, part=own))
    assert not packets.completed and packets.time_s == pytest.approx(flows.time_s, abs=1e-3)
    assert packets.to_dict()["stuck"][0]["src"] == "host0"


def test_hours_of_packets_are_refused():
    with pytest.raises(InputError, match="packet hops"):
        run_packets(*on_tree("all-reduce", "ring", 2**42), Settings())


def test_the_engine_option(cli):
    work = "simulate", "all-reduce", "--size", "16MiB", "--nodes", 4, "--algorithm", "ring"
    flows, packets = (cli(*work, "--json", "--engine", engine).json for engine in ("flow", "packet"))
    assert packets["engine"] == "packet" and 1.01 < packets["time_s"] / flows["time_s"] < 1.1
    small = cli(*work, "--json", "--engine", "packet", "--set", "nic.mtu=256").json
    assert small["time_s"] > 1.2 * packets["time_s"]
    assert (
        "every packet queued"
        in cli(*work, "--engine", "packet", "--report", "r.html", "--trace", "t.json").out
    )
    assert "--engine packet" in cli(*work, "--set", "nic.mtu=256").refusal
    assert "no effect" in cli(*work, "--engine", "packet", "--set", "storage.paths=2").refusal
