"""What `execute` measured, beside what was planned."""

from lightloom.base.units import format_count, format_rate, format_time
from lightloom.report.document import Block, Heading, Table
from lightloom.report.operations.switches import switch_blocks
from lightloom.runtime.execute import Execution
from lightloom.runtime.script import members_of

_ROWS = 32


def execution_blocks(done: Execution) -> list[Block]:
    changes = switch_blocks(done.changes, _ROWS) if done.changes else []
    if done.steps_s is None:
        return [*changes, "Nothing was run."]
    plan, is_lab = done.plan, done.target == "lab"
    times = [*enumerate(zip(done.steps_s, done.planned_steps_s, strict=True), 1)][:_ROWS]
    rows = [
        [
            str(step),
            format_time(time_s),
            format_time(planned_s),
            f"{time_s / planned_s - 1:+.0%}" if planned_s else "",
        ]
        for step, (time_s, planned_s) in [*times, ("All", (sum(done.steps_s), done.planned_s))]
    ]
    columns = 4 if is_lab else 3
    notes = ["Local processes are not held to the plan's links. To compare times, use --target lab."]
    if is_lab:
        rate = format_rate(plan.fabric.bytes_per_s / done.slowdown)
        stretched = f", so the plan's times are multiplied by {done.slowdown:,.6g}" * (done.slowdown != 1)
        notes = [f"The lab's ports ran at {rate}{stretched}."]
    if len(done.steps_s) > _ROWS:
        notes.append(f"--json gives all {len(done.steps_s):,} steps.")
    return [
        Heading(
            f"Correct: {plan.schedule.collective} by {plan.algorithm[:60]} on "
            f"{format_count(len(members_of(plan)), 'rank')}, "
            f"with {format_count(done.reconfigurations or 0, 'reconfiguration')}."
        ),
        Table(
            ["Step", "Measured", "Planned", "Difference"][:columns], [row[:columns] for row in rows], range(4)
        ),
        *notes,
        *changes,
        *["The switches hold their former circuits again."] * bool(changes),
    ]
