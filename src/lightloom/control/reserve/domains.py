"""The exact distribution of dark lasers, when they share enclosures, cooling paths and power feeds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Floats

_DIRECT_PRODUCTS = 2_000_000  # longer convolutions go through the FFT
_NEGLIGIBLE = 1e-30


@dataclass(frozen=True)
class Domain:
    """Lasers that all go dark with chance `p`. Otherwise its parts fail independently of each other."""

    p: float
    lasers: int
    parts: frozenset[tuple["Domain", int]] = frozenset()  # each kind, with how many there are


def domain_of(p: float, parts: Iterable[tuple[Domain, int]]) -> Domain:
    kinds: Counter[Domain] = Counter()
    for part, count in parts:
        kinds[part] += count
    present = frozenset((part, count) for part, count in kinds.items() if count and part.lasers)
    return Domain(p, sum(part.lasers * count for part, count in present), present)


def distribute(p: float, parts: Sequence[tuple[Domain, int]], groups: int) -> list[tuple[Domain, int]]:
    """Share `parts` round-robin among `groups` domains. Each result is a domain and how often it repeats."""
    ends = np.cumsum([count for _, count in parts]).tolist()
    cuts = sorted({0, groups, *(end % groups for end in ends)})

    def held_by(group: int) -> Domain:
        shares = [len(range(group, end, groups)) for end in [0, *ends]]
        return domain_of(p, ((part, shares[i + 1] - shares[i]) for i, (part, _) in enumerate(parts)))

    return [(held_by(first), end - first) for first, end in pairwise(cuts)]


def chance_of_more_dark(pool: Domain, than: int) -> float:
    """The chance that over `than` lasers are dark.

    It is summed from small positive terms, as one minus the coverage would lose its digits.
    """

    @cache
    def distribution(domain: Domain) -> Floats:
        """Entry k is the chance of k dark lasers, and entry `than + 1` of all greater numbers."""
        inner = np.ones(1)
        for part, count in sorted(domain.parts, key=lambda kind: (kind[0].lasers, kind[1])):
            inner = _add(inner, copies(part, count), than)
        if not domain.p:
            return inner
        result = np.zeros(min(domain.lasers, than + 1) + 1)
        result[: len(inner)] = (1 - domain.p) * inner
        result[-1] += domain.p
        return result

    @cache
    def copies(domain: Domain, count: int) -> Floats:
        if count == 1:
            return distribution(domain)
        if count % 2:
            return _add(copies(domain, count - 1), distribution(domain), than)
        return _add(copies(domain, count // 2), copies(domain, count // 2), than)

    return float(np.clip(distribution(pool)[than + 1 :].sum(), 0, 1))


def _add(first: Floats, second: Floats, than: int) -> Floats:
    """The distribution of the sum of two independent counts."""
    length = len(first) + len(second) - 1
    if len(first) * len(second) <= _DIRECT_PRODUCTS:
        total = np.convolve(first, second)
    else:
        size = 1 << (length - 1).bit_length()
        total = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size), size)[:length]
    if length > than + 2:
        total = np.append(total[: than + 1], total[than + 1 :].sum())
    return total[: np.flatnonzero(total > _NEGLIGIBLE)[-1] + 1]
