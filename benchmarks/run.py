"""The time and memory of `lightloom run` as a whole process, report included."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.inputs import DATA
from benchmarks.processes import measure

LARGE = {
    "job": {"model": "llama-3.1-405b", "parallel": {"tensor": 8, "pipeline": 10, "data": 1250}},
    "gpus": {"count": 100_000},
}
OPTICAL = {
    "scale_up": {"size": 32, "ports": 4, "bandwidth": "800 Gb/s", "switch": "silicon-photonic"},
    "scale_out": {"pod": 256, "uplinks": 128, "switch": "piezo"},
}
TRACE = {"faults": {"trace": {"path": str(DATA / "fault-trace" / "fault_trace.json"), "servers": 400}}}
CASES = {
    "llama-70b": None,
    "deepseek-v3": None,
    "100,000 GPUs, three keys": LARGE,
    "100,000 GPUs, two optical tiers": LARGE | OPTICAL,
    "100,000 GPUs, two optical tiers, real trace": LARGE | OPTICAL | TRACE,
}


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, content in CASES.items():
            Path("cluster.yaml").write_text(json.dumps(content))
            for state in ("first", "again"):
                cpu_s, wall_s, peak_mib = measure(f"run {'cluster.yaml' if content else name}", Path("cache"))
                print(
                    f"{name}, {state}: {cpu_s:.1f} s CPU, {wall_s:.1f} s wall, {peak_mib:.0f} MiB", flush=True
                )


if __name__ == "__main__":
    main()
