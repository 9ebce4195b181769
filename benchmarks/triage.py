"""Forecasts on real laser ageing data, and the speed of ranking a simulated fleet.

Given a checkout of Network-And-Services/optical-failure-dataset, it replays that testbed instead.
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import DATA
from lightloom.control.triage.api import triage
from lightloom.formats.operator.files import read_fleet
from lightloom.health.laser import LaserModel, steady_histories
from lightloom.health.telemetry import observe
from lightloom.model.fleet.telemetry import Fleet


def crossings_h(telemetry):
    """When each laser's readings pass a 10% rise, between the two samples on either side."""
    found = {}
    for name, first, end in zip(telemetry.ids, telemetry.starts, telemetry.starts[1:], strict=False):
        rise = telemetry.readings["bias_rise"][first:end]
        if rise[-1] >= 0.1:
            found[name] = np.interp(0.1, rise, telemetry.time_s[first:end] / 3600)
    return found


def testbed(folder):
    """Each device's risk at every half hour of the record."""
    for path in sorted(Path(folder).glob("*Failure_dataset.csv")):
        fleet, risks = read_fleet([path]), {}
        minutes = range(30, int(np.ptp(fleet.span_s) / 60) + 30, 30)
        for first in minutes:
            for module in triage(fleet, first=f"{first} min").modules:
                risks.setdefault(module.id, []).append(module.risk)
        for name, own in sorted(risks.items()):
            alarms = [first / 60 for first, risk in zip(minutes, own, strict=True) if risk >= 0.5]
            print(f"{path.stem} {name}: {own[-1]:.2%} at the end, {max(own):.2%} at most; 50% at {alarms} h")


def main():
    fleet = read_fleet([DATA / "laser-ageing" / "gaaslaser.csv"])
    truth_h = crossings_h(fleet.telemetry)
    for hours in (500, 1000, 1500, 2000, 3000):
        for rank, module in enumerate(triage(fleet, first=f"{hours} h").modules, 1):
            if module.id in truth_h:
                at_h, true_h = module.fails_at_s / 3600, truth_h[module.id]
                print(
                    f"first {hours} h: {module.id} ranks {rank}; forecast {at_h:.0f} h "
                    f"({module.earliest_s / 3600:.0f} to {module.latest_s / 3600:.0f}), "
                    f"true {true_h:.0f}, error {at_h - true_h:+.0f} ({at_h / true_h - 1:+.1%})"
                )
    for modules in (1000, 10_000):
        rng = np.random.default_rng(0)
        telemetry = observe(LaserModel(), steady_histories(LaserModel(), modules, 168, rng), rng)
        began = time.process_time()
        triage(Fleet(telemetry=telemetry, dated=False, impact={}, cost={}))
        print(f"{modules:,} modules, 168 samples on three channels: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    testbed(sys.argv[1]) if sys.argv[1:] else main()
