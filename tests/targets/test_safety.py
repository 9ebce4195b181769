import itertools
import random

import pytest

from lightloom.base.errors import InputError
from lightloom.chaos.fabrics import equipped, leaf_spine
from lightloom.chaos.real.safety import check_blast_radius
from lightloom.model.cabling import UPLINK, Cable, Cabling


def cabled(hosts, leaves, spines, nic_ports=1):
    """A leaf-spine with no storage."""
    whole, _ = equipped(leaf_spine(hosts, leaves, spines), nic_ports)
    roles = {name: role for name, role in whole.roles.items() if role != "storage"}
    return Cabling(roles, tuple(cable for cable in whole.cables if cable.lower in roles))


def joined(cabling, lost, one, other):
    """By trying every path that goes up and then down."""
    wires = {(cable.lower, cable.upper) for cable in cabling.cables if cable not in lost}
    leaves, spines = cabling.devices("leaf"), cabling.devices("spine")
    return any(
        {(one, a), (other, b)} <= wires and (a == b or {(a, spine), (b, spine)} <= wires)
        for a, b, spine in itertools.product(leaves, leaves, spines)
    )


def test_a_cut_is_refused_exactly_when_two_hosts_are_parted():
    cabling, outcomes = cabled(6, 3, 3, nic_ports=2), set()
    for seed in range(300):
        lost = random.Random(seed).sample(cabling.cables, 1 + seed % 8)
        whole = all(
            joined(cabling, lost, *pair) for pair in itertools.combinations(cabling.devices("host"), 2)
        )
        outcomes.add(whole)
        if whole:
            check_blast_radius(cabling, lost, 1.0, "site")
        else:
            with pytest.raises(InputError, match="would cut host"):
                check_blast_radius(cabling, lost, 1.0, "site")
    assert outcomes == {True, False}


def test_a_peer_link_is_no_way_round():
    plain = cabled(2, 2, 1)
    cabling = Cabling(plain.roles, (*plain.cables, Cable("leaf0", "peer", "leaf1", "peer", UPLINK)))
    with pytest.raises(InputError, match="host0 off from host1"):
        check_blast_radius(cabling, [plain.cables[2]], 1.0, "site")


def test_the_share_of_one_device_is_limited():
    cabling = cabled(2, 2, 4)
    check_blast_radius(cabling, cabling.cables[2:4], 0.5, "site")
    with pytest.raises(InputError, match="3 of the 4 ways up from leaf0"):
        check_blast_radius(cabling, cabling.cables[2:5], 0.5, "site")


def test_cabling_without_hosts_protects_nobody():
    cabling = Cabling({"a": "leaf", "b": "spine"}, (Cable("a", "1", "b", "1", UPLINK),))
    with pytest.raises(InputError, match="has no host"):
        check_blast_radius(cabling, [], 0.5, "site")
