"""Dumps and watchdog lines name the rank that the others wait for."""

import gzip
import json
import pickle
from pathlib import Path

import pytest

import lightloom

GLOO = (
    Path(__file__).parent / "gloo"
)  # Real dumps of four ranks, from benchmarks.gloo_hangs with rank 2 guilty.


def names(found):
    return [suspect.name for suspect in found.suspects]


@pytest.mark.parametrize(
    ("way", "network"),
    [
        *((way, "not to blame") for way in ("stuck", "other-collective", "subgroups", "other-order")),
        ("killed", "unknown"),
    ],
)
def test_real_gloo_dumps_name_the_guilty_rank(way, network):
    found = lightloom.diagnose(GLOO / way)
    assert (names(found), found.waiting, found.network) == (["rank 2"], [0, 1, 3], network)


def test_a_straggler_is_named_and_a_healthy_job_blames_nobody():
    assert names(lightloom.diagnose(GLOO / "slow")) == ["rank 2"]
    healthy = lightloom.diagnose(GLOO / "healthy")
    assert (healthy.suspects, healthy.waiting, healthy.network) == ([], [], "unknown")


def test_one_dump_blames_none_of_the_ranks_that_were_not_collected():
    found = lightloom.diagnose(GLOO / "stuck" / "trace_0")
    assert not found.suspects
    assert "ranks 1-3" in found.unknown[0]


def entry(name, number, state="completed", size=8):
    return {
        "process_group": ["0", "default_pg"],
        "profiling_name": f"nccl:{name}",
        "collective_seq_id": number,
        "p2p_seq_id": 1,
        "is_p2p": name.startswith(("send", "recv")),
        "state": state,
        "retired": True,
        "input_sizes": [[size]],
    }


def from_dumps(folder, *entries):
    for rank, own in enumerate(entries):
        dump = {
            "version": "2.4",
            "pg_config": {"0": {"ranks": str(list(range(len(entries))))}},
            "entries": own,
        }
        (folder / f"nccl_trace_rank_{rank}.gz").write_bytes(gzip.compress(pickle.dumps(dump)))
    return lightloom.diagnose(folder)


def test_sizes_must_agree_in_an_all_reduce_but_not_in_an_all_to_all(tmp_path):
    for name, blamed in (("all_reduce", ["rank 1"]), ("all_to_all", [])):
        assert (
            names(from_dumps(tmp_path, *([entry(name, 1, "started", size)] for size in (8, 4, 8)))) == blamed
        )


def test_a_pipeline_is_followed_past_a_batch_that_finished(tmp_path):
    batch = [entry("send 2->1", 1, "scheduled"), entry("coalesced", 1)]
    found = from_dumps(
        tmp_path, [entry("recv 0<-1", 1, "started")], [entry("recv 1<-2", 1, "started")], batch
    )
    assert (names(found), found.waiting) == (["rank 2"], [0, 1])


def test_when_every_rank_came_no_rank_is_blamed_and_tests_are_proposed(tmp_path):
    lines = (f"gpu{rank}:7:7 [0] NCCL INFO comm 0x1 rank {rank} nranks 3 cudaDev 0\n" for rank in range(3))
    (tmp_path / "job.log").write_text("".join(lines))
    found = from_dumps(tmp_path, *[[entry("all_reduce", 1, "started")]] * 3)
    assert (found.suspects, found.network) == ([], "unknown")
    assert found.next_tests == [("gpu0", "gpu1"), ("gpu1", "gpu2")]


def test_a_pickle_that_names_a_global_is_refused(cli):
    Path("trace_0").write_bytes(pickle.dumps({"version": "2.4", "entries": [], "other": len}))
    assert "builtins.len" in cli("diagnose", "trace_0").refusal


def test_files_that_were_not_read_are_named(cli):
    whole = (GLOO / "stuck" / "trace_2").read_bytes()
    files = {"cut_5": whole[:99], "unnumbered": whole, "notes.txt": b"hello", "again_0": whole, "empty": b""}
    for name, content in files.items():
        Path(name).write_bytes(content)
    found = cli("diagnose", GLOO / "stuck", *files, "--json").json
    assert set(found["files_not_read"]) == set(files)
    assert "4 ranks, not 3" in cli("diagnose", GLOO / "stuck", "--ranks", 3).refusal
    assert "No such file" in cli("diagnose", "absent").refusal
    Path("other_1.json").write_text(json.dumps({"pg_config": 3}))
    assert "flight-recorder" in cli("diagnose", "other_1.json").refusal


def timed_out(rank, group="0", kind="ALLREDUCE"):
    said = f"[rank{rank}]:[E101 00:00:00.0 ProcessGroupNCCL.cpp:1]"
    return (
        f"{said} [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType={kind})\n"
        f"{said} [PG ID 1 PG GUID {group}(x) Rank 0] last enqueued work: 11, last completed work: 8\n"
        f"[rank{rank}]: RuntimeError: the communicator was aborted\n"
    )


def from_log(folder, *parts):
    (folder / "job.log").write_text("".join(parts))
    return lightloom.diagnose(folder)


def test_the_watchdog_shows_the_rank_that_is_silent_or_differs(tmp_path):
    found = from_log(tmp_path, *map(timed_out, (0, 2, 3)))
    assert (names(found), found.waiting, found.network) == (["rank 1"], [0, 2, 3], "unknown")
    assert names(from_log(tmp_path, *map(timed_out, (0, 1, 3)), timed_out(2, kind="BROADCAST"))) == ["rank 2"]


def test_a_rank_that_printed_no_counts_waits_with_the_others(tmp_path):
    found = from_log(tmp_path, timed_out(0), timed_out(1), timed_out(2).splitlines()[0])
    assert (found.suspects, found.waiting) == ([], [0, 1, 2])
    assert "ranks 0-2 did not finish" in found.notes[0]
    assert names(lightloom.diagnose(tmp_path, ranks=4)) == ["rank 3"]


def test_a_host_whose_ranks_are_all_silent_is_one_suspect(tmp_path):
    started = (f"gpu{r // 2}:{r}:{r} [0] NCCL INFO comm 0x1 rank {r} nranks 6 cudaDev 0\n" for r in range(6))
    assert names(from_log(tmp_path, *started, *map(timed_out, range(4)))) == ["gpu2"]


def test_a_rank_that_fails_is_told_from_those_that_it_let_down(tmp_path):
    peer = "[rank0]: RuntimeError: Connection closed by peer [192.0.2.1]:9\n"
    found = from_log(tmp_path, peer, "[rank1]: torch.OutOfMemoryError: CUDA out of memory.\n")
    assert (names(found), found.waiting, found.network) == (["rank 1"], [0], "not to blame")
    exit_of = (
        "[0]:\n  time : now\n  host : gpu7\n  rank : {} (local_rank: 0)\n  exitcode  : -9 (pid: 1)\n".format
    )
    found = from_log(
        tmp_path, "Failures:\n", exit_of(0), "Root Cause (first observed failure):\n", exit_of(1)
    )
    assert names(found) == ["rank 1"]
