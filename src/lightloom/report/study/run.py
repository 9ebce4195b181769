"""The main job's result in words and tables: a verdict for the terminal, and the full report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple

from lightloom.base.units import format_count, format_size, format_time
from lightloom.model.job import TracedJob
from lightloom.network.network import NICS
from lightloom.report.document import Answer, Block, Folded, Heading, Table, obstacle_lines
from lightloom.report.operations.steer import steering_gain_blocks
from lightloom.report.study.charts import CAUSES, breakdown_chart, delay_blocks, timeline_charts
from lightloom.report.study.fabric import circuit_blocks, level_cards, map_blocks
from lightloom.report.study.goodput import goodput_blocks, goodput_summary
from lightloom.report.study.money import dollars, watts
from lightloom.report.study.prices import PricedFabric, price_blocks
from lightloom.report.study.verdict import FABRICS, answer, ownership_table, verdict_blocks
from lightloom.spec.section import Assumption
from lightloom.study.design.layouts import in_words
from lightloom.study.model_error import model_error
from lightloom.study.result import BEST_STATIC, FAT_TREE, Study
from lightloom.workload.placement import Demand

# The defaults that most often decide a verdict, for the terminal.
_WEIGHTY_DEFAULTS = (
    *("gpus.kind", "gpus.price", "scale_up.relock", "scale_up.prices.optical_port"),
    *("job.software", "job.checkpoint.restart", "costs.years"),
)
_MOST_DEFAULTS = 3


def title_of(study: Study) -> str:
    job = study.cluster.job
    name = job.path.name if isinstance(job, TracedJob) else job.model.name
    return f"{name} on {study.iteration.ranks:,} {study.cluster.gpus.kind.name.upper()} GPUs"


def summary_blocks(study: Study, *, defaults: bool = False) -> list[Block]:
    design, assumed = study.design, study.cluster.defaults
    return [
        Heading(title_of(study)),
        *obstacle_lines(study.obstacles),
        *[answer(study)] * study.buildable,
        *verdict_blocks(study, brief=True),
        *_iteration_lines(study),
        "",
        *goodput_summary(design.campaign, design.fault_free_tokens_per_s, design.power_w),
        *_warnings(study),
        _assumptions_table("Key left at its default", assumed) if defaults else _defaults_line(assumed),
    ]


def report_blocks(study: Study) -> list[Block]:
    design, defaults = study.design, study.cluster.defaults
    of_model = (*study.assumptions, *design.campaign.assumptions)
    return [
        Answer("This design cannot be built.", "bad") if study.obstacles else answer(study),
        *obstacle_lines(study.obstacles),
        "Every figure here is modelled or simulated, from the assumptions at the end.",
        *_warnings(study),
        *verdict_blocks(study, brief=False),
        Heading("The fabric"),
        *([f"Layout: {in_words(design.layout)}."] if design.layout else []),
        *map_blocks(design.job),
        level_cards(design),
        *circuit_blocks(design),
        *(
            Folded(f"The {FABRICS[name]} baseline", [level_cards(fabric)])
            for name, fabric in study.fabrics.items()
            if name == FAT_TREE and fabric.job is not design.job
        ),
        *_prices(study),
        Heading("One iteration"),
        *_iteration_lines(study),
        breakdown_chart({FABRICS[name]: fabric.breakdown for name, fabric in study.fabrics.items()}),
        *_memory_table(study),
        Heading("Circuit timeline"),
        *timeline_charts(design),
        _collectives_table(study),
        *delay_blocks(study),
        *goodput_blocks(design.campaign, design.fault_free_tokens_per_s, design.power_w),
        Heading("What one fault does"),
        "Traffic is re-routed over the links that are left, and the iteration is timed again.",
        _faults_table(study),
        *steering_gain_blocks(study.steering),
        Heading("Parts, power and cost"),
        _parts_table(study),
        ownership_table(study),
        Heading("Assumptions"),
        _assumptions_table("Of the model", of_model),
        Folded(
            f"{format_count(len(defaults), 'key')} left at the default",
            [_assumptions_table("Key", defaults)],
        ),
    ]


def _prices(study: Study) -> Iterator[Block]:
    tokens = study.iteration.tokens
    units, unit = (tokens / 1e6, "a million tokens") if tokens else (1, "an iteration")
    offers = []
    for name, fabric in study.fabrics.items():
        own = PricedFabric(FABRICS[name], fabric.holdings, fabric.parts, units * fabric.iterations_per_s())
        contenders = [
            PricedFabric(own.name, each.holdings, each.parts, units * each.goodput / each.iteration_s)
            for each in fabric.contenders
        ]
        offers.append(own._replace(contenders=contenders))
    note = (
        "Where other hardware would make a baseline cheaper at your prices, its cost is estimated and "
        "marked ≈. All other costs are those of a fresh run."
    )
    return price_blocks(offers, study.cluster.costs, unit, note)


def _iteration_lines(study: Study) -> Iterator[str]:
    design, job = study.design, study.job
    shares = zip(CAUSES, (seconds / design.iteration_s for seconds in astuple(design.breakdown)), strict=True)
    causes = ", ".join(f"{share:.1%} {cause}" for cause, share in shares if share >= 0.0005)
    yield f"An iteration takes {format_time(design.iteration_s)}: {causes}."
    yield _error_line(study)
    if job and study.memory and study.flops_per_s_per_gpu:
        recompute = "" if job.recompute == "none" else f", with {job.recompute} recomputation"
        millions = job.model.parameters() / 1e6
        size = f"{millions / 1e3:,.1f} B" if millions >= 1000 else f"{millions:.3g} M"
        yield (
            f"{size} parameters. A GPU does "
            f"{study.flops_per_s_per_gpu / 1e12:,.0f} TFLOP/s and holds "
            f"{format_size(study.memory.total_bytes)}{recompute}."
        )
    yield from _advice(study)


def _error_line(study: Study) -> str:
    error = model_error(study.cluster)
    if error is None:
        return "The model's error is unknown: no measured run is like this job."
    return (
        f"For {error.jobs} this time has been off by {error.median:.1%} in the median, "
        f"and by over {error.p90:.0%} once in ten."
    )


def _advice(study: Study) -> Iterator[str]:
    """Where the job's own settings cost more than any choice of switch."""
    job, design = study.job, study.design
    large_s = design.iteration_s / 4
    if job and design.breakdown.bubble_s > large_s:
        yield "No fabric shrinks the bubble. Raise job.interleave or job.batch, or use fewer pipeline stages."
    if (
        job
        and design.breakdown.scale_out_s > large_s
        and any(demand.kind == "all-to-all" for demand in design.job.demands(design.job.network.level(NICS)))
    ):
        yield (
            f"The experts' traffic leaves the scale-up domain. Try a scale_up.size of "
            f"{job.parallel.group('expert').span:,}, or a smaller job.parallel.expert."
        )


def _warnings(study: Study) -> list[Block]:
    return [f"Warning: {warning}" for warning in study.warnings if warning not in study.obstacles]


def _defaults_line(defaults: Sequence[Assumption]) -> str:
    values = {default.name: default.value for default in defaults}
    named = [f"{key} {values[key]}" for key in _WEIGHTY_DEFAULTS if key in values][:_MOST_DEFAULTS]
    among = f", such as {', '.join(named)}" * bool(named)
    count = format_count(len(defaults), "default")
    return f"\n{count} assumed{among}.\n--defaults lists them all, with their sources."


def _memory_table(study: Study) -> Iterator[Table]:
    if study.memory:
        sizes = (*astuple(study.memory), study.memory.total_bytes, study.cluster.gpus.kind.memory_bytes)
        header = [
            "Memory",
            "Weights",
            "Gradients",
            "Optimizer",
            "Activations",
            "Buffers",
            "Total",
            "Capacity",
        ]
        yield Table(header, [["the fullest GPU", *map(format_size, sizes)]], range(1, 8))


def _collectives_table(study: Study) -> Table:
    design, job = study.design, study.design.job

    def how(demand: Demand) -> str:
        cost = design.costs[demand]
        if cost.plan is None:
            return "round by the NICs" if cost.by_nics else cost.algorithm or "packet switches"
        if demand.routed:
            names = {"online": "the online planner", "foldfit": "FoldFit", None: "fixed circuits"}
            return f"{names[cost.scheduler]} on {cost.ports} ports"
        changes = cost.plan.reconfigurations
        return f"{cost.plan.algorithm:.40} on {cost.ports} ports" + f", retuned {changes} times" * bool(
            changes
        )

    def row(demand: Demand) -> list[str]:
        kind = "" if demand.kind in job.graph.labels[demand] else f" ({demand.kind})"
        numbers = [f"{demand.shape.size:,}", format_size(demand.size_bytes), f"{job.graph.counts[demand]:,}"]
        times = [format_time(costs[demand].seconds) for costs in (design.costs, study.circuitry.static)]
        return [job.graph.labels[demand] + kind, demand.level.name, *numbers, *times, how(demand)]

    header = ["Collective", "On the", "Nodes", "Size", "Count", "Each", "If static", "Carried by"]
    return Table(
        header, [row(demand) for level in job.network.levels for demand in job.demands(level)], range(2, 7)
    )


def _faults_table(study: Study) -> Table:
    effects = [
        {
            p.name: f"{p.slowdown[0]:.2%} slower" if p.slowdown else "interrupts"
            for p in fabric.inventory.parts
        }
        for fabric in study.fabrics.values()
    ]
    names = dict.fromkeys(name for each in effects for name in each)
    rows = [[name, *(each.get(name, "") for each in effects)] for name in names]
    return Table(["One of the", *map(FABRICS.__getitem__, study.fabrics)], rows, range(1, len(effects) + 1))


def _parts_table(study: Study) -> Table:
    rows = []
    for name, fabric in study.fabrics.items():
        if name != BEST_STATIC:
            rows += [
                [
                    FABRICS[name],
                    line.tier,
                    line.part,
                    f"{line.count:,}",
                    watts(line.power_w),
                    dollars(line.price_usd),
                ]
                for line in fabric.parts
            ]
            rows.append(
                [
                    FABRICS[name],
                    "both",
                    "TOTAL",
                    "",
                    watts(fabric.network_power_w),
                    dollars(fabric.cost_usd),
                ]
            )
    return Table(["Fabric", "Tier", "Part", "Count", "Power", "Cost"], rows, (3, 4, 5))


def _assumptions_table(heading: str, assumptions: Iterable[Assumption]) -> Table:
    return Table([heading, "Value", "Source"], [astuple(assumption) for assumption in assumptions])
