"""Check the switch readers against the samples of networktocode/ntc-templates.

Run as `python -m benchmarks.vendor_samples FOLDER`, where FOLDER is a checkout of that repository. Readings,
thresholds and counters are checked against each sample's text, by patterns that share nothing with the
readers. Neighbours and states are checked against the parsed reference beside it.
"""

import math
import re
import sys
from collections import Counter
from pathlib import Path

import yaml

from lightloom.base.errors import InputError
from lightloom.formats.operator.files import read_file, read_fleet
from lightloom.formats.operator.port_names import is_logical

COMMANDS = {
    "arista_eos": r"show_(interfaces(_status|_transceiver.*)?|inventory|lldp.*)",
    "cisco_nxos": r"show_(interface(_brief|_status.*|_transceiver.*)?|lldp.*)",
    "cisco_xr": r"show_(controllers_(?!fabric).*|interfaces|interface_brief|lldp.*)",
    "juniper_junos": r"show_(interfaces|lldp.*)",
}
N = r"[-+]?\d+\.\d+"
LIGHT = rf"{N} mW \(<?({N}) dBm\)"
# For each channel, patterns whose group is one reading.
READINGS = {
    "temperature_c": [
        rf"^ *Temperature +:? *({N}) (?:deg)?C",
        rf"^ *(?:Transceiver Temp|Temperature): +({N})(?: C| degC)? *$",
    ],
    "voltage_v": [
        rf"^ *(?:Voltage|Power supply voltage) +:? *({N}) V",
        rf"^ *(?:Transceiver )?Voltage: +({N}) V(?:olt)? *$",
    ],
    "bias_ma": [
        rf"^ *Current +:? *({N}) mA",
        rf"Tx Bias: +({N})",
        rf"^ +\d +\S.* ({N}) mAmps",
        rf"^ +00 .* ({N}) *$",
    ],
    "tx_power_dbm": [
        rf"Tx Power +:? *({N}) dBm",
        rf"Tx Power: +{LIGHT}",
        rf"Lane \d Tx power: ({N} mW)",
        rf"^ +\d +.*mAmps +{LIGHT}",
        rf"^ +00 +\S+ +({N})",
    ],
    "rx_power_dbm": [
        rf"Rx Power +:? *({N}) dBm",
        rf"Rx Power: +{LIGHT}",
        rf"Lane \d Rx power: ({N} mW)",
        rf"^ +\d +.*mAmps.*\) +{LIGHT}",
        rf"^ +00 +\S+ +{N} +{N} +({N})",
    ],
}
COUNTERS = {
    "rx_errors": r"(\d+) (?:input errors?|CRC)\b",
    "symbol_errors": r"(\d+) symbol|Errored blocks +(\d+)",
    "discards": r"(\d+) (?:(?:input|output) discards?|total (?:input|output) drops)",
    "fec_corrected": r" Corrected Codeword Count: (\d+)",
    "fec_uncorrected": r"Uncorrected Codeword Count: (\d+)",
}
PORT = re.compile(
    r"^(?:(?:Operational|PHY) data for interface:? |Physical interface: )?([A-Za-z][\w/.-]*\d)\b", re.M
)


def port_texts(text):
    for serial, port in {
        s: p for p, s in re.findall(r"interface (\S+):\n(?s:.*?)Serial number: (\w+)", text)
    }.items():
        text = re.sub(
            rf"(?m)^(?= +Vendor SN: +{serial})", f"{port}\n", text
        )  # A CPAK's section names no port.
    starts, found = list(PORT.finditer(text)), {}
    starts = [match for match in starts if not match[1].startswith(("Lane", "VLAN1", "Port"))]
    for match, end in zip(starts, [*(m.start() for m in starts[1:]), None], strict=False):
        found[match[1]] = found.get(match[1], "") + text[match.start() : end]
    return {port: own for port, own in found.items() if not is_logical(port)}


def number(text):
    return 10 * math.log10(max(float(text[:-3]), 1e-4)) if text.endswith("mW") else float(text)


def values(record, channel, port):
    pairs = zip(record.ids, record.readings.get(channel, []), strict=False)
    return [max(float(v), -40.0) for name, v in pairs if name.partition(":")[2] == port and not math.isnan(v)]


def same(one, other):
    """As sets, since a module's temperature is repeated on each lane."""
    pairs = ((one, other), (other, one))
    return all(any(abs(a - b) < 0.015 for b in rest) for own, rest in pairs for a in own)


def arista_readings(text):
    """By port and channel: the reading, and then any thresholds."""
    found, channels = {}, list(READINGS)
    for place, table in enumerate(re.split(r"^-{3,} .*", text, flags=re.M)[1:]):
        for port, *cells in (line.split() for line in table.splitlines() if line.startswith("Et")):
            own = (
                {channels[place]: cells}
                if "Threshold" in text
                else {c: [v] for c, v in zip(channels, cells, strict=False)}
            )
            found.setdefault(port, {}).update(
                {c: [float(v) for v in vs if v != "N/A"] for c, vs in own.items()}
            )
    return found


def check_optics(fleet, text, is_arista):
    ports = {name.partition(":")[2]: port for name, port in fleet.ports.items()}
    for port, own in (arista_readings(text) if is_arista else port_texts(text)).items():
        for channel, patterns in READINGS.items():
            limits = [v for v in ports[port].limits.get(channel, ()) if v == v] if port in ports else []
            if is_arista:
                wanted, stated = own.get(channel, [])[:1], own.get(channel, [])[1:]
                yield from [("thresholds", port, same(stated, limits))] * bool(stated)
            else:
                wanted = [number(v) for pattern in patterns for v in re.findall(pattern, own, re.M)]
                wanted = [v for v in wanted if v or channel != "voltage_v"]
                printed = [float(v) for v in re.findall(N, own)]
                yield from (("thresholds", port, any(abs(v - p) < 0.015 for p in printed)) for v in limits)
                if (
                    re.search(r"Rx Power .*dBm.*dBm|Receive Power.* [1-9]\.", own)
                    and channel == "rx_power_dbm"
                ):
                    yield "thresholds", port, bool(limits)
            if wanted or values(fleet.telemetry, channel, port):
                yield "readings", f"{port} {channel}", same(wanted, values(fleet.telemetry, channel, port))
        if not is_arista and (serials := re.findall(r"(?i)serial number(?: is|:) *(\S+)", own)):
            yield "serials", port, port in ports and ports[port].serial == serials[-1]


def check_counters(fleet, text):
    for port, own in port_texts(text).items():
        for channel, pattern in COUNTERS.items():
            counts = [int(match[1] or match[2]) for match in re.finditer(pattern, own)]
            if counts:
                total = sum(counts) if channel == "discards" else max(counts)
                yield "counters", f"{port} {channel}", values(fleet.counters, channel, port) == [total]


def check_rows(fleet, rows):
    ports = {name.partition(":")[2]: port for name, port in fleet.ports.items()}
    for row in rows:
        name = row.get("port") or row.get("interface") or row.get("name") or ""
        status = (
            row.get("protocol_status") or row.get("link_status") or row.get("status") or row.get("intf_state")
        )
        if status and "serial" not in row and not is_logical(name):
            is_up = status.lower().startswith(("up", "connected"))
            yield "states", name, name in ports and (ports[name].state == "up") == is_up
        if row.get("sn") and re.search("SFP|CAB|QDD", row["pid"]):
            yield "serials", name, ports[f"Et{name}"].serial == row["sn"]
        if row.get("media_type") and "max_slot_power" in row:
            yield "types", name, ports[name].kind == row["media_type"]


def check_neighbours(path, rows, text):
    read = {(n.port, n.peer, n.peer_port) for n in read_file(path, path.parent)[0].neighbours}
    for row in rows:
        peer = row.get("neighbor_name") or row.get("neighbor") or row.get("chassis_id")
        peer = peer or re.search(rf"(\S+)\s+{row['local_interface']} ", text)[1]  # The reference lost it.
        wanted = (
            row["local_interface"],
            peer,
            (row.get("neighbor_interface") or row["neighbor_port_id"]).strip('"'),
        )
        yield "neighbours", wanted[0], wanted in read and all(name in text for name in wanted)
    yield "neighbours", "their number", len(read) == len({tuple(map(str, row.values())) for row in rows})


def check(path):
    text, command = path.read_text(), path.parent.name
    rows = yaml.safe_load(path.with_suffix(".yml").read_text())["parsed_sample"]
    if "lldp" in command:
        return list(check_neighbours(path, rows, text))
    try:
        fleet = read_fleet([path])
    except InputError:
        return [("files", "holds no physical port", not port_texts(text))]
    found = [("files", part, False) for part in fleet.skipped_parts if "all but the last" not in part]
    if re.search("transceiver(?!_hardware)|controllers", command):
        found += check_optics(fleet, text, "arista" in path.parts[-3])
    return [*found, *check_counters(fleet, text), *check_rows(fleet, rows)]


def main(folder):
    paths = [
        path
        for vendor, commands in COMMANDS.items()
        for path in sorted(Path(folder, "tests", vendor).glob("*/*.raw"))
        if re.fullmatch(commands, path.parent.name)
    ]
    checked, wrong = Counter(), 0
    for path in paths:
        for kind, what, is_right in check(path):
            checked[kind] += 1
            wrong += not is_right
            if not is_right:
                print(f"{path.name}: {kind}: {what}")
    print(
        f"{len(paths)} samples; {wrong} wrong of", ", ".join(f"{n:,} {kind}" for kind, n in checked.items())
    )
    return int(wrong > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
