"""A fabric's goodput and cost of a token in milliseconds, with no campaign."""

from collections.abc import Sequence
from typing import NamedTuple

from lightloom.model.cluster import Cluster
from lightloom.network.network import Line
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.sim.campaign.estimate import estimate_goodput
from lightloom.study.ownership import Holdings, usd_for, usd_per_hour
from lightloom.study.parts import holdings, inventory, recovery


class StudyEstimate(NamedTuple):
    iteration_s: float
    goodput: float
    holdings: Holdings
    usd_per_iteration: float  # that is kept
    usd_per_million_tokens: float | None  # None for a trace that counts no tokens
    parts: tuple[Line, ...]


def estimate(cluster: Cluster, job: PlacedJob, alternatives: Sequence[Costs]) -> StudyEstimate:
    """The `alternatives` are the costs that the job runs on, then any that it can fall back on."""
    failing, iteration_s = inventory(job, cluster, alternatives), job.time_s(alternatives[0])
    goodput, spare_servers = estimate_goodput(
        failing, recovery(cluster, iteration_s), cluster.faults, days=cluster.days
    )
    bill = job.network.bill()
    held = holdings(cluster, bill, failing, spare_servers)
    usd = usd_for(1, goodput / iteration_s, sum(usd_per_hour(held, cluster.costs).values()))
    tokens = job.iteration.tokens
    return StudyEstimate(iteration_s, goodput, held, usd, 1e6 * usd / tokens if tokens else None, bill)
