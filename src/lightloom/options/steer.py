"""The options of `steer`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from lightloom.base.files import PathLike
from lightloom.options.declare import Argument, Flag

if TYPE_CHECKING:
    from collections.abc import Mapping
    from datetime import datetime

    from numpy.typing import ArrayLike

    from lightloom.control.steering.rules import Policy
    from lightloom.formats.steering.circuits import CrossConnects


@dataclass(frozen=True)
class SteerOptions:
    demand: Annotated[
        "PathLike | ArrayLike",
        Argument("Bytes between pods in one interval: a matrix, src,dst,bytes rows or .npy.", typed_as=Path),
    ]
    _: KW_ONLY
    risk: Annotated[
        "PathLike | Mapping[str, Any] | None",
        Flag("What `triage --json` wrote, or pod,port,risk rows.", typed_as=Path),
    ] = None
    history: Annotated[PathLike | None, Flag("Link events: time,pod,port,event rows, or syslog.")] = None
    cabling: Annotated[
        PathLike | None,
        Flag("Which real ports are uplinks: cables as for triage, or device,port,pod,switch rows."),
    ] = None
    now: Annotated[
        "str | datetime | None",
        Flag("The present time for --history: a date, or like '90 s'. Default: the clock."),
    ] = None
    current: Annotated[
        "PathLike | ArrayLike | CrossConnects | None",
        Flag(
            "The present circuits: an earlier --out, or switch,src,dst rows. Default: an even mesh.",
            typed_as=Path,
        ),
    ] = None
    traffic: Annotated[
        PathLike | None, Flag("The matrices before DEMAND, to forecast the next one from.")
    ] = None
    cluster: Annotated[
        "PathLike | Mapping[str, Any] | None",
        Flag(
            "A cluster file, for the pods, uplinks, bandwidth and switch. Options override it.", typed_as=Path
        ),
    ] = None
    uplinks: Annotated[
        int | None, Flag("Of each pod, one to a switch. Default: as in --current, or 128.")
    ] = None
    bandwidth: Annotated[str | None, Flag("Of an uplink. Default: 400 Gb/s.")] = None
    interval: Annotated[str, Flag("The time between decisions.")] = "1 min"
    payback: Annotated[
        str | None,
        Flag("Change circuits if that makes up for its stall in this time. Default: the policy judges."),
    ] = None
    switch: Annotated[
        str | None, Flag("The switch technology, which sets the cost of a change. Default: mems.")
    ] = None
    duplex: Annotated[
        bool | None,
        Flag("Give every circuit its reverse. Default: where the switch needs it.", show_default=False),
    ] = None
    policy: Annotated["str | Policy", Flag("agents, failed-before, reactive or static.")] = "agents"
    weights: Annotated[PathLike | None, Flag("The agents' weights, from `train`.")] = None
