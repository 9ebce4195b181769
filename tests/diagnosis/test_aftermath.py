"""What follows from a failure is not taken for its cause."""

import pytest

import lightloom

RANKS = range(8)  # Two are on each host.


def nccl(rank, text):
    return f"gpu{rank // 2}:{rank}:9 [{rank % 2}] NCCL {text}\n"


def lost(rank, host):
    return nccl(rank, f"WARN NET/IB: Got completion from peer 192.0.2.{host}<1> with status=12 hca mlx5_0")


def waiting(*silent):
    line = "[rank{0}]:[PG 0 Rank {0}] last enqueued NCCL work: 5, last completed NCCL work: 4.\n"
    return "".join(line.format(rank) for rank in RANKS if rank not in silent)


START = "".join(
    nccl(rank, f"INFO Bootstrap : Using eth0:192.0.2.{rank // 2}<0>")
    + nccl(rank, f"INFO comm 0x1 rank {rank} nranks 8 cudaDev 0")
    for rank in RANKS
)
GPU3_UNREACHABLE = lost(0, 3) + lost(2, 3) + lost(4, 3)
FLAP = "".join(nccl(0, f"WARN NET/IB : mlx5_0:1 Got async event : port {e}") for e in ("error", "active"))
NO_PATH = "WARN Call to ibv_modify_qp failed with 110 Connection timed out, remote GID ::ffff:192.0.2.3"
XID = "[ 18.3] NVRM: Xid (PCI:0000:44:00): {}, pid=1\n"


@pytest.mark.parametrize(
    ("log", "dmesg", "first", "network"),
    [
        ("[rank1]: ncclRemoteError: A call failed possibly due to a network error\n", "", None, "unknown"),
        ("[rank1]: TimeoutError: The client socket has timed out after 900s\n", "", None, "unknown"),
        (
            GPU3_UNREACHABLE + "[rank6]: RuntimeError: DataLoader worker is killed by signal: Terminated.\n",
            *("", "gpu3", "at fault"),
        ),
        (GPU3_UNREACHABLE + "[rank2]: CUDA error: unspecified launch failure\n", "", "gpu3", "at fault"),
        (lost(0, 3) + lost(6, 0) + waiting(0, 6), "", "gpu0:mlx5_0", "unknown"),
        (nccl(0, NO_PATH) + nccl(2, NO_PATH), "", "gpu3", "at fault"),
        (FLAP + waiting(5), "", "rank 5", "unknown"),
        (waiting(), XID.format(79), "gpu3", "unknown"),
        (waiting(), XID.format(45), None, "unknown"),
        (waiting(7), XID.format(79), "gpu3", "not to blame"),
        (GPU3_UNREACHABLE, XID.format(79), "gpu3", "not to blame"),
        (waiting(1), XID.format(79), "rank 1", "unknown"),
        (waiting(), "Jan  2 10:00:00 gpu1 kernel: " + XID.format(119), "gpu1", "unknown"),
    ],
)
def test_the_cause_comes_first(tmp_path, monkeypatch, log, dmesg, first, network):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.log").write_text(START + log)
    if dmesg:
        (tmp_path / "gpu3_dmesg.txt").write_text(dmesg)
    found = lightloom.diagnose(".")
    assert (found.suspects[0].name if found.suspects else None, found.network) == (first, network)
    assert not found.files_not_read
