"""A small real network for tests: its cabling, an experiment on it, and a look at what a run leaves."""

import json
from contextlib import suppress
from pathlib import Path

import yaml

from lightloom.devices.journal import journal_folder

CABLES = """device,port,peer,peer port
host0,eth0,leaf0,Ethernet0
host1,eth0,leaf1,Ethernet0
leaf0,Ethernet8,spine0,Ethernet1/1
leaf1,Ethernet8,spine0,Ethernet1/2
leaf0,Ethernet9,spine1,Ethernet1/1
leaf1,Ethernet9,spine1,Ethernet1/2
"""
SPINE_PORTS = ("Ethernet1/1", "Ethernet1/2")
PULL = {"kind": "pulled-port", "select": ["leaf0", "spine0"], "at": "0 s", "for": "50 ms"}
POWER_CYCLE = PULL | {"kind": "spine-power-cycle", "select": "spine0"}


def write_experiment(folder, target, section, *faults, **top):
    (folder / "cables.csv").write_text(CABLES)
    content = {
        "faults": list(faults or [PULL]),
        "probes": {"stall": "60 s"},
        "steady_state": {"tolerance": 100},  # the tests share their machine
        "targets": {target: {"cabling": "cables.csv"} | section},
    }
    (folder / "experiment.yaml").write_text(yaml.safe_dump(content | top))
    return folder / "experiment.yaml"


def gnmi_section(switch, **more):
    devices = {"spine0": {"address": switch.address, "ports": "all"}}
    return {"plaintext": True, "timeout": "20 s", "devices": devices} | more


def script(folder, name, text):
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o700)
    return f"./{name}"


def command_section(folder, kind="spine-power-cycle", **more):
    """An outlet is off while its file exists."""
    action = {
        "inject": [script(folder, "cut", 'echo "cut $*" >>log; touch "$1.off"'), "{device}"],
        "undo": [script(folder, "restore", 'echo "restore $*" >>log; rm -f "$1.off"'), "{device}"],
        "verify": [script(folder, "check", 'test ! -e "$1.off"'), "{device}"],
    }
    workload = [script(folder, "job", "sleep 0.02")]
    return {"devices": {"spine0": {"ports": "all"}}, "actions": {kind: action}, "workload": workload} | more


def checks_of(outcome):
    assert outcome.out, outcome.err
    return {check["name"]: check for check in json.loads(outcome.out)["checks"]}


def journals():
    return sorted(journal_folder().glob("*"))


def descendants(root):
    """The living processes below one that the test started, each with its start time."""
    pids = (int(entry.name) for entry in Path("/proc").glob("[0-9]*"))
    table = {pid: fields for pid in pids if (fields := _stat(pid))}
    found = {root}
    while fresh := {pid for pid, fields in table.items() if int(fields[1]) in found} - found:
        found |= fresh
    return {(pid, table[pid][19]) for pid in found - {root}}


def alive(processes):
    return [pid for pid, start in processes if (_stat(pid) or [None] * 20)[19] == start]


def _stat(pid):
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields if fields[0] != "Z" else None
    return None
