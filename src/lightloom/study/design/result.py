"""What a search for a design finds."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from lightloom.network.network import Line
from lightloom.spec.costs import CostTerms
from lightloom.study.ownership import Holdings, capital_usd, usd_per_hour
from lightloom.study.result import Breakdown

SCHEMA = "lightloom.design/1"


class Sensitivity(NamedTuple):
    """How a job's figures move with one assumption, at its lowest, assumed and highest values."""

    time: tuple[float, ...]  # of a kept iteration, over that at the assumed value
    spares: tuple[float, ...]  # likewise


@dataclass(frozen=True, kw_only=True)
class Service:
    """One job on a design. `run` on its `cluster` gives the same figures."""

    name: str
    model: str
    share: float  # of all the tokens
    cluster: dict[str, Any]
    layout: dict[str, Any]
    tokens_per_iteration: int
    iteration_s: float
    breakdown: Breakdown
    goodput: float
    goodput_ci95: tuple[float, float]
    memory_bytes: float
    usd_per_million_tokens: float
    responses: dict[str, Sensitivity]

    @property
    def tokens_per_s(self) -> float:
        return self.goodput * self.tokens_per_iteration / self.iteration_s

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "responses"}
        return fields | {"tokens_per_s": self.tokens_per_s, "goodput_ci95": list(self.goodput_ci95)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Design:
    family: str
    jobs: tuple[Service, ...]
    optical: bool  # whether it has an optical switch
    retunes: bool  # whether its circuits change within an iteration
    caveats: tuple[str, ...]  # parts that cannot be bought yet, or whose prices are assumptions
    scale_up: str  # in words
    scale_out: str
    outline: dict[str, Any]  # of the scale-out, as in `run`
    parts: tuple[Line, ...]
    doubted_usd: dict[str, float]  # by assumption: what is spent at prices that the files do not state
    holdings: Holdings
    terms: CostTerms
    score: float

    @property
    def cluster(self) -> dict[str, Any]:
        """A mapping that `run` accepts, with the first job."""
        return self.jobs[0].cluster

    @property
    def tokens_per_s(self) -> float:
        """Kept, over the mix of the jobs."""
        return 1 / sum(job.share / job.tokens_per_s for job in self.jobs)

    @property
    def fault_free_tokens_per_s(self) -> float:
        return 1 / sum(job.share * job.goodput / job.tokens_per_s for job in self.jobs)

    @property
    def goodput(self) -> float:
        return self.tokens_per_s / self.fault_free_tokens_per_s

    @property
    def usd_per_hour(self) -> float:
        return sum(usd_per_hour(self.holdings, self.terms).values())

    @property
    def usd_per_million_tokens(self) -> float:
        return self.usd_per_hour / 3600 * 1e6 / self.tokens_per_s

    @property
    def joules_per_token(self) -> float:
        """At the rated power."""
        return self.holdings.power_w / self.tokens_per_s

    def to_dict(self) -> dict[str, Any]:
        named = (
            "family",
            "optical",
            "retunes",
            "scale_up",
            "scale_out",
            "outline",
            "cluster",
            "tokens_per_s",
        )
        named += ("usd_per_million_tokens", "joules_per_token", "goodput", "fault_free_tokens_per_s")  # type: ignore[assignment]
        return {name: getattr(self, name) for name in named} | {
            "caveats": list(self.caveats),
            "gpus": self.holdings.gpus,
            "network_cost_usd": self.holdings.network_usd,
            "power_w": self.holdings.power_w,
            "holdings": self.holdings._asdict(),
            "capital_usd": capital_usd(self.holdings, self.terms),
            "usd_per_hour": usd_per_hour(self.holdings, self.terms),
            "parts": [asdict(line) for line in self.parts],
            "jobs": [job.to_dict() for job in self.jobs],
        }

    def __repr__(self) -> str:
        figures = (
            f"tokens_per_s={self.tokens_per_s:.6g}, usd_per_million_tokens={self.usd_per_million_tokens:.4g}"
        )
        return f"Design({self.family!r}, {figures})"


class Standing(NamedTuple):
    """Of one design among the others, over the draws of the assumptions."""

    wins: float  # the share of the draws in which it is best
    beats_winner: float
    behind: float  # how much worse than the winner's its objective is, as assumed
    behind_p5: float
    behind_p95: float
    ties: bool  # with the winner


class TurningPoint(NamedTuple):
    """One assumption, alone, at the value nearest to its own that gives another winner."""

    assumption: str
    factor: float  # of the assumed value
    winner: str
    lead: float  # of that family over the first winner, at the end of the range


@dataclass(frozen=True)
class Contest:
    """The best design of each family, best first."""

    designs: tuple[Design, ...]
    standings: tuple[Standing, ...]
    turns: tuple[TurningPoint, ...]  # those that matter most first

    def rows(self) -> list[dict[str, Any]]:
        return [
            own.to_dict() | standing._asdict()
            for own, standing in zip(self.designs, self.standings, strict=True)
        ]


class Effort(NamedTuple):
    family: str
    choices: int  # of hardware
    placed: int  # pairs of hardware and layout that were timed in full
    complete: bool  # no promise was left that could beat its best
    refusal: str | None  # why it has no design


@dataclass(frozen=True, kw_only=True, repr=False)
class Designs:
    objective: str
    budget_usd: float | None
    power_w: float | None
    gpu: str
    everything: Contest
    without_caveats: Contest
    efforts: tuple[Effort, ...]
    ranges: dict[str, tuple[float, float]]  # of each assumption, as factors
    draws: int
    seed: int

    @property
    def designs(self) -> tuple[Design, ...]:
        return self.everything.designs

    @property
    def best(self) -> Design:
        return self.designs[0]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **{
                name: getattr(self, name)
                for name in ("objective", "budget_usd", "power_w", "gpu", "draws", "seed")
            },
            "designs": self.everything.rows(),
            "turns": [turn._asdict() for turn in self.everything.turns],
            "designs_without_caveats": self.without_caveats.rows(),
            "turns_without_caveats": [turn._asdict() for turn in self.without_caveats.turns],
            "ranges": {name: list(ends) for name, ends in self.ranges.items()},
            "families": [effort._asdict() for effort in self.efforts],
            "costs": {name: getattr(self.best.terms, name) for name in CostTerms.declared()},
        }

    def __repr__(self) -> str:
        return f"Designs({', '.join(map(repr, self.designs))})"
