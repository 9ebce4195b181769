"""Errors from 128 MiB up on the real H100 logs: python -m benchmarks.calibrate

Held out: fitted on every other size, the worse of the two halves' medians on the rest.
Planned: `plan` with the converted values, against the log.
"""

from pathlib import Path

import numpy as np

from benchmarks.inputs import DATA
from lightloom.model.fabric import Fabric
from lightloom.planning.calibration.fit import calibrate, fit_line
from lightloom.planning.planner import plan_collective

LEAST_BYTES = 0.999 * 2**27


def held_out_error(sizes, times, half):
    latency, slope = fit_line(sizes[half::2], times[half::2])
    rest = (np.arange(len(sizes)) % 2 != half) & (sizes >= LEAST_BYTES)
    return np.median(np.abs((latency + slope * sizes[rest]) / times[rest] - 1))


def planned_s(values, size):
    """A switch with no delay stands for the packet fabric that was measured."""
    latencies = {"startup_s": values.startup_s, "hop_s": values.hop_s, "reconfig_s": 0.0}
    fabric = Fabric(nodes=values.nodes, ports=values.ports, bytes_per_s=values.bytes_per_s, **latencies)
    return plan_collective(
        values.collective, size, fabric, algorithm=values.algorithm, baselines=False
    ).time_s


def main():
    print(f"{'':58}{'held out':>9}{'planned':>9}{'worst':>7}")
    for fit in calibrate(sorted((DATA / "nccl-tests").glob("h100*.log"))).fits:
        name = f"{Path(fit.where).name.split(',')[0]:42}{fit.collective:16}"
        if fit.problem:
            print(name, fit.problem)
            continue
        sizes, times = np.array(fit.sizes_bytes), np.array(fit.times_s)
        held_out = max(held_out_error(sizes, times, half) for half in (0, 1))
        large = sizes >= LEAST_BYTES
        errors = np.abs([planned_s(fit.calibration, size) for size in sizes[large]] / times[large] - 1)
        print(f"{name}{held_out:9.1%}{np.median(errors):9.1%}{errors.max():7.1%}")


if __name__ == "__main__":
    main()
