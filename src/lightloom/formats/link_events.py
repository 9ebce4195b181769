"""What happens to links during a run, as typed or as a table: `2ms degrade leaf0-spine1 50%`."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, choose, suggestion
from lightloom.base.files import PathLike
from lightloom.base.units import parse_time
from lightloom.formats.tables.cells import is_number
from lightloom.formats.tables.measures import quantities
from lightloom.formats.tables.table import Quantity, read_table
from lightloom.formats.tables.units import TIME
from lightloom.model.fault_events import Effect, FaultEvents, Marker, Row
from lightloom.model.graph import LinkGraph

LIMIT_BYTES = 4 * 2**20
ACTIONS = ("down", "up", "degrade", "retune")
_LONGEST_NAME = 256
_LATEST_S = 366 * 86400.0
_TYPED = re.compile(rf"(?i)(.+?) ({'|'.join(ACTIONS)}) (.+?)(?: to)?(?: (\S+(?: %)?))?")
_COLUMNS = {"time": Quantity(TIME, ["at"]), "action": ["event"], "link": ["target", "node"]}
_NOT_A_REMARK = r"^(?!(id|notes?|comments?|remarks?|reason|cause|description|units?)$)"


class Command(NamedTuple):
    """One event as the user wrote it."""

    where: str
    time_s: float
    action: str
    target: str
    value: str

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")


def read_events(events: Iterable[PathLike]) -> list[Command]:
    """Each is typed text, or the path of a table."""
    commands = []
    for event in events:
        is_file = isinstance(event, os.PathLike) or str(event).lower().endswith((".csv", ".tsv", ".txt"))
        commands += read_commands(event) if is_file else [_parse_command(str(event))]
    return commands


def _parse_command(text: str) -> Command:
    where, match = f"event {text!r}", _TYPED.fullmatch(" ".join(text.split()) if len(text) < 1000 else "")
    if not match:
        form = f"TIME {'|'.join(ACTIONS)} LINK"
        raise InputError(f"{where}: is not {form}. Write it like '2ms down leaf0-spine1'.")
    time, action, target, value = match.groups("")
    return Command(where, parse_time(time, where), action, target, value)


def read_commands(path: PathLike) -> list[Command]:
    table = read_table(path, _COLUMNS, {"value": ["to"]}, LIMIT_BYTES)
    table.refuse_unread(_NOT_A_REMARK, "End an outage with a row 'up', or rename the column 'note'.")
    places = (f"{path}, line {line}" for line in table.lines)
    times_s = quantities(table, "time", TIME)
    table.require("time", times_s >= 0, "Give the time since the start.")
    percent = table.unit("value") == "%"
    values = [cell + "%" * (percent and is_number(cell)) for cell in table.text("value")]
    return list(map(Command, places, times_s.tolist(), table.text("action"), table.text("link"), values))


def link_faults(
    commands: Iterable[Command], network: LinkGraph, reconfig_s: float | None
) -> tuple[LinkGraph, FaultEvents, tuple[Marker, ...]]:
    """The network with the links that retunes add, its links' faults, and a marker for each event.

    With no `reconfig_s`, no link may retune.
    """
    nodes = {name.casefold(): node for node, name in enumerate(network.names)}
    retunes: list[Row] = []
    shares: dict[int, list[tuple[float, float]]] = defaultdict(
        list
    )  # by link: from when, what share of its rate
    markers: list[Marker] = []
    unlit = np.zeros(0, int)  # links that a retune has taken away
    for command in sorted(commands, key=lambda command: command.time_s):
        action, now_s = choose(command.where, command.action, ACTIONS), command.time_s
        if now_s > _LATEST_S:
            raise command.refusal("is too late. Give a time within a year of the start.")
        links, far = _target(command, network, nodes, unlit)
        value = f" to {command.value}" if command.value else ""
        markers.append(Marker(now_s, f"{action} {command.target}{value}"))
        if action != "retune":
            share = _share_of_rate(command, action)
            for link in links.tolist():
                shares[link].append((now_s, share))
        elif reconfig_s is None:
            raise command.refusal("a plan retunes its own circuits. Use down, up or degrade.")
        else:
            network, new = _retuned(command, network, nodes, links, far)
            unlit = np.append(unlit, links)
            retunes += [(now_s, math.inf, link, Effect.RETUNING, 1.0) for link in links]
            retunes += [(0.0, now_s + reconfig_s, link, Effect.RETUNING, 1.0) for link in new]
            markers.append(Marker(now_s + reconfig_s, f"up {network.link_name(new[0])}"))
    faults = [
        (start_s, end_s, link, Effect.SLOW if share else Effect.DOWN, share or 1.0)
        for link, changes in shares.items()
        for (start_s, share), (end_s, _) in pairwise([*changes, (math.inf, 1.0)])
        if share < 1 and start_s < end_s
    ]
    markers.sort(key=lambda marker: marker.time_s)
    return network, FaultEvents.from_rows([*faults, *retunes]), tuple(markers)


def _share_of_rate(command: Command, action: str) -> float:
    if action != "degrade":
        if command.value:
            raise command.refusal(f"'{action}' takes no value. Remove {command.value!r}.")
        return float(action == "up")
    match = re.fullmatch(r"(\d*[.,]?\d+)\s*(%?)", command.value)
    speed = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else 0.0
    if not 1e-6 <= speed <= 1:
        raise command.refusal(f"{command.value!r} is no share of the rate. Write it like 50% or 0.5.")
    return speed


def _target(
    command: Command, network: LinkGraph, nodes: dict[str, int], unlit: Ints
) -> tuple[Ints, int | None]:
    """The links of `node`, `a-b` (both ways) or `a>b`, on one port with `#k`; and b."""
    text, port = command.target.casefold(), None
    if text not in nodes and (numbered := re.fullmatch(r"(.+)#(\d{1,9})", text)):
        text, port = numbered[1], int(numbered[2])
    src, dst, far = network.src, network.dst, None
    if text in nodes:
        chosen = (src == nodes[text]) | (dst == nodes[text])
    else:
        near, far, one_way = _pair(command, text, nodes)
        chosen = (src == near) & (dst == far) | (src == far) & (dst == near) & (not one_way)
    chosen[unlit] = False
    links = np.flatnonzero(chosen if port is None else chosen & (network.port == port))
    if not len(links):
        example = f" Name one like {network.link_name(0)}." if len(src) else ""
        raise command.refusal(f"the fabric has no link {command.target!r}.{example}")
    return links, far


def _pair(command: Command, text: str, nodes: dict[str, int]) -> tuple[int, int, bool]:
    """Names may hold hyphens too, so every cut is tried."""
    cuts = [
        (text[: m.start()].strip(), text[m.end() :].strip(), m[0])
        for m in re.finditer("->|>|-", text[:_LONGEST_NAME])
    ]
    found = [(near, far, mark) for near, far, mark in cuts if near in nodes and far in nodes]
    if len(found) > 1:
        ways = " or ".join(f"'{near}>{far}'" for near, far, _ in found[:2])
        raise command.refusal(f"{command.target!r} could be {ways}. Name each direction with '>'.")
    if found:
        near, far, mark = found[0]
        return nodes[near], nodes[far], mark != "-"
    unknown = next((b if a in nodes else a for a, b, _ in cuts if a in nodes or b in nodes), text)
    raise _no_node(command, unknown, nodes)


def _no_node(command: Command, name: str, nodes: dict[str, int]) -> InputError:
    names = list(nodes)
    repair = suggestion(name[:80], names) if len(names) <= 12 else f"They run from {names[0]} to {names[-1]}."
    return command.refusal(f"the fabric has no node {name!r}. {repair}")


def _retuned(
    command: Command, network: LinkGraph, nodes: dict[str, int], links: Ints, far: int | None
) -> tuple[LinkGraph, Ints]:
    """Copies of the links, which lead to the new far end."""
    if far is None or not command.value:
        raise command.refusal("needs a link and its new far end, like '1ms retune a-b to c'.")
    if command.value.casefold() not in nodes:
        raise _no_node(command, command.value, nodes)
    ends = np.stack((network.src[links], network.dst[links]))
    src, dst = np.where(ends == far, nodes[command.value.casefold()], ends)
    if (src == dst).any():
        raise command.refusal("would join a node to itself. Give another far end.")
    taken = network.port[(network.src == src[0]) & (network.dst == dst[0])].max(initial=-1)
    port = taken + 1 + np.unique(network.port[links], return_inverse=True)[1]
    added = {"src": src, "dst": dst, "port": port}
    added |= {name: getattr(network, name)[links] for name in ("bytes_per_s", "latency_s", "preferred")}
    grown: dict[str, Any] = {name: np.append(getattr(network, name), more) for name, more in added.items()}
    return replace(network, **grown), len(network.src) + np.arange(len(links))
