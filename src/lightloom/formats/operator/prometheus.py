"""Prometheus metrics from any exporter whose names say what they measure."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from lightloom.base.errors import InputError
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.ethtool import rdma_port
from lightloom.formats.operator.names import lacks_unit, measured, record
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.syslog import is_logical
from lightloom.model.fleet.port import DOWN, SHUT, UP, port_id

_SAMPLE = re.compile(r"^([a-zA-Z_:][\w:]*)(?:\{.*\})? +[-+\w.]+(?: +[\d.]+)? *$", re.MULTILINE)
_SIGN = re.compile(r'^(?:# (?:HELP|TYPE) \w|\w+\{\w+=")', re.MULTILINE)
_PORT_LABELS = (
    "interface",
    "interface_name",
    "ifname",
    "ifdescr",
    "port",
    "component_name",
    "name",
    "device",
)
_HOST_LABELS = ("hostname", "host", "switch", "node", "source", "target", "device", "instance")
_LANE_LABELS = ("lane", "channel", "channel_index", "laser_index", "lane_id")
_STATES: dict[str, dict[float, str]] = {
    "node_network_carrier": {1: UP, 0: DOWN},
    "node_infiniband_physical_state_id": {5: UP, 2: DOWN, 3: SHUT},
}
_SPEEDS = ("node_network_speed_bytes", "node_infiniband_rate_bytes_per_second")


@lru_cache(maxsize=2**14)
def is_useful(metric: str) -> bool:
    """Our own metrics are left out, or `watch` would feed on itself."""
    known = metric in _STATES or metric in _SPEEDS or measured(metric) is not None
    return known and not metric.startswith("lightloom_") and not metric.endswith("_created")


def read_metrics(text: str, origin: Origin, capture: Capture) -> None:
    if not _SIGN.search(text):
        return
    lines = [match[0] for match in _SAMPLE.finditer(text) if is_useful(match[1])]
    try:
        samples = [s for family in text_string_to_metric_families("\n".join(lines)) for s in family.samples]
    except (ValueError, IndexError) as error:
        raise InputError(f"is not valid Prometheus text ({error}). Save the page again.") from None
    for sample in samples:
        stamp = origin.time_s if sample.timestamp is None else float(sample.timestamp)
        time_s = stamp * 1000 if sample.timestamp and stamp < 1e8 else stamp  # OpenMetrics stamps are seconds
        if abs(time_s) < 1e11:
            note_series(capture, sample.name, sample.labels, [(time_s, sample.value)], origin.host)


def note_series(
    capture: Capture,
    metric: str,
    labels: Mapping[str, str],
    samples: Sequence[tuple[float, float]],
    host: str = "",
) -> None:
    """`samples` are times and values, oldest first."""
    rest = {name.lower(): text for name, text in labels.items()}
    if "infiniband" in metric and {"device", "port"} <= set(rest):
        port = rdma_port(rest.pop("device"), rest.pop("port"))
    else:
        port = _take(rest, _PORT_LABELS)
    if not port or is_logical(port) or not samples:
        return
    module = port_id(re.sub(r":\d+$", "", _take(rest, _HOST_LABELS)) or host, port)
    time_s, value = samples[-1]
    if metric in _STATES:
        capture.describe(module, time_s, state=_STATES[metric].get(value, ""))
    elif metric in _SPEEDS:
        capture.describe(module, time_s, bytes_per_s=value if 0 < value < 1e15 else 0.0)
    elif what := measured(metric):
        if lacks_unit(what):
            capture.unread[f"{metric} (no unit)"] = None
            return
        rest.pop("job", None)  # two jobs that scrape one target count the same events
        what = what._replace(lane=_take(rest, _LANE_LABELS) or what.lane)
        part = f"{metric} {sorted(rest.items())}"
        for time_s, value in samples[-1:] if what.threshold else samples:
            record(capture, module, time_s, what, value, of=part)


def _take(labels: dict[str, str], names: tuple[str, ...]) -> str:
    return next((labels.pop(name) for name in names if labels.get(name)), "")
