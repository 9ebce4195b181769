"""Finding a link that drops packets in silence, from which flows suffered and the paths that they took."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import xlogy

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.tables.table import read_table

LIMIT_BYTES = 256 * 2**20
_FALSE_ALARMS = 1e-3  # the chance that chance alone makes some link look this guilty


@dataclass(frozen=True, eq=False)
class Suspects:
    """By link."""

    score: Floats  # the log-likelihood ratio of "its flows suffer more often" against "all suffer alike"
    flows: Ints
    suffering: Ints

    def ranked(self) -> Ints:
        return np.argsort(-self.score, kind="stable")

    def convincing(self) -> Bools:
        return self.score > np.log(max(int(np.count_nonzero(self.flows)), 1) / _FALSE_ALARMS)


def suspects(flow: Ints, link: Ints, suffered: Bools, links: int) -> Suspects:
    """Flow `flow[i]` crosses `link[i]`. A flow counts once however much it lost, so outliers weigh little."""
    on, hit = np.bincount(link, minlength=links), np.bincount(link[suffered[flow]], minlength=links)
    total, total_hit = np.array(len(suffered)), np.array(suffered.sum())
    gain = _fit(hit, on) + _fit(total_hit - hit, total - on) - _fit(total_hit, total)
    return Suspects(np.where(hit * total > total_hit * on, gain, 0.0), on, hit)


def locate(path: PathLike) -> tuple[list[str], Suspects]:
    """The links and their scores, from a table with each flow's `path` and its `lost` packets."""
    columns = {"path": ["route", "hops"], "lost": ["losses", "drops", "retransmits", "packet_seq_err"]}
    table = read_table(path, required=columns, optional={}, limit_bytes=LIMIT_BYTES)
    if not len(table):
        raise InputError(f"{path}: has no flows. Give a row for each, like host0>leaf0>host1,0.")
    lost = table.numbers("lost")
    table.require("lost", lost >= 0, "Give the flow's lost or retransmitted packets, 0 if none.")
    routes = [re.split(r"\s*(?:-?>|→)\s*|\s+", text) for text in table.text("path")]
    table.require(
        "path", np.array([len(r) > 1 and all(r) for r in routes]), "Write it like host0>leaf0>host1."
    )
    names: dict[str, int] = {}
    crossed = [{names.setdefault(f"{a}>{b}", len(names)) for a, b in pairwise(route)} for route in routes]
    flow = np.repeat(np.arange(len(routes)), [len(links) for links in crossed])
    link = np.array([link for links in crossed for link in links], np.int64)
    return list(names), suspects(flow, link, lost > 0, len(names))


def _fit(hit: Ints, count: Ints) -> Floats:
    """The binomial log-likelihood at its best rate."""
    share = hit / np.maximum(count, 1)
    return xlogy(hit, share) + xlogy(count - hit, 1 - share)
