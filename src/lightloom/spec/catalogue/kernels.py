"""The share of its peak that each family of GPUs reaches in its best kernels."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Kernels:
    """All are shares of the 16-bit peak, for large shapes in a short burst."""

    matrix: float
    fp8: float  # with one scale for a tensor
    mxfp8: float  # with one for each block of values
    fp4: float
    attention: float
    portable: float  # what attention kernels written for the A100 reach, as a share of the GPU's own
    sustained: float  # of the burst rate, under the power limit of a long run


# `python -m benchmarks.accuracy --fit` fits the first five to ai-dynamo/aiconfigurator's timings, which have
# no attention on the A100, and the last to training runs. `portable` is an assumption.
KERNELS: Mapping[str, Kernels] = {
    "a100": Kernels(0.84, 0.84, 0.84, 0.84, 0.68, 1.0, 1.0),
    "h100": Kernels(0.84, 1.38, 1.22, 1.38, 0.67, 0.55, 0.93),
    "h100-500w": Kernels(0.84, 1.38, 1.22, 1.38, 0.67, 0.55, 0.735),
    "b200": Kernels(0.73, 1.23, 1.36, 1.83, 0.55, 0.3, 0.815),
    "b300": Kernels(0.81, 1.38, 1.52, 2.27, 0.65, 0.3, 0.845),
    "gb200": Kernels(0.70, 1.15, 1.32, 1.79, 0.53, 0.3, 0.92),
    "gb300": Kernels(0.81, 1.38, 1.52, 2.27, 0.65, 0.3, 0.94),
    # Nothing here has been checked against a kernel or a run: these are assumptions throughout.
    "mi300x": Kernels(0.55, 1.0, 1.0, 1.0, 0.4, 0.75, 0.9),
    "mi355x": Kernels(0.65, 1.2, 1.2, 1.9, 0.45, 0.6, 0.9),
    "tpu": Kernels(0.85, 0.85, 0.85, 0.85, 0.55, 1.0, 1.0),
    "tpu-wide": Kernels(0.75, 1.2, 1.2, 1.2, 0.35, 1.0, 0.9),
}
