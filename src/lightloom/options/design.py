"""The options of `design`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from lightloom.options.declare import Argument, ClusterSource, Flag, Seed

OBJECTIVES = ("cost", "speed", "energy")


@dataclass(frozen=True)
class DesignOptions:
    clusters: Annotated[
        ClusterSource | Sequence[ClusterSource],
        Argument(
            "Cluster files, one for each job. What they leave out is searched.",
            typed_as=list[str],
            metavar="FILE...",
        ),
    ]
    _: KW_ONLY
    objective: Annotated[str, Flag("cost or energy of a token, or speed.")] = "cost"
    budget: Annotated[float | str | None, Flag("Dollars for GPUs, spares and network, such as 250M.")] = None
    power: Annotated[float | str | None, Flag("Watts for servers and network, such as 30MW.")] = None
    effort: Annotated[float, Flag("Multiplies the work that each family's search may do.")] = 1.0
    workers: Annotated[int | None, Flag("Local processes.  [default: one a core]")] = None
    scheduler: Annotated[str | None, Flag("The address of a Dask cluster to run on.")] = None
    seed: Seed = 0
