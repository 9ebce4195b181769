"""A simulation as a Perfetto trace."""

from lightloom.formats.perfetto import Trace
from lightloom.sim.flow.result import Simulation

_RANK_SPANS, _LINKS = 100_000, 64


def simulation_trace(found: Simulation) -> Trace:
    trace, stages = Trace(), found.traffic.stages
    for event in found.events:
        trace.instant("Overview", "events", event.label, event.time_s)
    for segment in found.critical_path:
        details = {key: value for key, value in found.segment_dict(segment).items() if isinstance(value, str)}
        trace.span("Overview", "critical path", segment.kind, segment.start_s, segment.end_s, **details)
    spans = sorted(found.stage_spans(), key=lambda span: span[1])
    for number, start_s, end_s in spans:
        stage = stages[number]
        trace.span("Overview", stage.track, stage.label, start_s, end_s, repeats=stage.repeats)
    if not found.settings.barriers:
        _add_ranks(trace, found, [number for number, *_ in spans if not stages[number].joint])
    links = found.notable_links(_LINKS)
    for link, loads in zip(links, found.sampled_utilisation(links).T.tolist(), strict=True):
        for time_s, load in zip(found.links.sample_times_s.tolist(), [*loads, 0.0], strict=True):
            trace.counter("Link load", found.network.link_name(link), time_s, {"%": round(100 * load, 2)})
    return trace


def _add_ranks(trace: Trace, found: Simulation, numbers: list[int]) -> None:
    """Each span starts with the stage's delay."""
    for thread in found.spaced_threads(_RANK_SPANS // max(1, len(numbers))):
        open_s, end_s = found.open_s[:, thread].tolist(), found.end_s[:, thread].tolist()
        for number in numbers:
            stage = found.traffic.stages[number]
            if (start_s := open_s[number] - stage.delay_s * stage.repeats) < end_s[number]:
                trace.span("Ranks", f"rank {thread}: {stage.track}", stage.label, start_s, end_s[number])
