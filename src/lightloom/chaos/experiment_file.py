"""Experiment files, and the bundled ones."""

from collections.abc import Mapping
from pathlib import Path

from lightloom.base.errors import InputError, suggestion
from lightloom.base.files import PathLike
from lightloom.base.units import format_rate, parse_rate
from lightloom.chaos.clusters import MAX_HOSTS, Bench, cluster_bench, leaf_spine
from lightloom.chaos.experiment import SCHEMA, Experiment, Fault, Workload
from lightloom.chaos.fault_entries import LONGEST_S, parse_faults
from lightloom.chaos.probes import DERIVED, PROBES, USUAL_PROBES, usual_limits
from lightloom.formats.roce_keys import size
from lightloom.formats.roce_section import parse_roce
from lightloom.formats.yaml_file import read_yaml
from lightloom.model.cabling import LeafSpine
from lightloom.model.roce import Roce
from lightloom.model.section import Section, count, number, one_of, path_from, time, within

EXAMPLES = Path(__file__).parent / "examples"
MAX_UPLINKS = 4096
_KEYS = [
    "faults",
    "name",
    "cluster",
    "fabric",
    "roce",
    "workload",
    "steady_state",
    "probes",
    "rollback",
    "targets",
    "schema",
]
_ALWAYS = ("steady_before", "job_failures", "steady_after")


def read_experiment(source: PathLike | Mapping[str, object]) -> Experiment:
    """From a mapping, a file, or the name of a bundled experiment."""
    if isinstance(source, Mapping):
        return _parse(source, "experiment", Path())
    path = _path_of(source)
    content = read_yaml(path)
    try:
        return _parse(content, path.stem, path.parent)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def example_names() -> list[str]:
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def parse_limits(content: object, where: str) -> dict[str, float]:
    """A mapping of probes to limits, or a list of probes. One with no limit has its usual one."""
    if isinstance(content, list):
        content = dict.fromkeys(map(str, content))
    if not isinstance(content, Mapping):
        raise InputError(f"{where}: needs probes and their limits, like {{stall: 5 s}}.")
    limits = {}
    for key, value in content.items():
        name = one_of(PROBES)(key, where)
        if value is not None and name in DERIVED:
            raise InputError(f"{where}.{name}: takes no limit of its own. Leave its value empty.")
        limits[name] = (
            PROBES[name].limit if value is None else PROBES[name].unit.parse(value, f"{where}.{name}")
        )
    return limits


def _path_of(source: PathLike) -> Path:
    path = Path(source)
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return path
    if str(source) not in example_names():
        repair = suggestion(str(source), example_names())
        raise InputError(f"{source}: is neither a file nor a bundled experiment. {repair}")
    return EXAMPLES / f"{source}.yaml"


def _parse(content: object, name: str, folder: Path) -> Experiment:
    top = Section(content, "", _KEYS, [])
    top.optional("schema", one_of([SCHEMA]))
    faults = top.required("faults", parse_faults, "[{kind: link-flap}]")
    cluster = top.optional("cluster", path_from(folder))
    bench = cluster_bench(cluster) if cluster else Bench(LeafSpine(), Roce(), Workload())
    steady, targets = top.section("steady_state", ("tolerance", "iteration")), top.raw("targets") or {}
    if not isinstance(targets, Mapping):
        raise top.refusal("targets", "needs a section for each target, like {lab: {...}}.")
    return Experiment(
        name=str(top.raw("name") or name),
        fabric=_fabric(top, bench.fabric),
        roce=parse_roce(top.raw("roce"), folder, bench.roce),
        workload=_workload(top.section("workload", ("size", "compute")), bench.workload),
        faults=faults,
        limits=usual_limits(_ALWAYS) | _limits(top, faults),
        tolerance=steady.get("tolerance", number(0, 100), 0.1),
        steady_s=steady.optional("iteration", time(1e-6, LONGEST_S)),
        settle_s=top.section("rollback", ("within",)).get("within", time(1e-3, LONGEST_S), 60.0),
        targets=targets,
        folder=folder,
    )


def _limits(top: Section, faults: tuple[Fault, ...]) -> dict[str, float]:
    usual = usual_limits(name for fault in faults for name in USUAL_PROBES[fault.kind])
    return top.get("probes", parse_limits, usual)


def _fabric(top: Section, usual: LeafSpine) -> LeafSpine:
    section = top.section("fabric", ("hosts", "leaves", "spines", "lag", "bandwidth", "hop"))
    hosts = section.get("hosts", count(2, MAX_HOSTS), usual.hosts)
    shape = usual if hosts == usual.hosts else leaf_spine(hosts)
    fabric = LeafSpine(
        hosts=hosts,
        leaves=section.get("leaves", count(2, hosts), shape.leaves),
        spines=section.get("spines", count(1, 128), shape.spines),
        lag=section.get("lag", count(1, 16), usual.lag),
        bytes_per_s=section.get("bandwidth", within(parse_rate, 1e6, 1e12, format_rate), usual.bytes_per_s),
        hop_s=section.get("hop", time(1e-9, 1e-3), usual.hop_s),
    )
    if fabric.leaves * fabric.spines * fabric.lag > MAX_UPLINKS:
        raise top.refusal("fabric", f"has over {MAX_UPLINKS:,} uplinks. Test a smaller part of it.")
    return fabric


def _workload(section: Section, usual: Workload) -> Workload:
    return Workload(
        size_bytes=section.get("size", size(1024, 2**42), usual.size_bytes),
        compute_s=section.get("compute", time(0, 3600), usual.compute_s),
    )
