"""A change to real optical switches, in their own port numbers."""

from lightloom.base.units import format_count
from lightloom.devices.optical.switch import SwitchChanges, listed, without
from lightloom.report.document import Block, Table


def switch_blocks(changes: SwitchChanges, top: int) -> list[Block]:
    if not changes.proposals:
        return ["The switches hold these circuits already."]
    rows = [
        [each.plane.name, listed(without(each.before, each.after)), listed(without(each.after, each.before))]
        for each in changes.proposals[:top]
    ]
    count = format_count(len({each.plane.name for each in changes.proposals}), "switch")
    outcome = f"Changed {count}, and read each back." if changes.applied else f"--apply would change {count}."
    return [Table(["Switch", "Ports to part", "Ports to join"], rows), outcome]
