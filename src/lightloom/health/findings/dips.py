"""Readings that pass a limit and come back. A trend cannot show them, and a loose fibre does just that."""

from collections.abc import Iterator

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.health.findings.links import EVENTS_S, GRAVEST, times
from lightloom.health.laser import LaserModel
from lightloom.model.fleet.risk import Action, Finding
from lightloom.model.fleet.telemetry import DARK_DBM, Telemetry

EACH_DIP = 0.1


def dip_findings(telemetry: Telemetry, model: LaserModel) -> Iterator[Finding]:
    """No light at all is no dip, since a reboot of the far end gives that. The link's drops count it."""
    for channel, name, action in (
        ("rx_power_dbm", "Receive power", Action.CLEAN),
        ("tx_power_dbm", "Transmit power", Action.REPLACE),
    ):
        if channel in telemetry.readings:
            light = telemetry.readings[channel]
            counts, deepest = _dips(telemetry.starts, telemetry.time_s, light, model.power_limit_db)
            for lane in np.flatnonzero(counts).tolist():
                text = f"{name} fell by up to {deepest[lane]:.1f} dB and came back, {times(counts[lane])}."
                yield _finding(telemetry, lane, counts[lane], text, action)
    if "ber" in telemetry.readings:
        ber, last = telemetry.readings["ber"], np.zeros(len(telemetry.time_s), bool)
        last[telemetry.starts[1:] - 1] = True
        ends = np.flatnonzero((ber[:-1] > model.ber_limit) & (ber[1:] <= model.ber_limit) & ~last[:-1])
        lanes = np.searchsorted(telemetry.starts, ends, side="right") - 1
        recent = telemetry.time_s[ends] >= telemetry.seen_at_s[lanes] - EVENTS_S
        for lane, count in zip(*np.unique(lanes[recent], return_counts=True), strict=True):
            text = f"BER passed the limit of {model.ber_limit:.1e} and came back, {times(count)}."
            yield _finding(telemetry, lane, count, text, Action.CLEAN)


def _finding(telemetry: Telemetry, lane: int, count: int, text: str, action: Action) -> Finding:
    name = f"Lane {telemetry.lanes[lane]}: " if telemetry.lanes and telemetry.lanes[lane] else ""
    risk = min(1 - (1 - EACH_DIP) ** float(count), GRAVEST)
    return Finding(telemetry.ids[lane], "dips", risk, name + text, action)


@kernel
def _dips(starts: Ints, time_s: Floats, light_dbm: Floats, limit_db: float) -> tuple[Ints, Floats]:
    """Each lane's recent dips, and the depth of the deepest. One ends when half of the limit is made good."""
    counts, deepest = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1)
    for lane in range(len(counts)):
        usual, depth, seen = 0.0, 0.0, 0
        for i in range(starts[lane], starts[lane + 1]):
            if not light_dbm[i] > DARK_DBM:
                continue
            fall = usual - light_dbm[i] if seen else 0.0
            if fall >= limit_db or (depth > 0 and fall > limit_db / 2):
                depth = max(depth, fall)
                continue
            if depth > 0 and time_s[i] >= time_s[starts[lane + 1] - 1] - EVENTS_S:
                counts[lane], deepest[lane] = counts[lane] + 1, max(deepest[lane], depth)
            depth, seen = 0.0, seen + 1
            usual += (light_dbm[i] - usual) / min(seen, 16)
    return counts, deepest
