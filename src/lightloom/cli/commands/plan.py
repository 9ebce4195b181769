"""`lightloom plan`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lightloom.base.errors import InputError
from lightloom.base.outputs import PLAN, write_output
from lightloom.cli.options import Json, Report, output

Text = str | None


def command(
    collective: Annotated[
        Text,
        typer.Argument(help="all-reduce, reduce-scatter, all-gather, all-to-all, broadcast or send-receive."),
    ] = None,
    size: Annotated[Text, Option(help="As nccl-tests counts it, such as 64MiB.")] = None,
    nodes: Annotated[int | None, Option(help="From 1 to 4,096.")] = None,
    ports: Annotated[int | None, Option(help="Ports a node.  [default: 2]")] = None,
    bandwidth: Annotated[Text, Option(help="Of one port.  [default: 800Gb/s]")] = None,
    startup: Annotated[Text, Option(help="Paid by each step.  [default: 500ns]")] = None,
    hop: Annotated[Text, Option(help="Paid by each hop of the longest route.  [default: 500ns]")] = None,
    reconfig: Annotated[
        Text, Option(help="To move a circuit and lock the link again.  [default: 10us]")
    ] = None,
    switch: Annotated[
        Text, Option(help="Take the delay from the catalogue: mems, silicon-photonic...")
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="Take ports, rate and latency from `calibrate --out`.")
    ] = None,
    algorithm: Annotated[
        str, Option(help="Such as ring, swing or bruck:4. A named one keeps its steps.")
    ] = "auto",
    method: Annotated[str, Option(help="best, harvest, exact, best-static, static or every-step.")] = "best",
    steps: Annotated[
        Path | None,
        Option(help="In place of a collective: MSCCL XML, Chakra, pattern JSON or a demand matrix."),
    ] = None,
    holding: Annotated[
        Path | None, Option(help="Start from the circuits that this plan file leaves.")
    ] = None,
    failed_nodes: Annotated[list[str] | None, Option(help="Such as 3,17.")] = None,
    failed_ports: Annotated[
        list[str] | None, Option(help="NODE:PORT, or PORT for its plane: 3:0,5:1.")
    ] = None,
    time_limit: Annotated[str, Option(help="For the exact method.")] = "60s",
    cache: Annotated[bool, Option(help="Keep slow plans on disk.")] = True,
    out: Annotated[
        Path | None,
        output(PLAN, "Write the plan file. --json then prints only its summary."),
    ] = None,
    report: Report = None,
    as_json: Json = False,
    seed: Annotated[
        int, Option(hidden=True)
    ] = 0,  # planning draws nothing at random, but scripts pass it to all
) -> None:
    """Choose when and how the circuits change during one collective."""
    from lightloom.planning.api import plan
    from lightloom.report.collectives.plan import plan_blocks, plan_page
    from lightloom.report.terminal import print_blocks, print_json

    found = plan(
        collective,
        size=size,
        nodes=nodes,
        ports=ports,
        bandwidth=bandwidth,
        startup=startup,
        hop=hop,
        reconfig=reconfig,
        algorithm=algorithm,
        method=method,
        steps=steps,
        switch=switch,
        calibration=calibration,
        holding=holding,
        failed_nodes=[int(word) for word in _words(failed_nodes, r"\d{1,9}", "--failed-nodes", "3,17")],
        failed_ports=[
            _port(word) for word in _words(failed_ports, r"(\d{1,9}:)?\d{1,9}", "--failed-ports", "3:0,5:1")
        ],
        time_limit=time_limit,
        cache=cache,
    )
    if out:
        write_output(out, json.dumps(found.to_dict()), PLAN)
    if report:
        from lightloom.report.html import write_html

        write_html(report, "Circuit plan", plan_page(found))
    if not as_json:
        print_blocks(plan_blocks(found))
    elif out:
        print_json(found.summary())
    else:
        print(json.dumps(found.to_dict()))


def _words(values: list[str] | None, form: str, option: str, example: str) -> list[str]:
    words = " ".join(values or []).replace(",", " ").split()
    for word in words:
        if not re.fullmatch(form, word):
            raise InputError(f"{option}: cannot read {word!r}. Write it like {example}.")
    return words


def _port(word: str) -> int | tuple[int, int]:
    node, _, port = word.rpartition(":")
    return (int(node), int(port)) if node else int(port)
