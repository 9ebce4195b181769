"""A watcher's state in Prometheus' text format. Nothing is exported for a value that is not known."""

import math
import time
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lightloom.devices.watch.watcher import Watcher
from lightloom.model.fleet.port import host_of
from lightloom.model.fleet.telemetry import COUNTERS
from lightloom.model.fleet.triage import WORTH_ACTING, ModuleRisk

_MODULE = ("device", "module")
_MODULE_GAUGES = {
    "module_risk": "The chance of failing within the horizon.",
    "module_risky_samples": "The latest samples in a row that left the risk at 0.5 or more.",
    "module_impact": "What its failure would cost, in hosts where the cabling is known.",
    "module_fails_in_seconds": "From its latest sample to its limit, if the drift carries on.",
    "module_last_seen_timestamp_seconds": "The time of its latest sample.",
    "frame_loss_ratio": "Extrapolated from the FEC histogram, or as the switch reports it.",
}
_LANE_GAUGES = {
    "ber": ("pre_fec_ber", 1.0, "The bit error ratio before FEC."),
    "rx_power_dbm": ("rx_power_dbm", 1.0, "Receive power; -40 is no light."),
    "tx_power_dbm": ("tx_power_dbm", 1.0, "Transmit power; -40 is no light."),
    "bias_ma": ("bias_amperes", 1e-3, "The laser's bias current."),
    "temperature_c": ("temperature_celsius", 1.0, "The module's temperature."),
}


class _Families(Collector):
    def __init__(self, families: Iterator[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return self._families


def module_metrics(watcher: Watcher) -> bytes:
    return generate_latest(_Families(_modules(watcher)))


def source_metrics(watcher: Watcher) -> bytes:
    return generate_latest(_Families(_sources(watcher)))


def _modules(watcher: Watcher) -> Iterator[Metric]:
    gauges = [
        GaugeMetricFamily(f"lightloom_{name}", text, labels=_MODULE) for name, text in _MODULE_GAUGES.items()
    ]
    lanes = {
        channel: (GaugeMetricFamily(f"lightloom_{name}", text, labels=[*_MODULE, "lane"]), scale)
        for channel, (name, scale, text) in _LANE_GAUGES.items()
    }
    counters = {
        c: CounterMetricFamily(f"lightloom_{c}", "As the device counts it.", labels=_MODULE) for c in COUNTERS
    }
    causes = GaugeMetricFamily(
        "lightloom_module_finding_risk",
        "The risk from one kind of finding, from 0.01.",
        labels=[*_MODULE, "kind"],
    )
    for module in watcher.result.modules:
        labels = [host_of(module.ports[0]), module.ports[0]]
        for gauge, value in zip(gauges, _module_values(module, watcher), strict=True):
            if value is not None and math.isfinite(value):
                gauge.add_metric(labels, value)
        for lane, readings in module.lanes.items():
            for channel in readings.keys() & lanes.keys():
                lanes[channel][0].add_metric([*labels, lane], readings[channel] * lanes[channel][1])
        for channel in module.counters.keys() & counters.keys():
            counters[channel].add_metric(labels, module.counters[channel])
        for kind, risk in {
            f.kind: f.risk for f in reversed(module.findings) if f.risk >= WORTH_ACTING
        }.items():
            causes.add_metric([*labels, kind], risk)
    yield from (*gauges, causes, *(gauge for gauge, _ in lanes.values()), *counters.values())


def _module_values(module: ModuleRisk, watcher: Watcher) -> tuple[float | None, ...]:
    """In the order of _MODULE_GAUGES. A port known only from a log is not expected to report again."""
    return (
        module.risk,
        watcher.risky_samples.get(module.ports[0], 0),
        module.impact,
        module.fails_at_s - module.seen_at_s,
        module.seen_at_s if module.lanes or module.counters else None,
        module.frame_loss_ratio,
    )


def _sources(watcher: Watcher) -> Iterator[Metric]:
    yield GaugeMetricFamily("lightloom_last_poll_timestamp_seconds", "When the last poll ended.", time.time())
    yield GaugeMetricFamily(
        "lightloom_pre_fec_ber_limit", "The BER that counts as failure.", watcher.ber_limit
    )
    up, heard, patience, skipped = families = [
        GaugeMetricFamily(f"lightloom_source_{name}", text, labels=["source"])
        for name, text in (
            ("up", "1 if the last attempt to read it worked."),
            ("last_news_timestamp_seconds", "When it last had new data; 0 if never."),
            ("silent_after_seconds", "How long it may go without new data."),
            ("files_not_understood", "Files, metrics or gNMI paths that were left out, in whole or in part."),
        )
    ]
    for state in (source.state for source in watcher.sources):
        up.add_metric([state.name], not state.problem)
        heard.add_metric([state.name], state.heard_at_s)
        patience.add_metric([state.name], state.silent_after_s)
        skipped.add_metric([state.name], len(state.skipped))
    yield from families
