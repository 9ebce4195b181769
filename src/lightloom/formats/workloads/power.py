"""A processor's power: a schedule of phases, or a trace such as `nvidia-smi --query-gpu` writes."""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.tables.measures import TIME_HEADINGS, quantities, seconds
from lightloom.formats.tables.table import InputTable, Quantity, read_table
from lightloom.formats.tables.units import POWER, TIME
from lightloom.model.ring import PowerSchedule, PowerTrace

MAX_POWER_BYTES = 128 * 2**20
MOST_POWER_W = 1e5
_MOST_GPUS = 72
_POWER_NAMES = ["power.draw.instant", "power.draw", "power", "gpu power", "power usage", "power.draw.average"]
_POWER = {"power": Quantity(POWER, _POWER_NAMES)}
_OPTIONAL = {
    "duration": Quantity(TIME, ["length"]),
    "time": Quantity(TIME, TIME_HEADINGS),
    "host": ["hostname", "node", "server"],
    "gpu": ["index", "gpu index", "gpu id", "uuid", "gpu uuid", "pci.bus_id", "device"],
}


def read_power(path: PathLike) -> PowerSchedule | list[PowerTrace]:
    """A schedule if the file has durations, and otherwise one trace for each GPU."""
    table = read_table(path, _POWER, _OPTIONAL, MAX_POWER_BYTES)
    power_w = quantities(table, "power", POWER, bare=1.0)
    usable = (power_w >= 0) & (power_w <= MOST_POWER_W)
    repair = f"Give a power from 0 to {MOST_POWER_W:,.0f} W."
    if not len(table):
        raise InputError(f"{path}: has no rows under its header. Add some.")
    if "duration" in table:
        durations_s, _ = seconds(table, "duration")
        table.require("duration", durations_s >= 0, "A duration cannot be negative.")
        table.require("power", usable, repair)
        label = table.text(table.header[0])[-1]
        if label.lower().startswith(("total", "sum")):
            raise table.refusal(len(table) - 1, table.header[0], "would count as a phase. Remove the row.")
        _refuse_other_orders(table, durations_s)
        return PowerSchedule(durations_s=durations_s, power_w=power_w)
    if "time" not in table:
        raise InputError(f"{path}: has no column 'time' (a trace) or 'duration' (a schedule). Add one.")
    table.require("power", usable | np.isnan(power_w), repair)
    return _traces(table, power_w)


def _refuse_other_orders(table: InputTable, durations_s: Floats) -> None:
    """A schedule is one GPU's phases, each played once and straight after the one before."""
    table.refuse_unread(r"\b(repeats?|count|times)\b", "Give each repeat a row.", 1)
    for name in ("gpu", "host"):
        cells = table.text(name)
        if len(set(cells)) < len(cells) or (name in table and table.heading(name).lower() != "index"):
            table.require(name, np.array(cells) == cells[0], "A schedule is for one GPU. Split the file.")
    if "time" in table:
        gaps_s = np.diff(seconds(table, "time")[0])
        follows = [
            np.isclose(gaps_s, lengths_s, rtol=0.02, atol=1e-6)
            for lengths_s in (durations_s[:-1], durations_s[1:])
        ]
        repair = "Each phase must follow the last at once. Give a pause its own row."
        table.require("time", np.append(True, max(follows, key=np.sum)), repair)


def _traces(table: InputTable, power_w: Floats) -> list[PowerTrace]:
    time_s, _ = seconds(table, "time")
    named = "gpu" in table and len(set(table.text("gpu"))) < len(table)  # else it merely numbers the rows
    gpu = np.unique(table.text("gpu"), return_inverse=True)[1] if named else _gpus_in_turn(time_s)
    gpu = gpu + len(table) * np.unique(table.text("host"), return_inverse=True)[1]
    order = np.lexsort((time_s, gpu))
    order = order[~np.isnan(power_w[order])]
    repeated = (np.diff(time_s[order]) == 0) & (np.diff(gpu[order]) == 0)
    if repeated.any():
        row = int(order[1:][repeated][0])
        raise table.refusal(row, "time", "comes twice for one GPU. Add a 'gpu' column, or give finer times.")
    rows_of = [rows for rows in np.split(order, np.flatnonzero(np.diff(gpu[order])) + 1) if len(rows) > 1]
    if not rows_of:
        raise InputError(f"{table.where}: has no GPU with two readings of power. Give a longer trace.")
    return [PowerTrace(time_s=time_s[rows], power_w=power_w[rows]) for rows in rows_of]


def _gpus_in_turn(time_s: Floats) -> Ints:
    """nvidia-smi prints its GPUs in quick succession and then sleeps, so the pauses count them."""
    rows, gaps_s = np.arange(len(time_s)), np.abs(np.diff(time_s[:20_000]))
    for gpus in range(2, min(len(gaps_s), _MOST_GPUS) + 1):
        rounds = gaps_s[: len(gaps_s) // gpus * gpus].reshape(-1, gpus)
        if (rounds[:, -1] > 3 * rounds[:, :-1].max(axis=1)).mean() > 0.9:
            return rows % gpus
    return np.zeros_like(rows)
