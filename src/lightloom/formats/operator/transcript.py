"""A dump of one or many commands. Each section goes to every reader, and one that none knows is named."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from lightloom.formats.operator import prometheus, syslog
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.commands import (
    ethtool,
    infiniband,
    lldp,
    mlxlink,
    nvue,
    port_tables,
    sonic,
    switch_optics,
    switch_ports,
)
from lightloom.formats.operator.origin import DumpSection, Origin, sections

Reader = Callable[[Any, Origin, Capture], None]

# Each format's name and reader, and words of which its text must hold one. Looking for those is far quicker.
_TEXT_READERS: list[tuple[str, Reader, str]] = [
    ("SONiC", sonic.read_modules, "sfp |cmis state|tx fault flag"),
    ("SONiC", sonic.read_histogram, "bin"),
    ("port table", port_tables.read_tables, "--|\nport "),
    ("ethtool", ethtool.read_module, ": 0x|module temperature|bias current"),
    ("ethtool", ethtool.read_settings, "settings for"),
    ("mlxlink", mlxlink.read_text, "operational info|module info|physical |histogram of|power current"),
    ("NIC counters", ethtool.read_counters, "_"),
    ("NVUE", nvue.read_modules, "vendor-|ch-|channel-"),
    ("NVUE", nvue.read_thresholds, "alt value"),
    ("NVUE", nvue.read_link, " operational"),
    ("EOS", switch_optics.read_arista, "(celsius)|high warn |high warn\n|\nname: |transceiver slots"),
    ("NX-OS", switch_optics.read_nxos, "transceiver is|sfp is"),
    ("IOS XR", switch_optics.read_iosxr, "for interface"),
    ("IOS XR", switch_optics.read_iosxr_optics, "controller state"),
    ("Junos", switch_optics.read_junos, "physical interface"),
    ("show interfaces", switch_ports.read_interfaces, " is up| is down| is administratively"),
    ("port table", switch_ports.read_status, " status| linep"),
    ("InfiniBand counters", infiniband.read_queries, "counters|errors for"),
    ("ibnetdiscover", infiniband.read_topology, "\nswitch\t|\nswitch |\nca\t|\nca "),
    ("LLDP", lldp.read_neighbours, "interface|device id|local port id"),
    ("syslog", syslog.read_log, ""),
]
_JSON_READERS: list[tuple[str, Reader, str]] = [
    ("mlxlink", mlxlink.read_json, ""),
    ("SONiC", sonic.read_config, ""),
]
_JSON_START = re.compile(r'^[ \t]*\{\s*["}]', re.MULTILINE)
_TOOL_ERROR = re.compile(r"(?:netlink error|Cannot get|-E-|% ?Invalid).{0,120}")


def read_dump(text: str, origin: Origin, capture: Capture) -> list[str]:
    """Gives the names of the formats that it found."""
    if infiniband.DATABASE.search(text):
        infiniband.read_database(text, origin, capture)
        return ["ibdiagnet"]
    found = (name for section in sections(text, origin) for name in _read_section(section, capture))
    return list(dict.fromkeys(found))


def _read_section(section: DumpSection, capture: Capture) -> Iterator[str]:
    text = section.text
    if not text.strip():
        return
    if prometheus.is_exposition(text):
        prometheus.read_metrics(text, section.origin, capture)
        yield "Prometheus"
        return
    place = f"line {section.line}" + f", `{section.command:.80}`" * bool(section.command)
    content: Any = text
    if start := _JSON_START.search(text, endpos=1000):
        try:
            content = json.JSONDecoder().raw_decode(text[start.start() :].lstrip())[0]
        except (ValueError, RecursionError) as error:
            capture.skip(f"{place}: is not valid JSON ({error}). Save it again")
            return
    found, lower = [], f"\n{text.lower()}"
    for name, reader, cues in _JSON_READERS if start else _TEXT_READERS:
        before = len(capture)
        if any(cue in lower for cue in cues.split("|")):
            reader(content, section.origin, capture)
        found += [name] * (len(capture) > before)
    if found in ([], ["syslog"]) and syslog.is_log(text):
        found = ["syslog"]
        if others := syslog.other_lines(text):
            capture.skip(f"{len(others):,} of the lines that are no log entries, such as '{others[0]:.80}'")
    elif not found and (error_line := _TOOL_ERROR.fullmatch(text.strip())):
        capture.skip(f"{place}: holds only the tool's error, {error_line[0]!r}. The port may be empty")
    elif not found:
        capture.skip(f"{place}: holds no module readings, counters, link events or cabling in a known format")
    elif not {"EOS", "LLDP"} & set(found):
        for headings in port_tables.unknown_tables(text):
            capture.skip(f"{place}: the table '{headings:.80}'")
    yield from found
