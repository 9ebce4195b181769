import math
from pathlib import Path

import pytest
from scipy.stats import norm

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import parse_cluster
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign import Recovery, simulate_campaign
from lightloom.spec.recovery import Checkpoint

NICS = Parts("NIC links", "link", 100, "pluggable", 100)
UPLINKS = Parts("uplinks", "link", 100, "pluggable", 1, (0.0,) * 99)
FLAPS = {"mtbf": {"server": "1e9 years"}, "flaps": {"every": "10 days", "lasts": "5 s"}}  # 300 in a run


def campaign(parts, faults, roce):
    file = {"job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8}}, "gpus": {"count": 8}}
    settings = parse_cluster(file | {"faults": faults, "roce": roce}, Path()).faults
    return simulate_campaign(
        Inventory(10, 10, (parts,)), Recovery(Checkpoint(1, 60)), settings, days=30, runs=40, seed=0
    )


@pytest.mark.parametrize(("version", "limit_s"), [("2.18.3", 7.516), ("2.23.4", 30.06)])
def test_a_flap_interrupts_the_job_when_it_outlasts_nccls_retries(version, limit_s):
    """The link carries traffic again 1.5 s after its carrier returns, and routes 0.13 s after that."""
    outcome = campaign(NICS, FLAPS, {"nccl": {"version": version}}).policies["reactive"]
    fatal_share = norm.sf(math.log((limit_s - 1.63) / 5) / 0.87)
    assert outcome.interruptions == pytest.approx(300 * fatal_share, rel=0.12)
    assert outcome.interval_s == pytest.approx(math.sqrt(2 * 8640 / fatal_share), rel=0.1)


@pytest.mark.parametrize(("parts", "roce"), [(UPLINKS, None), (NICS, {"nic": {"ports": 2}})])
def test_a_flap_with_a_way_round_costs_one_timeout(parts, roce):
    found = campaign(parts, FLAPS, roce)
    assert found.policies["reactive"].interruptions == 0 and "flap" in found.scope
    assert found.policies["reactive"].lost["stalls"] == pytest.approx(300 * 4.295 / (30 * 86400), rel=0.05)


def test_a_failed_uplink_interrupts_the_job_if_routing_is_slower_than_nccl():
    faults = {"mtbf": {"link": "100 days"}, "repair": {"link": "1 h"}}
    quick, slow = (
        campaign(UPLINKS, faults, {"nccl.timeout": 14, "routing.converge": t}) for t in ("0.4 s", "0.5 s")
    )
    assert quick.policies["reactive"].interruptions == 0
    assert slow.policies["reactive"].interruptions == pytest.approx(30, rel=0.1)


def test_too_many_flaps_are_refused():
    with pytest.raises(InputError, match="flaps"):
        campaign(NICS, {"flaps": {"every": "1 min"}}, None)
