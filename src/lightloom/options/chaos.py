"""The options of `chaos checklist` and `chaos search`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from lightloom.base.files import PathLike
from lightloom.options.declare import Argument, Flag, Seed, pairs_flag


@dataclass(frozen=True, kw_only=True)
class SettingsOptions:
    profile: Annotated[str | None, Flag("Replace all settings: commodity, cloud or tuned.")] = None
    settings: Annotated[
        Mapping[str, object] | None, pairs_flag("Change a setting, like watchdog.detect=200ms.", "--set")
    ] = None
    seed: Seed = 0


@dataclass(frozen=True)
class ExperimentOptions(SettingsOptions):
    source: Annotated[
        PathLike | Mapping[str, object],
        Argument("An experiment file, or a fault's name, like link-flap.", metavar="EXPERIMENT"),
    ]


@dataclass(frozen=True)
class BenchOptions(SettingsOptions):
    cluster: Annotated[
        PathLike | Mapping[str, object] | None,
        Argument("A cluster file. With none, an example of 400 Gb/s.", typed_as=Path),
    ] = None
    _: KW_ONLY
    hosts: Annotated[int, Flag("How many of the cluster's GPUs take part.")] = 64
    config_db: Annotated[
        PathLike | Sequence[PathLike] | None,
        Flag("A SONiC config_db.json, or a folder of them. Repeat it for more.", typed_as=list[Path]),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ChecklistOptions(BenchOptions):
    limits: Annotated[
        Mapping[str, object] | None, pairs_flag("Change a limit, like drain=400ms.", "--limit", "PROBE=VALUE")
    ] = None
    skip: Annotated[
        Sequence[str],
        Flag("Leave out a test or a rule, like watchdog without PFC.", typed_as=list[str], metavar="TEST"),
    ] = ()
    allow_unknown: Annotated[
        bool, Flag("The configurations are partial: what they do not say is no failure.", "--allow-unknown")
    ] = False
    matrix: Annotated[bool, Flag("Also compare the three profiles.", "--matrix")] = False
