"""`lightloom.check`: whether a plan runs as it claims, and whether its steps deliver the collective."""

from dataclasses import asdict, dataclass
from typing import Any

from lightloom.base.errors import CheckError, InputError
from lightloom.base.files import PathLike, read_json
from lightloom.collectives.library import build, rebuild
from lightloom.collectives.replay import replay
from lightloom.formats.schedules.pattern import LIMIT_BYTES, schedule_of_plan
from lightloom.model.plan import Plan
from lightloom.planning.checker import check_plan


@dataclass(frozen=True)
class PlanCheck:
    time_s: float  # as recomputed
    chunks_replayed: bool  # False where the steps give only bytes

    def to_dict(self) -> dict[str, Any]:
        return {"passed": True, **asdict(self)}


def check(plan: Plan | dict[str, Any] | PathLike) -> PlanCheck:
    """Check a plan, its dictionary or its file. Raises CheckError, naming the first fault."""
    if isinstance(plan, Plan | dict):
        document, where = plan.to_dict() if isinstance(plan, Plan) else plan, "plan"
    else:
        document, where = read_json(plan, LIMIT_BYTES), str(plan)
    time_s = check_plan(document, where)
    schedule = schedule_of_plan(document, where)
    try:
        if not schedule.program:
            build(
                schedule.collective, schedule.algorithm, len(schedule.members or range(schedule.nodes)), 1.0
            )
    except InputError:
        return PlanCheck(time_s, False)
    try:
        built = rebuild(schedule)
    except InputError:
        raise CheckError(
            f"{where}: the transfers are not those of {schedule.algorithm} {schedule.collective}."
        ) from None
    replay(built)
    return PlanCheck(time_s, True)
