"""The time of one kernel on one GPU: a matrix product, attention, or a pass over memory."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lightloom.base.arrays import Amount
from lightloom.model.job import Job
from lightloom.spec.catalogue.parts import Gpu

MEMORY_SHARE = 0.8  # of the rated bandwidth, for a kernel that only moves data


def operand_bytes(job: Job) -> float:
    """Of a value that goes into a matrix product."""
    return {"fp8": 1.0, "mxfp8": 1.0, "fp4": 0.5}.get(job.precision, job.value_bytes)


@dataclass(frozen=True, slots=True, kw_only=True)
class Roofline:
    """The defaults are fitted to measured kernels, and are the same for every GPU."""

    wide_flops: float  # of a large product in the precision of the activations
    narrow_flops: float  # the same in the job's precision
    attention_flops: float
    bytes_per_s: float
    launch_s: float = 0.0  # the host's time for one operator
    jitter: float = 0.0
    collective_ramp_s: float = 30e-6  # for a collective's kernel to reach its full rate, on any network
    fixed_s: float = 3e-6  # to start and drain any kernel
    exposed_traffic: float = 0.35  # the share of a product's memory time that its arithmetic does not hide
    softmax_width: float = 100.0  # the softmax of one score costs as much as so many more dimensions
    ramp_keys: float = 900.0  # attention reaches half its rate at so many keys,
    ramp_queries: float = 25_000.0  # and at so many queries over all heads
    attention_backward: float = 2.5  # the backward pass also works out the scores again

    @classmethod
    def of(cls, job: Job, gpu: Gpu) -> Self:
        peak = gpu.flops / 2 if job.precision == "fp32" else gpu.flops
        if job.efficiency is not None:
            speedup = {1.0: gpu.fp8_speedup, 0.5: gpu.fp4_speedup}.get(operand_bytes(job), 1.0)
            return cls.flat(peak * job.efficiency, speedup)
        kernels, software = gpu.kernels, job.software
        sustained = peak * kernels.sustained
        attention = kernels.attention * (kernels.portable if software.portable_attention else 1.0)
        return cls(
            wide_flops=sustained * kernels.matrix,
            narrow_flops=sustained * getattr(kernels, job.precision, kernels.matrix),
            attention_flops=sustained * attention * software.attention,
            bytes_per_s=gpu.memory_bytes_per_s * MEMORY_SHARE,
            launch_s=software.launch_s,
            jitter=software.jitter,
        )

    @classmethod
    def flat(cls, flops: float, narrow_speedup: float) -> Self:
        """One rate for all arithmetic, and nothing else takes time."""
        return cls(
            wide_flops=flops,
            narrow_flops=flops * narrow_speedup,
            attention_flops=flops,
            bytes_per_s=math.inf,
            collective_ramp_s=0.0,
            fixed_s=0.0,
            softmax_width=0.0,
            ramp_keys=0.0,
            ramp_queries=0.0,
            attention_backward=2.0,
        )

    def product_s(self, flops: Amount, moved_bytes: Amount, *, narrow: bool) -> Amount:
        memory_s = moved_bytes / self.bytes_per_s
        arithmetic_s = flops / (self.narrow_flops if narrow else self.wide_flops)
        return self.fixed_s + np.maximum(arithmetic_s + self.exposed_traffic * memory_s, memory_s)

    def attention_s(self, queries: Amount, keys: Amount, width: float) -> Amount:
        """Forward, for queries that each meet so many keys. `width` is that of a key and a value together."""
        # The rate is that of heads of 128, whose key and value are 256 wide.
        width = (width + self.softmax_width) * 256 / (256 + self.softmax_width)
        flops = 2 * (queries + self.ramp_queries) * (keys + self.ramp_keys) * width
        return self.fixed_s + flops / self.attention_flops

    def collective_s(self, size_bytes: Amount, members: Amount) -> Amount:
        """What a collective takes on the GPU itself, which also copies its own part of the data."""
        return np.where(
            members > 1, self.collective_ramp_s + 2 * size_bytes / members / self.bytes_per_s, 0.0
        )

    def stream_s(self, moved_bytes: Amount) -> Amount:
        return self.fixed_s + moved_bytes / self.bytes_per_s
