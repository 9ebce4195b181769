"""Cross-connects as the configuration of optical switches that run SONiC."""

import json
from pathlib import Path

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, write_atomic
from lightloom.model.plan import NO_RECEIVER


def ocs_config(receivers: Ints) -> dict[str, dict[str, dict[str, str]]]:
    """One switch's table. Ports are simplex and count from 1: pod 0 sends into 1A and receives from 1B."""
    sides = (
        (f"{src + 1}A", f"{dst + 1}B") for src, dst in enumerate(receivers.tolist()) if dst != NO_RECEIVER
    )
    return {"OCS_CROSS_CONNECT": {f"{a}-{b}": {"a_side": a, "b_side": b} for a, b in sides}}


def write_ocs_configs(folder: PathLike, circuits: Ints) -> None:
    """A file for each row of `circuits[switch, pod]`."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made a folder ({error.strerror}). Choose another.") from None
    for switch, receivers in enumerate(circuits):
        write_atomic(Path(folder, f"switch{switch}.json"), json.dumps(ocs_config(receivers), indent=2) + "\n")
