"""Place and route the proved circuit on an FPGA, to find its size and its speed."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lightloom.base.progress import notice
from lightloom.control.circuit.tools import run_tool, run_yosys

DEVICE = "Lattice ECP5 LFE5U-25F, speed grade 6"
_ROUTE = "--25k --speed 6 --package CABGA381 --seed 1 --json placed.json --report report.json"


@dataclass(frozen=True, kw_only=True)
class FpgaFit:
    device: str
    logic_cells: int
    flip_flops: int  # with those that hold the inputs and the outputs
    clock_hz: float


def place_and_route(verilog: str, top: str, inputs: dict[str, int], outputs: dict[str, int]) -> FpgaFit:
    """The pins are given with their widths."""
    notice("Placing and routing. The first start of nextpnr can take a minute.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "guard.v").write_text(verilog + _between_registers(top, inputs, outputs))
        run_yosys(folder, "read_verilog guard.v", "synth_ecp5 -top timed -json placed.json")
        run_tool(folder, "nextpnr_ecp5", *_ROUTE.split(), "--timing-allow-fail")
        report = json.loads((folder / "report.json").read_text())
    return FpgaFit(
        device=DEVICE,
        logic_cells=report["utilization"]["TRELLIS_COMB"]["used"],
        flip_flops=report["utilization"]["TRELLIS_FF"]["used"],
        clock_hz=1e6 * min(clock["achieved"] for clock in report["fmax"].values()),
    )


def _between_registers(top: str, inputs: dict[str, int], outputs: dict[str, int]) -> str:
    """The action follows the inputs within a cycle, and only a path between registers is timed.

    The registers are shift registers, so that an action of any width needs only a few of the FPGA's pins.
    """
    connections, widths = [], []
    for bus, pins in (("given", inputs), ("found", outputs)):
        low = 0
        for pin, width in pins.items():
            connections.append(f".{pin}({bus}[{low + width - 1}:{low}])")
            low += width
        widths.append(low)
    return f"""
module timed(input clk, input rst, input feed, output drain);
  reg [{widths[0] - 1}:0] given;
  wire [{widths[1] - 1}:0] found;
  reg [{widths[1] - 1}:0] caught, chain;
  reg reset;
  always @(posedge clk) begin
    reset <= rst;
    given <= {{given, feed}};
    caught <= found;
    chain <= (chain << 1) ^ caught;
  end
  assign drain = chain[{widths[1] - 1}];
  {top} guard(.clk(clk), .rst(reset), {", ".join(connections)});
endmodule
"""
