"""A replay of expert routing, as a table."""

from collections.abc import Iterator

from lightloom.base.units import format_rate, format_time
from lightloom.planning.online.replay import MoeReplay
from lightloom.report.document import Block, Heading, Table

_POLICIES = {
    "online": "online (sees only the past)",
    "true-demand": "online, told the true demand",
    "every-time": "reconfigure every time",
    "static": "static base topology",
    "best-static": "best static, in hindsight",
}


def moe_blocks(replay: MoeReplay) -> Iterator[Block]:
    fabric = replay.fabric
    yield Heading(f"{replay.all_to_alls:,} all-to-alls take {format_time(replay.time_s)} (simulated)")
    yield (
        f"{fabric.nodes} ranks with {fabric.ports} × {format_rate(fabric.bytes_per_s)} each, "
        f"{format_time(fabric.reconfig_s)} to reconfigure."
    )

    def row(name: str, time_s: float, changes: str) -> list[str]:
        return [name, format_time(time_s), f"{time_s / replay.time_s:.3f}x" if replay.time_s else "", changes]

    rows = [row(_POLICIES[key], replay.times_s[key], f"{n:,}") for key, n in replay.reconfigurations.items()]
    rows.append(row("lower bound", replay.lower_bound_s, ""))
    yield Table(["Policy", "Time", "Against online", "Reconfigurations"], rows, numeric=(1, 2, 3))
    yield "Decisions: " + ", ".join(f"{count:,} {action}" for action, count in replay.actions.items()) + "."
