"""The cluster file: one YAML description of a job, its GPUs, its network and its faults."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.formats.operator.config_db import read_config_db
from lightloom.formats.topologies.tiers import wired_domain, wired_nics
from lightloom.formats.workloads.hf_config import parse_config, read_config
from lightloom.formats.yaml_file import read_yaml
from lightloom.model.cluster import Cluster, Gpus, Measured, Tier
from lightloom.model.transformer import Transformer
from lightloom.spec.catalogue.gpu_prices import gpu_price
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.catalogue.parts import CO_PACKAGED
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.cluster import ClusterFile
from lightloom.spec.job import JobSection
from lightloom.spec.roce import Roce, RoceSection, with_settings
from lightloom.spec.section import Assumption, Section, spelled
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.spec.values import PATH, time

_NOT_MEASURED = ("measured", "compute", "efficiency", "checkpoint")


def read_cluster(source: PathLike | Mapping[str, object]) -> Cluster:
    """Paths are relative to the file, or for a mapping to the current folder."""
    if isinstance(source, Mapping):
        return parse_cluster(source, Path())
    content = read_yaml(source)
    try:
        return parse_cluster(content, Path(source).parent)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def parse_cluster(content: object, folder: Path) -> Cluster:
    file = ClusterFile.read(content, folder=folder)
    defaults: list[Assumption] = []
    job = file.job.job(file.gpus.count, partial(_model, folder), defaults)
    checkpoint = file.job.checkpoint.sized(job, defaults)
    recovery, is_open = file.job.recovery, file.job.parallel.auto
    if not is_open:
        recovery = recovery.fitted(job.parallel, file.gpus.per_server, defaults)
    defaults += file.gpus.assumed("gpus", price_usd=gpu_price(file.gpus.kind.name)[1])
    scale_up, scale_out = _tiers(file, defaults)
    across = file.scale_across and file.scale_across.tier(file.gpus.count, scale_out, defaults)
    roce = roce_of(file.roce, Roce())
    if scale_out.nic_ports > 1:
        roce = replace(roce, nic_ports=scale_out.nic_ports)
    lasers = file.faults.lasers
    pooled = next((tier for tier in (scale_up, scale_out) if tier.link == CO_PACKAGED), None)
    if pooled and pooled.switch:
        lasers = lasers.with_relock(pooled.switch.relock_s)
    return file.into(
        Cluster,
        job=job,
        compute_s=file.job.compute_s,
        checkpoint=checkpoint,
        recovery=recovery,
        tokens=file.job.total_tokens,
        scale_up=scale_up,
        scale_out=scale_out,
        scale_across=across,
        faults=replace(file.faults, roce=roce, lasers=lasers),
        defaults=(*defaults, *file.assumed("")),
        measured=None if file.job.measured is None else _measured(content, file.job.measured, folder),
        open_job=file.job if is_open else None,
    )


def _measured(content: object, changes: object, folder: Path) -> Measured:
    """The run that was measured is the file's own, but for the keys that `job.measured` gives.

    A tier that names its topology there is another network, and takes nothing from the file's.
    """
    where = "job.measured"
    sections: dict[str, type[Section]] = {"gpus": Gpus, "scale_up": ScaleUp, "scale_out": ScaleOut}
    job_keys = [key.name for key in JobSection.declared().values() if key.name not in _NOT_MEASURED]
    given = spelled(changes, ["step", *sections, *job_keys], where, "step: 4.2 s, parallel: {tensor: 8}")
    if "step" not in given:
        raise InputError(
            f"{where}.step: is missing. Give the measured time of an iteration, like 'step: 4.2 s'."
        )
    step_s = time(1e-6, DAY_S)(given.pop("step"), f"{where}.step")
    top = spelled(content, [key.name for key in ClusterFile.declared().values()])
    run = {} if "gpus" in given else {"scale_across": top.get("scale_across")}
    for name, section in sections.items():
        names = [key.name for key in section.declared().values()]
        own = spelled(given.pop(name, None), names, f"{where}.{name}")
        run[name] = own if "topology" in own else spelled(top.get(name), names) | own
    job = spelled(top["job"], [*job_keys, *_NOT_MEASURED])
    # A list of layers fits only its own model and pipeline.
    dropped = ("measured", "layers") if given.keys() & {"parallel", "interleave", "model"} else ("measured",)
    run["job"] = {name: value for name, value in job.items() if name not in dropped} | given
    try:
        cluster = parse_cluster(run, folder)
    except InputError as error:
        raise InputError(f"{where}: in that run, {error}") from None
    if cluster.open_job:
        raise InputError(f"{where}.parallel: is missing. Give the layout of the run that was measured.")
    return Measured(cluster, step_s)


def _tiers(file: ClusterFile, defaults: list[Assumption]) -> tuple[Tier, Tier]:
    """Scale-up, and the scale-out of one site."""
    sites = file.scale_across.sites if file.scale_across else 1
    site = replace(file.gpus, count=-(-file.gpus.count // sites))
    up, inner = wired_domain(file.scale_up)
    scale_up = replace(up.tier(file.gpus, defaults), wiring=inner)
    out, outer = wired_nics(file.scale_out, site.count, scale_up.size)
    return scale_up, replace(out.tier(site, scale_up.size, defaults), wiring=outer)


def roce_of(section: RoceSection, base: Roce) -> Roce:
    """A profile or else `base`, overridden by a config_db.json, and then by the rest of the section."""
    roce = section.profile or base
    if section.config_db:
        roce = with_settings(roce, read_config_db(section.config_db, section.dscp), str(section.config_db))
        roce = replace(roce, switch_files=(section.config_db,))
    return section.over(roce)


def _model(folder: Path, name: str | Mapping[str, object]) -> Transformer:
    if isinstance(name, Mapping):
        return parse_config(name, str(name.get("name") or name.get("model_type") or "model"), "job.model")
    path = folder / PATH(name, "job.model")
    if path.suffix.lower() == ".json" or "/" in name or path.is_dir():
        return read_config(path)
    return MODELS[choose("job.model", name, MODELS)]
