"""How training stacks differ: a few facts about each, and three constants fitted to measured runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Software:
    """`python -m benchmarks.accuracy --fit` gives every number here but `logit_bytes`."""

    name: str
    traffic: float  # of memory-bound operators, over that of perfectly fused ones
    attention: float  # the rate of its attention kernels, over the best of their kind
    launch_s: float  # the host's time for one operator
    portable_attention: bool = False  # its attention kernels were written for the A100
    gradients: Literal["fp32", "bf16"] = "fp32"  # its usual precision for them
    logit_bytes: int = 6  # of all the copies of one logit that its loss keeps
    reshards: bool = True  # in a pipeline, ZeRO 2 and 3 shard again after every micro-batch
    # The rest are the same for every stack.
    tensor_leak: float = 0.46  # the share of overlapped tensor or expert traffic that still holds up compute
    data_leak: float = 0.16  # the same for weights, gradients and a context's keys
    casts: float = 0.61  # the traffic of casts to 8 bits, over that of unfused ones
    block_casts: float = 1.07  # the same with a scale for each block of values
    sorting: float = 1.01  # the traffic of sorting tokens for experts, over that of unfused copies
    handoff_s: float = 250e-6  # to start a pass in a pipeline, and the transfers at its two ends
    jitter: float = 0.009  # the spread of one GPU's time; all wait for the slowest


_STACKS = (
    Software("megatron-core", 1.26, 0.95, 48e-6),
    Software("megatron-legacy", 1.60, 0.80, 105e-6, portable_attention=True, gradients="bf16"),
    Software("torch-native", 1.10, 0.80, 50e-6, portable_attention=True, logit_bytes=10, reshards=False),
    Software("composer", 1.50, 0.56, 50e-6, portable_attention=True, gradients="bf16"),
    Software("maxtext", 1.24, 1.02, 10e-6, gradients="bf16"),
    # An assumption: no run of it is fitted.
    Software("nanotron", 2.0, 0.80, 100e-6, portable_attention=True),
)
SOFTWARE: Mapping[str, Software] = {software.name: software for software in _STACKS}
