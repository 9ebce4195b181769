"""The time and memory of `lightloom run` as a whole process, report included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import DATA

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


def measure(label, cluster, folder):
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "lightloom", "run", cluster],
        cwd=folder,
        env=os.environ | {"LIGHTLOOM_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed")
    cpu_s, wall_s = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
    print(f"{label:52} {cpu_s:5.1f} s CPU {wall_s:5.1f} s wall {usage.ru_maxrss / 1024:5.0f} MiB", flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in CASES.items():
            (folder / "cluster.yaml").write_text(json.dumps(content))
            for state in ("first", "again"):
                measure(f"{name}, {state}", "cluster.yaml" if content else name, folder)


if __name__ == "__main__":
    main()
