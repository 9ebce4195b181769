"""`lightloom simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightloom.base.errors import CheckError
from lightloom.base.outputs import TIMELINE
from lightloom.cli.options import Json, Report, Seed, output
from lightloom.cli.pairs import pairs

Text = str | None
Count = int | None


def command(
    work: Annotated[
        str, Argument(help="A plan file, a collective's name, a file of steps, or a cluster file.")
    ],
    size: Annotated[Text, Option(help="As nccl-tests counts it, such as 64MiB.")] = None,
    nodes: Annotated[Count, Option(help="Ranks that take part.  [default: all that the fabric has]")] = None,
    algorithm: Annotated[Text, Option(help="Such as ring, swing or pairwise.")] = None,
    fabric: Annotated[
        Text,
        Option(
            help="circuits, fat-tree[:8x8x16], rail[:8], torus[:8x8], ring, one-way-ring, switch, "
            "or an edge list's path.  [default: circuits]"
        ),
    ] = None,
    ports: Annotated[Count, Option(help="Ports a node, on circuits.  [default: 2]")] = None,
    bandwidth: Annotated[Text, Option(help="Of one link.  [default: 800Gb/s]")] = None,
    startup: Annotated[Text, Option(help="Paid by each step.  [default: 500ns]")] = None,
    hop: Annotated[Text, Option(help="The latency of one link.  [default: 500ns]")] = None,
    reconfig: Annotated[Text, Option(help="How long a retuned link is dark.  [default: 10us]")] = None,
    radix: Annotated[Count, Option(help="Ports a switch, for fat trees and rails.  [default: 64]")] = None,
    oversubscription: Annotated[float | None, Option(help="Of the leaves.  [default: 1]")] = None,
    server_bandwidth: Annotated[
        Text, Option(help="Of a GPU inside a rail server.  [default: 450GB/s]")
    ] = None,
    ranks: Annotated[Text, Option(help="Which nodes of an edge list are ranks, such as 'gpu*'.")] = None,
    connections: Annotated[Count, Option(help="Flows a transfer, hashed separately.  [default: 1]")] = None,
    routing: Annotated[
        Text, Option(help="ecmp, spray or destination.  [default: ecmp; spray on tori]")
    ] = None,
    sync: Annotated[str, Option(help="rank: each waits for its own peers. barrier: for all.")] = "rank",
    sharing: Annotated[
        str, Option(help="fair: equal shares of a link. bytes: by each flow's size.")
    ] = "fair",
    event: Annotated[
        list[str] | None, Option(help="Such as '2ms down leaf0-spine1'. Repeat it for more.")
    ] = None,
    events: Annotated[Path | None, Option(help="A table of time, action, link and value.")] = None,
    reroute: Annotated[
        Text, Option(help="Until routing learns that a link has changed.  [default: by the RoCE settings]")
    ] = None,
    timeout: Annotated[
        Text, Option(help="How long a flow may have no path.  [default: by the RoCE settings]")
    ] = None,
    tolerance: Annotated[
        float, Option(help="Of each rate, against exact max-min. Larger is quicker.")
    ] = 1e-4,
    engine: Annotated[str, Option(help="flow: fair rates. packet: queues, PFC and DCQCN.")] = "flow",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="A RoCE setting, such as nccl.timeout=18 or ecn.enabled=off."
        ),
    ] = None,
    trace: Annotated[Path | None, output(TIMELINE, "Write a trace that Perfetto opens.")] = None,
    report: Report = None,
    as_json: Json = False,
    seed: Seed = 0,
) -> None:
    """Play a plan, a collective or a training iteration, flow by flow."""
    from lightloom.report.simulation.text import simulation_blocks, timeout_message
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.study.simulate.api import simulate

    found = simulate(
        work,
        size=size,
        nodes=nodes,
        algorithm=algorithm,
        fabric=fabric,
        ports=ports,
        bandwidth=bandwidth,
        startup=startup,
        hop=hop,
        reconfig=reconfig,
        radix=radix,
        oversubscription=oversubscription,
        server_bandwidth=server_bandwidth,
        ranks=ranks,
        connections=connections,
        routing=routing,
        sync=sync,
        sharing=sharing,
        events=[*([events] if events else []), *(event or [])],
        reroute=reroute,
        timeout=timeout,
        tolerance=tolerance,
        timeline=bool(report or trace),
        engine=engine,
        roce=pairs(settings, "--set"),
        seed=seed,
    )
    if report:
        from lightloom.report.html import write_html
        from lightloom.report.simulation.page import simulation_page

        write_html(report, f"{found.engine.capitalize()} simulation", simulation_page(found))
    if trace:
        from lightloom.report.simulation.trace import simulation_trace

        simulation_trace(found).write(trace)
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks(simulation_blocks(found))
    if not found.completed:
        raise CheckError(timeout_message(found))
