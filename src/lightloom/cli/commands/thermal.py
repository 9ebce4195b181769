from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from lightloom.base.errors import InputError
from lightloom.cli.options import Json, Seed


def command(
    power: Annotated[
        Path | None,
        typer.Argument(
            help="A CSV of duration and power (a schedule) or time and power. Default: an example."
        ),
    ] = None,
    job: Annotated[
        Path | None, typer.Option(help="Take the schedule from a cluster file, or an example, of `run`.")
    ] = None,
    jitter: Annotated[
        list[str] | None,
        typer.Option(help="How far phases stray, such as 2ms. May repeat. Default: a sweep."),
    ] = None,
    tracker_k_per_s: Annotated[
        float | None, typer.Option(help="The lock loop's top speed. Default: 62.5.")
    ] = None,
    lock_k: Annotated[
        float | None, typer.Option(help="The detuning that a link survives. Default: 0.24.")
    ] = None,
    rings: Annotated[int | None, typer.Option(help="Rings in a bank. Default: 8.")] = None,
    crosstalk: Annotated[
        float | None, typer.Option(help="Heat that reaches a neighbour. Default: 0.03.")
    ] = None,
    heater_tau: Annotated[str | None, typer.Option(help="The heater's time constant. Default: 8us.")] = None,
    die_tau: Annotated[str | None, typer.Option(help="The die's time constant. Default: 25ms.")] = None,
    package_tau: Annotated[str | None, typer.Option(help="The package's time constant. Default: 7s.")] = None,
    die_k_per_w: Annotated[
        float | None, typer.Option(help="Warming through the die. Default: 0.0167.")
    ] = None,
    package_k_per_w: Annotated[
        float | None, typer.Option(help="Through the package. Default: 0.035.")
    ] = None,
    rated_w: Annotated[
        float | None, typer.Option(help="The steady power at which the heaters are off. Default: the peak.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Keep microrings in lock: ThermaLead against tuned feedback."""
    from lightloom.base.units import parse_time
    from lightloom.control.thermal.api import thermal
    from lightloom.model.ring import Microring
    from lightloom.report.control.thermal import thermal_blocks
    from lightloom.report.terminal import print_blocks, print_json

    times = {"heater_tau": heater_tau, "die_tau": die_tau, "package_tau": package_tau}
    settings: dict[str, Any] = {
        "tracker_k_per_s": tracker_k_per_s,
        "lock_k": lock_k,
        "count": rings,
        "crosstalk": crosstalk,
        "die_k_per_w": die_k_per_w,
        "package_k_per_w": package_k_per_w,
        "rated_w": rated_w,
        **{f"{name}_s": parse_time(text, name) for name, text in times.items() if text is not None},
    }
    ring = Microring(**{name: value for name, value in settings.items() if value is not None})
    if job is None:
        study = thermal(power, jitter=jitter or None, ring=ring, seed=seed)
    elif power is None:
        from lightloom.study.power import power_schedule

        study = thermal(power_schedule(job), jitter=jitter or None, ring=ring, seed=seed)
        study = replace(study, source=f"the job of {job}")
    else:
        raise InputError(f"--job: {power} gives the power already. Leave out one of them.")
    if as_json:
        print_json(study.to_dict())
    else:
        print_blocks(thermal_blocks(study))
