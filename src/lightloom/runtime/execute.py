"""`lightloom.execute`: a plan on real processes, with its result checked and its steps timed."""

import json
import os
import pickle
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.extras import require_extra
from lightloom.base.files import PathLike
from lightloom.base.progress import notice
from lightloom.base.units import format_rate, format_size, format_time, parse_count, parse_rate, parse_time
from lightloom.devices.journal import Journal
from lightloom.devices.lab_shell import LabShell, lab_obstacle
from lightloom.devices.optical.emulated import TOOLS, CircuitLab
from lightloom.devices.optical.site import Site
from lightloom.devices.optical.switch import PlaneChange, SwitchChanges
from lightloom.devices.tether import Tether
from lightloom.model.plan import Plan
from lightloom.model.schedule import COLLECTIVES
from lightloom.options.declare import takes
from lightloom.options.execute import ExecuteOptions
from lightloom.planning.verdict import check
from lightloom.runtime.controller import meetings, starting_circuits
from lightloom.runtime.job import JOB, LOG, PlanRun, RankReport, Run
from lightloom.runtime.plans import node_names, program_of, read_plan
from lightloom.runtime.script import members_of

MAX_RANKS, MAX_LAB_RANKS, MAX_LAB_PORTS, MAX_PLANNED_S = 64, 32, 8, 3600.0
# The lab keeps a plan's own rate up to the first of these, and slows a faster plan to the second.
_KEPT_BYTES_PER_S, _SLOWED_BYTES_PER_S = 12.5e6, 5e6
_LAB_RATES = (1.25e4, 1.25e9)
_LEAST_TIMEOUT_S = 20.0
_WORKING_COPIES = 7  # of a rank's data, beside its slots: the input, the answer, and a step's buffers


@dataclass(frozen=True, kw_only=True)
class Execution:
    """In the lab, planned times are the plan's own times `slowdown`."""

    plan: Plan
    target: str
    correct: bool | None = None  # None if the changes to real switches were only shown
    problem: str = ""
    slowdown: float = 1.0
    reconfigurations: int | None = None  # that the controller carried out
    steps_s: tuple[float, ...] | None = None  # each until its last rank ends, with any wait for circuits
    changes: SwitchChanges | None = None

    @property
    def time_s(self) -> float | None:
        return None if self.steps_s is None else sum(self.steps_s)

    @property
    def planned_s(self) -> float:
        return self.plan.time_s * self.slowdown

    @property
    def planned_steps_s(self) -> list[float]:
        return (np.diff([0.0, *(phases[-1].end_s for phases in self.plan.phases)]) * self.slowdown).tolist()

    def to_dict(self) -> dict[str, Any]:
        planned = self.planned_steps_s
        return {
            "target": self.target,
            "collective": self.plan.schedule.collective,
            "algorithm": self.plan.algorithm,
            "ranks": len(members_of(self.plan)),
            "correct": self.correct,
            "problem": self.problem or None,
            "time_s": self.time_s,
            "planned_s": self.planned_s,
            "slowdown": self.slowdown,
            "reconfigurations": self.reconfigurations,
            "steps": [
                {"time_s": time_s, "planned_s": planned_s}
                for time_s, planned_s in zip(self.steps_s or [None] * len(planned), planned, strict=True)
            ],
            **(self.changes.to_dict() if self.changes else {}),
        }


@takes(ExecuteOptions)
def execute(options: ExecuteOptions) -> Execution:
    """Run a plan, or its file, on one process a rank, and check every element that each ends with.

    A plan that fails `lightloom.check` raises CheckError. After a run that fails, `correct` is False.
    """
    plan = read_plan(options.plan)
    _refuse_large(plan)
    if options.check:
        check(options.plan)
    if options.apply and not options.switches:
        raise InputError("apply: needs the switches to change. Give --switches FILE.")
    if options.switches:
        if choose("target", options.target, ("local", "lab")) == "lab":
            raise InputError("switches: the lab has its own. Leave them out, or use --target local.")
        changes = _changes(plan, options.switches)
        if not options.apply:
            return Execution(plan=plan, target="local", changes=changes)
        (done,) = execute_all([plan], options)
        return replace(done, changes=replace(changes, applied=bool(done.correct)))
    return execute_all([plan], options)[0]


def execute_all(plans: Sequence[Plan], options: ExecuteOptions) -> list[Execution]:
    """One set of processes runs all the plans, unchecked. `Job` says what they must have in common."""
    target = choose("target", options.target, ("local", "lab"))
    job = _job(plans, target, options)
    require_extra("execute", "torch", "torch")
    with TemporaryDirectory(prefix="lightloom-") as name:
        folder = Path(name)
        (folder / JOB).write_bytes(pickle.dumps(job))
        command = [sys.executable, "-P", "-m", "lightloom.runtime.ranks", name]
        planned_s = job.repeats * sum(plan.time_s * job.slowdown(plan) for plan in plans)
        saying = f"Running on {len(members_of(plans[0]))} processes. The plan takes {format_time(planned_s)}."
        _in_lab(job.lab, command, folder, saying) if job.lab else _locally(command, folder, saying)
        reports = [_report(folder, rank) for rank in range(len(members_of(plans[0])))]
    return [_outcome(job, number, target, reports) for number in range(len(plans))]


def _job(plans: Sequence[Plan], target: str, options: ExecuteOptions) -> PlanRun:
    if options.bandwidth and target != "lab":
        raise InputError("bandwidth: only the lab limits its links. Leave it out, or use --target lab.")
    job = PlanRun(
        plans=tuple(plans),
        lab=_lab(plans[0], options.bandwidth) if target == "lab" else None,
        switches=os.fspath(options.switches) if options.switches else None,
        repeats=parse_count(options.repeats, "repeats", 1, 1000),
        timeout_s=_LEAST_TIMEOUT_S,
        seed=parse_count(options.seed, "seed", 0, 2**63),
    )
    longest_s = max(plan.time_s * job.slowdown(plan) for plan in plans)
    if longest_s * job.repeats > MAX_PLANNED_S:
        raise InputError(
            f"plan: would take {format_time(longest_s * job.repeats)} here, over the limit of an hour. "
            "Plan a smaller size or a faster switch, or in the lab give more --bandwidth."
        )
    timeout_s = parse_time(options.timeout, "timeout") if options.timeout else job.timeout_s + 2 * longest_s
    if not timeout_s:
        raise InputError("timeout: is zero. Give the longest wait for a rank, like 20s.")
    return replace(job, timeout_s=timeout_s)


def _refuse_large(plan: Plan) -> None:
    if (ranks := len(members_of(plan))) > MAX_RANKS:
        raise InputError(
            f"plan: has {ranks:,} ranks, and execute starts at most {MAX_RANKS} processes. "
            "Plan for fewer, or use lightloom.runtime under torchrun."
        )
    copies = _WORKING_COPIES
    if plan.schedule.collective in COLLECTIVES:
        program = program_of(plan)
        copies += program.slots // program.chunks
    needed_bytes = ranks * plan.schedule.size_bytes * copies
    if needed_bytes > (memory_bytes := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")) / 2:
        raise InputError(
            f"plan: its {ranks} ranks would need {format_size(needed_bytes)}, over half of this machine's "
            f"{format_size(memory_bytes)}. Plan a smaller size."
        )


def _lab(plan: Plan, bandwidth: str | None) -> CircuitLab:
    fabric = plan.fabric
    if plan.network:
        raise InputError("plan: is for a fixed fabric, and the lab has only circuits. Use --target local.")
    if fabric.nodes > MAX_LAB_RANKS or fabric.ports > MAX_LAB_PORTS:
        raise InputError(
            f"plan: the lab has at most {MAX_LAB_RANKS} nodes of {MAX_LAB_PORTS} ports. Plan for fewer."
        )
    usual = fabric.bytes_per_s if fabric.bytes_per_s <= _KEPT_BYTES_PER_S else _SLOWED_BYTES_PER_S
    bytes_per_s = parse_rate(bandwidth) if bandwidth else usual
    if not _LAB_RATES[0] <= bytes_per_s <= _LAB_RATES[1]:
        least, most = map(format_rate, _LAB_RATES)
        raise InputError(f"bandwidth: the lab's ports run at {least} to {most}. Give such a --bandwidth.")
    if obstacle := lab_obstacle(TOOLS):
        raise InputError(f"target: {obstacle}")
    return CircuitLab(fabric.nodes, fabric.ports, bytes_per_s)


def _changes(plan: Plan, switches: PathLike) -> SwitchChanges:
    """Every retune in order, from what the switches hold now."""
    with Site(switches, node_names(plan)) as site:
        if len(site.planes) < plan.fabric.ports:
            raise InputError(f"{switches}: the plan has {plan.fabric.ports} ports. Give a switch for each.")
        held, proposals = [plane.held() for plane in site.planes], []
        for retune in (starting_circuits(plan), *(each.retune for _, each in sorted(meetings(plan).items()))):
            for port, receivers in retune.items():
                before, held[port] = held[port], site.planes[port].circuits(receivers)
                proposals += [PlaneChange(site.planes[port], before, held[port])] * (before != held[port])
    return SwitchChanges(tuple(proposals), applied=False)


def _locally(command: list[str], folder: Path, saying: str) -> None:
    """The ranks end when their input closes, which it does however this process ends."""
    with (
        (folder / LOG).open("w") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as ranks,
    ):
        ended = threading.Event()
        threading.Thread(target=_set_at_exit, args=[ranks, ended], daemon=True).start()
        _await(ended, saying)


def _set_at_exit(process: "subprocess.Popen[bytes]", ended: threading.Event) -> None:
    process.wait()
    ended.set()


def _in_lab(lab: CircuitLab, command: list[str], folder: Path, saying: str) -> None:
    ended = threading.Event()
    with (
        Journal(folder.name) as journal,
        Tether(journal) as tether,
        closing(LabShell(tether, lambda _: ended.set())) as shell,
    ):
        shell.run(lab.build_script())
        shell.send(f"({shlex.join(command)} >{shlex.quote(str(folder / LOG))} 2>&1; echo) >&2 &")
        _await(ended, saying)


def _await(ended: threading.Event, saying: str) -> None:
    start_s = time.monotonic()
    while not ended.wait(2.0):
        notice(saying, time.monotonic() - start_s - 10)


def _report(folder: Path, rank: int) -> RankReport:
    try:
        stored = json.loads((folder / f"{rank}.json").read_text())
    except (FileNotFoundError, ValueError):
        log = folder / LOG
        last_words = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
        return RankReport(problem=" ".join([f"rank {rank} ended without a result.", *last_words])[:400])
    return RankReport([Run(**run) for run in stored["runs"]], stored["problem"])


def _outcome(job: PlanRun, number: int, target: str, reports: list[RankReport]) -> Execution:
    plan, first = job.plans[number], number * job.repeats
    outcome = Execution(plan=plan, target=target, correct=False, slowdown=job.slowdown(plan))
    runs = [report.runs[first : first + job.repeats] for report in reports]
    problem = next((report.problem for report in reports if report.problem), "")
    # A problem after the last run, such as a switch that could not be restored, counts against that run.
    if any(len(own) < job.repeats for own in runs) or (problem and number == len(job.plans) - 1):
        return replace(outcome, problem=problem)
    for rank, own in enumerate(runs):
        if wrong := max(run.wrong for run in own):
            return replace(outcome, problem=f"rank {rank} ended with {wrong:,} wrong elements.")
    clock_s = np.array([[run.clock_s for run in own] for own in runs])
    steps_s = np.diff(np.hstack([clock_s[..., :1].min(axis=0), clock_s[..., 1:].max(axis=0)]))
    median = int(np.argsort(steps_s.sum(axis=1))[job.repeats // 2])
    return replace(
        outcome,
        correct=True,
        steps_s=tuple(steps_s[median].tolist()),
        reconfigurations=runs[0][median].reconfigurations,
    )
