"""A campaign as blocks. `tokens_per_s` is the job's fault-free speed, or None if unknown."""

import math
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
    "maintenance": "planned stops",
    "slowdown": "running slower",
    "stalls": "stalls for spare lasers and link flaps",
    "protection": "pauses for protection",
    "ring_lock": "microrings out of lock",
}
_LOSS_MODELS = {WINDOW: "the work since the last checkpoint", DARK_CHANNELS: "only the dark channels"}
_MECHANISMS = {
    "light_reserve": "LightReserve alone",
    "triage_guard": "TriageGuard alone, on lasers",
    "link_protection": "TriageGuard alone, on pluggable links",
    "thermalead": "ThermaLead alone",
    "predictive": "All: the predictive policy",
    "clairvoyant": "Clairvoyant, with the same budget",
    "no_telemetry": "LightReserve with no telemetry",
}
_ACTIONS = {
    "lasers_retired": "lasers retired",
    "retired_needlessly": "of them needlessly",
    "spares_moved": "spares moved",
    "warm_spare_hours": "hours of spares warmed for alarms",
    "links_replaced": "links replaced in time",
    "links_drained": "links drained",
    "needless_link_visits": "needless visits to links",
}
_NOTABLE_GAIN = 0.0005
_NOTABLE_WAIT = 0.005
_WIDE_INTERVAL = 0.02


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
            f"{reactive.lost['no_spare_server']:.1%} of the time."
            + " Raise gpus.spare_servers to wait less."
            * campaign.spares_stated
        )
    low, high = reactive.goodput_ci95
    if high - low > _WIDE_INTERVAL:
        lines.append("Goodput varies widely from run to run. Raise runs to narrow its interval.")
    pools = _pool_blocks(campaign) if campaign.mechanisms else ()
    return [*filter(None, lines), *pools, *_mechanism_blocks(campaign)]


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
        *_pool_blocks(campaign),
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
    """Under both loss models, where pools of lasers matter."""
    lines = []
    for model, policies in campaign.by_loss_model.items():
        ours, theirs, tuned = policies["predictive"], policies["reactive"], campaign.tuned[model]
        if tuned.pools and tuned.goodput - theirs.goodput >= _NOTABLE_GAIN:
            lines.append(
                f"If an empty laser pool loses {_LOSS_MODELS[model]}: {theirs.goodput:.1%} reactive, "
                f"{tuned.goodput:.1%} reactive on tuned pools, {ours.goodput:.1%} predictive."
            )
    ours, tuned = campaign.policies["predictive"], campaign.tuned[campaign.loss_model]
    if abs(ours.at_equal_cost().goodput - tuned.at_equal_cost().goodput) < _NOTABLE_GAIN:
        worth = "changes goodput by less than 0.05 points"
    else:
        worth = f"is worth {_gain(ours, tuned)} points of goodput"
    verdict = f"Predictive control {worth}{' on tuned pools' * bool(lines)}, at equal cost."
    if not tuned.pools and tuned.goodput - campaign.policies["reactive"].goodput >= _NOTABLE_GAIN:
        lines.append(f"Steering round dead uplinks gives {tuned.goodput:.1%} with no prediction.")
    return "\n".join([*lines, verdict])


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
        reactive, predictive, tuned = policies["reactive"], policies["predictive"], campaign.tuned[model]
        rows.append(
            [
                _LOSS_MODELS[model],
                *(f"{one.goodput:.2%}" for one in (reactive, tuned, predictive)),
                _gain(predictive, tuned),
                _per_mw_text(predictive, tokens_per_s, power_w),
                f"{capacity_saved(predictive, tuned):z.2%}",
            ]
        )
    yield Heading("What prediction is worth")
    header = ["An empty laser pool loses", "Reactive", "Tuned reactive", "Predictive", "Gain, points"]
    yield Table([*header, "Tokens/s per MW", "Capacity saved"], rows, range(1, 7))
    yield "Both savings are over the tuned reactive policy, and the gain is at equal whole cost."
    if actions := campaign.policies["predictive"].actions:
        taken = ", ".join(f"{actions[key]:,.1f} {label}" for key, label in _ACTIONS.items() if key in actions)
        yield f"In a mean run: {taken}."
    if "guard_open_share" in actions:
        yield f"The lasers' guard was open {actions['guard_open_share']:.0%} of the time."


def _pool_blocks(campaign: Campaign) -> Iterator[Block]:
    designs = {
        "Reactive: the file's": campaign.policies["reactive"],
        "Tuned reactive": campaign.tuned[campaign.loss_model],
        "Predictive: LightReserve's": campaign.policies["predictive"],
    }
    rows = [
        [
            name,
            *(f"{count:,}" for count in (pools.count, pools.lasers, pools.spares, pools.warm, pools.spread)),
            f"{math.floor(pools.coverage * 1e6) / 1e6:.4%}",
            f"{one.extra_cost:+z.2%}",
        ]
        for name, one in designs.items()
        if (pools := one.pools)
    ]
    if rows:
        yield Heading("Laser pools")
        header = ["Policy", "Pools", "Lasers", "Spares", "Warm", "Spread", "Coverage bound", "Cost"]
        yield Table(header, rows, range(1, 8))


def _mechanism_blocks(campaign: Campaign) -> Iterator[Block]:
    if campaign.mechanisms:
        tuned = campaign.tuned[campaign.loss_model]
        rows = [["None: tuned reactive", f"{tuned.goodput:.2%}", "-", "-"]]
        for name, one in campaign.mechanisms.items():
            more = f"{one.goodput / tuned.goodput - 1:+z.2%}" if tuned.goodput else "-"
            rows.append([_MECHANISMS[name], f"{one.goodput:.2%}", _gain(one, tuned), more])
        rows.append(["FoldFit, under any policy", "-", "-", f"{campaign.foldfit_gain:+z.2%}"])
        yield Heading("What each mechanism adds to the tuned reactive policy")
        yield Table(["Controller", "Goodput", "Points at equal cost (95%)", "Tokens/s"], rows, (1, 2, 3))


def _gain(outcome: Outcome, baseline: Outcome) -> str:
    """At equal whole cost."""
    ours, theirs = outcome.at_equal_cost(), baseline.at_equal_cost()
    low, high = ours.gain_ci95(theirs)
    return f"{100 * (ours.goodput - theirs.goodput):+z.2f} ({100 * low:z.2f} to {100 * high:z.2f})"
