"""The topology files of SimAI, and of the ns-3 back end of ASTRA-sim that they grew from."""

import re
from functools import cache

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.units import parse_rate, parse_time
from lightloom.model.edges import Edges, check_cables

# Nodes, switches and links; or nodes, GPUs a server, NVSwitches, other switches, links and the kind of GPU.
HEADER = re.compile(r"\s*(\d{1,9}[ \t]+){2}\d{1,9}([ \t]+\d{1,9}[ \t]+\d{1,9}([ \t]+\S+)*)?[ \t]*\r?\n")
_NUMBER = re.compile(r"[0-9]{1,9}")
_LINK = re.compile(r"(\d{1,9})\s+(\d{1,9})\s+([\d.e+-]+ ?[a-z/]+)\s+([\d.e+-]+ ?[a-zµ]+)\s+([\d.e+-]+)", re.I)


def parse(text: str, where: str) -> Edges:
    uncommented = (line.partition("#")[0].strip() for line in text.splitlines())
    (_, header), *lines = ((n, line) for n, line in enumerate(uncommented, 1) if line)
    counts = [int(word) for word in header.split()[:5]]
    nodes, _, nvswitches, others, cables = counts if len(counts) == 5 else (counts[0], 0, 0, *counts[1:])
    check_cables(where, max(cables, nodes // 2))
    listed: list[int] = []
    while lines and len(listed) < nvswitches + others and all(map(_NUMBER.fullmatch, lines[0][1].split())):
        listed += map(int, lines.pop(0)[1].split())
    if not len(listed) == len(set(listed)) == nvswitches + others or max(listed, default=0) >= nodes:
        raise InputError(
            f"{where}: its first line says {nvswitches + others:,} switches among {nodes:,} nodes, and the "
            "next lists others. Give each switch's number once."
        )
    if len(lines) != cables or not cables:
        raise InputError(
            f"{where}: its first line says {cables:,} links, and {len(lines):,} follow. "
            "Give the whole file, or mend that line."
        )
    gpus = np.setdiff1d(np.arange(nodes), listed)
    if not len(gpus):
        raise InputError(f"{where}: all its nodes are switches. Give one that has GPUs.")
    kinds = ["gpu"] * len(gpus) + ["nvswitch"] * nvswitches + ["switch"] * others
    order = np.append(gpus, listed).astype(int)
    src, dst, rate, delay, loss = np.transpose(
        [_link(line, f"{where}, line {n}", nodes) for n, line in lines]
    )
    place, names = np.argsort(order), [f"{kind}{node}" for kind, node in zip(kinds, order, strict=True)]
    return Edges.of_cables(
        where, names, len(gpus), place[src.astype(int)], place[dst.astype(int)], rate, delay, loss
    )


def _link(line: str, where: str, nodes: int) -> tuple[float, ...]:
    match = _LINK.fullmatch(line)
    if not match or match[1] == match[2] or max(int(match[1]), int(match[2])) >= nodes:
        raise InputError(
            f"{where}: {line[:60]!r} is no link between two of the {nodes:,} nodes. "
            "Write it like '0 8 400Gbps 0.0005ms 0'."
        )
    try:
        return int(match[1]), int(match[2]), *_figures(*match.groups()[2:])
    except InputError as error:
        raise InputError(f"{where}, {error}") from None


@cache
def _figures(rate: str, delay: str, loss: str) -> tuple[float, float, float]:
    if not re.fullmatch(r"\d*\.?\d+(e[-+]?\d+)?", loss, re.I) or float(loss) >= 1:
        raise InputError(f"error rate: {loss!r} is no share of the packets. Give one from 0 to below 1.")
    return parse_rate(rate.replace("BPS", "bps")), parse_time(delay, "delay"), float(loss)
