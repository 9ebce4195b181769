"""The cluster file: one YAML description of a job, its GPUs, its network and its faults."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.formats.operator.config_db import read_config_db
from lightloom.formats.workloads.hf_config import read_config
from lightloom.formats.yaml_file import read_yaml
from lightloom.model.cluster import Cluster
from lightloom.model.job import Transformer
from lightloom.spec.catalogue.gpu_prices import gpu_price
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.cluster import ClusterFile
from lightloom.spec.roce import Roce, RoceSection, with_settings
from lightloom.spec.section import Assumption
from lightloom.spec.values import PATH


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
    recovery = file.job.recovery.fitted(job.parallel, file.gpus.per_server, defaults)
    defaults += file.gpus.assumed("gpus", price_usd=gpu_price(file.gpus.kind.name)[1])
    scale_up = file.scale_up.tier(file.gpus, defaults)
    site = replace(
        file.gpus, count=-(-file.gpus.count // (file.scale_across.sites if file.scale_across else 1))
    )
    scale_out = file.scale_out.tier(site, scale_up.size, defaults)
    across = file.scale_across and file.scale_across.tier(file.gpus.count, scale_out, defaults)
    roce = roce_of(file.roce, Roce())
    if scale_out.nic_ports > 1:
        roce = replace(roce, nic_ports=scale_out.nic_ports)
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
        faults=replace(file.faults, roce=roce),
        defaults=(*defaults, *file.assumed("")),
    )


def roce_of(section: RoceSection, base: Roce) -> Roce:
    """A profile or else `base`, overridden by a config_db.json, and then by the rest of the section."""
    roce = section.profile or base
    if section.config_db:
        roce = with_settings(roce, read_config_db(section.config_db), str(section.config_db))
    return section.over(roce)


def _model(folder: Path, name: str) -> Transformer:
    path = folder / PATH(name, "job.model")
    if path.suffix.lower() == ".json" or "/" in name or path.is_dir():
        return read_config(path)
    return MODELS[choose("job.model", name, MODELS)]
