"""How often `diagnose` names the true part, and how long it takes.

python -m benchmarks.diagnose twin [FIRST_SEED] [CASES]
python -m benchmarks.diagnose gloo [SEED]
python -m benchmarks.diagnose scale [RANKS] [ENTRIES]
"""

import pickle
import random
import sys
import time
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gloo_hangs import WAYS, hang
from benchmarks.twin_evidence import collect
from lightloom.diagnosis.api import diagnose
from lightloom.diagnosis.result import Diagnosis

_USUAL = ("job.log", "cabling.csv", "counters.csv")
GIVEN = {"logs, counters, cabling": _USUAL, "+ pairwise tests": (*_USUAL, "tests"), "+ probes": (".",)}


def is_first(found: Diagnosis, names: set[str]) -> bool:
    """A tie for first place is a miss."""
    first = [suspect.name for suspect in found.suspects if suspect.weight == found.suspects[0].weight]
    return bool(first) and names.issuperset(first)


def twin(folder: Path, first_seed: int = 10_000, cases: int = 200) -> None:
    """A healthy fabric is blamed if it has any suspect. A quarter as many are tried."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(first_seed, first_seed + cases + cases // 4):
        case = collect(seed, folder / str(seed), healthy=seed >= first_seed + cases)
        for given, names in GIVEN.items():
            found = diagnose([folder / str(seed) / name for name in names])
            is_right = is_first(found, case.truth) if case.truth else not found.suspects
            for row in (case.kind, "all faults") if case.truth else (case.kind,):
                counts[row].update({given: is_right, "of": given == "+ probes"})
            is_firm = found.suspects and found.suspects[0].confidence != "possible"
            is_vague = found.suspects and found.suspects[0].kind in ("fabric", "uplinks")
            counts["a wrong part, likely or strong"][given] += bool(is_firm and not is_vague and not is_right)
    print(f"{'':32}", *(f"{name:>24}" for name in (*GIVEN, "of")))
    for row, own in sorted(counts.items()):
        print(f"{row:32}", *(f"{own[name]:24}" for name in (*GIVEN, "of")))


def gloo(folder: Path, seed: int = 0) -> None:
    rng = random.Random(seed)
    for way in WAYS:
        ranks = rng.choice([4, 6])
        guilty = rng.randrange(ranks)
        hang(way, folder / way, ranks, guilty, rng.randint(2, 5))
        results = [diagnose(paths) for paths in (folder / way, sorted((folder / way).glob("trace*")))]
        right = [not r.suspects if way == "healthy" else is_first(r, {f"rank {guilty}"}) for r in results]
        print(f"{way}, rank {guilty} of {ranks}: right with logs {right[0]}, from dumps alone {right[1]}")


def scale(folder: Path, ranks: int = 16_384, entries: int = 100) -> None:
    """One rank stays out of its server's collective, and so keeps all the others waiting."""
    guilty = ranks // 3
    for name in ("logs", "dumps"):
        (folder / name).mkdir()
    for rank in range(ranks):
        (folder / "logs" / f"rank{rank}.log").write_text(_log(rank, ranks, guilty))
        (folder / "dumps" / f"trace_{rank}").write_bytes(pickle.dumps(_dump(rank, ranks, guilty, entries)))
    for name in ("logs", "dumps"):
        megabytes = sum(path.stat().st_size for path in (folder / name).iterdir()) / 1e6
        start_s = time.process_time()
        right = is_first(diagnose(folder / name), {f"rank {guilty}"})
        cpu_s = time.process_time() - start_s
        print(f"{ranks:,} {name}, {megabytes:,.0f} MB: {cpu_s:.1f} s of CPU, right {right}")


def _waits_in(rank: int, guilty: int) -> str:
    return str(1 + rank // 8) if rank // 8 == guilty // 8 else "0"


def _log(rank: int, ranks: int, guilty: int) -> str:
    own, group = f"gpu{rank // 8}:{rank}:{rank} [{rank % 8}] NCCL INFO", _waits_in(rank, guilty)
    text = f"{own} Bootstrap : Using eth0:10.0.{rank // 2048}.{rank // 8 % 256}<0>\n"
    text += f"{own} Channel 00/0 : {rank}[0] -> {rank + 1}[1] [send] via NET/IB/0/GDRDMA\n" * 300
    text += f"{own} comm 0x1 rank {rank} nranks {ranks} cudaDev 0 - Init COMPLETE\n"
    said = f"[rank{rank}]:[E101 00:00:00.0 ProcessGroupNCCL.cpp:1]"
    if rank != guilty:
        text += f"{said} [Rank {rank}] Watchdog caught collective operation timeout: "
        text += "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=8)\n"
        text += f"{said} [PG ID 0 PG GUID {group}(x) Rank {rank}] "
        text += "last enqueued NCCL work: 9, last completed NCCL work: 8.\n"
    return text


def _dump(rank: int, ranks: int, guilty: int, entries: int) -> dict[str, object]:
    server = str(1 + rank // 8)
    calls = [(group, n, "completed") for n in range(1, entries // 2) for group in (server, "0")]
    if _waits_in(rank, guilty) == "0":
        calls.append((server, entries // 2, "completed"))
    if rank != guilty:
        calls.append((_waits_in(rank, guilty), entries // 2, "scheduled"))
    members = {"0": range(ranks), server: range(rank // 8 * 8, rank // 8 * 8 + 8)}
    return {
        "version": "2.10",
        "pg_config": {name: {"ranks": _listed(own)} for name, own in members.items()},
        "entries": [
            {"process_group": (group, ""), "collective_seq_id": number, "state": state, "is_p2p": False}
            | {"profiling_name": "nccl:all_reduce", "input_sizes": [[8]], "input_dtypes": ["Float"]}
            for group, number, state in calls
        ],
    }


@cache
def _listed(ranks: range) -> str:
    return str(list(ranks))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"twin": twin, "gloo": gloo, "scale": scale}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
