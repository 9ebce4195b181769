"""A dump of one or many commands. Each section goes to every reader, and one that none knows is named."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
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
from lightloom.formats.operator.origin import Origin, Section, sections

Readers = Sequence[tuple[str, Callable[[Any, Origin, Capture], None]]]

_TEXT_READERS: Readers = [
    ("SONiC", sonic.read_modules),
    ("SONiC", sonic.read_histogram),
    ("port table", port_tables.read_tables),
    ("ethtool", ethtool.read_module),
    ("ethtool", ethtool.read_settings),
    ("mlxlink", mlxlink.read_text),
    ("NIC counters", ethtool.read_counters),
    ("NVUE", nvue.read_modules),
    ("NVUE", nvue.read_link),
    ("EOS", switch_optics.read_arista),
    ("NX-OS", switch_optics.read_nxos),
    ("IOS XR", switch_optics.read_iosxr),
    ("Junos", switch_optics.read_junos),
    ("show interfaces", switch_ports.read_interfaces),
    ("port table", switch_ports.read_status),
    ("InfiniBand counters", infiniband.read_queries),
    ("LLDP", lldp.read_neighbours),
    ("syslog", syslog.read_log),
]
_JSON_READERS: Readers = [("mlxlink", mlxlink.read_json), ("SONiC", sonic.read_config)]
_JSON_START = re.compile(r'^[ \t]*\{\s*["}]', re.MULTILINE)
_TOOL_ERROR = re.compile(r"(?:netlink error|Cannot get|-E-|% ?Invalid).{0,120}")


def read_dump(text: str, origin: Origin, capture: Capture) -> list[str]:
    """Gives the names of the formats that it found."""
    if infiniband.DATABASE.search(text):
        infiniband.read_database(text, origin, capture)
        return ["ibdiagnet"]
    found = (name for section in sections(text, origin) for name in _read_section(section, capture))
    return list(dict.fromkeys(found))


def _read_section(section: Section, capture: Capture) -> Iterator[str]:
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
    found = []
    for name, reader in _JSON_READERS if start else _TEXT_READERS:
        before = len(capture)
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
