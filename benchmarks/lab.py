"""The outage that the namespace lab measures, beside the twin's prediction for the same file. Needs root."""

import statistics
import sys

from lightloom.base.units import format_time
from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.real.api import run_on_target
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import Verdict
from lightloom.report.document import Table
from lightloom.report.terminal import print_blocks

DARK = {"kind": "spine-power-cycle", "select": "spine0", "at": "1 s", "for": "4 s"}
MUTE = DARK | {"carrier": True}
CABLE = DARK | {"kind": "pulled-port", "select": ["leaf1", "spine0"]}
CASES = {
    "a spine goes dark": (DARK, {"bfd": "300 ms"}),
    "one uplink goes dark": (CABLE, {"bfd": "300 ms"}),
    "a spine goes mute, BFD 300 ms": (MUTE, {"bfd": "300 ms"}),
    "a spine goes mute, BFD 900 ms": (MUTE, {"bfd": "900 ms"}),
    "a spine goes mute, no BFD, hold 3 s": (MUTE, {"bfd": "off", "bgp_hold": "3 s"}),
    "transit-only black hole of 4 s": (CABLE | {"kind": "silent-drop", "loss": 1}, {"bfd": "300 ms"}),
}


def measured(verdict: Verdict, probe: str) -> float:
    return verdict.observed.readings[probe].value


def spread(times_s: list[float]) -> str:
    low, middle, high = (format_time(pick(times_s)) for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def main(runs: int) -> None:
    rows = []
    for name, (fault, routing) in CASES.items():
        experiment = read_experiment(
            {
                "fabric": {"hosts": 2, "leaves": 2, "spines": 2},
                "roce": {"routing": routing},
                "workload": {"size": "1 MiB", "compute": "50 ms"},
                "faults": [fault],
                "probes": {"stall": "30 s", "reroute": "1 s"},
            }
        )
        twin, labs = (
            run_on_twin(experiment, fix=False),
            [run_on_target(experiment, "lab") for _ in range(runs)],
        )
        row = [name]
        for probe in ("reroute", "stall"):
            row += [format_time(measured(twin, probe)), spread([measured(lab, probe) for lab in labs])]
        rows.append([*row, f"{twin.status} / {sum(lab.failed for lab in labs)} of {runs} failed"])
    print_blocks([Table(("fault", "twin outage", "lab outage", "twin stall", "lab stall", "verdicts"), rows)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
