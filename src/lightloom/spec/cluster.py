"""The top level of a cluster file."""

from lightloom.model.cluster import SCHEMA, Gpus
from lightloom.spec.costs import CostTerms
from lightloom.spec.faults import FaultSettings
from lightloom.spec.job import JobSection
from lightloom.spec.roce import RoceSection
from lightloom.spec.section import Section, key, required
from lightloom.spec.sites import ScaleAcross
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.spec.values import count, number, one_of


class ClusterFile(Section):
    """A key here sets the field of `Cluster` that has the same name.

    The sections with no `source` list their own defaults, once other sections have settled them.
    """

    job: JobSection = required(
        JobSection, "{model: llama-3.1-70b, parallel: {tensor: 8}}", "The job to train.", source=None
    )
    gpus: Gpus = required(Gpus, "{count: 2048}", "The GPUs that train the job.", source=None)
    scale_up: ScaleUp = key(ScaleUp, ScaleUp.of(), "What joins the GPUs of a domain.", source=None)
    scale_out: ScaleOut = key(ScaleOut, ScaleOut.of(), "What joins the NICs and pods.", source=None)
    scale_across: ScaleAcross | None = key(ScaleAcross, None, "What joins several sites.", source=None)
    faults: FaultSettings = key(FaultSettings, FaultSettings(), "What fails, and how often.", source=None)
    roce: RoceSection = key(RoceSection, RoceSection(), "The switches' and NCCL's settings.", source=None)
    costs: CostTerms = key(CostTerms, CostTerms(), "The terms on which the cluster is owned.")
    days: float = key(number(0.01, 3650, "days"), 30.0, "The length of one simulated campaign.")
    runs: int = key(count(2, 100_000), 100, "Independent campaigns.")
    version: str | None = key(one_of([SCHEMA]), None, "Pins the file to this format.", name="schema")
