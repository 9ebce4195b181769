"""Spares that the fabric must reach, and the ways of recovering, against references and published figures."""

import math

import numpy as np
import pytest

from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Inventory, Parts, Seating
from lightloom.sim.campaign import Recovery, job, simulate_campaign
from lightloom.sim.campaign.domains import outage_events
from lightloom.sim.campaign.estimate import estimate_goodput
from lightloom.sim.campaign.events import SERVERS, TIME
from lightloom.sim.campaign.fleet import ServerFleet
from lightloom.sim.campaign.recovery import DropReplica, ShrinkGroup
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint

RESTART = Recovery(Checkpoint(30, 300))
SERVERS_ONLY = {"mtbf": {"server": "100 days"}, "repair": {"server": "1 day"}}
RACKS = Seating(filled=(16,) * 8, places=18, group=8)


def campaign(inventory, recovery=RESTART, faults=SERVERS_ONLY, runs=60):
    return simulate_campaign(inventory, recovery, FaultSettings.read(faults), days=30, runs=runs, seed=0)


@pytest.mark.parametrize("seed", range(12))
def test_usable_servers_match_a_count_at_every_moment(seed):
    rng = np.random.default_rng(seed)
    block, blocks, local, apart = rng.integers([1, 1, 0, 0], [4, 4, 3, 30]).tolist()
    group = block * blocks
    filled = (2 * group, 2 * group, group)
    seating = Seating(filled=filled, places=99, group=group, block=block)
    fleet, servers = ServerFleet(seating, local * block, apart), sum(filled)

    def drawn(units, most):
        start = rng.random(12 * (units > 0))
        part, amount = rng.integers(max(units, 1), size=len(start)), rng.integers(1, most + 1, len(start))
        return FaultEvents.of(start, start + rng.random(len(start)) / 3, part, amount=amount)

    working, spare = drawn(servers, 3), drawn(fleet.spares, 1)
    rows = fleet.events(working, servers, spare)
    own = [(domain, place) for domain, size in enumerate(filled) for place in range(size)]
    idle = [
        (d, place) for d, size in enumerate(fleet.sizes) for place in range(size) if (d, place) not in own
    ]
    for at in np.linspace(0, 1.4, 50):
        down = {
            own[(part + n) % servers]
            for _, _, part, _, lost in working.at(at).rows()
            for n in range(int(lost))
        }
        dead = {(domain, place // block) for domain, place in down | {idle[n] for n in spare.at(at).part}}
        healthy = [
            sum((d, b) not in dead for b in range(size // block)) for d, size in enumerate(fleet.sizes)
        ]
        usable = sum(count // blocks * group for count in healthy)
        assert servers + fleet.surplus - rows[rows[:, TIME] <= at, SERVERS].sum() == usable


def usable_share(places, group, block, down):
    seats = places // group * group
    seating = Seating(filled=(seats,), places=places, group=group, block=block)
    servers, shares = ServerFleet(seating, places - seats, down_share=-math.log1p(-down)).usable
    return servers @ shares / places


@pytest.mark.parametrize(
    ("chips", "down", "switched", "static"),
    [
        (256, 0.01, 83, 53),
        (1024, 0.005, 75, 28),
        (2048, 0.01, 50, 1),
        (3072, 0.005, 75, 2),
        (3072, 0.001, 75, 35),
    ],
)
def test_an_optical_switch_finds_more_slices_among_the_same_cubes(chips, down, switched, static):
    hosts = chips // 4
    assert 100 * usable_share(1024, hosts, 16, down) == pytest.approx(switched, abs=0.6)
    assert 100 * usable_share(1024, hosts, hosts, down) == pytest.approx(static, abs=0.6)


def test_spares_go_into_the_racks_when_they_can_form_no_group_of_their_own():
    racked = campaign(Inventory(128, 16, seating=RACKS))
    apart = campaign(Inventory(128, 7, seating=Seating(filled=(16,) * 8, places=16, group=8)), runs=10)
    assert racked.policies["reactive"].lost["no_spare_server"] < 0.02
    assert apart.policies["reactive"].lost["no_spare_server"] == pytest.approx(1 - math.exp(-1.28), abs=0.1)
    assert campaign(Inventory(128, 7)).policies["reactive"].lost["no_spare_server"] < 0.001


def test_a_replica_that_finds_no_spare_is_missing_once():
    recovery = DropReplica(Checkpoint(0, 100), stall_s=0, replicas=2, servers=8)
    ledger = job.job_ledger([outage_events(FaultEvents.of([100], 400))], recovery, 1e9, 0, 1000)
    assert ledger[[job.KEPT, job.SHRUNK, job.NO_SPARE]].tolist() == [850, 150, 0]


def test_shrinking_loses_only_the_servers_that_are_down():
    seating = Seating(filled=(16,) * 8, places=16, group=16, shrinks=True)
    recovery = ShrinkGroup(Checkpoint(0, 0), stall_s=0, groups=1, servers=128)
    found = campaign(Inventory(128, seating=seating), recovery)
    assert found.spare_servers == 0
    assert found.policies["reactive"].lost["fewer_gpus"] == pytest.approx(0.01, rel=0.15)


def test_maintenance_loses_no_work():
    faults = {"mtbf": {}, "maintenance": {"every": "1 day", "lasts": "30 min"}}
    outcome = campaign(Inventory(8), faults=faults).policies["reactive"]
    assert outcome.lost["maintenance"] == pytest.approx((30 + 1800 + 300) / 86400, rel=0.01)
    assert outcome.lost["lost_work"] == outcome.interruptions == 0


def test_stragglers_do_not_add_up():
    faults = {"mtbf": {}, "stragglers": {"every": "100 h", "lasts": "2 h", "slowdown": "25%"}}
    outcome = campaign(Inventory(100), faults=faults).policies["reactive"]
    assert outcome.lost["slowdown"] == pytest.approx((1 - math.exp(-2)) * 0.2, rel=0.02)


LINKS = Parts("uplinks", "link", 4096, "pluggable", 8, (0.02,) * 511)
LASERS = Parts("lasers", "laser", 4096, domains=32, slowdown=(0.01,) * 127)
ROUTINE = {"stragglers": {"every": "90 days"}, "maintenance": {"every": "2 days"}}


@pytest.mark.parametrize(
    ("inventory", "recovery", "faults"),
    [
        (Inventory(4096, parts=(LINKS,)), RESTART, ROUTINE),
        (Inventory(4096), Recovery(Checkpoint(1, 300, background_s=200)), {}),
        (Inventory(512, parts=(LASERS,)), RESTART, {"scale": {"laser": 300}}),
        (Inventory(128, 8, seating=RACKS), RESTART, SERVERS_ONLY),
        (Inventory(4096, 60), DropReplica(Checkpoint(), 10, stall_s=180, replicas=16, servers=4096), {}),
    ],
)
def test_the_closed_form_is_near_the_campaign(inventory, recovery, faults):
    found = campaign(inventory, recovery, faults)
    goodput, spares = estimate_goodput(inventory, recovery, FaultSettings.read(faults), days=30)
    low, high = found.policies["reactive"].goodput_ci95
    assert low - 0.005 < goodput < high + 0.005 and spares == found.spare_servers


def test_a_swap_never_takes_a_spare_that_a_dead_server_needs():
    ports = Parts("ports", "link", 256, domains=256, slowdown=(0.5,))
    faults = {
        "mtbf": {"server": "128 days", "link": "128 days"},
        "repair": {"server": "1 day", "link": "1 day"},
    }
    swapping, alone = (campaign(Inventory(256, 5, parts), faults=faults) for parts in ((ports,), ()))
    lost = swapping.policies["reactive"].lost
    assert lost["no_spare_server"] == pytest.approx(alone.policies["reactive"].lost["no_spare_server"])
    # Over 5 of the two Poisson counts, each of mean 2, but not of the servers alone: 19.8% of the time.
    assert lost["slowdown"] == pytest.approx(0.198 / 3, rel=0.15)


def test_spares_cover_a_switch_only_if_it_fails_often_enough_to_pay_for_them():
    def spares(mtbf):
        leaves = Parts("leaves", "switch", 64, servers_lost=32)
        faults = {
            "mtbf": {"server": "100 days", "switch": mtbf},
            "repair": {"server": "1 day", "switch": "1 day"},
        }
        return campaign(Inventory(256, parts=(leaves,)), faults=faults, runs=2).spare_servers

    assert spares("30 years") == campaign(Inventory(256), runs=2).spare_servers < 32 < spares("1 year")
