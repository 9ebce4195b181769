from pathlib import Path
from typing import Annotated

import typer

from lightloom.base.errors import CheckError
from lightloom.base.outputs import VERILOG, write_output
from lightloom.cli.options import Json, output
from lightloom.model.guard import GuardLimits

_USUAL = GuardLimits()


def command(
    verilog: Annotated[Path | None, output(VERILOG, "Write the proved circuit to this file.")] = None,
    fpga: Annotated[bool, typer.Option("--fpga", help="Place and route it on an FPGA too.")] = False,
    action_bits: Annotated[int, typer.Option(help="The width of an action.")] = 16,
    max_age: Annotated[int, typer.Option(help="Cycles for which a prediction stays fresh.")] = _USUAL.max_age,
    min_confidence: Annotated[int, typer.Option(help="Out of 255.")] = _USUAL.min_confidence,
    hold: Annotated[int, typer.Option(help="Good cycles before a prediction passes.")] = _USUAL.hold,
    record_max: Annotated[
        int, typer.Option(help="A hit adds 1 to the record, up to this.")
    ] = _USUAL.record_max,
    miss_cost: Annotated[int, typer.Option(help="What a miss takes from the record.")] = _USUAL.miss_cost,
    trust_at: Annotated[int, typer.Option(help="The record that earns trust.")] = _USUAL.trust_at,
    drop_below: Annotated[int, typer.Option(help="Trust is lost under this record.")] = _USUAL.drop_below,
    start_record: Annotated[int, typer.Option(help="The record at reset.")] = _USUAL.start_record,
    as_json: Json = False,
) -> None:
    """Prove the guard's fallback circuit, and export it as Verilog."""
    from lightloom.control.circuit.proof import verify
    from lightloom.report.control.proof import proof_blocks
    from lightloom.report.terminal import print_blocks, print_json

    limits = GuardLimits(
        max_age, min_confidence, hold, record_max, trust_at, drop_below, miss_cost, start_record
    )
    proof = verify(limits, action_bits, fpga=fpga)
    if verilog and proof.proved:
        write_output(verilog, proof.verilog, VERILOG)
    if as_json:
        print_json(proof.to_dict())
    else:
        print_blocks([*proof_blocks(proof), *([f"Wrote {verilog}."] if verilog and proof.proved else [])])
    if not proof.proved:
        raise CheckError("the circuit is not proved, so it was not exported.")
