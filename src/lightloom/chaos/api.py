"""Experiments and the checklist, from Python."""

from collections.abc import Mapping
from dataclasses import replace

from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.chaos.checklist import Checklist, run_items
from lightloom.chaos.clusters import Bench, cluster_bench
from lightloom.chaos.experiment_file import parse_limits, read_experiment
from lightloom.chaos.fabrics import leaf_spine
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import Verdict
from lightloom.formats.operator.config_db import read_config_db
from lightloom.options.chaos import ChecklistOptions, ExperimentOptions
from lightloom.options.declare import takes
from lightloom.spec.experiment import MAX_HOSTS, Experiment, Workload
from lightloom.spec.roce import PROFILES, Overrides, Roce, with_settings
from lightloom.spec.roce import profile as bundled_profile

Source = PathLike | Mapping[str, object]


@takes(ExperimentOptions)
def run_experiment(options: ExperimentOptions) -> Verdict:
    """Run an experiment on the twin. `profile` replaces the file's settings, and `settings` change some."""
    return run_on_twin(load_experiment(options.source, options.profile, options.settings), options.seed)


@takes(ChecklistOptions)
def checklist(options: ChecklistOptions) -> Checklist:
    """Run the checklist on `hosts` servers of a cluster. `matrix` also runs it under each bundled profile."""
    sources = options.profile, options.config_db, options.settings
    bench = load_bench(options.cluster, options.hosts, *sources)
    own = parse_limits(options.limits or {}, "--limit")
    others = {name: bench._replace(roce=bundled_profile(name)) for name in PROFILES if options.matrix}
    return Checklist(
        bench,
        _origin(options.cluster, *sources),
        run_items(bench, own, options.seed, fix=True, skip=options.skip),
        {
            name: run_items(other, own, options.seed, fix=False, skip=options.skip)
            for name, other in others.items()
        },
    )


def load_experiment(source: Source, profile: str | None, settings: Overrides | None) -> Experiment:
    experiment = read_experiment(source)
    return replace(experiment, roce=_overridden(experiment.roce, profile, None, settings))


def load_bench(
    cluster: Source | None,
    hosts: int,
    profile: str | None,
    config_db: PathLike | None,
    settings: Overrides | None,
) -> Bench:
    """With no cluster and nothing about its settings, the tuned profile is the example."""
    hosts = parse_count(hosts, "--hosts", 4, MAX_HOSTS)
    if cluster is not None:
        bench = cluster_bench(cluster, hosts)
    else:
        bench = Bench(leaf_spine(hosts), Roce() if config_db else bundled_profile("tuned"), Workload())
    return bench._replace(roce=_overridden(bench.roce, profile, config_db, settings))


def _origin(
    cluster: Source | None, profile: str | None, config_db: PathLike | None, settings: Overrides | None
) -> str:
    example = None if config_db else "the bundled tuned profile, as an example"
    first = f"the {profile} profile" if profile else example if cluster is None else "the cluster file"
    return "; then ".join(filter(None, [first, str(config_db or ""), ", ".join(settings or ())]))


def _overridden(
    roce: Roce, profile: str | None, config_db: PathLike | None, settings: Overrides | None
) -> Roce:
    roce = bundled_profile(profile, "--profile") if profile else roce
    if config_db:
        roce = with_settings(roce, read_config_db(config_db), str(config_db))
    return with_settings(roce, settings or {}, "--set")
