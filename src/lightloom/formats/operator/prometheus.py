"""Prometheus metrics of the exporters whose names are known."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from prometheus_client.parser import text_string_to_metric_families

from lightloom.base.errors import InputError
from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.commands.infiniband import guid
from lightloom.formats.operator.fields import note_fields
from lightloom.formats.operator.names import Meaning, lacks_unit, metric_meaning, record
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.port_names import is_logical, rdma_port
from lightloom.model.cabling import HOST
from lightloom.model.fleet.port import State, port_id

Samples = Sequence[tuple[float, float]]  # Times and values, oldest first.

_SAMPLE = re.compile(r"^([a-zA-Z_:][\w:]*)(\{.*\})? +[-+\w.]+(?: +[\d.]+)? *$", re.MULTILINE)
_SIGN = re.compile(r'^(?:# (?:HELP|TYPE) \w|\w+\{\w+=")', re.MULTILINE)
_PORT_LABELS = (
    *("interface", "interface_name", "ifname", "ifdescr", "local_port", "port"),
    *("component_name", "name", "device"),
)
_HOST_LABELS = ("guid", "local_guid", "hostname", "host", "switch", "node", "source", "target", "device")
_LANE_LABELS = ("lane", "channel", "channel_index", "laser_index", "lane_id", "priority", "prio", "queue")
_SCRAPE_LABELS = ("job", "instance", "__name__")  # Two jobs that scrape one device see the same events.
_NAMES_A_PORT = re.compile(rf"[{{,](?:{'|'.join(_PORT_LABELS)})=", re.IGNORECASE)
_NOT_OF_LINKS = re.compile(r"node_(?!network_|infiniband_|ethtool_)")  # Disks are devices too.
_BYTES_PER_S = {"B/s": 1, "bit/s": 1 / 8, "Mbit/s": 1e6 / 8}


def is_useful(metric: str) -> bool:
    return metric_meaning(metric) is not None


def is_exposition(text: str) -> bool:
    return bool(_SIGN.search(text))


def read_metrics(text: str, origin: Origin, capture: Capture) -> None:
    lines = []
    for match in _SAMPLE.finditer(text):
        if is_useful(match[1]):
            lines.append(match[0])
        elif _NAMES_A_PORT.search(match[2] or "") and not _NOT_OF_LINKS.match(match[1]):
            capture.unknown_names[match[1]] = None
    try:
        samples = [s for family in text_string_to_metric_families("\n".join(lines)) for s in family.samples]
    except (ValueError, IndexError) as error:
        raise InputError(f"is not valid Prometheus text ({error}). Save the page again.") from None
    series: dict[str, list[tuple[Mapping[str, str], Samples]]] = {}
    for sample in samples:
        stamp = origin.time_s if sample.timestamp is None else float(sample.timestamp)
        time_s = stamp * 1000 if sample.timestamp and stamp < 1e8 else stamp  # OpenMetrics counts seconds.
        if abs(time_s) < 1e11:
            series.setdefault(sample.name, []).append((sample.labels, [(time_s, sample.value)]))
        else:
            capture.skip(f"samples of {sample.name} whose time is no date")
    for metric in sorted(series):
        note_metric(capture, metric, series[metric], origin.host)


def note_metric(
    capture: Capture, metric: str, series: Iterable[tuple[Mapping[str, str], Samples]], host: str = ""
) -> None:
    """Series that only an unknown label tells apart are taken to be of different devices."""
    what = metric_meaning(metric)
    if what is None or lacks_unit(what):
        capture.unread[f"{metric} (no unit)"] = None
        return
    alike: dict[tuple[str, str, str, float], list[tuple[dict[str, str], Samples]]] = {}
    for labels, samples in series:
        rest = {name.lower(): text for name, text in labels.items()}
        _note_infiniband(capture, rest)
        device, port = _take_port(rest, metric, host)
        if port and samples and not is_logical(port):
            lane = _take(rest, _LANE_LABELS) or what.lane
            alike.setdefault((device, port, lane, samples[-1][0]), []).append((rest, samples))
        elif not port and what.channel != "labels":
            capture.skip(f"{metric}, which has no label that names a port")
    for (device, port, lane, _), group in alike.items():
        telling = sorted({name for rest, _ in group for name in rest if rest[name] != group[0][0].get(name)})
        for rest, samples in group:
            own = "/".join(filter(None, [device, *(rest.get(name, "") for name in telling)]))
            _note_series(capture, port_id(own, port), what._replace(lane=lane), rest, samples)


def _take_port(labels: dict[str, str], metric: str, host: str) -> tuple[str, str]:
    if "infiniband" in metric and {"device", "port"} <= set(labels):
        port = rdma_port(labels.pop("device"), labels.pop("port"))
    else:
        port = _take(labels, _PORT_LABELS)
    device = re.sub(r":\d+$", "", _take(labels, (*_HOST_LABELS, "instance")))
    for name in _SCRAPE_LABELS:
        labels.pop(name, None)
    return guid(device) or host, port


def _note_infiniband(capture: Capture, labels: Mapping[str, str]) -> None:
    """Both exporters of a whole fabric name nodes and their neighbours in labels."""
    node, far = (
        guid(_take(dict(labels), names)) for names in (("guid", "local_guid"), ("uplink_guid", "remote_guid"))
    )
    for own, names in ((node, ("switch", "hca", "local_name")), (far, ("uplink", "remote_name"))):
        if own and (description := _take(dict(labels), names)):
            capture.aliases[own] = description
    port, far_port = (
        _take(dict(labels), names) for names in (("port", "local_port"), ("uplink_port", "remote_port"))
    )
    if node and far:
        role = HOST if labels.get("uplink_type") == "CA" else ""
        capture.neighbours.append(Neighbour(node, port, far, far_port, role))


def _note_series(
    capture: Capture, port: str, what: Meaning, labels: Mapping[str, str], samples: Samples
) -> None:
    time_s, value = samples[-1]
    if what.channel == "labels":
        note_fields(capture, port, time_s, labels.items())
    elif what.channel == "state":
        state = dict(pair.split("=") for pair in what.unit.split()).get(f"{value:g}")
        if state and capture.ports.get((time_s, port), {}).get("state") != State.SHUT:
            capture.describe(port, time_s, state=State(state))
    elif what.channel == "speed":
        bytes_per_s = value * _BYTES_PER_S[what.unit]
        capture.describe(port, time_s, bytes_per_s=bytes_per_s if 0 < bytes_per_s < 1e15 else None)
    else:
        for time_s, value in samples[-1:] if what.threshold else samples:
            record(capture, port, time_s, what, value if value < math.inf else math.nan)


def _take(labels: dict[str, str], names: tuple[str, ...]) -> str:
    return next((labels.pop(name) for name in names if labels.get(name)), "")
