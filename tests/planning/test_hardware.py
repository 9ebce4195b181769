"""Duplex links, failed ports, pipelined broadcasts, and the costs of calls and messages."""

from collections import Counter

import numpy as np
import pytest

import lightloom
from lightloom.model.schedule import COLLECTIVES
from lightloom.planning.plan_file import plan_from_dict

LARGE = {"size": "64MiB", "nodes": 72, "ports": 4}


def checked(collective, **options):
    plan = lightloom.plan(collective, cache=False, **options)
    assert lightloom.check(plan).chunks_replayed
    return plan


def has_every_reverse(plan):
    for phase in plan.all_phases():
        used = plan.circuits[[circuit for circuit in phase.ports if circuit is not None]]
        links = Counter((u, v) for circuit in used.tolist() for u, v in enumerate(circuit) if v >= 0)
        if any(links[v, u] != count for (u, v), count in links.items()):
            return False
    return True


@pytest.mark.parametrize(
    ("mib", "nodes", "ports", "trees_us"), [(64, 72, 4, 216), (256, 64, 4, 764), (1024, 72, 8, 1458)]
)
def test_a_broadcast_is_as_fast_as_one_pipelined_tree_a_port(mib, nodes, ports, trees_us):
    assert checked("broadcast", size=f"{mib}MiB", nodes=nodes, ports=ports).time_s <= trees_us * 1e-6


@pytest.mark.parametrize(
    ("nodes", "ports", "duplex"), [(64, 2, False), (17, 3, False), (5, 8, False), (24, 4, True)]
)
def test_a_large_broadcast_nearly_fills_the_ports(nodes, ports, duplex):
    plan = checked("broadcast", size=ports * 2**27, nodes=nodes, ports=ports, duplex=duplex)
    assert plan.time_s <= 1.15 * 2**27 / 1e11


def test_one_dead_port_costs_an_all_reduce_little():
    assert checked("all-reduce", failed_ports=[(5, 0)], **LARGE).time_s < 1.1 * 341e-6


def test_circuits_that_cannot_change_in_time_are_used_as_they_are():
    rng = np.random.default_rng(1)
    orders = [rng.permutation(14) for _ in range(3)]
    held = [np.roll(order, -1)[np.argsort(order)] for order in orders]
    plan = checked("all-gather", size=1.4e9, nodes=14, ports=3, reconfig="5s", holding=held)
    assert (plan.reconfigurations, plan.time_s) == (0, pytest.approx(1.3e9 / 3e11, rel=0.05))


def test_a_ninth_port_does_no_harm():
    eight, nine = (checked("all-reduce", size="1MiB", nodes=72, ports=ports).time_s for ports in (8, 9))
    assert nine <= eight < 7.96e-6


@pytest.mark.parametrize("seed", range(5))
def test_more_ports_or_a_repair_never_slow_a_plan(seed):
    rng = np.random.default_rng(seed)
    options = {"size": round(10 ** rng.uniform(3, 7)), "nodes": int(rng.integers(6, 14))}
    times_s = [checked(COLLECTIVES[seed], ports=ports, **options).time_s for ports in (2, 3, 4)]
    port_s = checked(COLLECTIVES[seed], ports=4, failed_ports=[(1, 3)], **options).time_s
    assert times_s[0] >= times_s[1] >= port_s >= times_s[2]


@pytest.mark.parametrize(("nodes", "ports"), [(7, 3), (4, 4)])
def test_duplex_ports_that_no_symmetry_fills_are_still_used(nodes, ports):
    options = {"size": "512 MiB", "nodes": nodes, "ports": ports, "switch": "mems"}
    damaged = checked("all-reduce", failed_ports=[(1, 0)], **options)
    assert checked("all-reduce", **options).time_s <= damaged.time_s


def test_a_switch_with_commodity_optics_gets_duplex_links(cli):
    plan, one_way = checked("all-reduce", switch="mems", **LARGE), checked("all-reduce", **LARGE)
    assert has_every_reverse(plan)
    assert not has_every_reverse(one_way)
    assert plan.time_s < 1.007 * one_way.time_s
    with pytest.raises(lightloom.CheckError, match="lacks its reverse"):
        lightloom.check(one_way.to_dict() | {"duplex": True})
    command = ("plan", "all-reduce", "--size", "1MiB", "--nodes", 8, "--json")
    options = [("--switch", "mems", "--no-duplex"), ("--switch", "plzt"), ("--duplex",)]
    assert [cli(*command, *given).json["duplex"] for given in options] == [False, False, True]


@pytest.mark.parametrize("seed", range(20))
def test_duplex_plans_keep_every_reverse(seed):
    rng = np.random.default_rng(seed)
    options = {
        "nodes": int(rng.integers(4, 11)),
        "ports": 1 + seed % 4,
        "reconfig": f"{10 ** rng.uniform(-1, 2)}us",
    }
    failed = {"failed_ports": [(1, 0)]} if options["ports"] > 1 and seed > 9 else {}
    plan = checked(
        COLLECTIVES[seed % 5], size=round(10 ** rng.uniform(3, 7)), duplex=True, **options, **failed
    )
    assert has_every_reverse(plan)


def test_calls_and_messages_are_paid_and_change_the_choice():
    options = {"size": "8KiB", "nodes": 8, "ports": 7, "reconfig": "1s"}
    free = checked("all-gather", **options)
    costly = checked("all-gather", algorithm="direct", call="5us", message="2us", **options)
    assert costly.time_s == pytest.approx(free.time_s + 5e-6 + 6 * 2e-6)
    assert lightloom.simulate(costly.to_dict()).time_s == pytest.approx(costly.time_s)
    assert len(checked("all-gather", message="2us", **options).phases) == 3


def test_a_plan_around_a_failed_node_keeps_its_program():
    plan = checked("all-to-all", size="1MiB", nodes=6, failed_nodes=[2])
    for each in (plan, plan_from_dict(plan.to_dict(), "plan")):
        assert each.schedule.members == (0, 1, 3, 4, 5)
        lightloom.replay(each.schedule)
