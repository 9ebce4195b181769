import copy

import pytest

import lightloom
from lightloom import CheckError, InputError


@pytest.fixture(scope="module")
def good():
    options = {"size": "4 MiB", "nodes": 8, "ports": 2, "reconfig": "3 us", "algorithm": "recursive-doubling"}
    plan = lightloom.plan("all-reduce", cache=False, **options).to_dict()
    assert plan["retunes"]
    return plan


def _phase(plan):
    return plan["steps"][0]["phases"][0]


FAULTS = {
    "claims": lambda p: p.update(time_s=p["time_s"] * 0.999),
    "lower bound": lambda p: p.update(lower_bound_s=p["time_s"] * 1.01),
    "not a matching": lambda p: p["circuits"][0].__setitem__(0, p["circuits"][0][1]),
    "lacks the routes' symmetry": lambda p: p["circuits"][_phase(p)["ports"][0]].__setitem__(5, None),
    "shares": lambda p: _phase(p).update(share=0.01),
    "all of its bytes": lambda p: _phase(p)["routes"]["splits"].__setitem__(0, 0.01),
    "no circuit links": lambda p: _phase(p)["routes"]["paths"][0].insert(1, 0),
    "transfers lack": lambda p: p["steps"][0]["transfers"][5].__setitem__(2, 1e9),
    "repeated": lambda p: p["steps"][0]["transfers"].append([0, 1, 5]),
    "starts at": lambda p: p.update(reconfig_s=1.0),
    "ends at": lambda p: p.update(hop_s=1e-6),
    "failed port": lambda p: p.update(failed_ports=[[3, 0]]),
    "retunes listed": lambda p: p["retunes"].pop(),
    "not those of ring": lambda p: p.update(algorithm="ring"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(good, message):
    plan = copy.deepcopy(good)
    FAULTS[message](plan)
    with pytest.raises(CheckError, match=message):
        lightloom.check(plan)


@pytest.mark.parametrize("junk", [None, "x", [], [[]], {}, float("nan"), -1, 10**400])
def test_a_malformed_plan_is_refused_cleanly(good, junk):
    for key in ("nodes", "ports", "circuits", "steps", "holding", "retunes", "hop_s", "time_s"):
        with pytest.raises((CheckError, InputError)):
            lightloom.check(good | {key: junk})
