"""An operator's files, turned into what a steering policy sees."""

import os
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_count, format_time, parse_time
from lightloom.control.guard import GuardLimits, judge_risk
from lightloom.control.steering.hardware import PodHardware
from lightloom.control.steering.layout import PodLayout, find_layout
from lightloom.formats.demand import DemandSeries, checked_demand, read_demand, read_traffic
from lightloom.formats.steering.cabling import UplinkPorts
from lightloom.formats.steering.circuits import CrossConnects, checked_circuits, read_circuits
from lightloom.formats.steering.history import UplinkLog, read_history
from lightloom.formats.steering.risk import read_risks, triaged_risks
from lightloom.formats.tables.cells import CellError, is_number, parse_times
from lightloom.model.pods import PortStates

_REMEMBERED = 200  # intervals of history, which is four times the longest memory
_MATRICES = 48
_CLOCK_SKEW_S = 60.0


def layout_and_demand(
    demand: PathLike | ArrayLike,
    current: PathLike | ArrayLike | CrossConnects | None,
    hardware: PodHardware,
    interval_s: float,
) -> tuple[PodLayout, Floats]:
    """The layout, and the bytes between its pods."""
    if isinstance(demand, str | os.PathLike):
        where, found = str(demand), read_demand(demand, "pod", interval_s)
        if len(found.series) > 1:
            raise InputError(
                f"{where}: holds {len(found.series):,} matrices. Give the last, and the rest as --traffic."
            )
    else:
        where, found = "demand", DemandSeries(checked_demand(demand)[None], None)
    present = None
    if isinstance(current, str | os.PathLike):
        present = read_circuits(current)
    elif isinstance(current, CrossConnects):
        present = current
    elif current is not None:
        present = checked_circuits(current, "current")
    layout = find_layout(found, where, present, hardware)
    return layout, layout.traffic(found, where)[0]


def earlier_traffic(path: PathLike, layout: PodLayout, interval_s: float) -> tuple[Floats, list[str]]:
    """The latest matrices, and notes."""
    found = read_traffic(path, interval_s)
    if found.times_s is not None and len(found.times_s) > 1:
        spacing_s = float(np.median(np.diff(found.times_s)))
        if abs(spacing_s - interval_s) > 0.1 * interval_s:
            raise InputError(
                f"{path}: its matrices are {format_time(spacing_s)} apart, and the interval is "
                f"{format_time(interval_s)}. Give --interval, or one matrix an interval."
            )
    found = DemandSeries(found.series[-_MATRICES:], found.names)
    guessed = found.names is None and not layout.pods.are_positions
    return layout.traffic(found, str(path)), [
        f"{path} names no pods, so they follow the demand's rows."
    ] * guessed


def recorded_faults(
    path: PathLike, layout: PodLayout, cabled: UplinkPorts, interval_s: float, now: str | datetime | None
) -> tuple[PortStates, list[str]]:
    """The intervals up to now, and notes."""
    history = read_history(path, cabled)
    ports, notes = history.uplinks.places(layout.pods, layout.switches), list(history.notes)
    now_s = _present_s(history, now)
    later = int((history.time_s > now_s + (_CLOCK_SKEW_S if now is None else 0)).sum())
    if later and now is None:
        raise InputError(
            f"{path}: ends {format_time(history.time_s[-1] - now_s)} from now. A time with no zone is UTC. "
            "Add the zone, or give --now."
        )
    if later:
        notes.append(f"Left out, as later than --now: {format_count(later, 'event')}.")
    count = len(history.time_s) - later
    if count:
        age_s = max(0.0, now_s - history.time_s[count - 1])
        stale = " That is too old to show any risk." if age_s > _REMEMBERED * interval_s else ""
        notes.append(f"The last event in {path} is {format_time(age_s)} old.{stale}")
    record = history.intervals(ports[:count], interval_s, now_s, layout.circuits.shape, _REMEMBERED)
    if down := int(record.down[-1].sum()):
        notes.append(f"It leaves {format_count(down, 'uplink')} down.")
    return record, notes


def _present_s(history: UplinkLog, now: str | datetime | None) -> float:
    """The present on the log's own clock."""
    where = history.uplinks.where
    if now is None:
        if not history.dated:
            raise InputError(
                f"{where}: its times are not dates, so its age is unknown. Give the present on the same "
                f"clock, as in --now '{history.time_s[-1]:.10g} s'."
            )
        return time.time()
    text = str(now).strip()
    if not history.dated:
        return parse_time(text, "now")
    try:
        moment_s = float(text) if text.replace(".", "", 1).isdecimal() else float(parse_times([text])[0])
    except CellError as error:
        raise InputError(f"now: {text!r} {error}") from None
    if not moment_s > 0 or (is_number(text) and not 1e9 < moment_s < 5e9):
        raise InputError(
            f"now: {text!r} is not a date, as the times in {where} are. Give one, or Unix seconds."
        )
    return moment_s


def given_risk(
    source: PathLike | Mapping[str, Any], layout: PodLayout, cabled: UplinkPorts
) -> tuple[Floats, list[str]]:
    """Each port's risk, and notes. One that the guard finds too uncertain counts at its low end."""
    found = (
        triaged_risks(source, "risk", layout.pods, cabled)
        if isinstance(source, Mapping)
        else read_risks(source, layout.pods, cabled)
    )
    ports = found.uplinks.places(layout.pods, layout.switches)
    risk, doubted = np.zeros(layout.circuits.shape), 0
    for (pod, port), (chance, low, high) in zip(ports, found.risk.tolist(), strict=True):
        valid, confidence = judge_risk(chance, low, high)
        sound = valid and confidence >= GuardLimits().min_confidence
        risk[port, pod] = max(risk[port, pod], chance if sound else low if valid else 0.0)
        doubted += not sound
    notes = (
        [f"Risks too uncertain for the guard, and taken at their low end: {doubted:,}."] if doubted else []
    )
    if found.others:
        notes.append(
            f"Left out, as not named as uplinks: {len(found.others):,} modules, such as {found.others[0]!r}."
        )
    return risk, notes
