"""The hardware that `steer` decides for: a cluster file's, with any options in place of its values."""

from collections.abc import Mapping
from dataclasses import dataclass

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count, parse_rate
from lightloom.model.pods import MAX_PODS, MAX_UPLINKS
from lightloom.options.steer import SteerOptions
from lightloom.spec.catalogue.switches import SWITCHES, Switch
from lightloom.spec.values import ON_OFF


@dataclass(frozen=True)
class PodHardware:
    switch: Switch = SWITCHES["mems"]
    bytes_per_s: float = parse_rate("400 Gb/s")  # of an uplink
    uplinks: int | None = None  # None leaves it to the present circuits
    pods: int | None = None  # None leaves it to the demand
    duplex: bool = True


def pod_hardware(options: SteerOptions) -> PodHardware:
    base = PodHardware() if options.cluster is None else _of_cluster(options.cluster)
    uplinks = base.uplinks if options.uplinks is None else options.uplinks
    switch = base.switch if options.switch is None else SWITCHES[choose("switch", options.switch, SWITCHES)]
    needed = base.duplex if options.switch is None else switch.duplex
    return PodHardware(
        switch,
        base.bytes_per_s if options.bandwidth is None else parse_rate(options.bandwidth),
        None if uplinks is None else parse_count(uplinks, "uplinks", 1, MAX_UPLINKS),
        base.pods,
        needed if options.duplex is None else ON_OFF(options.duplex, "duplex"),
    )


def _of_cluster(source: PathLike | Mapping[str, object]) -> PodHardware:
    from lightloom.formats.cluster_file import read_cluster
    from lightloom.network.network import UPLINKS, Network
    from lightloom.planning.calibration.tiers import with_calibrations

    level = Network.of(with_calibrations(read_cluster(source))).circuits(UPLINKS)
    fabric = level.pod_fabric()
    if fabric.pods > MAX_PODS:
        raise InputError(f"cluster: has {fabric.pods:,} pods. Give at most {MAX_PODS}, or make them larger.")
    return PodHardware(level.switch, level.tier.bytes_per_s, fabric.uplinks, fabric.pods, fabric.duplex)
