"""A campaign as blocks. `tokens_per_s` is the job's fault-free speed, or None if unknown."""

from collections.abc import Iterator, Mapping

from lightloom.base.units import format_count, format_time
from lightloom.report.document import Block, Chart, Heading, Table
from lightloom.sim.campaign.outcome import Campaign, Outcome
from lightloom.spec.faults import DARK_CHANNELS, WINDOW
from lightloom.study.as_dict import capacity_saved, per_mw

_CAUSES = {
    "checkpoints": "writing checkpoints",
    "lost_work": "lost work",
    "restarts": "restarts",
    "no_spare_server": "waiting for a spare server",
    "fewer_gpus": "running on fewer GPUs",
    "maintenance": "planned maintenance",
    "slowdown": "running slower",
    "stalls": "stalls for spare lasers and link flaps",
    "protection": "pauses for protection",
    "ring_lock": "microrings out of lock",
}
_LOSS_MODELS = {WINDOW: "the work since the last checkpoint", DARK_CHANNELS: "only the dark channels"}
_MECHANISMS = {
    "light_reserve": "LightReserve alone",
    "triage_guard": "TriageGuard alone",
    "thermalead": "ThermaLead alone (needs faults.rings)",
    "foldfit": "FoldFit alone (acts on iteration time only)",
    "predictive": "All four: the predictive policy",
    "clairvoyant": "Clairvoyant, with the same budget",
    "no_telemetry": "Moving spares with no telemetry",
}
_ACTIONS = {
    "lasers_retired": "lasers retired",
    "retired_needlessly": "of them needlessly",
    "spares_moved": "spares moved",
    "warm_spare_hours": "hours of warm spares",
}
_NOTABLE_WAIT = 0.005


def _per_mw_text(outcome: Outcome, tokens_per_s: float | None, power_w: float) -> str:
    return "-" if tokens_per_s is None else f"{per_mw(outcome, tokens_per_s, power_w):,.0f}"


def goodput_summary(campaign: Campaign, tokens_per_s: float | None, power_w: float) -> list[Block]:
    reactive = campaign.policies["reactive"]
    lines: list[Block] = [
        f"Goodput, simulated over {_runs(campaign)}. {campaign.scope}".strip(),
        _policy_table(campaign.policies, tokens_per_s, power_w),
        _main_losses(reactive),
        _worth_of_prediction(campaign),
    ]
    if reactive.lost["no_spare_server"] >= _NOTABLE_WAIT:
        lines.append(
            f"The {campaign.spare_servers:,} spare servers run out for "
            f"{reactive.lost['no_spare_server']:.1%} of the time. Raise gpus.spare_servers to wait less."
        )
    return [*filter(None, lines), *_mechanism_blocks(campaign)]


def goodput_blocks(campaign: Campaign, tokens_per_s: float | None, power_w: float) -> list[Block]:
    policies = campaign.policies
    causes = [cause for cause in _CAUSES if any(one.lost[cause] > 1e-9 for one in policies.values())]
    causes = list(dict.fromkeys([*causes, "no_spare_server"]))
    rows = [[_CAUSES[cause], *(f"{one.lost[cause]:.2%}" for one in policies.values())] for cause in causes]
    counts = [[count.name, f"{count.units:,}", f"{count.faults:,.2f}"] for count in campaign.faults]
    return [
        Heading("Goodput under faults"),
        f"Simulated: {_runs(campaign)}, {campaign.spare_servers:,} spare servers. {campaign.scope}".strip(),
        _policy_table(policies, tokens_per_s, power_w),
        Heading("Where the lost time went"),
        _loss_chart(policies, causes),
        Table(["Share of wall time", *policies], rows, range(1, len(policies) + 1)),
        *([Table(["What failed", "Units", "Failures a run"], counts, (1, 2))] if counts else []),
        *_loss_model_blocks(campaign, tokens_per_s, power_w),
        *_mechanism_blocks(campaign),
    ]


def _runs(campaign: Campaign) -> str:
    return f"{format_count(campaign.runs, 'run')} of {format_time(campaign.span_s)}"


def _policy_table(policies: Mapping[str, Outcome], tokens_per_s: float | None, power_w: float) -> Table:
    rows = [
        [
            name,
            f"{one.goodput:.1%}",
            "{:.1%} to {:.1%}".format(*one.goodput_ci95),
            f"{one.interruptions:,.1f}",
            _per_mw_text(one, tokens_per_s, power_w),
        ]
        for name, one in policies.items()
    ]
    return Table(["Policy", "Goodput", "95% interval", "Interruptions", "Tokens/s per MW"], rows, range(1, 5))


def _main_losses(reactive: Outcome) -> str:
    ranked = sorted(reactive.lost.items(), key=lambda item: -item[1])
    named = [f"{_CAUSES[cause]} {share:.1%}" for cause, share in ranked[:4] if share >= 0.0005]
    return f"Reactive loses most to: {', '.join(named)}." if named else ""


def _worth_of_prediction(campaign: Campaign) -> str:
    """Under both loss models, unless there is nothing to tell."""
    pairs = {model: (each["predictive"], each["reactive"]) for model, each in campaign.by_loss_model.items()}
    if all(abs(ours.goodput - theirs.goodput) < 0.0005 for ours, theirs in pairs.values()):
        return "Predictive control changes goodput by less than 0.05 points here."
    return "\n".join(
        f"If an empty laser pool loses {_LOSS_MODELS[model]}: {theirs.goodput:.1%} reactive, "
        f"{ours.goodput:.1%} predictive, {capacity_saved(ours, theirs):z.1%} of capacity saved."
        for model, (ours, theirs) in pairs.items()
    )


def _loss_chart(policies: Mapping[str, Outcome], causes: list[str]) -> Chart:
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": _CAUSES[cause],
            "y": list(policies),
            "x": [one.lost[cause] for one in policies.values()],
            "hovertemplate": "%{x:.2%}",
        }
        for cause in causes
    ]
    layout = {
        "barmode": "stack",
        "height": 300,
        "xaxis": {"title": {"text": "Share of wall time lost"}, "tickformat": ".1~%"},
        "yaxis": {"autorange": "reversed", "automargin": True},
        "legend": {"traceorder": "normal"},
    }
    return Chart(traces, layout)


def _loss_model_blocks(campaign: Campaign, tokens_per_s: float | None, power_w: float) -> Iterator[Block]:
    rows = []
    for model, policies in campaign.by_loss_model.items():
        reactive, predictive = policies["reactive"], policies["predictive"]
        rows.append(
            [
                _LOSS_MODELS[model],
                f"{reactive.goodput:.2%}",
                f"{predictive.goodput:.2%}",
                _gain(predictive, reactive),
                _per_mw_text(predictive, tokens_per_s, power_w),
                f"{capacity_saved(predictive, reactive):z.2%}",
            ]
        )
    yield Heading("What prediction is worth")
    header = [
        "An empty laser pool loses",
        "Reactive",
        "Predictive",
        "Gain, points",
        "Tokens/s per MW",
        "Capacity saved",
    ]
    yield Table(header, rows, range(1, 6))
    if actions := campaign.policies["predictive"].actions:
        taken = ", ".join(f"{actions[key]:,.1f} {label}" for key, label in _ACTIONS.items())
        yield f"In a mean run: {taken}. The guard was open {actions['guard_open_share']:.0%} of the time."


def _mechanism_blocks(campaign: Campaign) -> Iterator[Block]:
    if campaign.mechanisms:
        reactive = campaign.policies["reactive"]
        rows = [
            [_MECHANISMS[name], f"{one.goodput:.2%}", _gain(one, reactive)]
            for name, one in campaign.mechanisms.items()
        ]
        yield Heading("What each mechanism adds to the reactive policy")
        yield Table(["Controller", "Goodput", "Gain, points (95% interval)"], rows, (1, 2))


def _gain(outcome: Outcome, reactive: Outcome) -> str:
    low, high = outcome.gain_ci95(reactive)
    return f"{100 * (outcome.goodput - reactive.goodput):+z.2f} ({100 * low:z.2f} to {100 * high:z.2f})"
