"""The plan for each call: one that the user gave, or one made for the circuits that the last call left."""

import os
from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np

from lightloom.base.errors import InputError, suggestion
from lightloom.base.files import PathLike, read_json
from lightloom.base.names import Names
from lightloom.collectives.library import USUAL_ALGORITHMS, rebuild
from lightloom.formats.schedules.pattern import LIMIT_BYTES
from lightloom.model.plan import Plan
from lightloom.model.program import Program
from lightloom.model.schedule import COLLECTIVES, Schedule
from lightloom.options.planning import PlanOptions
from lightloom.planning.plan_file import plan_from_dict
from lightloom.runtime.chunks import sums_alike
from lightloom.runtime.script import Transfers, members_of

PlanSource = Plan | PathLike
_Held = tuple[tuple[int, ...] | None, ...]
_SET_BY_THE_CALL = {"collective", "size", "nodes", "steps", "holding"}
_KEPT = 256
_ALIKE = ("recursive-doubling", "bruck-multiport", "direct")  # Each sum is made once, and then copied.


def read_plan(source: PlanSource) -> Plan:
    """A file is checked as it is read."""
    if isinstance(source, Plan):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"plan: a {type(source).__name__} is neither a Plan nor a file. Give one of those.")
    return plan_from_dict(read_json(source, LIMIT_BYTES), str(source))


def node_names(plan: Plan) -> Names:
    return plan.schedule.names or Names.counted(plan.fabric.nodes, "node", "the plan")


def program_of(plan: Plan) -> Program:
    make_program = rebuild(plan.schedule).make_program
    assert make_program
    return make_program()


def element_counts(plan: Plan, item_bytes: int) -> list[Transfers]:
    """The plan's own transfers, between ranks, rounded to whole elements."""
    members = members_of(plan)
    return [
        Transfers(
            np.searchsorted(members, src),
            np.searchsorted(members, dst),
            np.maximum(1, np.rint(size / item_bytes)).astype(np.int64),
        )
        for src, dst, size in (step.transfers() for step in plan.schedule.steps)
    ]


class Planner:
    """Every rank has one, and all come to the same plans."""

    def __init__(self, sources: Sequence[PlanSource], ranks: int, options: dict[str, Any]) -> None:
        known = [field.name for field in fields(PlanOptions) if field.name not in _SET_BY_THE_CALL]
        for name in options.keys() - known:
            raise InputError(f"Runtime: takes no option {name!r}. {suggestion(name, known)}")
        plans = list(map(read_plan, sources))
        self._ranks, self._options = ranks, (options or _hardware(plans[0]) if plans else options)
        self._is_unknown = bool(plans and plans[0].network and not options)
        failed = plans[0].failed_nodes if plans else tuple(set(options.get("failed_nodes", ())))
        self.nodes = ranks + len(failed)
        self.members = np.delete(np.arange(self.nodes), failed)
        self.names = node_names(plans[0]) if plans else Names.counted(self.nodes, "node", "the group")
        self._given: dict[tuple[str, int], Plan] = {}
        for plan in plans:
            self.admit(plan)
            name = plan.schedule.collective
            root = program_of(plan).root if name == "broadcast" else 0
            if name in COLLECTIVES and self._given.setdefault((name, root), plan) is not plan:
                raise InputError(f"Runtime: has two plans for {name}. Give one, and pass the other to run().")
        self.latest: Plan | None = None
        self._planned = lru_cache(_KEPT)(self._plan)

    def admit(self, plan: Plan) -> None:
        if (count := len(members_of(plan))) != self._ranks:
            raise InputError(
                f"plan: is for {count} ranks, and the group has {self._ranks}. Plan for as many."
            )

    def plan(self, collective: str, size_bytes: int, root: int) -> Plan:
        return self._given.get((collective, root)) or self._planned(
            collective, size_bytes, root, self._held()
        )

    def plan_steps(self, schedule: Schedule) -> Plan:
        return self._call(schedule, self._held(), algorithm="auto", cache=False)

    def _held(self) -> _Held | None:
        if not self.latest or self.latest.network:
            return None
        return tuple(None if each is None else tuple(each.tolist()) for each in self.latest.last_circuits())

    def _plan(self, collective: str, size_bytes: int, root: int, held: _Held | None) -> Plan:
        found = self._call(collective, held, size=size_bytes, nodes=self.nodes)
        chose_freely = str(self._options.get("algorithm", "auto")).lower() == "auto"
        if collective == "all-reduce" and chose_freely and not sums_alike(program_of(found), self._ranks):
            # Replicas of a model would drift apart if their sums were rounded differently.
            others = (
                self._call(collective, held, size=size_bytes, nodes=self.nodes, algorithm=name)
                for name in _ALIKE
            )
            return min(others, key=lambda plan: plan.time_s)
        if not root:
            return found
        # Only a named algorithm can be turned to start from another root.
        name = USUAL_ALGORITHMS[collective] if found.schedule.program else found.algorithm
        return self._call(collective, held, size=size_bytes, nodes=self.nodes, algorithm=f"{name}@{root}")

    def _call(self, work: str | Schedule, held: _Held | None, **more: Any) -> Plan:
        from lightloom.planning.api import plan

        if self._is_unknown:
            raise InputError(
                "Runtime: has no plan for this call. Give one, or the fabric, like fabric='torus:4x4'."
            )
        return plan(work, holding=held, **self._options | more)


def _hardware(plan: Plan) -> dict[str, Any]:
    """The options that describe a plan's fabric."""
    fabric = plan.fabric
    delays = {
        name: f"{getattr(fabric, f'{name}_s')!r} s"
        for name in ("startup", "hop", "reconfig", "call", "message")
    }
    return delays | {
        "ports": fabric.ports,
        "bandwidth": f"{fabric.bytes_per_s!r} B/s",
        "duplex": fabric.duplex,
        "failed_nodes": plan.failed_nodes,
        "failed_ports": plan.failed_ports,
    }
