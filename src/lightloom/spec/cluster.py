"""The top level of a cluster file, and its `gpus:` section."""

from dataclasses import dataclass, replace

from lightloom.model.cluster import SCHEMA, Gpus
from lightloom.spec.catalogue.parts import GPU_SOURCE, HOST_POWER_W
from lightloom.spec.faults import FaultSettings
from lightloom.spec.job import JobSection
from lightloom.spec.roce import RoceSection
from lightloom.spec.section import Assumption, Section, key, required
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.spec.values import count, number, one_of, size


@dataclass(frozen=True, kw_only=True)
class GpusSection(Gpus):
    """These keys override the catalogue's figures for the kind."""

    tflops: float = key(number(1, 1e6), None, "Peak, for dense 16-bit matrices.", source=GPU_SOURCE)
    memory_bytes: float = key(size(2**30, 2**46), None, "Of one GPU, such as 80 GiB.", source=GPU_SOURCE)

    def gpus(self, defaults: list[Assumption]) -> Gpus:
        kind = self.kind
        filled = self.filled(
            tflops=kind.flops / 1e12, memory_bytes=kind.memory_bytes, power_w=kind.power_w + HOST_POWER_W
        )
        defaults += filled.assumed("gpus")
        return filled.into(
            Gpus, kind=replace(kind, flops=1e12 * filled.tflops, memory_bytes=filled.memory_bytes)
        )


@dataclass(frozen=True, kw_only=True)
class ClusterFile(Section):
    """A key here sets the field of `Cluster` that has the same name.

    The sections with no `source` list their own defaults, once other sections have settled them.
    """

    job: JobSection = required(
        JobSection, "{model: llama-3.1-70b, parallel: {tensor: 8}}", "The job to train.", source=None
    )
    gpus: GpusSection = required(GpusSection, "{count: 2048}", "The GPUs that train the job.", source=None)
    scale_up: ScaleUp = key(ScaleUp, ScaleUp().checked(), "What joins the GPUs of a domain.", source=None)
    scale_out: ScaleOut = key(
        ScaleOut, ScaleOut().checked(), "What joins the NICs and the pods.", source=None
    )
    faults: FaultSettings = key(FaultSettings, FaultSettings(), "What fails, and how often.", source=None)
    roce: RoceSection = key(RoceSection, RoceSection(), "The switches' and NCCL's settings.", source=None)
    days: float = key(number(0.01, 3650, "days"), 30.0, "The length of one simulated campaign.")
    runs: int = key(count(2, 100_000), 100, "Independent campaigns.")
    version: str | None = key(one_of([SCHEMA]), None, "Pins the file to this format.", name="schema")
