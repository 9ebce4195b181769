"""Real gloo jobs on loopback that hang in a known way, and leave their flight-recorder dumps and logs."""

import os
import signal
import sys
import threading
import time
import traceback
from datetime import timedelta
from pathlib import Path

WAYS = ("stuck", "killed", "frozen", "raises", "skips", "other-collective", "other-size", "subgroups")
WAYS += ("stuck-at-start", "timed-out", "other-order", "slow", "healthy")
_DUMP_AFTER_S = 1.5


def hang(way: str, folder: Path, ranks: int, guilty: int, step: int = 3) -> None:
    """Rank `guilty` misbehaves in iteration `step`. Odd ranks dump JSON, and even ones a pickle."""
    os.environ |= {"TORCH_FR_BUFFER_SIZE": "64", "GLOO_SOCKET_IFNAME": "lo"}
    import torch.distributed  # noqa: F401  # The ranks are forked, so they share one import.

    folder.mkdir(parents=True)
    children = []
    for rank in range(ranks):
        if not (child := os.fork()):
            try:
                _rank(way, folder, rank, ranks, rank == guilty, 0 if way == "stuck-at-start" else step)
            finally:
                os._exit(0)
        children.append(child)
    for child in children:
        if os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
            time.sleep(2 * _DUMP_AFTER_S)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    (folder / "store").unlink(missing_ok=True)


def _rank(way: str, folder: Path, rank: int, ranks: int, is_guilty: bool, bad_step: int) -> None:
    import torch
    import torch.distributed as dist

    os.dup2(os.open(folder / f"rank{rank}.log", os.O_WRONLY | os.O_CREAT), 2)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    groups = [dist.new_group(timeout=timedelta(seconds=0.7))] if way == "timed-out" else [None]
    if way == "subgroups":
        rows = [[first, first + 1] for first in range(0, ranks, 2)]
        made = [(own, dist.new_group(own)) for own in (*rows, *map(list, zip(*rows, strict=True)))]
        groups = [group for own, group in made if rank in own]
    if way == "other-order":
        groups = [dist.new_group(), dist.new_group()]
    dumper = threading.Timer(_DUMP_AFTER_S, _dump, (folder, rank))
    dumper.start()
    try:
        for step in range(bad_step + 3):
            now = way if is_guilty and step == bad_step else ""
            if now in ("stuck", "stuck-at-start", "subgroups", "timed-out"):
                dumper.join()
            elif now in ("killed", "frozen"):
                os.kill(os.getpid(), signal.SIGKILL if now == "killed" else signal.SIGSTOP)
            elif now == "raises":
                raise ValueError("the batch is empty")
            elif now == "other-collective":
                dist.broadcast(torch.ones(1024), (rank + 1) % ranks)
            elif way == "slow" and is_guilty:
                time.sleep(0.1)
            for group in {"skips": [], "other-order": groups[::-1]}.get(now, groups):
                dist.all_reduce(torch.ones(512 if now == "other-size" else 1024), group=group)
    except (RuntimeError, ValueError):
        # This is how PyTorch prints an exception that nothing caught.
        sys.stderr.writelines(f"[rank{rank}]: {line}\n" for line in traceback.format_exc().splitlines())
        sys.stderr.flush()
        _dump(folder, rank, linger_s=0)
    dumper.join()


def _dump(folder: Path, rank: int, linger_s: float = _DUMP_AFTER_S / 2) -> None:
    from torch._C import _distributed_c10d as c10d

    content = c10d._dump_fr_trace_json() if rank % 2 else c10d._dump_fr_trace(includeStackTraces=False)
    (folder / (f"trace_{rank}" + ".json" * (rank % 2))).write_bytes(content)
    time.sleep(linger_s)
    os._exit(0)
