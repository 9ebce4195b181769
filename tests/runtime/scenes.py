"""Plays each scene on four forked ranks, and prints what every rank made of it. PyTorch is imported once."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time

import torch
import torch.distributed as dist

import lightloom
from lightloom.devices.change import DeviceError
from lightloom.devices.optical.emulated import PaperSwitch
from lightloom.devices.optical.switch import Plane
from lightloom.runtime import Runtime
from tests.runtime.training import FABRIC, compare

RANKS = 4
PLAN = lightloom.plan(
    "all-reduce",
    size="4KiB",
    nodes=RANKS,
    algorithm="recursive-doubling",
    method="every-step",
    **FABRIC | {"ports": 1},
)
RELAYED = lightloom.plan("all-reduce", size="4KiB", nodes=RANKS, algorithm="direct", method="static")


def planes(switch=PaperSwitch, count=1):
    return {"switches": [Plane(f"ocs{n}", switch(), (1, 2, 3, 4)) for n in range(count)], "apply": True}


def summed(runtime, count=1024):
    """A failed call must leave the tensor as it was."""
    tensor = torch.ones(count)
    try:
        runtime.all_reduce(tensor)
    except BaseException:
        assert (tensor == 1).all()
        raise
    assert (tensor == runtime.ranks).all()


def drop_in(rank):
    with Runtime(**FABRIC, **planes(count=2)) as runtime:
        compare(runtime)


def part_of_the_world(rank):
    halves = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    with Runtime(group=halves[rank % 2], **FABRIC) as runtime:
        compare(runtime, halves[rank % 2])


def same_bits_on_every_rank(rank):
    torch.manual_seed(rank)
    tensor, everyone = torch.randn(1000), torch.empty(RANKS * 1000)
    # With such latency, the fastest plan adds in another order on each rank.
    with Runtime(**FABRIC | {"startup": "1ms"}) as runtime:
        runtime.all_reduce(tensor)
    dist.all_gather_into_tensor(everyone, tensor)
    assert (everyone.view(RANKS, -1) == tensor).all()


def another_device(rank):
    """Tensors on `meta` hold no data, so any stop on the CPU raises."""
    devices = set()
    with Runtime(RELAYED) as runtime:
        runtime._links.open = lambda device: None
        runtime._links.exchange = lambda *ways: devices.update(t.device.type for way in ways for _, t in way)
        runtime.all_reduce(torch.ones(1000, device="meta"))
    assert devices == {"meta"}


def killed_rank(rank):
    with Runtime(PLAN, **planes()) as runtime:
        summed(runtime)
        if rank == 2:
            runtime._links.exchange = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        summed(runtime)


def stalled_rank(rank):
    with Runtime(PLAN) as runtime:
        runtime._links.timeout_s = 0.5
        time.sleep(1.5 * (rank == 2))
        summed(runtime)


def different_sizes(rank):
    with Runtime(PLAN) as runtime:
        summed(runtime, 1024 - (rank == 3))


def bad_call_on_one_rank(rank):
    with Runtime(PLAN) as runtime:
        runtime.all_reduce(
            torch.ones(4, dtype=torch.int32), dist.ReduceOp.BAND if rank == 1 else dist.ReduceOp.SUM
        )


def failed_switch(rank):
    class Failing(PaperSwitch):
        def change(self, remove, add):
            if remove:
                raise DeviceError("ocs0 has lost power")
            super().change(remove, add)

    with Runtime(PLAN, **planes(Failing)) as runtime:
        summed(runtime)


def deaf_switch(rank):
    class Deaf(PaperSwitch):
        def change(self, remove, add):
            super().change({}, {} if remove else add)

    with Runtime(PLAN, **planes(Deaf)) as runtime:
        summed(runtime)


def play(scene, rank, folder):
    dist.init_process_group("gloo", store=dist.FileStore(f"{folder}/store"), rank=rank, world_size=RANKS)
    try:
        globals()[scene](rank)
        said = "done"
    except (lightloom.CheckError, lightloom.InputError) as error:
        said = f"{type(error).__name__}: {error}"
    os.write(1, (json.dumps([scene, rank, said]) + "\n").encode())


if __name__ == "__main__":
    lightloom.plan("all-to-all", size="1KiB", nodes=RANKS, **FABRIC)  # The forks then share its kernels.
    for scene in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            fork = multiprocessing.get_context("fork")
            ranks = [
                fork.Process(target=play, args=[scene, rank, folder], daemon=True) for rank in range(RANKS)
            ]
            for process in ranks:
                process.start()
            for process in ranks:
                process.join(120)
                process.kill()
