"""Time out of lock, for a person."""

from lightloom.base.units import format_time
from lightloom.control.thermal.api import ThermalStudy
from lightloom.report.document import Block, Heading, Table


def thermal_blocks(study: ThermalStudy) -> list[Block]:
    rows = [
        [
            "-" if jitter_s is None else format_time(jitter_s),
            *(f"{lock.unlocked_share:.2%}" for lock in (case.feedback, case.thermalead, case.unguarded)),
            f"{case.passing_share:.0%}",
        ]
        for jitter_s, case in study.cases
    ]
    ring, first = study.ring, study.cases[0][1]
    blocks: list[Block] = [
        Heading(f"Simulated time out of lock, on {study.source}"),
        Table(["Jitter", "Tuned feedback", "ThermaLead", "Without its guard", "Guard open"], rows, range(5)),
        f"Rings: {ring.count}, in lock within {ring.lock_k:g} K. The lock loop follows up to "
        f"{ring.tracker_k_per_s:g} K/s. Each heater takes {1e3 * first.heater_w:.1f} mW on average.",
    ]
    if not any(case.feedback.unlocked_share for _, case in study.cases):
        blocks.append("Feedback alone holds the lock here, so ThermaLead has nothing to gain.")
    return blocks
