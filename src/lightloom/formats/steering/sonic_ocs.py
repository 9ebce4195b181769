"""Cross-connects as the configuration of optical switches that run SONiC."""

import json
from pathlib import Path

from lightloom.base.arrays import Ints
from lightloom.base.files import PathLike
from lightloom.base.outputs import OCS_CONFIG, batch, write_output
from lightloom.model.plan import NO_RECEIVER


def ocs_config(receivers: Ints) -> dict[str, dict[str, dict[str, str]]]:
    """One switch's table. Ports are simplex and count from 1: pod 0 sends into 1A and receives from 1B."""
    sides = (
        (f"{src + 1}A", f"{dst + 1}B") for src, dst in enumerate(receivers.tolist()) if dst != NO_RECEIVER
    )
    return {"OCS_CROSS_CONNECT": {f"{a}-{b}": {"a_side": a, "b_side": b} for a, b in sides}}


def write_ocs_configs(folder: PathLike, circuits: Ints) -> None:
    """A file for each row of `circuits[switch, pod]`."""
    with batch():
        for switch, receivers in enumerate(circuits):
            text = json.dumps(ocs_config(receivers), indent=2) + "\n"
            write_output(Path(folder, f"switch{switch}.json"), text, OCS_CONFIG, make_folder=True)
