from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest

from lightloom.chaos.cycles import find_cycle, find_cycles
from lightloom.chaos.twin.conditions import go_back_n
from lightloom.network.routing.ecmp import Router
from lightloom.network.shapes import fat_tree
from lightloom.network.wiring import Wiring
from lightloom.sim.packet.fabric import PacketFabric
from lightloom.sim.packet.state import DATA, HEADER_BYTES
from lightloom.sim.timers.transport import ack_timeout_s, outage_limit_s
from lightloom.sim.timers.watchdog import Watchdog
from lightloom.spec.roce import BULK_DSCP, ROCE_DSCP, Roce

RATE, HOP_S, MTU = 12.5e9, 1e-6, 4096
PACKET_S = (MTU + HEADER_BYTES) / RATE
SWITCH, TREE = fat_tree(8, (8,), RATE, HOP_S), fat_tree(16, (4, 4), RATE, HOP_S)
PFC_ONLY = Roce(ecn=False, xoff_bytes=64 * 1024)
Ledger = namedtuple("Ledger", "sent arrived no_buffer on_link by_watchdog in_flight")


def ledger_of(fabric):
    """Payload bytes, with every retransmission counted."""
    packets, tally = fabric.memory.packets, fabric.tally
    in_flight = (packets["bytes"][packets["kind"] == DATA] - HEADER_BYTES).sum()
    return Ledger(
        *map(int, (tally["sent_bytes"], tally["arrived_bytes"], *tally["dropped_bytes"], in_flight))
    )


def started(network, roce, src, dst, size_bytes, routing="ecmp", dscp=ROCE_DSCP, seed=0):
    src, dst, flows = np.array(src), np.array(dst), np.arange(len(src))
    router, never = Router(network, routing, seed), np.zeros(len(network.src), bool)
    out, back = (
        router.paths(a, b, flows, network.bytes_per_s, never)[0] for a, b in ((src, dst), (dst, src))
    )
    fabric = PacketFabric(network, roce, np.broadcast_to(dscp, len(src)), seed)
    fabric.route(flows, src, dst, out, back)
    fabric.post(flows, size_bytes)
    return fabric


def finished(*arguments, **options):
    fabric = started(*arguments, **options)
    fabric.run()
    return fabric


def balanced(ledger):
    return (
        ledger.sent
        == ledger.arrived + ledger.no_buffer + ledger.on_link + ledger.by_watchdog + ledger.in_flight
    )


def random_case(seed, **settings):
    rng = np.random.default_rng(seed)
    shape = [(8,), (4, 4), (2, 2, 4)][seed % 3]
    hosts = int(np.prod(shape))
    network = fat_tree(
        hosts, shape, rng.choice([12.5e9, 50e9, 100e9]), rng.uniform(0.1e-6, 5e-6), rng.choice([1, 2])
    )
    dst = rng.integers(rng.choice([1, 3, hosts]), size=24)
    roce = Roce(
        mtu_bytes=rng.choice([1024, 4096]),
        xoff_bytes=2 ** rng.integers(14, 19),
        buffer_bytes=2 ** rng.integers(16, 24),
        ecn=rng.random() < 0.5,
        ecn_min_bytes=20e3,
        reorder=rng.random() < 0.5,
        routing=rng.choice(["ecmp", "adaptive"]),
        ack_exponent=12,
        **settings,
    )
    src, size_bytes = (dst + rng.integers(1, hosts, 24)) % hosts, rng.integers(1, 10**6, 24)
    routing = "spray" if roce.routing == "adaptive" and roce.reorder else "ecmp"
    return started(network, roce, src, dst, size_bytes, routing, seed=seed), size_bytes, rng


def test_one_flow_is_stored_and_forwarded():
    fabric = finished(TREE, Roce(), [0], [15], 100 * MTU)
    assert fabric.flows["done_s"][0] == pytest.approx((100 + 3) * PACKET_S + 4 * HOP_S, rel=1e-9)
    assert fabric.tally["data_hops"] == 400


@pytest.mark.parametrize("seed", range(40))
def test_a_healthy_lossless_fabric_drops_nothing(seed):
    fabric, size_bytes, _ = random_case(seed)
    fabric.run()
    ledger = ledger_of(fabric)
    assert ledger.sent == ledger.arrived == size_bytes.sum()
    assert (fabric.flows["delivered_bytes"] == size_bytes).all()
    assert not fabric.memory.queues["held"].any() and not fabric.ports["paused"].any()


@pytest.mark.parametrize("seed", range(40))
def test_bytes_are_conserved_and_delivered_once_under_loss(seed):
    fabric, size_bytes, rng = random_case(seed, pfc=seed % 2 == 0)
    fabric.set_loss(rng.choice([0, 1e-2], len(fabric.ports)))
    for until_s in np.geomspace(1e-6, 1e-2, 10):
        fabric.run(until_s)
        assert balanced(ledger_of(fabric))
    fabric.run()
    assert balanced(ledger_of(fabric)) and ledger_of(fabric).in_flight == 0 and ledger_of(fabric).on_link > 0
    alive = np.isinf(fabric.flows["failed_s"])
    assert alive.any() and (fabric.flows["delivered_bytes"] == size_bytes)[alive].all()


def test_incast_fills_the_link_under_pfc_and_drops_without_headroom():
    incast = range(1, 8), [0] * 7, 200 * MTU
    fabric = finished(SWITCH, PFC_ONLY, *incast)
    assert fabric.tally["pauses"] and fabric.flows["done_s"].max() == pytest.approx(1400 * PACKET_S, rel=0.02)
    assert ledger_of(finished(SWITCH, replace(PFC_ONLY, headroom_bytes=2 * MTU), *incast)).no_buffer


@pytest.mark.parametrize("dcqcn", ["paper", "connectx"])
def test_dcqcn_replaces_pauses_and_shares_fairly(dcqcn):
    roce, pair = Roce(dcqcn=dcqcn, ecn_min_bytes=100e3, xoff_bytes=2**19), ([1, 2], [0, 0], 1e8)
    plain, slowed = finished(SWITCH, replace(roce, ecn=False), *pair), finished(SWITCH, roce, *pair)
    assert slowed.tally["marks"] and slowed.tally["pauses"] < plain.tally["pauses"] / 20
    assert slowed.flows["done_s"].min() > 0.7 * slowed.flows["done_s"].max()


@pytest.mark.parametrize(
    ("settings", "waits"),
    [({"scheduler": "strict"}, False), ({}, True), ({"scheduler": "strict", "trust_dscp": False}, True)],
)
def test_only_strict_priority_by_dscp_keeps_roce_ahead_of_bursts(settings, waits):
    dscp = [ROCE_DSCP, BULK_DSCP, BULK_DSCP]
    fabric = finished(SWITCH, Roce(**settings), [1, 2, 3], [0, 0, 0], 200 * MTU, dscp=dscp)
    assert (fabric.flows["longest_wait_s"][0] > 1.5 * PACKET_S) == waits


def test_adaptive_routing_avoids_collisions_but_reorders():
    shift = range(16), (np.arange(16) + 4) % 16, 250 * MTU + np.arange(16) * 1000
    adaptive = replace(PFC_ONLY, routing="adaptive", reorder=True)
    hashed_s = finished(TREE, PFC_ONLY, *shift).flows["done_s"].max()
    assert finished(TREE, adaptive, *shift, "spray").flows["done_s"].max() < 0.6 * hashed_s
    uneven = replace(TREE, latency_s=np.random.default_rng(0).uniform(1, 3, len(TREE.src)) * HOP_S)
    tolerant, strict = (
        finished(uneven, replace(adaptive, reorder=on), *shift, "spray") for on in (True, False)
    )
    assert tolerant.tally["naks"] == 0 < strict.tally["naks"]
    assert ledger_of(strict).sent > 1.5 * ledger_of(tolerant).sent


@pytest.mark.parametrize(("share", "survives"), [(0.999, True), (1.001, False)])
def test_an_outage_is_survived_up_to_nccls_limit(share, survives):
    fabric, roce = started(SWITCH, Roce(), [0], [1], 1e6), Roce()
    fabric.run(20e-6)
    fabric.set_loss(np.ones(len(fabric.ports)))
    fabric.run(share * outage_limit_s(roce))
    fabric.set_loss(np.zeros(len(fabric.ports)))
    fabric.run()
    flow = fabric.flows[0]
    assert (flow["delivered_bytes"] == 1e6) == survives == np.isinf(flow["failed_s"])
    assert flow["done_s"] == pytest.approx((7 if survives else 8) * ack_timeout_s(roce), rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "reorder", "packets"), [(0.01, False, 200), (0.03, False, 200), (0.001, True, 200)]
)
def test_the_flow_model_of_loss_predicts_the_packets_timeouts(loss, reorder, packets):
    roce, pairs = Roce(reorder=reorder), 1500
    wiring = Wiring.of_ranks(2 * pairs)
    wiring.cable(np.arange(pairs), pairs + np.arange(pairs), RATE, HOP_S)
    network = wiring.graph("pairs", ranks_forward=False)
    fabric = started(network, roce, range(pairs), range(pairs, 2 * pairs), packets * MTU)
    fabric.set_loss(np.full(2 * pairs, loss))
    fabric.run()
    _, timeouts = go_back_n(roce, packets * MTU, RATE, HOP_S, loss, loss)
    assert fabric.tally["timeouts"] / pairs == pytest.approx(timeouts, rel=0.3)


def ring_of_switches():
    wiring, hosts = Wiring.of_ranks(5, "host"), np.arange(5)
    switches = wiring.add_switches("switch", 5)
    wiring.cable(hosts, switches, RATE, HOP_S)
    wiring.cable(switches, np.roll(switches, -1), RATE, HOP_S)
    return wiring.graph("a ring of switches", ranks_forward=False), hosts, np.roll(hosts, -2)


def crossed_failures():
    """Leaf 0 keeps only spine 0 and leaf 1 only spine 1, so they reach each other through leaves 2 and 3."""
    wiring = Wiring.of_ranks(16, "host")
    leaves, spines = wiring.add_switches("leaf", 4), wiring.add_switches("spine", 2)
    wiring.cable(np.arange(16), np.repeat(leaves, 4), RATE, HOP_S)
    wiring.cable(leaves[[0, 1, 2, 2, 3, 3]], spines[[0, 1, 0, 1, 0, 1]], RATE, HOP_S)
    src = np.repeat(np.arange(16), 4)
    return wiring.graph("two failures", ranks_forward=False), src, src ^ 4


@pytest.mark.parametrize(("case", "finishes"), [(ring_of_switches, True), (crossed_failures, False)])
def test_deadlock_emerges_on_a_cycle_and_the_watchdog_clears_it(case, finishes):
    """Under the heavier load the cycle closes again at every retry, until some queue pairs give up."""
    (network, src, dst), roce = case(), replace(PFC_ONLY, watchdog_detect_s=0.1, watchdog_poll_s=0.1)
    assert find_cycles(network, 0).found
    fabric = started(network, roce, src, dst, 2e6)
    fabric.run(0.01)
    frozen = ledger_of(fabric)
    fabric.run(1.0)
    assert ledger_of(fabric) == frozen and frozen.in_flight and np.isinf(fabric.flows["done_s"]).any()
    assert len(find_cycle(*fabric.waits(), len(network.src))) >= 4

    watchdog = Watchdog(roce, len(network.src))
    while np.isinf(fabric.flows["done_s"]).any() and fabric.now_s < 200:
        last_s = fabric.now_s
        fabric.run(last_s + 0.1)
        stuck = (fabric.paused_since() <= last_s) & (network.src >= network.ranks)
        changed = watchdog.poll(stuck, fabric.quiet_since(last_s))
        fabric.override(np.flatnonzero(changed & watchdog.tripped), "drop")
        fabric.override(np.flatnonzero(changed & ~watchdog.tripped), "restore")
    assert not find_cycle(*fabric.waits(), len(network.src)) and ledger_of(fabric).arrived > frozen.arrived
    assert (fabric.flows["delivered_bytes"] == 2e6).all() == finishes
    assert ledger_of(fabric).by_watchdog and balanced(ledger_of(fabric))


def test_the_same_ring_flows_without_a_cycle():
    network, src, dst = ring_of_switches()
    fabric = finished(network, PFC_ONLY, src[:4], dst[:4], 2e6)
    assert fabric.tally["pauses"] and fabric.flows["done_s"].max() < 1e-3
