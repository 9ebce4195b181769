"""ThermaLead against tuned feedback, over jobs, timing jitter and seeds, and on a real power trace."""

import time

import numpy as np

from benchmarks.inputs import DATA
from lightloom.control.thermal.api import example_schedule
from lightloom.control.thermal.compare import compare_on_schedule, compare_on_traces
from lightloom.formats.workloads.power import read_power
from lightloom.model.ring import Microring, PowerSchedule
from lightloom.study.power import power_schedule

JITTERS_MS = [0, 1, 2, 5, 10, 20, 50, 100]
SEEDS = range(2000, 2010)


def main():
    schedules = {
        "example": example_schedule(),
        "llama-70b": power_schedule("llama-70b"),
        "deepseek-v3": power_schedule("deepseek-v3"),
        "300 ms on, 350 ms off": PowerSchedule(durations_s=[0.3, 0.35], power_w=[700, 100]),
    }
    print("% of time out of lock, feedback / ThermaLead / unguarded, at jitters (ms)", JITTERS_MS)
    excesses = []
    for name, schedule in schedules.items():
        cells = []
        for jitter_ms in JITTERS_MS:
            runs = [compare_on_schedule(schedule, jitter_s=jitter_ms / 1e3, seed=seed) for seed in SEEDS]
            shares = 100 * np.array(
                [[x.unlocked_share for x in (r.feedback, r.thermalead, r.unguarded)] for r in runs]
            )
            excesses += list(shares[:, 1] - shares[:, 0])
            cells.append(" / ".join(f"{share:.1f}" for share in shares.mean(axis=0)))
        print(f"| {name} |", " | ".join(cells), "|")
    print(f"Worse than feedback in {np.sum(np.array(excesses) > 0)} of {len(excesses)} runs")

    for k_per_s in (62.5, 200, 500):
        run = compare_on_schedule(
            example_schedule(), Microring(tracker_k_per_s=k_per_s), jitter_s=1e-3, seed=1000
        )
        print(f"{k_per_s} K/s, 1 ms: {run.feedback.unlocked_share:.1%} / {run.thermalead.unlocked_share:.1%}")

    traces = read_power(DATA / "gpu-power" / "ckpt100.csv")
    for k_per_s in (62.5, 10):
        began = time.process_time()
        run = compare_on_traces(traces, Microring(tracker_k_per_s=k_per_s), seed=1000)
        shares = " / ".join(f"{x.unlocked_share:.3%}" for x in (run.feedback, run.thermalead, run.unguarded))
        print(f"Real trace, {k_per_s} K/s: {shares}, in {time.process_time() - began:.1f} s")


if __name__ == "__main__":
    main()
