"""The proof of the guard's circuit, for a person."""

from lightloom.control.circuit.proof import SEARCHED_CYCLES, Proof
from lightloom.report.document import Block, Heading, Table


def proof_blocks(proof: Proof) -> list[Block]:
    def verdict(claim: str) -> str:
        return "proved" if proof.proved else "FALSE" if claim in proof.violated else "not proved"

    claims = Table(["Claim", "Result"], [[text, verdict(claim)] for claim, text in proof.claims.items()])
    blocks: list[Block] = [Heading(f"The guard's circuit, with {proof.action_bits}-bit actions"), claims]
    if proof.proved:
        blocks.append("Yosys proved these of the exported Verilog by induction, for all inputs and all time.")
        if fit := proof.fpga:
            blocks.append(
                f"Placed and routed on a {fit.device}: {fit.clock_hz / 1e6:.0f} MHz, "
                f"{fit.logic_cells:,} logic cells and {fit.flip_flops:,} flip-flops, "
                "with registers round its pins."
            )
        return blocks
    if not proof.counterexample:
        return [
            *blocks,
            f"The induction failed, but no claim breaks within {SEARCHED_CYCLES} cycles of reset.",
        ]
    pins = [pin for pin in proof.counterexample[0] if pin not in [*proof.claims, "claims_hold", "all_hold"]]
    rows = [
        [str(cycle), *(str(seen[pin]) for pin in pins)] for cycle, seen in enumerate(proof.counterexample, 1)
    ]
    return [*blocks, Heading("A counterexample"), Table(["Cycle", *pins], rows, range(len(pins) + 1))]
