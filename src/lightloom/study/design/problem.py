"""What a search is asked: the jobs, what their files fix, the limits, and what counts as best."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from lightloom.base.arrays import Amount
from lightloom.base.errors import InputError, choose
from lightloom.base.outputs import note_input
from lightloom.formats.cluster_file import parse_cluster
from lightloom.formats.yaml_file import read_yaml
from lightloom.model.cluster import Cluster, Gpus
from lightloom.model.job import Parallel
from lightloom.options.declare import ClusterSource
from lightloom.options.design import OBJECTIVES, DesignOptions
from lightloom.spec.cluster import ClusterFile
from lightloom.spec.costs import CostTerms
from lightloom.spec.job import JobSection
from lightloom.spec.section import Section, spelled
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.spec.values import number
from lightloom.study.bundled import cluster_path
from lightloom.study.ownership import Holdings, capital_usd, usd_per_hour

Content = dict[str, Any]  # of a cluster file, or of some of its sections
_SECTIONS: dict[str, type[Section]] = {
    "job": JobSection,
    "gpus": Gpus,
    "scale_up": ScaleUp,
    "scale_out": ScaleOut,
}
_PATH_KEYS = ("model", "wiring", "calibration", "path", "config_db")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9, "bn": 1e9}
_TRIAL_GPUS = 4096  # for checking a file that gives no number
_USUAL_LAYOUT = {"micro_batch": 1, "interleave": 1, "schedule": "1f1b", "recompute": "auto", "zero": 1}


class JobShare(NamedTuple):
    name: str
    job: Content
    share: float  # of all the tokens


@dataclass(frozen=True, kw_only=True, eq=False)
class DesignProblem:
    workloads: tuple[JobShare, ...]
    stated: Content  # all but the jobs
    sample: Cluster  # the first job with nothing filled in
    objective: str
    budget_usd: float | None
    power_w: float | None
    effort: float
    seed: int
    token: str = field(default_factory=lambda: uuid4().hex)  # tells a worker which of its results still hold

    def content(self, workload: JobShare, hardware: Content, layout: Content | None = None) -> Content:
        """A cluster file. What the files state wins over `hardware`."""
        sections = {name: keys | self.stated.get(name, {}) for name, keys in hardware.items()}
        return (
            {"job": workload.job | (layout or {})}
            | sections
            | {name: own for name, own in self.stated.items() if name not in sections}
        )

    def score(self, token_s: Amount, held: Holdings, terms: CostTerms | None = None) -> Amount:
        """Lower is better. Of two designs that are as fast or as frugal, the cheaper wins."""
        hourly_usd = sum(usd_per_hour(held, terms or self.sample.costs).values())
        tie_break = (1 + hourly_usd) ** 0.01
        return (
            token_s
            * {"cost": hourly_usd, "speed": tie_break, "energy": held.power_w * tie_break}[self.objective]
        )

    def overrun(self, held: Holdings) -> float:
        """How many times the tighter limit is used. Zero if there is none."""
        capital = sum(capital_usd(held, self.sample.costs).values())
        return max(capital / (self.budget_usd or float("inf")), held.power_w / (self.power_w or float("inf")))

    def shortage(self, held: Holdings) -> InputError:
        capital, size = sum(capital_usd(held, self.sample.costs).values()), f"{held.gpus:,} GPUs"
        if self.budget_usd and capital > self.budget_usd:
            return InputError(
                f"--budget: ${self.budget_usd:,.0f} is short: {size} with their network and spares cost "
                f"about ${capital:,.0f}. Raise it, or ask for less."
            )
        return InputError(
            f"--power: {(self.power_w or 0) / 1e3:,.6g} kW is short: {size} with their network and spares "
            f"draw about {held.power_w / 1e3:,.0f} kW. Raise it, or ask for less."
        )


def read_problem(options: DesignOptions) -> DesignProblem:
    given = options.clusters
    sources = [given] if isinstance(given, str | Path | Mapping) or not isinstance(given, Sequence) else given
    if not sources:
        raise InputError("design: has no job. Give a cluster file with job and gpus.")
    budget_usd, power_w = _limit(options.budget, "--budget", "$"), _limit(options.power, "--power", "W")
    names, jobs, samples, stated = [], [], [], Content()
    for source in sources:
        where = "" if isinstance(source, Mapping) else f"{source}: "
        raw = source if isinstance(source, Mapping) else read_yaml(cluster_path(source))
        try:
            content = _opened(raw, _folder(source))
            jobs.append(content.pop("job", None))
            stated = _merged(stated, content, "")
        except InputError as error:
            raise InputError(f"{where}{error}") from None
        names.append(where.removesuffix(": "))
    if "count" not in stated.get("gpus", {}) and not (budget_usd or power_w):
        raise InputError("gpus.count: is missing. Give it, or --budget or --power to set the size.")
    for name, job in zip(names, jobs, strict=True):
        try:
            samples.append(_sample(job, stated))
        except InputError as error:
            raise InputError(f"{name}: {error}" if name else str(error)) from None
    tokens = [sample.tokens for sample in samples]
    if any(tokens) and not all(tokens):
        raise InputError("job.tokens: weighs the jobs, and only some give it. Give it for all, or for none.")
    weights = [each or 1.0 for each in tokens]
    return DesignProblem(
        workloads=tuple(
            JobShare(name or f"job {place}", job, weight / sum(weights))
            for place, (name, job, weight) in enumerate(zip(names, jobs, weights, strict=True), 1)
        ),
        stated=stated,
        sample=samples[0],
        objective=choose("--objective", options.objective, OBJECTIVES),
        budget_usd=budget_usd,
        power_w=power_w,
        effort=number(0.1, 1000)(options.effort, "--effort"),
        seed=options.seed,
    )


def _limit(value: float | str | None, where: str, unit: str) -> float | None:
    """Such as 250e6, $250M, 1.2B, or 30 MW."""
    if value is None:
        return None
    text = re.sub(r"(?<=\d)[,_](?=\d{3}(\D|$))", "", str(value)).strip().strip(unit + unit.lower()).strip()
    found = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?)\s*(k|m|g|bn?|)", text.lower())
    if not found or not 0 < (amount := float(found[1]) * _PREFIXES[found[2]]) <= 1e15:
        example = "250e6 or 250M" if unit == "$" else "30e6 or 30MW"
        raise InputError(f"{where}: {value!r:.60} cannot be used. Give a number above 0, like {example}.")
    return amount


def _folder(source: ClusterSource) -> Path:
    return Path.cwd() if isinstance(source, Mapping) else cluster_path(source).resolve().parent


def _keys(section: type[Section], content: object, where: str) -> Content:
    return spelled(section.expanded(content), [key.name for key in section.declared().values()], where)


def _opened(raw: object, folder: Path) -> Content:
    """With keys in one spelling, paths that hold from anywhere, and a layout that is open to the search."""
    content = _keys(ClusterFile, raw, "top level")
    content |= {name: _keys(kind, content[name], name) for name, kind in _SECTIONS.items() if name in content}
    if "job" in content:
        job = content["job"]
        if "trace" in job:
            raise InputError(
                "job.trace: fixes the layout, and design searches it. Give job.model, or use sweep."
            )
        stated = _keys(Parallel, job.get("parallel"), "job.parallel")
        if isinstance(job.get("measured"), Mapping):
            job["measured"] = _pinned(content, job["measured"])
        job["parallel"] = stated | {"auto": True}
    return dict(json.loads(json.dumps(_anchored(content, folder), default=str)))


def _pinned(content: Content, measured: Mapping[str, Any]) -> Content:
    """The measured run takes what it leaves out from the file, and must take nothing from the search."""
    job, own = content["job"], dict(measured)
    for name in ("parallel", "batch"):
        if name not in job and name not in own:
            raise InputError(f"job.measured.{name}: is missing. Give that of the run that was measured.")
    if "count" not in content.get("gpus", {}) | _keys(Gpus, own.get("gpus"), "job.measured.gpus"):
        raise InputError("job.measured.gpus.count: is missing. Give that of the run that was measured.")
    for name in ("scale_up", "scale_out"):
        tier = content.get(name, {}) | _keys(_SECTIONS[name], own.get(name), f"job.measured.{name}")
        own[name] = {
            "topology": "clos" if tier.get("switch", "electrical") == "electrical" else "circuits"
        } | tier
    return _USUAL_LAYOUT | {name: job[name] for name in (*_USUAL_LAYOUT, "parallel") if name in job} | own


def _anchored(value: Any, folder: Path, name: object = "") -> Any:
    if isinstance(value, Mapping):
        return {str(own): _anchored(inner, folder, own) for own, inner in value.items()}
    if name in _PATH_KEYS and isinstance(value, str | Path):
        path = folder / Path(value).expanduser()
        if name != "model" or path.suffix.lower() == ".json" or "/" in str(value) or path.is_dir():
            note_input(path)
            return str(path)
    return value


def _merged(before: Content, content: Content, where: str) -> Content:
    merged = dict(before)
    for name, value in content.items():
        if isinstance(value, dict) and isinstance(before.get(name), dict):
            value = _merged(before[name], value, f"{where}{name}.")
        elif before.get(name, value) != value:
            raise InputError(
                f"{where}{name}: is {value} here and {before[name]} in an earlier file. "
                "The jobs share one cluster: state it once."
            )
        merged[name] = value
    return merged


def _sample(job: Content | None, stated: Content) -> Cluster:
    """Refuses what no search could repair. Keys that only some topologies take are checked with those."""
    tiers = {"scale_up": ("shape", "cube", "bypass"), "scale_out": ("optical_nics", "rails", "link")}
    content = stated | {"job": job, "gpus": {"count": _TRIAL_GPUS} | stated.get("gpus", {})}
    for name, own in tiers.items():
        if "topology" not in (tier := stated.get(name, {})):
            content[name] = {key: value for key, value in tier.items() if key not in own}
    return parse_cluster(content, Path())
