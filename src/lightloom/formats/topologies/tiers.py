"""A tier of a cluster file whose `wiring` names a file of cables."""

import numpy as np

from lightloom.base.errors import InputError
from lightloom.model.edges import Edges
from lightloom.spec.tiers import MAX_DOMAIN, ScaleOut, ScaleUp, TierSection

_USUAL_BYTES_PER_S = 50e9


def wired_domain(section: ScaleUp) -> tuple[ScaleUp, Edges | None]:
    """The file's ranks are one domain."""
    if not (edges := _read(section, "scale_up")):
        return section, None
    size = section.size or edges.ranks
    if size > min(edges.ranks, MAX_DOMAIN):
        raise InputError(
            f"scale_up.wiring: has {edges.ranks:,} ranks, for a domain of {size:,}. "
            f"Give a size of at most {min(edges.ranks, MAX_DOMAIN):,}."
        )
    edges = edges.first(size)
    ports, rate = _ports_and_rate(edges)
    return section.as_given(size=size, ports=ports, bytes_per_s=rate / ports), edges


def wired_nics(section: ScaleOut, gpus: int, domain: int) -> tuple[ScaleOut, Edges | None]:
    """The file's first ranks are the NICs of one site's GPUs."""
    if not (edges := _read(section, "scale_out")):
        return section, None
    if edges.ranks < gpus:
        raise InputError(
            f"scale_out.wiring: has {edges.ranks:,} ranks, too few for {gpus:,} GPUs. "
            "Give a file with a NIC for each GPU, or fewer GPUs."
        )
    edges = _without_scale_up(edges, domain).first(gpus)
    ports, rate = _ports_and_rate(edges)
    whole = max(gpus, domain)
    return section.as_given(size=whole, ports=whole, nic_ports=ports, bytes_per_s=rate), edges


def _read(section: TierSection, where: str) -> Edges | None:
    if section.wiring_path is None:
        return None
    from lightloom.formats.topologies.read import read_topology  # most files need no table reader

    rate = section.bytes_per_s or _USUAL_BYTES_PER_S
    edges = read_topology(section.wiring_path, rate, section.hop_s, section.ranks, f"{where}.ranks")
    edges.refuse_loss("Write 0, or simulate a collective on it with --fabric and --engine packet.")
    if "bandwidth" in section.given and not np.isclose(edges.bytes_per_s, rate).any():
        raise InputError(f"{where}.bandwidth: the wiring file gives other rates. Leave it out.")
    figures = (edges.latency_s, edges.bytes_per_s)
    ahead, back = (np.stack((*figures, *ends)) for ends in ((edges.src, edges.dst), (edges.dst, edges.src)))
    if not np.array_equal(ahead[:, np.lexsort(ahead)], back[:, np.lexsort(back)]):
        raise InputError(f"{where}.wiring: has links that are not the same both ways. Give whole cables.")
    return edges


def _without_scale_up(edges: Edges, domain: int) -> Edges:
    """A switch that joins nothing but the GPUs of one domain is scale-up's, as SimAI's NVSwitches are."""
    nodes = len(edges.names)
    least, most = np.full(nodes, nodes), np.full(nodes, -1)
    np.minimum.at(least, edges.src, edges.dst)
    np.maximum.at(most, edges.src, edges.dst)
    inner = (np.arange(nodes) >= edges.ranks) & (most < edges.ranks) & (least // domain == most // domain)
    outer = edges.keeping(np.flatnonzero(~inner))
    return outer if len(outer.src) else edges


def _ports_and_rate(edges: Edges) -> tuple[int, float]:
    """The fewest cables that a rank has, and the median of the ranks' whole rates."""
    cables = np.bincount(edges.src, minlength=edges.ranks)[: edges.ranks]
    if not cables.all():
        raise InputError(
            f"{edges.where}: {edges.names[cables.argmin()]!r} has no cable to the others. Give it one."
        )
    return int(cables.min()), edges.rank_bytes_per_s
