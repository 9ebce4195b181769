"""A link graph under construction, which keeps count of the parts that it is made of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Ints
from lightloom.model.graph import LinkGraph


@dataclass(frozen=True, slots=True)
class Part:
    """One kind of cable or switch in a level, and what its failure takes away.

    Units back each other up in groups that have `width` shares of bandwidth, of which a unit holds `shares`.
    With all of a group down, `nodes` nodes of the level are cut off.
    """

    name: str
    kind: Literal["link", "switch"]
    width: int = 1
    nodes: int = 1
    shares: int = 1
    link: str = ""  # what a cable is made of, if not of its tier's kind


Parts = Sequence[tuple[Part, Part]]  # the cables and the switches of each tier of a tree


class Wiring:
    """The ranks come first in `names`.

    Unless the wiring is `physical`, parallel cables are one link and parallel planes are one plane. That is
    all that sprayed traffic can tell apart, and is far quicker to simulate.
    """

    def __init__(self, names: list[str], ranks: int, *, physical: bool = False) -> None:
        self.names, self.ranks, self.physical = names, ranks, physical
        self.links = 0
        self.counts = Counter[Part]()
        self.hardware = Counter[str]()  # what is paid for: "transceiver", "electrical_port", "optical_port"
        self._columns: list[list[np.ndarray]] = []
        self._switches: dict[str, list[Ints]] = defaultdict(list)
        self._units: dict[str, list[tuple[Ints, Ints]]] = defaultdict(list)  # a key for each, and its links

    @classmethod
    def of_ranks(cls, ranks: int, prefix: str = "", *, physical: bool = False) -> Self:
        return cls([f"{prefix}{rank}" for rank in range(ranks)], ranks, physical=physical)

    def planes(self, ports: int, each: int = 1) -> Iterator[tuple[str, slice, int]]:
        """Planes of `each` of a node's ports: a prefix for names, the ports, and how many it stands for."""
        count = -(-ports // each)
        if not self.physical or count == 1:
            yield "", slice(0, ports), count
            return
        for plane in range(count):
            yield f"plane{plane}.", slice(plane * each, min(ports, (plane + 1) * each)), 1

    def add_switches(self, prefix: str, count: int, part: Part | None = None, planes: int = 1) -> Ints:
        """Packet switches, each of which stands for one in as many `planes`."""
        self.names += [f"{prefix}{index}" for index in range(count)]
        switches = np.arange(len(self.names) - count, len(self.names))
        if part:
            self.counts[part] += count * planes
            self._switches[part.name].append(switches)
        return switches

    def link(
        self,
        src: ArrayLike,
        dst: ArrayLike,
        bytes_per_s: ArrayLike,
        latency_s: ArrayLike,
        *,
        port: ArrayLike = -1,
        preferred: bool = False,
    ) -> Ints:
        """Add one-way links and return their numbers. Arguments broadcast; by default ports count up."""
        columns = [a.ravel() for a in np.broadcast_arrays(src, dst, bytes_per_s, latency_s, port, preferred)]
        self._columns.append(columns)
        self.links += len(columns[0])
        return np.arange(self.links - len(columns[0]), self.links)

    def cable(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        bytes_per_s: ArrayLike,
        latency_s: ArrayLike,
        part: Part | None = None,
        cables: ArrayLike = 1,
    ) -> None:
        """Join nodes both ways. A fraction of `cables` means that they are dealt out as evenly as can be."""
        columns = np.broadcast_arrays(lower, upper, bytes_per_s, latency_s, cables)
        lower, upper, bytes_per_s, latency_s, cables = (column.ravel() for column in columns)
        whole = np.diff(np.floor(np.cumsum(cables) + 0.5), prepend=0).astype(np.int64)
        if part:
            self._count_cables(lower, upper, part, whole)
        if not self.physical:
            self.link(lower, upper, bytes_per_s * cables, latency_s)
            self.link(upper, lower, bytes_per_s * cables, latency_s)
            return
        ends = np.repeat(np.stack((lower, upper), axis=1), whole, axis=0)
        links = self.link(ends, ends[:, ::-1], *(a.repeat(whole)[:, None] for a in (bytes_per_s, latency_s)))
        if part and len(links):
            self._units[part.name].append((np.repeat(ends[:, 0] << 32 | links[::2], 2), links))

    def circuits(
        self,
        ends: Ints,
        peers: Ints,
        bytes_per_s: float,
        latency_s: float,
        fibre: Part,
        switch: Part | None,
    ) -> None:
        """A fibre from each of `ends[node, port]` to an optical switch, which joins it to another port.

        `peers[node, port]` is that port's place in `ends.ravel()`, or its own if it is idle. Only a physical
        wiring shows these circuits: a simulated job adds the ones that it plans.
        With no `switch`, they are cables.
        """
        nodes, ports = ends.shape
        one = np.flatnonzero(peers.ravel() > np.arange(nodes * ports))
        places = np.stack((one, peers.ravel()[one]), axis=1)
        if switch is None:
            lower, upper = ends.ravel()[places.T]
            if self.physical:
                self.cable(lower, upper, bytes_per_s, latency_s, fibre)
            else:
                self._count_cables(lower, upper, fibre, np.ones_like(lower))
            return
        switches = -(-ports // switch.shares)
        self.counts.update({fibre: ends.size, switch: switches})
        self.hardware.update(
            transceiver=ends.size, optical_port=ends.size, electrical_port=int((ends >= self.ranks).sum())
        )
        if self.physical:
            first, joined = self.links << 32, ends.ravel()[places]
            links = self.link(joined, joined[:, ::-1], bytes_per_s, latency_s).reshape(-1, 2)
            # A circuit goes dark both ways with either of its fibres, and with either's switch.
            idle = np.setdiff1d(np.arange(nodes * ports), places)
            places, links = np.append(np.repeat(places, 2), idle), np.append(np.tile(links, 2), 0 * idle - 1)
            self._units[fibre.name].append((first + places, links))
            self._units[switch.name].append((first + places % ports // switch.shares, links))

    def graph(self, description: str, *, ranks_forward: bool) -> LinkGraph:
        columns = self._columns or [[np.zeros(0, int)] * 6]
        src, dst, bytes_per_s, latency_s, port, preferred = map(np.concatenate, zip(*columns, strict=True))
        return LinkGraph(
            description=description,
            names=tuple(self.names),
            ranks=self.ranks,
            ranks_forward=ranks_forward,
            src=src,
            dst=dst,
            port=np.where(port < 0, occurrence(src * len(self.names) + dst), port),
            bytes_per_s=bytes_per_s.astype(float),
            latency_s=latency_s.astype(float),
            preferred=preferred.astype(bool),
            parts=self._links_of_parts(src, dst) if self.physical else {},
        )

    def _count_cables(self, lower: Ints, upper: Ints, part: Part, cables: Ints) -> None:
        self.counts[part] += int(cables.sum())
        self.hardware[part.link or "transceiver"] += 2 * int(cables.sum())
        self.hardware["electrical_port"] += sum(int(cables @ (end >= self.ranks)) for end in (lower, upper))

    def _links_of_parts(self, src: Ints, dst: Ints) -> dict[str, tuple[Ints, Ints]]:
        units = dict(self._units)
        for name, added in self._switches.items():
            switches = np.concatenate(added)
            idle = np.setdiff1d(switches, src)
            touching = (np.flatnonzero(np.isin(end, switches)) for end in (src, dst))
            units[name] = [(end[links], links) for end, links in zip((src, dst), touching, strict=True)]
            units[name].append((idle, 0 * idle - 1))
        joined = {name: [*map(np.concatenate, zip(*found, strict=True))] for name, found in units.items()}
        return {
            name: (np.unique(keys, return_inverse=True)[1], links) for name, (keys, links) in joined.items()
        }


def occurrence(keys: Ints) -> Ints:
    """How often each key has appeared before."""
    order = np.argsort(keys, kind="stable")
    count = np.empty(len(keys), np.int64)
    count[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return count
