"""Which part is to blame, from the flows that suffered and the parts that each one crossed."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.special import xlogy

from lightloom.base.arrays import Bools, Floats, Ints

Part = TypeVar("Part", bound=Hashable)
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


def suspects_among(crossed: Sequence[Iterable[Part]], suffered: Bools) -> tuple[list[Part], Suspects]:
    """The same for parts of any kind, given those of each flow. The scores follow the list of parts."""
    numbers: dict[Part, int] = {}
    own = [{numbers.setdefault(part, len(numbers)) for part in parts} for parts in crossed]
    flow = np.repeat(np.arange(len(own)), [len(parts) for parts in own])
    part = np.array([part for parts in own for part in parts], np.int64)
    return list(numbers), suspects(flow, part, suffered, len(numbers))


def _fit(hit: Ints, count: Ints) -> Floats:
    """The binomial log-likelihood at its best rate."""
    share = hit / np.maximum(count, 1)
    return xlogy(hit, share) + xlogy(count - hit, 1 - share)
