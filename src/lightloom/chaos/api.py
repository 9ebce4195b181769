"""Experiments and the checklist, from Python."""

import os
from collections.abc import Mapping
from dataclasses import replace

from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.chaos.audit.run import audit, some
from lightloom.chaos.checklist import Checklist, run_items, skipped_names
from lightloom.chaos.clusters import Bench, cluster_bench
from lightloom.chaos.experiment_file import parse_limits, read_experiment
from lightloom.chaos.fabrics import leaf_spine
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import Verdict
from lightloom.formats.operator.config_db import settings_of
from lightloom.formats.operator.switches import Switches, read_switches
from lightloom.options.chaos import BenchOptions, ChecklistOptions, ExperimentOptions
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
    bench, switches = load_bench(options)
    own, skip = parse_limits(options.limits or {}, "--limit"), skipped_names(bench, options.skip)
    others = {name: bench._replace(roce=bundled_profile(name)) for name in PROFILES if options.matrix}
    return Checklist(
        bench,
        _origin(options),
        run_items(bench, own, options.seed, fix=True, skip=skip),
        {name: run_items(other, own, options.seed, fix=False, skip=skip) for name, other in others.items()},
        audit(switches, bench.roce, skip) if switches.found else None,
        skipped=tuple(sorted(skip)),
        allows_unknown=options.allow_unknown,
    )


def load_experiment(source: Source, profile: str | None, settings: Overrides | None) -> Experiment:
    experiment = read_experiment(source)
    roce = bundled_profile(profile, "--profile") if profile else experiment.roce
    return replace(experiment, roce=with_settings(roce, settings or {}, "--set"))


def load_bench(options: BenchOptions) -> tuple[Bench, Switches]:
    """With no cluster and nothing about its settings, the tuned profile is the example."""
    hosts, paths = parse_count(options.hosts, "--hosts", 4, MAX_HOSTS), _config_paths(options)
    if options.cluster is not None:
        bench = cluster_bench(options.cluster, hosts)
    else:
        bench = Bench(leaf_spine(hosts), Roce() if paths else bundled_profile("tuned"), Workload())
    roce = bundled_profile(options.profile, "--profile") if options.profile else bench.roce
    switches, settings = read_switches([*roce.switch_files, *paths]), options.settings or {}
    if paths:
        dscp = with_settings(roce, {key: settings[key] for key in settings if "dscp" in key}, "--set").dscp
        roce = with_settings(roce, settings_of(switches.found, dscp), some(list(map(str, paths))))
    return bench._replace(roce=with_settings(roce, settings, "--set")), switches


def _config_paths(options: BenchOptions) -> list[PathLike]:
    given = options.config_db
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


def _origin(options: BenchOptions) -> str:
    files = some(list(map(str, _config_paths(options))))
    example = None if files else "the bundled tuned profile, as an example"
    usual = example if options.cluster is None else "the cluster file"
    first = f"the {options.profile} profile" if options.profile else usual
    return "; then ".join(filter(None, [first, files, ", ".join(options.settings or ())]))
