"""The network file of ASTRA-sim's analytical back end: rings, switches or full meshes, nested."""

import math
import re

import numpy as np

from lightloom.base.errors import InputError
from lightloom.formats.yaml_file import parse_yaml
from lightloom.model.edges import Edges, check_cables
from lightloom.spec.section import spelled
from lightloom.spec.values import count, number, one_of

SIGN = re.compile(r"^\s*npus.count\s*:", re.MULTILINE | re.IGNORECASE)
_KEYS = {
    "topology": one_of(("Ring", "Switch", "FullyConnected")),
    "npus_count": count(1, 2**20),
    "bandwidth": number(1e-6, 1e9),  # GB/s
    "latency": number(0, 1e13),  # ns
}


def parse(text: str, where: str) -> Edges:
    """Each key lists a value for every dimension. Ranks run fastest along the first."""
    given = spelled(parse_yaml(text, where), _KEYS, where, "topology: [Switch], npus_count: [8]")
    lists = {name: value if isinstance(value, list) else [value] for name, value in given.items()}
    if len(lists) < len(_KEYS) or len({len(values) for values in lists.values()}) > 1:
        raise InputError(f"{where}: needs {', '.join(_KEYS)}. Give each with one value for every dimension.")
    columns = [[kind(value, f"{where}: {name}") for value in lists[name]] for name, kind in _KEYS.items()]
    ranks, stride, cables = math.prod(columns[1]), 1, []
    dimensions = [row for row in zip(*columns, strict=True) if row[1] > 1]
    if not dimensions:
        raise InputError(f"{where}: npus_count gives only one NPU. Give two or more.")
    check_cables(
        where, sum(ranks * (n - 1) // 2 if kind == "FullyConnected" else ranks for kind, n, *_ in dimensions)
    )
    names = [f"npu{rank}" for rank in range(ranks)]
    for kind, size, gb_per_s, latency_ns in dimensions:
        rows = np.arange(ranks).reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
        if kind == "Switch":
            ends = rows, len(names) + np.arange(len(rows))[:, None]
            names += [f"switch{len(names) - ranks + row}" for row in range(len(rows))]
        elif kind == "Ring" and size > 2:
            ends = rows, np.roll(rows, -1, axis=1)
        else:
            one, other = np.triu_indices(size, 1)
            ends = rows[:, one], rows[:, other]
        cables.append([a.ravel() for a in np.broadcast_arrays(*ends, gb_per_s * 1e9, latency_ns / 1e9)])
        stride *= size
    return Edges.of_cables(where, names, ranks, *map(np.concatenate, zip(*cables, strict=True)))
