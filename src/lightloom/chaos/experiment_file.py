"""Experiment files, and the bundled ones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError, choose, suggestion
from lightloom.base.files import PathLike
from lightloom.chaos.clusters import Bench, cluster_bench
from lightloom.chaos.fabrics import leaf_spine
from lightloom.chaos.playbooks import PLAYBOOKS
from lightloom.chaos.probes import DERIVED, PROBES, usual_limits
from lightloom.formats.cluster_file import roce_of
from lightloom.formats.yaml_file import read_yaml
from lightloom.spec.experiment import Experiment, ExperimentFile, Workload
from lightloom.spec.roce import Roce

EXAMPLES = Path(__file__).parent / "examples"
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
        name = choose(where, key, PROBES)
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
    file = ExperimentFile.read(content, folder=folder)
    bench = _bench(file.cluster, file.fabric.stated())
    usual = [name for fault in file.faults for name in PLAYBOOKS[fault.kind].probes]
    limits = parse_limits(usual if file.probes is None else file.probes, "probes")
    return file.into(
        Experiment,
        name=file.name or name,
        fabric=bench.fabric,
        in_cluster=bench.in_cluster,
        roce=roce_of(file.roce, bench.roce),
        workload=replace(bench.workload, **file.workload.stated()),
        limits=usual_limits(_ALWAYS) | limits,
        unlisted=frozenset(() if file.probes is None else _ALWAYS).difference(limits),
        targets=file.targets or {},
        folder=folder,
    )


def _bench(cluster: Path | None, fabric: dict[str, Any]) -> Bench:
    """A leaf-spine's own keys ask for one, even beside a cluster, which then gives its rate and delay."""
    if cluster and fabric.keys() <= {"hosts", "tier"}:
        return cluster_bench(cluster, **fabric)
    if "tier" in fabric:
        raise InputError(
            "fabric.tier: needs a cluster, and no other key but hosts. Remove it, or the others."
        )
    if not cluster:
        return Bench(leaf_spine(**fabric), Roce(), Workload())
    own, roce, workload, _ = cluster_bench(cluster)
    usual = {"bytes_per_s": own.bytes_per_s[0], "hop_s": own.latency_s[0]}
    return Bench(leaf_spine(**usual | fabric), roce, workload)
