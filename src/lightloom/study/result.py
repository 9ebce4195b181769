"""What the main job finds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lightloom.model.cluster import Cluster
from lightloom.model.faults import Inventory
from lightloom.model.iteration import Iteration
from lightloom.model.job import Job
from lightloom.network.network import Line
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.sim.campaign import Campaign, mean_ci95
from lightloom.spec.costs import CostTerms
from lightloom.spec.section import Assumption
from lightloom.study.circuits.choose import Circuitry
from lightloom.study.circuits.steering import SteeringGain
from lightloom.study.estimate import StudyEstimate
from lightloom.study.ownership import Holdings, capital_usd, usd_for, usd_per_hour
from lightloom.workload.memory import Memory
from lightloom.workload.operators import model_flops

DESIGN, BEST_STATIC, FAT_TREE = "design", "best-static", "fat-tree"


@dataclass(frozen=True, slots=True)
class Breakdown:
    """An iteration as compute, and what each further cause adds to the ones before it."""

    compute_s: float
    bubble_s: float
    scale_up_s: float
    scale_out_s: float
    retune_s: float


class TimeToTrain(NamedTuple):
    time_s: float
    usd: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FabricResult:
    name: str
    layout: dict[str, Any] | None  # as the keys of a cluster file's job; None for a trace
    job: PlacedJob
    costs: Costs
    iteration_s: float
    breakdown: Breakdown
    parts: tuple[Line, ...]
    inventory: Inventory
    campaign: Campaign
    holdings: Holdings
    terms: CostTerms
    contenders: tuple[
        StudyEstimate, ...
    ] = ()  # what a baseline's search weighed, with the baseline itself first

    @property
    def cost_usd(self) -> float:
        """Of the network."""
        return self.holdings.network_usd

    @property
    def network_power_w(self) -> float:
        return self.holdings.network_w

    @property
    def power_w(self) -> float:
        return self.holdings.power_w

    @property
    def capital_usd(self) -> dict[str, float]:
        return capital_usd(self.holdings, self.terms)

    @property
    def usd_per_hour(self) -> dict[str, float]:
        return usd_per_hour(self.holdings, self.terms)

    @property
    def fault_free_tokens_per_s(self) -> float | None:
        tokens = self.job.iteration.tokens
        return tokens / self.iteration_s if tokens else None

    def iterations_per_s(self, policy: str = "reactive") -> float:
        """Those that are kept."""
        return self.campaign.policies[policy].goodput / self.iteration_s

    def usd_per_iteration(self, policy: str = "reactive") -> float:
        """Infinite if none is kept."""
        hourly_usd = sum(self.usd_per_hour.values()) * (1 + self.campaign.policies[policy].extra_cost)
        return usd_for(1, self.iterations_per_s(policy), hourly_usd)

    def usd_per_million_tokens(self, policy: str = "reactive") -> float | None:
        """None for a trace that counts no tokens."""
        tokens = self.job.iteration.tokens
        return 1e6 * self.usd_per_iteration(policy) / tokens if tokens else None

    def training(self, tokens: float | None) -> TimeToTrain | None:
        """Of so many tokens, under the reactive policy. None if that is unknown, or never ends."""
        each, per_s = self.job.iteration.tokens, self.iterations_per_s()
        if not (tokens and each and per_s):
            return None
        return TimeToTrain(tokens / each / per_s, tokens / each * self.usd_per_iteration())

    def lead_ci95(self, other: "FabricResult", policy: str = "reactive") -> tuple[float, float]:
        """On kept iterations a second over the other fabric's, run by run on the same faults."""
        ours, theirs = (one.campaign.policies[policy].goodputs / one.iteration_s for one in (self, other))
        return mean_ci95(ours - theirs)

    def __repr__(self) -> str:
        goodput = self.campaign.policies["reactive"].goodput
        return f"FabricResult({self.name!r}, iteration_s={self.iteration_s:.6g}, goodput={goodput:.4f})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study:
    cluster: Cluster  # with the recomputation that was chosen
    iteration: Iteration
    memory: Memory | None  # None for a trace
    circuitry: Circuitry
    steering: tuple[SteeringGain, ...]  # of the uplinks; empty if they are not steered
    fabrics: dict[str, FabricResult]  # the design, and its two baselines if it has an optical tier
    obstacles: tuple[str, ...]  # why it cannot be built, or the job cannot run on it
    warnings: tuple[str, ...]  # those first
    assumptions: tuple[Assumption, ...]  # of the model, beside the file's defaults
    seed: int
    searched_layouts: bool = False  # each fabric has its own

    @property
    def buildable(self) -> bool:
        return not self.obstacles

    @property
    def design(self) -> FabricResult:
        return self.fabrics[DESIGN]

    @property
    def iteration_s(self) -> float:
        return self.design.iteration_s

    @property
    def job(self) -> Job | None:
        """None for a trace."""
        return self.cluster.job if isinstance(self.cluster.job, Job) else None

    @property
    def parameters(self) -> int | None:
        return self.job.model.parameters() if self.job else None

    @property
    def flops_per_s_per_gpu(self) -> float | None:
        return model_flops(self.job) / self.iteration_s / self.iteration.ranks if self.job else None

    def to_dict(self) -> dict[str, Any]:
        from lightloom.study.as_dict import study_json

        return study_json(self)

    def __repr__(self) -> str:
        return f"Study({', '.join(map(repr, self.fabrics.values()))})"
