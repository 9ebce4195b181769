"""What `chaos recover` did."""

from lightloom.chaos.real.recover import RecoveryReport
from lightloom.devices.journal import journal_folder
from lightloom.report.document import Block


def recovery_blocks(recovery: RecoveryReport) -> list[Block]:
    lines: list[Block] = [
        *(f"Done and verified: {name}" for name in recovery.restored),
        *(f"NOT DONE: {name}: {why}" for name, why in recovery.left.items()),
        *(f"Left alone, since its experiment is still running: {path}" for path in recovery.running),
    ]
    return lines or [f"Nothing to recover in {journal_folder()}."]
