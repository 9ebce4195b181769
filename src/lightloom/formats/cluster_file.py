"""The cluster file: one YAML description of a job, its GPUs, its network and its faults."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_size, format_time, parse_size
from lightloom.formats.job_section import JOB_KEYS, parse_job
from lightloom.formats.roce_section import parse_roce
from lightloom.formats.tier_section import SCALE_OUT_KEYS, SCALE_UP_KEYS, parse_scale_out, parse_scale_up
from lightloom.formats.yaml_file import read_yaml
from lightloom.model.cluster import MAX_GPUS, SCHEMA, Cluster, Gpus
from lightloom.model.fault_section import parse_faults
from lightloom.model.faults import Checkpoint
from lightloom.model.section import Section, count, number, one_of, time, within
from lightloom.spec.catalogue.parts import GPU_SOURCE, GPUS, HOST_POWER_SOURCE, HOST_POWER_W
from lightloom.spec.catalogue.reliability import DAY_S

_KEYS = ("job", "gpus", "scale_up", "scale_out", "faults", "roce", "days", "runs", "schema")
_GPU_KEYS = ("count", "kind", "per_server", "spare_servers", "tflops", "memory", "power")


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
    top = Section(content, "", _KEYS, [])
    top.optional("schema", one_of([SCHEMA]))
    job = top.section("job", JOB_KEYS)
    gpus = _gpus(top.section("gpus", _GPU_KEYS))
    scale_up = parse_scale_up(top.section("scale_up", SCALE_UP_KEYS), gpus, folder)
    return Cluster(
        job=parse_job(job, gpus.count, folder),
        compute_s=job.optional("compute", time(1e-6, DAY_S)),
        checkpoint=_checkpoint(job.section("checkpoint", ("write", "restart", "interval"))),
        gpus=gpus,
        scale_up=scale_up,
        scale_out=parse_scale_out(top.section("scale_out", SCALE_OUT_KEYS), gpus, scale_up.size, folder),
        faults=replace(parse_faults(top.raw("faults"), folder), roce=parse_roce(top.raw("roce"), folder)),
        days=top.get("days", number(0.01, 3650, "days"), 30.0, show="{:g}".format),
        runs=top.get("runs", count(2, 100_000), 100),
        defaults=tuple(sorted(top.defaults, key=lambda default: _KEYS.index(default.name.split(".")[0]))),
    )


def _gpus(section: Section) -> Gpus:
    total = section.required("count", count(1, MAX_GPUS), "2048")
    kind = GPUS[section.get("kind", one_of(GPUS), "h100")]
    memory = within(parse_size, 2**30, 2**46, format_size)
    kind = replace(
        kind,
        flops=1e12 * section.get("tflops", number(1, 1e6), kind.flops / 1e12, GPU_SOURCE, "{:g}".format),
        memory_bytes=section.get("memory", memory, kind.memory_bytes, GPU_SOURCE, format_size),
    )
    if "spare_servers" not in section:
        section.assume("spare_servers", "enough", "what the repair times require")
    usual_w = kind.power_w + HOST_POWER_W
    return Gpus(
        count=total,
        kind=kind,
        per_server=section.get("per_server", count(1, 1024), 8),
        spare_servers=section.optional("spare_servers", count(0, MAX_GPUS)),
        power_w=section.get("power", number(10, 1e5, "W"), usual_w, HOST_POWER_SOURCE, "{:g} W".format),
    )


def _checkpoint(section: Section) -> Checkpoint:
    if "interval" not in section:
        section.assume("interval", "the optimum", "for the rate of interruptions")
    return Checkpoint(
        write_s=section.get("write", time(0, DAY_S), 30.0, show=format_time),
        restart_s=section.get(
            "restart", time(0, 7 * DAY_S), 600.0, "Meta reports 5 to 20 min, second-hand", format_time
        ),
        interval_s=section.optional("interval", time(1, 3650 * DAY_S)),
    )
