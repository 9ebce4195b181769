"""Measured values in place of a tier's defaults."""

from dataclasses import replace

from lightloom.base.units import format_rate, format_time
from lightloom.model.cluster import SCALE_UP, Cluster, Tier
from lightloom.planning.calibration.file import read_calibration
from lightloom.spec.section import Assumption

_KEYS = {
    "bandwidth": ("bytes_per_s", format_rate),
    "startup": ("startup_s", format_time),
    "hop": ("hop_s", format_time),
}


def with_calibrations(cluster: Cluster) -> Cluster:
    """Read each tier's `calibration` file. Keys that the cluster file gives are kept."""
    defaults = {default.name: default for default in cluster.defaults}
    scale_up, scale_out = (_calibrated(tier, defaults) for tier in (cluster.scale_up, cluster.scale_out))
    return replace(cluster, scale_up=scale_up, scale_out=scale_out, defaults=tuple(defaults.values()))


def _calibrated(tier: Tier, defaults: dict[str, Assumption]) -> Tier:
    if tier.calibration_path is None:
        return tier
    fit = read_calibration(tier.calibration_path, tier=tier.name)
    rate = fit.bytes_per_s * (fit.ports / tier.ports if tier.name == SCALE_UP else 1)
    tier = replace(tier, calibration=fit)
    for key, (field, show) in _KEYS.items():
        name, value = f"{tier.key}.{key}", getattr(replace(fit, bytes_per_s=rate), field)
        if name in defaults:
            defaults[name] = Assumption(name, show(value), f"measured: {fit.collective} on {fit.nodes} ranks")
            tier = replace(tier, **{field: value})
    if f"{tier.key}.bandwidth" in defaults and f"{tier.key}.efficiency" in defaults:
        del defaults[f"{tier.key}.efficiency"]
        tier = replace(tier, efficiency=1.0, reduction=False)  # The measured rate includes both.
    return tier
