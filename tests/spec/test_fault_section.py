from pathlib import Path

import pytest

from lightloom.base.errors import InputError
from lightloom.model.faults import Parts
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S
from lightloom.spec.faults import FaultSettings

SERVERS, LINKS = Parts("servers", "server", 8), Parts("links", "link", 8, "co-packaged")


def parse(section):
    return FaultSettings.read(section, "faults", Path("clusters"))


def test_every_kind_fails_at_the_catalogue_rate_by_default():
    assert parse(None).reliability(LINKS).mtbf_s == pytest.approx(2.6e6 * HOUR_S, rel=0.01)


def test_only_the_kinds_listed_under_mtbf_fail():
    settings = parse({"mtbf": {"server": "264 days"}})
    assert settings.reliability(SERVERS).mtbf_s == 264 * DAY_S
    assert settings.reliability(LINKS) is None


def test_scale_and_repair_change_one_kind_and_leave_the_rest():
    settings = parse({"scale": {"Link": "1e3"}, "repair": {"link": "4 h"}})
    assert settings.reliability(LINKS).mtbf_s == pytest.approx(2.6e3 * HOUR_S, rel=0.01)
    assert settings.reliability(LINKS).repair.mean_s == 4 * HOUR_S
    assert settings.reliability(SERVERS) == parse(None).reliability(SERVERS)


def test_a_trace_is_found_beside_the_cluster_file():
    assert parse({"trace": {"path": "t.json", "servers": 400}}).trace.path == Path("clusters/t.json")


def test_a_share_may_be_a_percentage():
    assert parse({"lasers": {"warned_share": "90 %"}}).lasers.warned_share == 0.9


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"mtfb": {}}, "faults: 'mtfb' is not known. Did you mean 'mtbf'"),
        ({"mtbf": {"servers": "1 day"}}, "Did you mean 'server'"),
        ({"mtbf": {"server": 264}}, "faults.mtbf.server: 264 has no unit"),
        ({"mtbf": {"server": "0 s"}}, "too small"),
        ({"mtbf": "264 days"}, "needs keys and values"),
        ({"mtbf": {"server": "1 day", "Server": "2 days"}}, "two spellings"),
        ({"scale": {"laser": float("nan")}}, "Give a number"),
        ({"scale": {"laser": True}}, "Give a number"),
        ({"trace": {"path": "t.json"}}, "faults.trace.servers: is missing"),
        ({"trace": {"path": 3, "servers": 4}}, "not a path"),
        ({"lasers": {"warned_share": 50}}, "from 0 to 1"),
        ({"lasers": {"enclosure": 12}}, "multiple of faults.lasers.enclosure"),
    ],
)
def test_refusals_say_what_to_repair(section, message):
    with pytest.raises(InputError, match=message):
        parse(section)
