"""`triage` on a large simulated fleet, from its CSV, and the alarms of `watch` on real pre-FEC BER.

Run as `python -m benchmarks.telemetry [MODULES [LANES [HOURS]]]`, or `python -m benchmarks.telemetry alerts`.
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


def cells(values, form):
    """Values in hundredths as a row of bytes each, padded with zeros."""
    hundredths = np.rint(values * 100).astype(np.int64)
    least = hundredths.min()
    texts = np.array([form(value / 100) for value in range(least, hundredths.max() + 1)], bytes)
    return texts.view(np.uint8).reshape(len(texts), -1)[hundredths - least]


def write_fleet(path, modules, lanes, hours):
    """Hour by hour, as a collector appends it. The first modules wear out over the last 20 hours."""
    rng, series = np.random.default_rng(1), modules * lanes
    names = (
        f"leaf{m // 64},Ethernet{m % 64 * 8},{lane + 1}," for m in range(modules) for lane in range(lanes)
    )
    keys = np.array(list(names), bytes).view(np.uint8).reshape(series, -1)
    celsius, bias, tx, rx, decades = rng.normal(
        [[52], [60], [2], [0], [-9]], [[3], [3], [0.4], [0.7], [0.6]], (5, series)
    )
    failing, plain = np.arange(series) < FAILING * lanes, "{:.2f},".format
    with path.open("wb") as file:
        file.write(b"time,switch,port,lane,temperature_c,bias_ma,tx_power_dbm,rx_power_dbm,ber\n")
        for hour in range(HOURS - hours, HOURS):
            noise, wear = (
                rng.standard_normal((5, series), np.float32),
                failing * max(hour - (HOURS - 20), 0) / 26,
            )
            day = np.sin(hour / 24 * 2 * np.pi)
            warmer, stamp = 2 * day + 0.2 * noise[0], f"2026-03-{1 + hour // 24:02}T{hour % 24:02}:00:00Z,"
            columns = [
                np.broadcast_to(np.frombuffer(stamp.encode(), np.uint8), (series, len(stamp))),
                keys,
                cells(celsius + warmer, plain),
                cells(bias * np.exp(0.005 * warmer + 0.003 * noise[1] + 0.1 * wear), plain),
                cells(tx + 0.05 * noise[2] - 3 * wear**4, plain),
                cells(rx + 0.05 * noise[3] + 0.3 * day, plain),
                cells(decades + 0.1 * noise[4], lambda decades: f"{10**decades:.2e}\n"),
            ]
            file.write(np.hstack(columns).tobytes().replace(b"\0", b""))


def scale(modules=100_000, lanes=8, hours=HOURS):
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "fleet.csv"), Path(folder, "ranking.json")
        write_fleet(path, modules, lanes, hours)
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
