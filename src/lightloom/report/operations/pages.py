"""The pages of `triage` and `diagnose`: what is wrong, why, and what to do about it."""

from collections.abc import Iterator

from lightloom.base.units import format_count, format_time
from lightloom.diagnosis.result import Diagnosis, Suspect
from lightloom.model.fleet.triage import WORTH_ACTING, ModuleRisk, Triage
from lightloom.report.colours import GREY, RED
from lightloom.report.document import Answer, Block, Card, Cards, Chart, Heading, Table
from lightloom.report.operations.diagnose import diagnosis_blocks
from lightloom.report.operations.triage import action_on, percent, triage_blocks

_MOST_CARDS, _MOST_BARS, _MOST_ROWS = 24, 20, 2000
_NEXT_STEPS = {
    "rank": "Read this rank's own log and stack trace.",
    "host": "Drain the host, and run its GPU and NIC diagnostics.",
    "nic": "Check this port's counters, cable and module, and drain its host meanwhile.",
    "link": "Take the link out of the routes. Then clean its fibre, or replace its modules.",
    "switch": "Drain the switch, and read its port counters and log.",
    "uplinks": "Check the counters of these uplinks, and that all of them are up.",
    "fabric": "Check the uplinks and the cabling, and compare the RoCE settings of hosts and switches.",
}


def triage_page(result: Triage) -> Iterator[Block]:
    known = [module for module in result.modules if module.health != "unknown"]
    risky = [module for module in known if module.risk >= WORTH_ACTING]
    yield _triage_answer(result, risky, len(result.modules) - len(known))
    if urgent := [module for module in result.modules if module.chosen] or risky:
        yield Heading("What to act on")
        yield Cards([_module_card(module) for module in urgent[:_MOST_CARDS]], "medium")
        if len(urgent) > _MOST_CARDS:
            yield f"{len(urgent) - _MOST_CARDS:,} more are in the table below."
    if known:
        yield _risk_chart(known[:_MOST_BARS])
    yield from triage_blocks(result, _MOST_ROWS)


def diagnosis_page(found: Diagnosis) -> Iterator[Block]:
    headline, network, *rest = diagnosis_blocks(found)
    assert isinstance(headline, Heading)
    is_sound = found.network == "no fault found"
    yield Answer(f"{headline.text}. {network}", "bad" if found.suspects else "good" if is_sound else "doubt")
    if found.suspects:
        yield Cards([_suspect_card(suspect) for suspect in found.suspects])
    yield from (block for block in rest if not (isinstance(block, Table) and block.header[0] == "Suspect"))


def _triage_answer(result: Triage, risky: list[ModuleRisk], unknown: int) -> Answer:
    if unknown == len(result.modules):
        return Answer("No module's health is known: the files hold no readings to judge by.", "doubt")
    within = f"a risk of {WORTH_ACTING:.0%} or more of failing within {format_time(result.horizon_s)}"
    unseen = f" The health of {unknown:,} is unknown." * bool(unknown)
    if not risky:
        return Answer(f"No module has {within}.{unseen}", "doubt" if unknown else "good")
    count = (
        f"{len(risky):,} of {format_count(len(result.modules), 'module')} {'have' if risky[1:] else 'has'}"
    )
    return Answer(f"{count} {within}. The riskiest is {risky[0].id}.{unseen}", "bad")


def _module_card(module: ModuleRisk) -> Card:
    lines = [module.reason, *[f"It is {module.carries}."] * bool(module.carries)]
    lines += [f"Action: {action_on(module)}."] * bool(module.action)
    return Card(module.id, lines, tone="bad" if module.risk >= 0.5 else "doubt", badge=percent(module.risk))


def _risk_chart(modules: list[ModuleRisk]) -> Chart:
    names = [module.id if len(module.id) <= 24 else f"...{module.id[-21:]}" for module in modules]
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(modules))),
        "x": [module.risk for module in modules],
        "marker": {"color": [RED if module.risk >= WORTH_ACTING else GREY for module in modules]},
        "hovertext": [f"{module.id}: a risk of {percent(module.risk)}" for module in modules],
        "hoverinfo": "text",
    }
    layout = {
        "title": {"text": "The riskiest modules"},
        "xaxis": {"title": {"text": "Risk of failure"}, "tickformat": ".0%", "range": [0, 1]},
        "yaxis": {"autorange": "reversed", "tickvals": trace["y"], "ticktext": names, "zeroline": False},
        "height": 130 + 20 * len(modules),
    }
    return Chart([trace], layout)


def _suspect_card(suspect: Suspect) -> Card:
    lines = [*suspect.evidence, f"Next: {_NEXT_STEPS[suspect.kind]}"]
    badge = f"{suspect.kind}, {suspect.confidence}"
    return Card(suspect.name, lines, tone="doubt" if suspect.confidence == "possible" else "bad", badge=badge)
