"""How the design compares with its baselines, what would turn that, and what it costs to own."""

import math
from collections.abc import Iterator

from lightloom.base.units import format_time
from lightloom.network.outline import Outline
from lightloom.report.document import Answer, Block, Table
from lightloom.report.study.money import COST_ITEMS, dollars, watts
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.study.break_even import (
    LONGEST_RELOCK_S,
    PRICE_RANGE,
    RATE_RANGE,
    BreakEven,
    break_evens,
    relock_limits,
)
from lightloom.study.design.layouts import in_words
from lightloom.study.model_error import is_decided
from lightloom.study.result import BEST_STATIC, DESIGN, FAT_TREE, FabricResult, Study

FABRICS = {DESIGN: "your design", BEST_STATIC: "best static", FAT_TREE: "fat tree"}
_MOST_BREAK_EVENS = 4  # in the terminal
_NOTICEABLE = 5e-5


def answer(study: Study) -> Answer:
    """Which fabric gives the cheapest token, in one or two sentences."""
    design, tokens = study.design, study.iteration.tokens
    unit, each = ("token", " a million") if tokens else ("iteration", "")
    rivals = [fabric for fabric in study.fabrics.values() if fabric.campaign is not design.campaign]
    ours_usd, ours = design.usd_per_iteration(), f"${_unit_cost(design)}{each}"
    if math.isinf(ours_usd):
        return Answer("Your design keeps no training at all.", "bad")
    if not rivals:
        return Answer(f"No fabric that was tried gives a cheaper {unit} than yours: {ours}.", "good")
    rival = min(rivals, key=FabricResult.usd_per_iteration)
    theirs_usd, name = rival.usd_per_iteration(), "the " * (rival.name == FAT_TREE) + FABRICS[rival.name]
    if math.isinf(theirs_usd):
        return Answer(f"Only your design keeps any training. Its {unit}s cost {ours}.", "good")
    gap = _compared(ours_usd, theirs_usd, "{} more than", "{} less than", "the same as")
    said = f"{unit}s cost {ours}, {gap} on {name}"
    if ours_usd == theirs_usd or _is_too_close(design, rival):
        return Answer(f"Too close to call: your design's {said}.", "doubt")
    if ours_usd < theirs_usd:
        return Answer(f"Your design is the cheapest: its {said}.", "good")
    return Answer(f"Your design is not the cheapest: its {said}.", "bad")


def verdict_blocks(study: Study, *, brief: bool) -> Iterator[Block]:
    yield _fabrics_table(study)
    for name, fabric in study.fabrics.items() if study.searched_layouts else ():
        is_same = name != DESIGN and fabric.layout == study.design.layout
        yield f"Layout on {FABRICS[name]}: {'the same' if is_same else in_words(fabric.layout or {})}."
    if FAT_TREE in study.fabrics:
        yield from _against_fat_tree(study, brief)
    if BEST_STATIC in study.fabrics:
        yield from _against_best_static(study, brief)
    elif study.cluster.scale_up.switch or study.cluster.scale_out.switch:
        yield "None of this job's traffic crosses an optical switch, so there are no circuits to plan."
    yield _whole_cost(study) + "\n"


def _fabrics_table(study: Study) -> Table:
    tokens, per_server = study.iteration.tokens, study.cluster.gpus.per_server
    scale, *units = (tokens, "Tokens/s", "$/M tokens") if tokens else (DAY_S, "Iterations/day", "$/iteration")
    rows = [
        [
            FABRICS[name],
            format_time(fabric.iteration_s),
            f"{fabric.campaign.policies['reactive'].goodput:.1%}",
            f"{scale * fabric.iterations_per_s():,.0f}",
            watts(fabric.network_power_w),
            dollars(fabric.cost_usd),
            f"{fabric.campaign.spare_servers * per_server:,}",
            _unit_cost(fabric),
        ]
        for name, fabric in study.fabrics.items()
    ]
    header = [
        "Fabric",
        "Iteration",
        "Goodput",
        units[0],
        "Network power",
        "Network cost",
        "Spare GPUs",
        units[1],
    ]
    return Table(header, rows, range(1, len(header)))


def _unit_cost(fabric: FabricResult) -> str:
    usd = fabric.usd_per_million_tokens() or fabric.usd_per_iteration()
    return "-" if math.isinf(usd) else f"{usd:#.4g}" if usd < 1000 else f"{usd:,.0f}"


def _against_fat_tree(study: Study, brief: bool) -> Iterator[Block]:
    design, tree = study.design, study.fabrics[FAT_TREE]
    if tree.campaign is design.campaign:
        yield "Your design is the best packet fabric found for this job."
        return
    price = _compared(design.cost_usd, tree.cost_usd, "costs {} more", "costs {} less", "costs the same")
    power = _compared(design.network_power_w, tree.network_power_w, "{} more", "{} less", "the same")
    own, its = (fabric.job.network.levels[0].tier.size for fabric in (design, tree))
    domains = f", and scale-up domains of {its:,} GPUs" * (its != own)
    yield f"The fat tree is the best packet fabric found: {Outline.of(tree.job.network)}{domains}."
    yield f"Against the fat tree: {_in_words(study, tree)}"
    yield f"  Your network {price}, and draws {power} power."
    yield from _what_turns(study, tree, brief)


def _against_best_static(study: Study, brief: bool) -> Iterator[Block]:
    design, static, job = study.design, study.circuitry.static, study.design.job
    yield f"Against best static: {_in_words(study, study.fabrics[BEST_STATIC])}"
    if not brief:
        yield from _what_turns(study, study.fabrics[BEST_STATIC], brief)
    changing = [
        level
        for level in job.optical_levels
        if any(design.costs[demand] is not static[demand] for demand in job.demands(level))
    ]
    # Where no one topology joins every group, even the plan that changes least has to wait for the switch.
    static_s = job.time_s(static)
    forced = [level for level in job.optical_levels if job.time_s(static, {level: 1e6}) > 2 * static_s]
    for level in forced:
        yield f"The {level.name} cannot join every group at once, so their circuits have to change."
    if changing:
        names = " and ".join(level.name for level in changing)
        fixed = "".join(
            f" Leave the {level.name} fixed."
            for level in job.optical_levels
            if level not in changing + forced
        )
        gain = _share(static_s / design.iteration_s - 1)
        yield f"Reconfiguring the {names} makes an iteration {gain} faster.{fixed}"
    elif job.optical_levels and not forced:
        yield "Reconfiguring gains nothing within an iteration: set the circuits once, and leave them."
    for limits in relock_limits(study):
        left = (("half", limits.half_s), ("a tenth", limits.tenth_s))
        fall = ", and ".join(f"{share} is left at {_time(at_s)}" for share, at_s in left if at_s)
        fall = fall or f"over half is left at {_time(LONGEST_RELOCK_S)}"
        yield f"  That assumes that the {limits.level} re-lock in {_time(limits.assumed_s)}: {fall}."


def _in_words(study: Study, other: FabricResult) -> str:
    design, unit = study.design, "a token" if study.iteration.tokens else "an iteration"
    ours, theirs = design.iterations_per_s(), other.iterations_per_s()
    if not (ours and theirs):
        who, lost = (
            "it" if ours else "your design" if theirs else "each",
            (other if ours else design).campaign,
        )
        waits = lost.policies["reactive"].lost["no_spare_server"] > 0.5
        why = ", as it waits for repairs that no spare can cover (see faults.repair.server)" * waits
        return f"{who} keeps no training at all{why}."
    speed = _compared(ours, theirs, "{} faster", "{} slower", "as fast")
    ours_usd, theirs_usd = design.usd_per_iteration(), other.usd_per_iteration()
    cost = _compared(ours_usd, theirs_usd, "{} dearer", "{} cheaper", "the same cost for")
    ends = [f"{'-' if end < 0 else '+'}{_share(abs(end))}" for end in _cost_gap_ci95(design, other)]
    notes = [f"95% interval of the faults {ends[0]} to {ends[1]}"] * (ends[0] != ends[1])
    notes += ["too close for the model to call"] * _is_too_close(design, other)
    return f"{speed}, {cost} {unit}" + f" ({'; '.join(notes)})" * bool(notes) + "."


def _cost_gap_ci95(design: FabricResult, other: FabricResult) -> tuple[float, float]:
    """Only the speed is random, so each end of its interval gives an end of the cost's."""
    ours, ours_usd, theirs_usd = (
        design.iterations_per_s(),
        design.usd_per_iteration(),
        other.usd_per_iteration(),
    )
    speeds = [max(other.iterations_per_s() + end, 1e-3 * ours) for end in design.lead_ci95(other)]
    high, low = (ours_usd * ours / speed / theirs_usd - 1 if theirs_usd else 0.0 for speed in speeds)
    return low, high


def _is_too_close(design: FabricResult, other: FabricResult) -> bool:
    ours_usd, theirs_usd = design.usd_per_iteration(), other.usd_per_iteration()
    low, high = _cost_gap_ci95(design, other)
    # Two fabrics' times cannot be wrong against each other by more than the time that the network takes.
    exposed = max(1 - (f.breakdown.compute_s + f.breakdown.bubble_s) / f.iteration_s for f in (design, other))
    within_error = not is_decided(ours_usd, theirs_usd) and abs(ours_usd - theirs_usd) < exposed * theirs_usd
    return bool(within_error or low < 0 < high)


def _what_turns(study: Study, other: FabricResult, brief: bool) -> Iterator[str]:
    ours, theirs = study.design.usd_per_iteration(), other.usd_per_iteration()
    if math.isinf(ours + theirs) or abs(ours - theirs) <= _NOTICEABLE * theirs:
        return
    found = break_evens(study, other)[: _MOST_BREAK_EVENS if brief else None]
    if found:
        lines = (f"    {_condition(each)}" for each in found)
        yield "\n".join(
            [f"  Yours would be {'dearer' if ours < theirs else 'cheaper'} if any of these held:", *lines]
        )
    else:
        yield (
            f"  No single assumption turns that: prices {PRICE_RANGE} times higher or lower, failure rates "
            f"{RATE_RANGE} times, or any re-lock time."
        )


def _condition(found: BreakEven) -> str:
    name, rising = found.name, found.value > found.assumed
    side = "over" if rising else "under"
    times = f"{float(f'{found.value:.2g}'):g} times"
    if found.unit == "times the price":
        return f"{name} all cost {side} {times} as much"
    if found.unit == "times the rate":
        plural = "switches" if name == "switch" else f"{name}s"
        return f"{plural} failed {side} {times} as often (faults.scale.{name})"
    if found.unit == "s":
        return f"the {name} took {side} {_time(found.value)} to re-lock (now {_time(found.assumed)})"
    value, assumed = (f"${usd:,.0f}" if usd >= 10 else f"${usd:.3g}" for usd in (found.value, found.assumed))
    what = f"electricity cost {side} {value} a kWh" if name == "kWh" else f"{name} cost {side} {value} each"
    return f"{what} (now {assumed})"


def _whole_cost(study: Study) -> str:
    design, gpus, tokens = study.design, study.cluster.gpus, study.cluster.tokens
    hourly_usd, stranded = (
        sum(design.usd_per_hour.values()),
        design.campaign.stranded_servers * gpus.per_server,
    )
    said = [
        f"Your design costs {dollars(sum(design.capital_usd.values()))} to buy, "
        f"and ${hourly_usd / gpus.count:,.2f} an hour for each working GPU."
    ]
    if stranded >= 0.5:
        said.append(
            f"On average {stranded:,.0f} healthy GPUs are stranded where no whole group can use them."
        )
    if tokens and (training := design.training(tokens)):
        count = f"{tokens / 1e12:,.4g} T" if tokens >= 1e12 else f"{tokens / 1e9:,.4g} B"
        length = (
            f"{training.time_s / DAY_S:,.1f} days"
            if training.time_s > DAY_S
            else format_time(training.time_s)
        )
        said.append(f"Training on {count} tokens takes {length} and {dollars(training.usd)}.")
    return "\n".join(said)


def ownership_table(study: Study) -> Table:
    years, fabrics = study.cluster.costs.years, study.fabrics.values()
    costs = [fabric.usd_per_hour | {"TOTAL": sum(fabric.usd_per_hour.values())} for fabric in fabrics]
    rows = [
        [COST_ITEMS.get(item, item), *(dollars(each[item] * years * 8760) for each in costs)]
        for item in costs[0]
    ]
    header = [f"Over {years:g} years, with interest", *(FABRICS[name] for name in study.fabrics)]
    return Table(header, rows, range(1, len(header)))


def _compared(ours: float, theirs: float, more: str, less: str, same: str) -> str:
    if abs(ours - theirs) <= _NOTICEABLE * theirs:
        return same
    change = _share(abs(ours / theirs - 1)) if theirs else "much"
    return (more if ours > theirs else less).format(change)


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 else f"{share:z.2%}"


def _time(seconds: float) -> str:
    return format_time(float(f"{seconds:.3g}"))
