"""Inject faults into a RoCE fabric, and see whether training survives them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lightloom.base.errors import CheckError, InputError, choose
from lightloom.base.outputs import JUNIT, write_output
from lightloom.cli.options import Json, Report, output
from lightloom.cli.shared import with_options
from lightloom.options.chaos import BenchOptions, ChecklistOptions, ExperimentOptions

if TYPE_CHECKING:
    from lightloom.chaos.audit.run import Audit
    from lightloom.chaos.verdict import Verdict
    from lightloom.report.document import Block

command = typer.Typer(help=__doc__, rich_markup_mode=None)

NcclVersion = Annotated[str | None, typer.Option(help="Take NCCL's time-out from its release, like 2.23.4.")]
Junit = Annotated[Path | None, output(JUNIT, "Write the checks as JUnit XML.")]


@command.command()
@with_options(ExperimentOptions)
def run(
    target: Annotated[str, typer.Option(help="Where to run it: twin, lab, gnmi or command.")] = "twin",
    apply: Annotated[
        bool | None,
        typer.Option(
            "--apply/--dry-run",
            help="Take the steps, or only list them. gnmi and command change nothing without --apply.",
        ),
    ] = None,
    junit: Junit = None,
    report: Report = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Run one experiment. Exit status 1 if a check fails or does not run.

    Bundled, each on a fabric that fails it: attenuation, bit-errors, buffer-exhaustion, incast, link-flap,
    pause-storm, pfc-deadlock, pulled-port, silent-corruption, silent-drop, spine-power-cycle, storage-path.
    """
    from lightloom.chaos.api import load_experiment, run_experiment
    from lightloom.report.html import write_html
    from lightloom.report.operations.verdict import verdict_page, verdict_summary

    if simulated := choose("--target", target, ("twin", "lab", "gnmi", "command")) == "twin":
        verdict = run_experiment(**options)
    else:
        from lightloom.chaos.real.api import run_on_target

        given = ExperimentOptions(**options)
        experiment = load_experiment(given.source, given.profile, given.settings)
        verdict = run_on_target(experiment, target, given.seed, apply=apply)
    if report:
        write_html(report, f"Chaos experiment: {verdict.name}", verdict_page(verdict))
    _write_junit(junit, [verdict])
    _show(json, verdict.to_dict, lambda: verdict_summary(verdict))
    if simulated or apply is not False:  # a dry run that was asked for has no verdict to pass
        _conclude([verdict], "The notes say why.")


@command.command()
def recover(
    within: Annotated[str, typer.Option(help="How long a device may take to show its former state.")] = "60s",
    json: Json = False,
) -> None:
    """Finish the rollback of experiments that crashed. Exit status 1 if anything is still changed."""
    from lightloom.base.units import parse_time
    from lightloom.chaos.real.recover import recover
    from lightloom.report.operations.recovery import recovery_blocks

    recovery = recover(parse_time(within, "--within"))
    _show(json, recovery.to_dict, lambda: recovery_blocks(recovery))
    if recovery.left:
        raise typer.Exit(1)


@command.command()
@with_options(ChecklistOptions)
def checklist(
    nccl_version: NcclVersion = None,
    junit: Junit = None,
    report: Report = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Run the tests to pass before a long training run. Exit status 1 if one fails or does not run.

    Switches' configurations are also checked port by port. What they leave unknown gives status 1 too.
    NCCL_IB_TIMEOUT, NCCL_IB_RETRY_CNT and NCCL_IB_TC count if they are set in the environment.
    """
    from lightloom.chaos import api
    from lightloom.chaos.verdict import FAILED
    from lightloom.report.html import write_html
    from lightloom.report.operations.verdict import checklist_page, checklist_summary

    result = api.checklist(**_with_nccl(nccl_version, options))
    if report:
        write_html(report, "Chaos checklist", checklist_page(result))
    _write_junit(junit, result.verdicts, result.audit)
    _show(json, result.to_dict, lambda: checklist_summary(result))
    if FAILED in result.statuses:
        raise typer.Exit(1)
    _conclude(result.verdicts, "If it does not apply to this fabric, name it with --skip.")
    if result.failed:
        raise CheckError(
            "The configurations leave some checks unknown, so they have not passed. Complete them, "
            "name a rule with --skip, or give --allow-unknown if they are only fragments."
        )


@command.command()
@with_options(BenchOptions)
def search(
    select: Annotated[str, typer.Option(help="The cable: uplink, host-port, or a device.")] = "uplink",
    throughput: Annotated[
        float, typer.Option(min=0, max=1, help="The least share of its speed that the job must keep.")
    ] = 0.8,
    nccl_version: NcclVersion = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Find the attenuation, bit error ratio and flap rate at which the job breaks."""
    from lightloom.chaos.api import load_bench
    from lightloom.chaos.search import search
    from lightloom.report.operations.diagnosis import thresholds_blocks, thresholds_json

    given = BenchOptions(**_with_nccl(nccl_version, options))
    bench, _ = load_bench(given)
    found = list(search(bench, select, throughput, given.seed))
    _show(json, lambda: thresholds_json(found), lambda: thresholds_blocks(found, select, throughput))


@command.command()
def locate(
    flows: Annotated[Path, typer.Argument(help="A table of flows, with columns path and lost.")],
    json: Json = False,
) -> None:
    """Rank the links that may be dropping packets in silence."""
    from lightloom.chaos.locate import locate
    from lightloom.report.operations.diagnosis import suspects_blocks, suspects_json

    names, found = locate(flows)
    _show(json, lambda: suspects_json(names, found), lambda: suspects_blocks(names, found))


@command.command()
def cycles(
    fabric: Annotated[
        str, typer.Argument(help="A cluster file, an edge list, or a shape like fat-tree:4x8.")
    ],
    failures: Annotated[
        int, typer.Option(min=0, max=8, help="Also try every set of up to this many failed cables.")
    ] = 1,
    ranks: Annotated[
        str | None, typer.Option(help="Which nodes of an edge list are hosts, such as 'gpu*'.")
    ] = None,
    tier: Annotated[str | None, typer.Option(help="Of a cluster file: scale_out, or scale_up.")] = None,
    json: Json = False,
) -> None:
    """Find the cycles of buffers in which PFC can deadlock. Exit status 1 if there is one."""
    from lightloom.chaos.clusters import tier_graph
    from lightloom.chaos.cycles import cluster_cycles, find_cycles
    from lightloom.formats.cluster_file import read_cluster
    from lightloom.planning.fabrics import Hardware, fixed_network
    from lightloom.report.operations.diagnosis import cycles_blocks, cycles_json
    from lightloom.spec.experiment import TIERS

    is_cluster = fabric.lower().endswith((".yaml", ".yml"))
    if ranks if is_cluster else tier:
        raise InputError(
            f"{'--ranks' if is_cluster else '--tier'}: does not apply to {fabric}. Leave it out."
        )
    # Only the shape matters, so the rates and delays are arbitrary.
    hardware = Hardware(
        bytes_per_s=1e9, hop_s=0, radix=64, oversubscription=1, server_bytes_per_s=1e9, ranks=ranks
    )
    if is_cluster:
        whole = tier_graph(read_cluster(fabric), choose("--tier", tier or "scale_out", TIERS))
        found = cluster_cycles(whole, failures)
    elif network := fixed_network(fabric, hardware):
        found = find_cycles(network, failures)
    else:
        raise InputError(f"{fabric}: has no size. Give a shape like fat-tree:4x8, or an edge list.")
    _show(json, lambda: cycles_json(found), lambda: cycles_blocks(found))
    if found.found:
        raise typer.Exit(1)


def _with_nccl(nccl_version: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """As in NCCL itself, its variables override its release's defaults. A cluster may name an example."""
    from lightloom.spec.roce import nccl_defaults, nccl_variables
    from lightloom.study.bundled import cluster_path

    if options.get("cluster"):
        options = options | {"cluster": cluster_path(options["cluster"])}
    release = nccl_defaults(nccl_version, "--nccl-version") if nccl_version else {}
    return options | {"settings": {**release, **nccl_variables(os.environ), **options.get("settings", {})}}


def _show(json: bool, as_json: Callable[[], Any], as_blocks: Callable[[], "Sequence[Block]"]) -> None:
    from lightloom.report.terminal import print_blocks, print_json

    print_json(as_json()) if json else print_blocks(as_blocks())


def _write_junit(path: Path | None, verdicts: "Sequence[Verdict]", audit: "Audit | None" = None) -> None:
    from lightloom.report.operations.verdict import junit

    if path:
        write_output(path, junit(verdicts, audit), JUNIT)


def _conclude(verdicts: "Sequence[Verdict]", repair: str) -> None:
    from lightloom.chaos.verdict import FAILED

    if any(verdict.status == FAILED for verdict in verdicts):
        raise typer.Exit(1)
    if unfinished := [verdict.name for verdict in verdicts if verdict.failed]:
        raise CheckError(f"{unfinished[0]}: some checks did not run, so it has not passed. {repair}")
