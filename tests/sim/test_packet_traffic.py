import numpy as np
import pytest

import lightloom
from lightloom.base.errors import InputError
from lightloom.collectives.library import build
from lightloom.model.network import LinkEvent
from lightloom.routing.network_shapes import fat_tree
from lightloom.sim.flow.plans import plan_traffic
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.schedules import schedule_traffic
from lightloom.sim.flow.settings import Settings
from lightloom.sim.packet.run import run_packets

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


@pytest.mark.parametrize("routing", ["ecmp", "spray"])
@pytest.mark.parametrize(
    "work", [("all-reduce", "ring"), ("all-reduce", "recursive-doubling"), ("all-to-all", "direct")]
)
def test_large_transfers_on_a_fat_tree_agree_with_the_flow_simulator(work, routing):
    flows, packets = both(*on_tree(*work, 2**28), Settings(routing=routing))
    assert packets.completed and packets.flows == flows.flows
    assert packets.time_s == pytest.approx(flows.time_s, rel=0.1)


def test_a_failed_link_costs_packets_a_timeout_and_a_lost_host_stops_both():
    network, traffic = on_tree("all-reduce", "ring", 2**24)
    settings = Settings(routing="spray", reroute_s=0.01, timeout_s=0.7, sampled=True)
    uplink, own = (np.flatnonzero(network.src == node)[-1:] for node in (network.ranks, 0))
    flows, packets = both(network, traffic, settings, [LinkEvent(1e-4, uplink, 0.0, "uplink down")])
    assert (flows.time_s, packets.time_s) == pytest.approx((0.01, 0.1), abs=2e-3)
    flows, packets = both(network, traffic, settings, [LinkEvent(1e-4, own, 0.0, "host down")])
    assert not packets.completed and packets.time_s == pytest.approx(flows.time_s, abs=1e-3)
    assert packets.to_dict()["stuck"][0]["src"] == "host0"


def test_hours_of_packets_are_refused():
    with pytest.raises(InputError, match="packet hops"):
        run_packets(*on_tree("all-reduce", "ring", 2**42), Settings())
