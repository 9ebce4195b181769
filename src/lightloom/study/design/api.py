"""`lightloom.design`: the best fabric and parallel layout together."""

import math
from pathlib import Path
from typing import NamedTuple

import yaml

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.outputs import DESIGN, batch, write_output
from lightloom.base.progress import progress
from lightloom.base.units import parse_count
from lightloom.options.declare import takes
from lightloom.options.design import DesignOptions
from lightloom.study.design.doubt import DRAWS, RANGES, contest
from lightloom.study.design.families import Family, families
from lightloom.study.design.finalist import finalist
from lightloom.study.design.pricing import Pricer
from lightloom.study.design.problem import DesignProblem, read_problem
from lightloom.study.design.result import Design, Designs, Effort
from lightloom.study.design.search import FamilySearch
from lightloom.study.workers import finished

_pricers: dict[str, Pricer] = {}  # this process's, for the latest problem


class Finalists(NamedTuple):
    effort: Effort
    designs: list[Design]  # the best, and the best with no caveat if that is another


@takes(DesignOptions)
def design(options: DesignOptions) -> Designs:
    """Search what the cluster files leave out. Several files are several jobs that one fabric must serve."""
    if options.workers is not None:
        parse_count(options.workers, "workers", 1, 4096)
    parse_count(options.seed, "seed", 0, 2**63 - 1)
    problem = read_problem(options)
    tasks = [(problem, family) for family in families(problem)]
    # Circuits take longest, so they start first.
    done = finished(_search, tasks[::-1], options.workers, options.scheduler, "Try fewer with --workers.")
    by_name = {family.name: own for (_, family), own in progress(done, "Searching the families", len(tasks))}
    _pricers.clear()
    found = [by_name[family.name] for _, family in tasks]
    if not any(own.designs for own in found):
        raise InputError(found[0].effort.refusal)
    best = [min(own.designs, key=lambda each: each.score) for own in found if own.designs]
    plain = [[each for each in own.designs if not each.caveats] for own in found]
    return Designs(
        objective=problem.objective,
        budget_usd=problem.budget_usd,
        power_w=problem.power_w,
        gpu=problem.sample.gpus.kind.name,
        everything=contest(problem, best),
        without_caveats=contest(problem, [own[0] for own in plain if own]),
        efforts=tuple(own.effort for own in found),
        ranges=RANGES,
        draws=DRAWS,
        seed=problem.seed,
    )


def output_paths(path: PathLike, jobs: int) -> list[Path]:
    """A cluster file holds one job, so each further job gets a numbered file."""
    first = Path(path)
    return [first, *(first.with_stem(f"{first.stem}-{number}") for number in range(2, jobs + 1))]


def write_design(chosen: Design, path: PathLike) -> list[Path]:
    paths, notes = (
        output_paths(path, len(chosen.jobs)),
        "".join(f"# Note: {own}.\n" for own in chosen.caveats),
    )
    with batch():
        for own, job in zip(paths, chosen.jobs, strict=True):
            text = yaml.safe_dump(
                job.cluster, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
            )
            write_output(own, f"# Written by lightloom design.\n{notes}{text}", DESIGN)
    return paths


def _search(task: tuple[DesignProblem, Family]) -> Finalists:
    problem, family = task
    pricer = _pricers.pop(problem.token, None) or Pricer(problem)  # Threads of a worker never share one.
    search, designs = FamilySearch(pricer, family), []
    search.run()
    for tried in {repr((own.hardware, own.layouts)): own for own in search.best.values()}.values():
        try:
            designs.append(finalist(problem, family.name, tried))
        except InputError as error:
            search.refusals.insert(0, error)
    _pricers.clear()
    _pricers[problem.token] = pricer
    choices = math.prod(len(options) for _, options in family.dimensions)
    refusal = None if designs else str(search.refusals[0])
    return Finalists(Effort(family.name, choices, search.placed, search.complete, refusal), designs)
