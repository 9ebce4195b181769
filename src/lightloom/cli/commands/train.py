from pathlib import Path
from typing import Annotated

import typer

from lightloom.base.outputs import WEIGHTS
from lightloom.cli.options import Json, Seed, output


def command(
    out: Annotated[Path, output(WEIGHTS, "Where to write the weights.")] = Path("agents.npz"),
    updates: Annotated[
        int | None, typer.Option(help="Of 192 intervals each. Default: 400, or 100 with --start.")
    ] = None,
    start: Annotated[str | None, typer.Option(help="Fine-tune these weights: a file, or 'shipped'.")] = None,
    traffic: Annotated[
        list[Path] | None, typer.Option(help="A series of your own matrices. May be repeated.")
    ] = None,
    history: Annotated[Path | None, typer.Option(help="Your own link events, as `steer` reads them.")] = None,
    interval: Annotated[
        str, typer.Option(help="The time between decisions, which divides --history.")
    ] = "1 min",
    family: Annotated[
        list[str] | None,
        typer.Option(
            help="Any of independent, flapping, ageing, correlated and cyclic. Default: not cyclic."
        ),
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Train on all families from the start.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train the steering agents. Run it again to resume after an interruption."""
    from lightloom.learning.curriculum import TRAINED_FAMILIES
    from lightloom.learning.train import train
    from lightloom.report.control.train import train_blocks
    from lightloom.report.terminal import print_blocks, print_json

    training = train(
        out,
        updates=updates,
        seed=seed,
        start=start,
        traffic=traffic or (),
        history=history,
        interval=interval,
        families=family or TRAINED_FAMILIES,
        plain=plain,
    )
    if as_json:
        print_json(training.to_dict())
    else:
        print_blocks(train_blocks(training))
