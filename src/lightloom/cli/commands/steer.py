from pathlib import Path
from typing import Annotated, Any

import typer

from lightloom.base.errors import CheckError, InputError
from lightloom.base.outputs import OCS_CONFIG, STEERING, write_output
from lightloom.cli.options import Json, output
from lightloom.cli.shared import with_options
from lightloom.options.steer import SteerOptions


@with_options(SteerOptions)
def command(
    out: Annotated[Path | None, output(STEERING, "Write the JSON here, for the next --current.")] = None,
    sonic_ocs: Annotated[
        Path | None,
        output(
            OCS_CONFIG, "Write each switch's SONiC OCS cross-connects here.", folder_of="switch[-0-9]*.json"
        ),
    ] = None,
    ocs_ports: Annotated[
        Path | None, typer.Option(help="Each pod's port on the switches, as pod,port rows.")
    ] = None,
    switches: Annotated[
        Path | None,
        typer.Option(help="How to reach the switches. Reads them, and shows the change for each."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Make the change on --switches.")] = False,
    top: Annotated[int, typer.Option(min=1, help="Rows to show in each table.")] = 8,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Steer circuits and routes between pods away from links about to fail."""
    import json
    from dataclasses import replace

    from lightloom.control.steering.api import steer
    from lightloom.formats.steering.sonic_ocs import read_ports, usual_ports, write_ocs_configs
    from lightloom.report.operations.steer import steer_blocks
    from lightloom.report.operations.switches import switch_blocks
    from lightloom.report.terminal import print_blocks, print_json

    if ocs_ports and not (sonic_ocs or switches):
        raise InputError("--ocs-ports: applies only to --sonic-ocs or --switches. Give one, or leave it out.")
    if apply and not switches:
        raise InputError("--apply: needs the switches to change. Give --switches FILE.")
    if sonic_ocs and switches:
        raise InputError("--sonic-ocs: writes files in place of changing --switches. Give one of the two.")
    changed = None
    if switches:
        from lightloom.devices.optical.steering import steer_switches

        answer, changed = steer_switches(SteerOptions(**options), switches, ocs_ports, apply=apply)
    else:
        answer = steer(**options)
    ports = read_ports(ocs_ports, answer.pods) if ocs_ports else usual_ports(answer.pods)
    if sonic_ocs and not ocs_ports and not answer.pods.are_positions:
        wiring = ", ".join(f"{pod} on {port}" for pod, port in zip(answer.pods.labels, ports, strict=True))
        note = f"The switches' ports are taken to be: {wiring}. If not, give --ocs-ports."
        answer = replace(answer, notes=(*answer.notes, note))
    written = []
    if out and not answer.after.cut_off:
        write_output(out, json.dumps(answer.to_dict()), STEERING)
        written.append(out)
    if sonic_ocs and not answer.after.cut_off:
        write_ocs_configs(sonic_ocs, answer.circuits, answer.switches, ports)
        written.append(sonic_ocs)
    if as_json:
        print_json(answer.to_dict() | (changed.to_dict() if changed else {}))
    else:
        shown = switch_blocks(changed, top) if changed else []
        print_blocks([*steer_blocks(answer, top), *shown, *(f"Wrote {path}." for path in written)])
    if answer.after.cut_off:
        raise CheckError(
            f"{answer.after.cut_off:,} pairs with traffic have no path of one or two hops. "
            "Repair ports, add uplinks, or use a policy that rewires."
        )
