"""`triage` on a large simulated fleet, from its CSV, and the alarms of `watch` on real pre-FEC BER.

Run as `python -m benchmarks.telemetry [MODULES [LANES]]`, or `python -m benchmarks.telemetry alerts`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import DATA
from lightloom.devices.watch.watcher import Watcher
from lightloom.formats.operator.capture import Capture, Rows
from lightloom.formats.operator.files import read_fleet

HOURS, FAILING = 168, 20
COHERENT_LIMIT = 3.7e-2  # where the weaker of the data's two transponders met its OSNR limit


def text_column(values, form):
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([form.format(value) for value in distinct], object)[places]


def write_fleet(path, modules, lanes):
    """Hour by hour, as a collector appends it. The first modules wear out over the last 20 hours."""
    rng, series = np.random.default_rng(1), modules * lanes
    keys = np.array(
        [f"leaf{m // 64},Ethernet{m % 64 * 8},{lane + 1}," for m in range(modules) for lane in range(lanes)],
        object,
    )
    celsius, bias, tx, rx, decades = rng.normal(
        [[52], [60], [2], [0], [-9]], [[4], [5], [0.4], [0.7], [0.6]], (5, series)
    )
    failing = np.arange(series) < FAILING * lanes
    with path.open("w") as file:
        file.write("time,switch,port,lane,temperature_c,bias_ma,tx_power_dbm,rx_power_dbm,ber\n")
        for hour in range(HOURS):
            noise, wear = rng.normal(size=(5, series)), failing * max(hour - (HOURS - 20), 0) / 26
            warmer = 2 * np.sin(hour / 24 * 2 * np.pi) + 0.2 * noise[0]
            rows = f"2026-03-{1 + hour // 24:02}T{hour % 24:02}:00:00Z," + keys
            rows += text_column((celsius + warmer).round(2), "{:.2f},")
            rows += text_column(
                (bias * np.exp(0.005 * warmer + 0.003 * noise[1] + 0.1 * wear)).round(2), "{:.2f},"
            )
            rows += text_column((tx + 0.05 * noise[2] - 3 * wear**4).round(2), "{:.2f},")
            rows += text_column((rx + 0.05 * noise[3]).round(2), "{:.2f},")
            rows += text_column(10 ** (decades + 0.1 * noise[4]).round(2), "{:.2e}\n")
            file.write("".join(rows))


def scale(modules=100_000, lanes=1):
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "fleet.csv"), Path(folder, "ranking.json")
        write_fleet(path, modules, lanes)
        began = time.perf_counter()
        with out.open("w") as file:
            child = subprocess.Popen(
                [sys.executable, "-m", "lightloom", "triage", path, "--json"], stdout=file
            )
            _, _, used = os.wait4(child.pid, 0)
        wall_s, ranked = time.perf_counter() - began, json.loads(out.read_text())["modules"]
        found = sum(
            module["id"] in {f"leaf0:Ethernet{8 * m}" for m in range(FAILING)} for module in ranked[:FAILING]
        )
        print(
            f"{len(ranked):,} modules of {lanes} lanes, {path.stat().st_size / 1e9:.2f} GB: {wall_s:.1f} s, "
            f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss * 1024 / 1e9:.2f} GB at most; "
            f"{found} of the {FAILING} failing lead, "
            f"and {sum(m['risk'] >= 0.5 for m in ranked)} are at 0.5 or more"
        )


def alerts():
    """Hour by hour. An alarm is what the shipped rule fires on: two risky samples in a row."""
    seen = read_fleet([DATA / "prefec-ber" / "performance_elec.csv"]).telemetry
    rows, port_days = Rows.of(seen), len(seen.time_s) / 24
    for limit in (COHERENT_LIMIT, 2e-2, 1e-2, 2.4e-4):
        watcher, firing, alarms, hours = Watcher([], ber_limit=limit), set(), [], 0
        for time_s in np.unique(seen.time_s):
            watcher.take([Capture(rows=[rows.only(rows.time_s == time_s)])])
            now = {module for module, count in watcher.risky_samples.items() if count >= 2}
            alarms, firing, hours = [*alarms, *(now - firing)], now, hours + len(now)
        print(
            f"limit {limit:.1e}: {len(alarms)} alarms on {len(set(alarms))} of {len(seen.ids)} ports in "
            f"{port_days:.0f} port-days ({100 * len(alarms) / port_days:.2f} in 100), "
            f"firing for {hours} port-hours"
        )


if __name__ == "__main__":
    alerts() if sys.argv[1:] == ["alerts"] else scale(*map(int, sys.argv[1:]))
