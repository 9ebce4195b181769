"""Modules by risk, for a person."""

import json
import math
import re
from collections import Counter
from dataclasses import replace

from lightloom.base.units import format_time
from lightloom.model.fleet.risk import Action
from lightloom.model.fleet.triage import WORTH_ACTING, ModuleRisk, Triage
from lightloom.report.document import Block, Heading, Table

_MOST_LISTED = 10
_TROUBLE = re.compile("err|fault|crc|uncorr|down|alarm|power|ber", re.IGNORECASE)


def triage_blocks(result: Triage, top: int) -> list[Block]:
    if not result.modules:
        return [
            "No module was found: the files hold only settings, cabling or unknown names.",
            *_input_notes(result),
        ]
    shown = [module for place, module in enumerate(result.modules) if place < top or module.chosen]
    columns = {
        "Module": [module.id for module in shown],
        "Risk": ["unknown" if module.health == "unknown" else percent(module.risk) for module in shown],
    }
    forecasts = [_forecast(module, result) for module in shown]
    if any(forecasts):
        columns["Interval"] = [f"{percent(module.low)} to {percent(module.high)}" for module in shown]
        columns["Reaches its limit"] = forecasts
    if any(module.impact != 1 for module in result.modules):
        columns["Impact"] = [f"{module.impact:.3g}" for module in shown]
    if result.budget is not None:
        columns["Act"] = ["yes" if module.chosen else "" for module in shown]
    columns["Why"] = [module.reason + f" It is {module.carries}." * bool(module.carries) for module in shown]
    source = f"{format_time(result.history_s)} of telemetry" if result.history_s else "one snapshot"
    blocks: list[Block] = [
        Heading(f"Risk of failure within {format_time(result.horizon_s)}, from {source}"),
        Table(list(columns), list(zip(*columns.values(), strict=True)), [1]),
    ]
    if len(shown) < len(result.modules):
        blocks.append(
            f"{len(shown):,} of {len(result.modules):,} modules are shown. --top or --json gives more."
        )
    if result.budget is not None:
        blocks += [_spending(result, result.budget), *_work_list(result)]
    if unknown := sum(module.health == "unknown" for module in result.modules):
        blocks.append(
            f"The health of {unknown:,} of {len(result.modules):,} is unknown, for want of readings."
        )
    if result.history_s and "bias_ma" in result.channels and "temperature_c" not in result.channels:
        blocks.append("There is no temperature column, so the temperature is taken as constant.")
    caveat = "Intervals are 90%. " * any(forecasts) + "Risks from trends were tuned on simulated telemetry"
    return [*blocks, *_input_notes(result), f"{caveat}; the others are assumptions."]


def triage_json(result: Triage) -> str:
    """One module a line. Indenting 100,000 of them would take as long as ranking them."""
    content, encode = replace(result, modules=()).to_dict(), json.JSONEncoder(allow_nan=False).encode
    del content["modules"]
    modules = ",".join(f"\n    {encode(module.to_dict())}" for module in result.modules)
    return json.dumps(content, indent=2).removesuffix("\n}") + f',\n  "modules": [{modules}\n  ]\n}}'


def action_on(module: ModuleRisk) -> str:
    is_far = module.action == Action.FAR_END and module.id in module.far_ends
    return f"{module.action}, {module.far_ends[module.id]}" if is_far else str(module.action)


def _work_list(result: Triage) -> list[Block]:
    rows = []
    for module in (module for module in result.modules if module.chosen):
        ports = ", ".join([module.ports[0], *(leg.partition(":")[2] or leg for leg in module.ports[1:])])
        rows.append((ports, action_on(module), module.part or "unknown", module.serial or "unknown"))
    return [Table(["Ports", "Action", "Part", "Serial"], rows, [])] if rows else []


def _input_notes(result: Triage) -> list[str]:
    formats = ", ".join(
        f"{count:,} {name}" for name, count in Counter(result.understood.values()).most_common()
    )
    notes = [f"Files read: {formats}."] if len(result.understood) + len(result.skipped) > 1 else []
    by_reason: dict[str, list[str]] = {}
    for path, why in result.skipped.items():
        by_reason.setdefault(why, []).append(path)
    notes += _some([f"Not understood: {_named(paths)}: {why}" for why, paths in by_reason.items()], "reasons")
    notes += _some([f"Skipped in {part}." for part in result.skipped_parts], "parts")
    if result.unknown_names:  # Those that sound like trouble go first.
        names = sorted(result.unknown_names, key=lambda name: not _TROUBLE.search(name))
        notes.append(f"Not known by name, and so not used: {_named(names)}.")
    if result.unread:
        notes.append(f"Columns not used: {', '.join(result.unread)}.")
    return notes + _some(list(result.notes), "notes")


def _named(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + f" and {len(paths) - 3:,} more" * (len(paths) > 3)


def _some(lines: list[str], what: str) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines if more <= 0 else [*lines[:_MOST_LISTED], f"--json lists {more:,} more such {what}."]


def _spending(result: Triage, budget: float) -> str:
    chosen = [module for module in result.modules if module.chosen]
    if not any(module.risk >= WORTH_ACTING for module in result.modules):
        return f"No module has a risk of {WORTH_ACTING:.0%}, so none of the budget is spent."
    covered, total = (
        sum(module.risk * module.impact for module in some) for some in (chosen, result.modules)
    )
    return (
        f"Acting on {len(chosen):,} spends {sum(module.cost for module in chosen):g} of {budget:g}, "
        f"and covers {covered / (total or 1):.0%} of the fleet's risk x impact."
    )


def percent(chance: float) -> str:
    return f"{100 * chance:.1f}%" if chance >= 0.01 else f"{100 * chance:.2g}%" if chance >= 1e-6 else "0%"


def _forecast(module: ModuleRisk, result: Triage) -> str:
    def when(time_s: float) -> str:
        if not math.isfinite(time_s):
            return "never"
        if not result.dated:
            return f"{time_s / 3600:,.0f} h"
        hours = (time_s - module.seen_at_s) / 3600
        return f"{hours:.0f} h" if hours < 72 else f"{hours / 24:,.0f} days"

    if module.fails_at_s <= module.seen_at_s:
        return "already"
    if module.fails_at_s - module.seen_at_s > 4 * result.horizon_s:
        return ""
    word = "in" if result.dated else "at"
    return f"{word} {when(module.fails_at_s)} ({when(module.earliest_s)} to {when(module.latest_s)})"
