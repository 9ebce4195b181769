"""The processes of `execute`. One imports PyTorch and then forks the ranks, which spares each the import."""

import json
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from multiprocessing.connection import wait
from pathlib import Path

import torch
import torch.distributed as dist

from lightloom.base.errors import CheckError, InputError
from lightloom.devices.optical import emulated
from lightloom.devices.optical.switch import Plane
from lightloom.model.plan import Plan
from lightloom.model.schedule import COLLECTIVES
from lightloom.runtime.answers import ITEM_BYTES, Answers
from lightloom.runtime.collectives import Runtime
from lightloom.runtime.job import JOB, PlanRun, RankReport, Run
from lightloom.runtime.plans import element_counts, program_of
from lightloom.runtime.script import Wire, members_of

_TICK_S = 5e-3  # where many ranks share a few cores
# Once one rank has ended, the others have this long to report, or to restore real switches.
_GRACE_S, _RESTORING_S = 30.0, 600.0


def main(folder: Path) -> None:
    job: PlanRun = pickle.loads((folder / JOB).read_bytes())  # written a moment ago by our own parent
    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=_rank, args=[job, rank, folder]) for rank in range(len(members_of(job.plans[0])))
    ]
    for process in ranks:
        process.start()
    if not job.lab:  # The lab's processes end with its shell.
        threading.Thread(target=_end_with_parent, args=[ranks], daemon=True).start()
    wait([process.sentinel for process in ranks])
    deadline_s = time.monotonic() + (_RESTORING_S if job.switches else _GRACE_S)
    for process in ranks:
        process.join(max(0.0, deadline_s - time.monotonic()))
        process.kill()


def _end_with_parent(ranks: list[multiprocessing.Process]) -> None:
    """The parent holds our input open. Rank 0 outlasts the others, so that it can restore the switches."""
    os.read(0, 1)
    for process in ranks[1:]:
        process.kill()


def _rank(job: PlanRun, rank: int, folder: Path) -> None:
    report = RankReport()
    try:
        for run in _runs(job, rank, folder):
            report.runs.append(run)
    except (CheckError, InputError) as error:
        report.problem = str(error)
    (folder / f"{rank}.json").write_text(json.dumps(asdict(report)))


def _runs(job: PlanRun, rank: int, folder: Path) -> Iterator[Run]:
    members, lab = members_of(job.plans[0]), job.lab
    nodes, ports = (max(getattr(plan.fabric, size) for plan in job.plans) for size in ("nodes", "ports"))
    switches = [emulated.LabSwitch(p) if lab and not rank else emulated.PaperSwitch() for p in range(ports)]
    planes = [Plane(f"switch {p}", switch, tuple(range(1, nodes + 1))) for p, switch in enumerate(switches)]
    if lab:
        emulated.enter_node(members[rank])
    os.environ["GLOO_SOCKET_IFNAME"] = (
        emulated.CONTROL if lab else "lo0" if sys.platform == "darwin" else "lo"
    )
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", store=dist.FileStore(str(folder / "store")), rank=rank, world_size=len(members)
    )
    with Runtime(
        job.plans[0],
        switches=job.switches or planes,
        apply=True,
        interfaces=lab.interfaces if lab else (),
        timeout=f"{job.timeout_s} s",
        wire=Wire(_TICK_S, job.slowdown(job.plans[0]), 2 * emulated.RETURN_BYTES if lab else 0),
    ) as runtime:
        for number, plan in enumerate(job.plans):
            for repeat in range(job.repeats):
                # The first circuits are in place before a plan's clock starts, so nobody need wait for them.
                for switch in switches:
                    switch.reconfig_s = 0.0
                runtime.preset(plan)
                for switch in switches:
                    switch.reconfig_s = plan.fabric.reconfig_s * job.slowdown(plan)
                wrong = _wrong(runtime, plan, Answers((job.seed, number, repeat), rank, len(members)))
                passage = runtime.last
                yield (
                    Run(passage.clock_s, wrong, passage.reconfigurations) if passage else Run([0.0], wrong, 0)
                )


def _wrong(runtime: Runtime, plan: Plan, answers: Answers) -> int:
    """Run the plan at its own size, and count the elements that are not what the rank is owed."""
    name, runtime.last = plan.schedule.collective, None
    if name in COLLECTIVES:
        given, owed = answers.of_collective(name, plan.schedule.size_bytes, program_of(plan).root)
        return int((runtime.run(plan, torch.from_numpy(given)).numpy() != owed).sum())
    steps = [answers.of_step(moved) for moved in element_counts(plan, ITEM_BYTES)]
    arrived = runtime.transfer(plan, [torch.from_numpy(given) for given, _ in steps]) if steps else []
    return sum(int((tensor.numpy() != owed).sum()) for tensor, (_, owed) in zip(arrived, steps, strict=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
