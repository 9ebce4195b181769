"""The options of `execute`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from lightloom.base.files import PathLike
from lightloom.options.declare import Argument, Flag, Seed

if TYPE_CHECKING:
    from lightloom.model.plan import Plan


@dataclass(frozen=True)
class ExecuteOptions:
    plan: Annotated["Plan | PathLike", Argument("A file from `plan --out`.", typed_as=Path)]
    _: KW_ONLY
    target: Annotated[str, Flag("local, or lab: namespaces joined only by the circuits that stand.")] = (
        "local"
    )
    bandwidth: Annotated[
        str | None,
        Flag("Of a port in the lab. The plan's times stretch to match.  [default: 40Mb/s, or a slow plan's]"),
    ] = None
    repeats: Annotated[int, Flag("Run it this often, and report the median run.")] = 1
    timeout: Annotated[
        str | None, Flag("The longest wait for a rank.  [default: 20 s and twice the planned time]")
    ] = None
    switches: Annotated[PathLike | None, Flag("Real switches to retune. Shows their changes, and stops.")] = (
        None
    )
    apply: Annotated[bool, Flag("Run on --switches, and then restore their circuits.", "--apply")] = False
    seed: Seed = 0
    check: bool = True  # False runs a Plan as it stands, to see what a fault in it does in the lab
