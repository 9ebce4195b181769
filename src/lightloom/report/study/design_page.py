"""The page of `design`: the winner, each family's costs, and how sure the choice is."""

from collections.abc import Iterator

from lightloom.report.colours import BLUE
from lightloom.report.document import Answer, Block, Card, Cards, Chart, Folded, Heading, Table
from lightloom.report.study.design import GOALS, design_blocks
from lightloom.report.study.money import COST_ITEMS, dollars, watts
from lightloom.report.study.prices import PricedFabric, price_blocks
from lightloom.study.design.layouts import in_words
from lightloom.study.design.result import Contest, Design, Designs
from lightloom.study.ownership import usd_per_hour


def design_page(found: Designs) -> Iterator[Block]:
    _, *comparison = design_blocks(found)
    yield _answer(found)
    yield "Every figure here is modelled or simulated. A family marked * has a caveat, given with its design."
    yield from comparison
    yield Heading("What a token's cost is made of")
    yield _cost_chart(found)
    if len(found.designs) > 1:
        yield Heading("How sure that is")
        yield _doubt_chart(found.everything, found.draws)
        rows = [(name, f"{low:.3g}", f"{high:.3g}") for name, (low, high) in found.ranges.items()]
        yield Folded("What was varied", [Table(["Times the assumed", "From", "To"], rows, (1, 2))])
    offers = [
        PricedFabric(one.family, one.holdings, one.parts, one.tokens_per_s / 1e6) for one in found.designs
    ]
    note = "Each family keeps its design. A fresh search may find one that suits your prices better."
    yield from price_blocks(offers, found.best.terms, "a million tokens", note)
    yield Heading("Each family's best design")
    yield Cards([_card(design, design is found.best) for design in found.designs])
    bills = [
        (one.family, line.tier, line.part, f"{line.count:,}", watts(line.power_w), dollars(line.price_usd))
        for one in found.designs
        for line in one.parts
    ]
    yield Folded(
        "Their parts", [Table(["Family", "Tier", "Part", "Count", "Power", "Cost"], bills, (3, 4, 5))]
    )


def _answer(found: Designs) -> Answer:
    best, standings = found.best, found.everything.standings
    said = (
        f"The {best.family} design gives {GOALS[found.objective]}: ${best.usd_per_million_tokens:#.4g} a "
        f"million tokens, at {best.tokens_per_s:,.0f} tokens a second."
    )
    tied = [design.family for design, own in zip(found.designs, standings, strict=True) if own.ties]
    if tied:
        said += f" It is a tie with {', '.join(tied)}."
    elif standings[1:]:
        said += f" The next, {found.designs[1].family}, is {standings[1].behind:.1%} behind."
    said += " It rests on parts or prices that are assumed." * bool(best.caveats)
    return Answer(said, "doubt" if tied or best.caveats else "good")


def _cost_chart(found: Designs) -> Chart:
    hourly = [usd_per_hour(design.holdings, design.terms) for design in found.designs]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": COST_ITEMS.get(item, item),
            "y": [design.family for design in found.designs],
            "x": [
                one.usd_per_million_tokens * usd[item] / (sum(usd.values()) or 1)
                for one, usd in zip(found.designs, hourly, strict=True)
            ],
            "hovertemplate": "%{fullData.name}: $%{x:.3g} a million tokens<extra></extra>",
        }
        for item in hourly[0]
        if any(usd[item] for usd in hourly)
    ]
    layout = {
        "barmode": "stack",
        "xaxis": {"title": {"text": "Dollars for a million tokens"}},
        "yaxis": {"autorange": "reversed", "dtick": 1},
        "height": 120 + 28 * len(hourly),
    }
    return Chart(traces, layout)


def _doubt_chart(contest: Contest, draws: int) -> Chart:
    rivals = list(zip(contest.designs, contest.standings, strict=True))[1:]
    trace = {
        "mode": "markers",
        "y": [design.family for design, _ in rivals],
        "x": [own.behind for _, own in rivals],
        "marker": {"color": BLUE, "size": 10},
        "error_x": {
            "array": [max(0, own.behind_p95 - own.behind) for _, own in rivals],
            "arrayminus": [max(0, own.behind - own.behind_p5) for _, own in rivals],
            "color": BLUE,
        },
        "hovertext": [
            f"{design.family}: {own.behind:.1%} behind ({own.behind_p5:.1%} to {own.behind_p95:.1%})\n"
            f"It beats the winner in {own.beats_winner:.0%} of the draws"
            for design, own in rivals
        ],
        "hoverinfo": "text",
    }
    meaning = f"Behind the winner as assumed, and in 90% of {draws:,} draws. Left of the line, it is ahead."
    layout = {
        "xaxis": {"title": {"text": meaning}, "tickformat": ".1~%", "rangemode": "tozero"},
        "yaxis": {"autorange": "reversed", "dtick": 1},
        "shapes": [{"type": "line", "yref": "paper", "x0": 0, "x1": 0, "y0": 0, "y1": 1}],
        "height": 130 + 28 * len(rivals),
    }
    return Chart([trace], layout)


def _card(design: Design, is_best: bool) -> Card:
    lines = [
        f"Scale-up: {design.scale_up}.",
        f"Scale-out: {design.scale_out}.",
        f"{design.holdings.gpus:,} working GPUs and {design.holdings.spare_gpus:,} spare.",
        *(f"Layout of {job.model}: {in_words(job.layout)}." for job in design.jobs),
        *(f"* {caveat[0].upper()}{caveat[1:]}." for caveat in design.caveats),
    ]
    return Card(design.family, lines, tone="good" if is_best else "plain", badge="best" * is_best)
