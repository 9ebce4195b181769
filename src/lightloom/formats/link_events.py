"""What happens to links during a run, as typed or as a table: `2ms degrade leaf0-spine1 50%`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, choose, suggestion
from lightloom.base.files import PathLike
from lightloom.base.units import parse_time
from lightloom.formats.edge_list import quantities, with_units
from lightloom.formats.tables.table import read_table
from lightloom.model.graph import LinkEvent, LinkGraph

LIMIT_BYTES = 4 * 2**20
ACTIONS = ("down", "up", "degrade", "retune")
_LONGEST_NAME = 256
_LATEST_S = 366 * 86400.0
_TYPED = re.compile(rf"(?i)(.+?) ({'|'.join(ACTIONS)}) (.+?)(?: to)?(?: (\S+(?: %)?))?")
_COLUMNS = {
    "time": with_units(["time", "at"], ("ns", "us", "ms", "s")),
    "action": ["event"],
    "link": ["target", "node"],
}


class Change(NamedTuple):
    where: str
    time_s: float
    action: str
    target: str
    value: str


def parse_change(text: str) -> Change:
    where, match = f"event {text!r}", _TYPED.fullmatch(" ".join(text.split()[:20]))
    if not match:
        form = f"TIME {'|'.join(ACTIONS)} LINK"
        raise InputError(f"{where}: is not {form}. Write it like '2ms down leaf0-spine1'.")
    time, action, target, value = match.groups("")
    return Change(where, parse_time(time, where), action, target, value)


def read_changes(path: PathLike) -> list[Change]:
    table = read_table(path, _COLUMNS, {"value": ["to"]}, LIMIT_BYTES)
    places = (f"{path}, line {line}" for line in table.lines)
    times_s = quantities(table, "time", parse_time).tolist()
    return list(map(Change, places, times_s, *map(table.text, ("action", "link", "value"))))


def link_events(
    changes: Iterable[Change], network: LinkGraph, reconfig_s: float | None
) -> tuple[LinkGraph, list[LinkEvent]]:
    """The events, and the network with the links that retunes make. With no `reconfig_s`, none may retune."""
    events: list[LinkEvent] = []
    nodes = {name.casefold(): node for node, name in enumerate(network.names)}
    unlit = np.zeros(0, int)  # links that a retune has taken away
    for change in sorted(changes, key=lambda change: change.time_s):
        action = choose(change.where, change.action, ACTIONS)
        if change.time_s > _LATEST_S:
            raise InputError(f"{change.where}: is too late. Give a time within a year of the start.")
        links, far = _target(change, network, nodes, unlit)
        label = f"{action} {change.target}" + f" to {change.value}" * bool(change.value)
        if action != "retune":
            events.append(LinkEvent(change.time_s, links, _speed(change, action), label))
            continue
        if reconfig_s is None:
            raise InputError(f"{change.where}: a plan retunes its own circuits. Use down, up or degrade.")
        network, new = _retuned(change, network, nodes, links, far)
        unlit = np.append(unlit, links)
        events += [
            LinkEvent(0.0, new, 0.0, "", planned=True),
            LinkEvent(change.time_s, links, 0.0, label, planned=True),
            LinkEvent(change.time_s + reconfig_s, new, 1.0, f"up {network.link_name(new[0])}", planned=True),
        ]
    return network, events


def _speed(change: Change, action: str) -> float:
    if action != "degrade":
        if change.value:
            raise InputError(f"{change.where}: '{action}' takes no value. Remove {change.value!r}.")
        return float(action == "up")
    match = re.fullmatch(r"(\d*[.,]?\d+)\s*(%?)", change.value)
    speed = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else 0.0
    if not 1e-6 <= speed <= 1:
        raise InputError(
            f"{change.where}: {change.value!r} is no share of the rate. Write it like 50% or 0.5."
        )
    return speed


def _target(
    change: Change, network: LinkGraph, nodes: dict[str, int], unlit: Ints
) -> tuple[Ints, int | None]:
    """The links of `node`, `a-b` (both ways) or `a>b`, on one port with `#k`; and b."""
    text, port = change.target.casefold(), None
    if text not in nodes and (numbered := re.fullmatch(r"(.+)#(\d{1,9})", text)):
        text, port = numbered[1], int(numbered[2])
    src, dst, far = network.src, network.dst, None
    if text in nodes:
        chosen = (src == nodes[text]) | (dst == nodes[text])
    else:
        near, far, one_way = _pair(change, text, nodes)
        chosen = (src == near) & (dst == far) | (src == far) & (dst == near) & (not one_way)
    chosen[unlit] = False
    links = np.flatnonzero(chosen if port is None else chosen & (network.port == port))
    if not len(links):
        example = f" Name one like {network.link_name(0)}." if len(src) else ""
        raise InputError(f"{change.where}: the fabric has no link {change.target!r}.{example}")
    return links, far


def _pair(change: Change, text: str, nodes: dict[str, int]) -> tuple[int, int, bool]:
    """Names may hold hyphens too, so every cut is tried."""
    cuts = [
        (text[: m.start()].strip(), text[m.end() :].strip(), m[0])
        for m in re.finditer("->|>|-", text[:_LONGEST_NAME])
    ]
    for near, far, mark in cuts:
        if near in nodes and far in nodes:
            return nodes[near], nodes[far], mark != "-"
    unknown = next((b if a in nodes else a for a, b, _ in cuts if a in nodes or b in nodes), text)
    raise _no_node(change, unknown, nodes)


def _no_node(change: Change, name: str, nodes: dict[str, int]) -> InputError:
    names = list(nodes)
    repair = suggestion(name[:80], names) if len(names) <= 12 else f"They run from {names[0]} to {names[-1]}."
    return InputError(f"{change.where}: the fabric has no node {name!r}. {repair}")


def _retuned(
    change: Change, network: LinkGraph, nodes: dict[str, int], links: Ints, far: int | None
) -> tuple[LinkGraph, Ints]:
    """Copies of the links, which lead to the new far end."""
    if far is None or not change.value:
        raise InputError(f"{change.where}: needs a link and its new far end, like '1ms retune a-b to c'.")
    if change.value.casefold() not in nodes:
        raise _no_node(change, change.value, nodes)
    src, dst = (
        np.where(e[links] == far, nodes[change.value.casefold()], e[links])
        for e in (network.src, network.dst)
    )
    if (src == dst).any():
        raise InputError(f"{change.where}: would join a node to itself. Give another far end.")
    taken = network.port[(network.src == src[0]) & (network.dst == dst[0])].max(initial=-1)
    added = {
        "src": src,
        "dst": dst,
        "port": taken + 1 + np.unique(network.port[links], return_inverse=True)[1],
    }
    added |= {name: getattr(network, name)[links] for name in ("bytes_per_s", "latency_s", "preferred")}
    grown: dict[str, Any] = {name: np.append(getattr(network, name), more) for name, more in added.items()}
    return replace(network, **grown), len(network.src) + np.arange(len(links))
