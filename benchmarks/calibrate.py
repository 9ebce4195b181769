"""Errors from 128 MiB up on the real H100 logs: python -m benchmarks.calibrate

Held out: `plan`, calibrated on every other size, against the rest; the median and the worst, both ways round.
Line: the same median for the straight line, which a cluster file uses.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.inputs import DATA
from lightloom.planning.calibration.fit import calibrate, fit_line
from lightloom.planning.planner import plan_collective

LEAST_BYTES = 0.999 * 2**27


def planned_s(fit, size):
    """A switch with no delay stands for the packet fabric that was measured."""
    fabric, algorithm = fit.fabric(size, 0.0), fit.calibration.algorithm
    return plan_collective(fit.collective, size, fabric, algorithm=algorithm, baselines=False).time_s


def held_out(fit, half):
    """The errors of the plans and of the line on the sizes between those that are kept."""
    sizes, times = np.array(fit.sizes_bytes), np.array(fit.times_s)
    kept = replace(fit, sizes_bytes=fit.sizes_bytes[half::2], times_s=fit.times_s[half::2])
    latency, slope = fit_line(sizes[half::2], times[half::2])
    for i in range(half + 1, len(sizes) - 1, 2):
        if sizes[i] >= LEAST_BYTES:
            yield planned_s(kept, sizes[i]) / times[i] - 1, (latency + slope * sizes[i]) / times[i] - 1


def main():
    print(f"{'':58}{'held out':>9}{'worst':>7}{'line':>7}")
    for fit in calibrate(sorted((DATA / "nccl-tests").glob("h100*.log"))).fits:
        name = f"{Path(fit.where).name.split(',')[0]:42}{fit.collective:16}"
        planned, line = np.abs([*held_out(fit, 0), *held_out(fit, 1)]).T
        print(f"{name}{np.median(planned):9.1%}{planned.max():7.1%}{np.median(line):7.1%}")


if __name__ == "__main__":
    main()
