"""A search's answer: the families side by side, why the winner wins, and how sure that is."""

from collections.abc import Iterator

from lightloom.report.document import Block, Heading, Table
from lightloom.report.study.money import dollars, watts
from lightloom.study.design.layouts import in_words
from lightloom.study.design.result import Contest, Design, Designs

GOALS = {
    "cost": "the cheapest token",
    "speed": "the most tokens a second",
    "energy": "the least energy for a token",
}
_MOST_TURNS = 3


def title_of(found: Designs) -> str:
    models = " and ".join(job.model for job in found.best.jobs)
    return f"{models} on {found.best.holdings.gpus:,} {found.gpu.upper()} GPUs: {GOALS[found.objective]}"


def design_blocks(found: Designs) -> Iterator[Block]:
    yield Heading(f"{title_of(found)} (simulated)")
    yield from contest_blocks(found, found.everything)
    plain = found.without_caveats
    if any(design.caveats for design in found.designs):
        yield Heading("Without the marked parts")
        if not plain.designs:
            yield "No design does without them.\n"
        elif found.best.caveats:
            behind = plain.designs[0].score / found.best.score - 1
            yield f"The best is {behind:.1%} behind the winner above."
        yield from contest_blocks(found, plain) if plain.designs else ()
    yield from (f"No {own.family} design: {own.refusal}" for own in found.efforts if own.refusal)
    placed, cut = (
        sum(own.placed for own in found.efforts),
        [own.family for own in found.efforts if not own.complete],
    )
    stopped = f" The search stopped early in {', '.join(cut)}: --effort 3 goes further." if cut else ""
    yield f"{placed:,} pairs of hardware and layout were timed in full.{stopped}"


def contest_blocks(found: Designs, contest: Contest) -> Iterator[Block]:
    winner = contest.designs[0]
    yield _table(found, contest)
    yield f"Best: {winner.family}{' *' * bool(winner.caveats)}"
    yield f"  Scale-up: {winner.scale_up}."
    yield f"  Scale-out: {winner.scale_out}. {winner.holdings.spare_gpus:,} spare GPUs."
    yield from (f"  Layout of {job.model}: {in_words(job.layout)}." for job in winner.jobs)
    yield from (f"  * {caveat[0].upper()}{caveat[1:]}." for caveat in winner.caveats)
    if winner.optical and not winner.retunes and len(winner.jobs) == 1:
        yield "  Its circuits never change, so plain cables may be cheaper still: see best static in `run`."
    if len(contest.designs) > 1:
        yield from _why(contest)
        yield from _how_sure(found, contest)
    yield ""


def _table(found: Designs, contest: Contest) -> Table:
    is_sized = len({design.holdings.gpus for design in contest.designs}) > 1
    rows = [
        [
            design.family + " *" * bool(design.caveats),
            *[f"{design.holdings.gpus:,}"] * is_sized,
            f"{design.tokens_per_s:,.0f}",
            f"{design.goodput:.1%}",
            dollars(design.holdings.network_usd),
            f"{design.joules_per_token:.3g}"
            if found.objective == "energy"
            else watts(design.holdings.power_w),
            f"{design.usd_per_million_tokens:.4g}",
            f"{standing.behind:.1%}{' tie' * standing.ties}" if place else "",
            f"{standing.wins:.0%}",
        ]
        for place, (design, standing) in enumerate(zip(contest.designs, contest.standings, strict=True))
    ]
    power = "J/token" if found.objective == "energy" else "Power"
    header = [
        "Family",
        *["GPUs"] * is_sized,
        "Tokens/s",
        "Goodput",
        "Network",
        power,
        "$/M tokens",
        "Behind",
        "Wins",
    ]
    return Table(header, rows, range(1, len(header)))


def _why(contest: Contest) -> Iterator[str]:
    """Against the next best, and against the best on the other side of optical switching."""
    winner, *others = contest.designs
    rivals = [others[0], *[design for design in others if design.optical != winner.optical][:1]]
    for rival in {design.family: design for design in rivals}.values():
        yield f"Against {rival.family}{_side(winner, rival)}, it {_differences(winner, rival)}."


def _side(winner: Design, rival: Design) -> str:
    return "" if rival.optical == winner.optical else f" (with{'out' * winner.optical} optical switches)"


def _differences(ours: Design, theirs: Design) -> str:
    speed, hourly = (
        ours.fault_free_tokens_per_s / theirs.fault_free_tokens_per_s - 1,
        ours.usd_per_hour / (theirs.usd_per_hour or 1) - 1,
    )
    kept = ours.goodput / theirs.goodput - 1
    return (
        f"runs {_change(speed, 'faster', 'slower', 'as fast')}, "
        f"keeps {_change(kept, 'more', 'less', 'as much')} "
        f"of its work, and costs {_change(hourly, 'more', 'less', 'as much')} to own"
    )


def _change(share: float, more: str, less: str, same: str) -> str:
    return same if abs(share) < 5e-4 else f"{abs(share):.1%} {more if share > 0 else less}"


def _how_sure(found: Designs, contest: Contest) -> Iterator[str]:
    tied = [design.family for design, own in zip(contest.designs, contest.standings, strict=True) if own.ties]
    wins = f"wins {contest.standings[0].wins:.0%} of {found.draws:,} draws of the uncertain figures"
    yield f"It is a tie with {', '.join(tied)}. It {wins}." if tied else f"It {wins}."
    for turn in contest.turns[:_MOST_TURNS]:
        side = "above" if turn.factor > 1 else "below"
        yield f"  {turn.winner} wins if the {turn.assumption} is {side} {turn.factor:.3g} times the assumed."
    if not contest.turns:
        yield "  No single assumption turns the choice within its range."
