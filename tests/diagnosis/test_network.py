"""NCCL's errors, pairwise tests, counters and probes name the part of the network."""

from itertools import combinations, combinations_with_replacement
from pathlib import Path

import pytest

import lightloom
from benchmarks.diagnose import is_first
from benchmarks.twin_evidence import collect
from lightloom.diagnosis.next_tests import deciding_tests

CASES = Path(__file__).parent / "cases"
HOSTS = [f"gpu{number}" for number in range(8)]


def names(found):
    return [suspect.name for suspect in found.suspects]


def test_error_12_blames_the_port_and_not_the_hosts_that_report_it(cli):
    found = cli("diagnose", CASES / "nccl-error12.log", "--json").json
    assert [suspect["name"] for suspect in found["suspects"]] == ["gpu03:mlx5_2"]
    assert "gpu01:mlx5_2, gpu02:mlx5_2" in found["suspects"][0]["evidence"][1]
    assert (found["network"], found["next_tests"]) == ("at fault", [])


def test_two_groups_blame_no_host_and_calibrate_points_here(cli):
    found = cli("diagnose", CASES / "pairwise", "--json").json
    assert found["groups"] == [["gpu01", "gpu03", "gpu05"], ["gpu02", "gpu04", "gpu06"]]
    (suspect,) = found["suspects"]
    assert suspect["kind"] == "fabric"
    assert "23.6 GB/s inside a group and 6.0 GB/s across" in suspect["evidence"][0]
    assert "lightloom diagnose" in cli("calibrate", CASES / "pairwise").refusal
    assert "lightloom diagnose" in cli("calibrate", *(CASES / "pairwise").iterdir()).out


def test_a_report_keeps_a_log_as_text(cli):
    Path("job.log").write_text("[rank1]: ValueError: <script>x</script>\n")
    assert "Likeliest: rank 1" in cli("diagnose", "job.log", "--report", "out.html").out
    assert "&lt;script&gt;x" in Path("out.html").read_text()


def from_errors(folder, pairs, wording="status=IBV_WC_RETRY_EXC_ERR(12) vendor_err=129 hca mlx5_1"):
    lines = [f"gpu{host}:1:1 [0] NCCL INFO Bootstrap: Using eth0:192.0.2.{host}<0>\n" for host in range(8)]
    said = "[1,0]:\x1b[32mgpu{}:1:2 [0] NCCL WARN NET/IB: Got completion from peer 192.0.2.{}<9> with {}\r"
    (folder / "job.log").write_text("".join(lines + [said.format(*pair, wording) for pair in pairs]))
    return lightloom.diagnose(folder)


def test_lost_connections_point_to_what_they_share(tmp_path):
    assert names(from_errors(tmp_path, [(2, 3), (4, 3)])) == ["gpu3"]
    assert names(from_errors(tmp_path, [(2, 3), (3, 4)], "error 12, opcode 0")) == ["gpu3"]
    assert [s.kind for s in from_errors(tmp_path, [(0, 1), (1, 2), (5, 6)]).suspects] == ["fabric"]
    assert not from_errors(tmp_path, [(2, 3), (4, 3)], "error 5, opcode 0").suspects
    assert "status 4" in from_errors(tmp_path, [(2, 3)], "error 4, opcode 0").unknown[0]
    found = from_errors(tmp_path, [(2, 3)])
    assert (found.network, found.next_tests) == ("unknown", [("gpu2", "gpu0"), ("gpu3", "gpu0")])


def from_tests(folder, rate, pairs=None):
    """A test whose rate is 0 hangs after its first size."""
    for a, b in pairs or combinations(HOSTS, 2):
        text = f"# sendrecv_perf\n# nThread 1 nGpus 1\n# Rank 0 on {a}\n# Rank 1 on {b}\n"
        text += f"1000000 1 float sum -1{' 100 10 10 0' * 2}\n"
        if gigabytes := rate(a, b):
            text += f"1000000000 1 float sum -1{f' {1e6 / gigabytes:.0f} {gigabytes} {gigabytes} 0' * 2}\n"
            text += "# Avg bus bandwidth : 1\n"
        (folder / f"{a}_{b}.log").write_text(text)
    return lightloom.diagnose(folder)


def test_slow_and_hanging_hosts_are_named_and_their_partners_are_not(tmp_path):
    found = from_tests(tmp_path, lambda *pair: 0 if "gpu2" in pair else 25 if "gpu5" in pair else 50)
    assert (sorted(names(found)), found.groups) == (["gpu2", "gpu5"], [])
    healthy = from_tests(tmp_path, lambda a, b: 48 + int(a[-1]) / 2)
    assert (healthy.suspects, healthy.network) == ([], "no fault found")


def test_tests_against_one_host_do_not_clear_that_host(tmp_path):
    star = [("gpu0", host) for host in ("gpu1", "gpu2", "gpu3")]
    first = from_tests(tmp_path, lambda *pair: 10 if "gpu0" in pair else 50, star)
    assert (first.network, first.next_tests) == ("unknown", [("gpu1", "gpu2")])
    assert names(from_tests(tmp_path, lambda *pair: 50, first.next_tests)) == ["gpu0"]


def test_the_proposed_tests_decide_what_one_round_cannot(tmp_path):
    def rate(*pair):
        return 10 if "gpu3" in pair else 50

    first = from_tests(tmp_path, rate, list(zip(HOSTS[::2], HOSTS[1::2], strict=True)))
    assert (names(first), first.groups, len(first.next_tests)) == (["gpu2", "gpu3"], [], 2)
    assert names(from_tests(tmp_path, rate, first.next_tests)) == ["gpu3"]


def test_cabling_turns_a_group_into_the_uplinks_of_its_leaf(tmp_path):
    rows = (f"{host},eth0,leaf{number // 2},swp{number}\n" for number, host in enumerate(HOSTS))
    (tmp_path / "cables.csv").write_text("device,port,peer,peer port\n" + "".join(rows))
    found = from_tests(tmp_path, lambda a, b: 10 if (a < "gpu2") != (b < "gpu2") else 50)
    assert names(found) == ["uplinks of leaf0"]


def tell_apart(tests, hosts):
    outcomes = {tuple(host in test for test in tests) for host in (*hosts, "none")}
    return len(outcomes) == len(hosts) + 1


@pytest.mark.parametrize("count", range(1, 7))
def test_no_fewer_tests_would_decide(count):
    hosts = HOSTS[:count]
    tests = deciding_tests(hosts, ["sound"])
    assert tell_apart(tests, hosts)
    fewer = combinations_with_replacement(combinations([*hosts, "sound"], 2), len(tests) - 1)
    assert not any(tell_apart(own, hosts) for own in fewer)


@pytest.mark.parametrize("seed", range(7))
def test_a_fault_in_the_twin_is_first(tmp_path, seed):
    case = collect(seed, tmp_path)
    assert is_first(lightloom.diagnose(tmp_path), case.truth)


def test_a_healthy_twin_with_stray_errors_is_not_blamed(tmp_path):
    collect(0, tmp_path, healthy=True)
    found = lightloom.diagnose(tmp_path)
    assert (found.suspects, found.network) == ([], "no fault found")
    assert any("lightloom triage" in note for note in found.notes)


def test_a_port_that_is_down_is_set_aside_when_a_rank_shows_its_own_fault(tmp_path):
    (tmp_path / "cables.csv").write_text("device,port,peer,peer port\nleaf0,swp1,spine0,swp1\n")
    (tmp_path / "ports.csv").write_text("device,port,state,crc_errors\nleaf0,swp1,down,0\n")
    assert names(lightloom.diagnose(tmp_path)) == ["leaf0:swp1-spine0:swp1"]
    (tmp_path / "job.log").write_text("[rank1]: ValueError: the batch is empty\n")
    assert names(lightloom.diagnose(tmp_path)) == ["rank 1"]
