"""Cross-connects as the configuration of optical switches that run SONiC."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.names import Names
from lightloom.base.outputs import OCS_CONFIG, batch, write_output
from lightloom.formats.tables.measures import name_cells
from lightloom.formats.tables.table import read_table
from lightloom.model.plan import NO_RECEIVER

MAX_PORTS_BYTES = 2**20
TABLE = "OCS_CROSS_CONNECT"


def usual_ports(pods: Names) -> Ints:
    """Each pod's port. Ports count from 1, so pod0 is on port 1, and so is pod1 where pods count from 1."""
    if pods.numbers is None:
        return np.arange(len(pods)) + 1
    return np.array(pods.numbers) + (min(pods.numbers) != 1)


def read_ports(path: PathLike, pods: Names) -> Ints:
    """Each pod's port, from `pod,port` rows."""
    table = read_table(
        path,
        {"pod": ["pod name", "pod id", "block", "node", "rank"], "port": ["ocs port"]},
        None,
        MAX_PORTS_BYTES,
    )
    table.refuse_unread(r"switch|ocs|side", "A pod has the same port on both sides of every switch.")
    numbers = table.numbers("port")
    table.require(
        "port", (numbers >= 1) & (numbers < 1e6) & (numbers == np.floor(numbers)), "Count ports from 1."
    )
    table.require(
        "port", np.isin(np.arange(len(table)), np.unique(numbers, return_index=True)[1]), "It is taken."
    )
    listed = Names.listed(name_cells(table, "pod"), "pod", table.where)
    if not len(listed):
        raise InputError(f"{path}: has a header and no pods. Add rows of pod,port.")
    return numbers[listed.distinct_places(pods)].astype(np.int64)


def ocs_config(receivers: Ints, ports: Ints) -> dict[str, dict[str, dict[str, str]]]:
    """One switch's table. Ports are simplex: the pod on port 1 sends into 1A and receives from 1B."""
    pairs = ((ports[src], ports[dst]) for src, dst in enumerate(receivers) if dst != NO_RECEIVER)
    return {TABLE: ocs_rows(pairs)}


def ocs_rows(pairs: Iterable[tuple[int, int]]) -> dict[str, dict[str, str]]:
    return {f"{a}A-{b}B": {"a_side": f"{a}A", "b_side": f"{b}B"} for a, b in pairs}


def write_ocs_configs(folder: PathLike, circuits: Ints, switches: Names, ports: Ints) -> None:
    """A file for each row of `circuits[switch, pod]`, named after its switch."""
    suffixes = switches.numbers or ["-" + re.sub(r"\W", "-", label) for label in switches.labels]
    paths = [Path(folder, f"switch{suffix}.json") for suffix in suffixes]
    if stale := sorted(set(Path(folder).glob("switch[-0-9]*.json")).difference(paths)):
        raise InputError(
            f"{stale[0]}: is for a switch that this fabric lacks, and would stand among the new files. "
            "Choose another folder, or delete the old files first."
        )
    with batch():
        for path, receivers in zip(paths, circuits, strict=True):
            text = json.dumps(ocs_config(receivers, ports), indent=2) + "\n"
            write_output(path, text, OCS_CONFIG, make_folder=True)
