"""How many ranks and servers a test ran on. Logs are often shortened, so their lists are cross-checked."""

import math
import warnings
from collections import Counter

from lightloom.base.errors import InputError
from lightloom.formats.nccl_tests import NcclTest, bus_factor


def count_ranks(test: NcclTest, collective: str, listed: int, stated: int | None) -> int:
    """The listed or the stated count, whichever the log's own bus bandwidth agrees with."""
    # These two programs define their bandwidths on other bytes than the size column's.
    rows = [row for row in test.rows if row.size_bytes and collective not in ("hypercube", "all-to-all-v")]
    counts = {listed, max(listed, stated or 0)}
    agreeing = [count for count in counts if all(row.agrees_with(collective, count) for row in rows)]
    if not agreeing:
        ranks = stated or listed
        row = max(rows, key=lambda row: (not row.agrees_with(collective, max(counts)), row.size_bytes))
        factor, limit = sum(row.bus_factors) / 2, bus_factor(collective, 10**9)
        implied = round(limit / (limit - factor)) if factor < limit != bus_factor(collective, 2) else 0
        repair = (
            f"That fits about {implied} ranks; give --ranks"
            if implied
            else "Check the units and --collective"
        )
        raise InputError(
            f"{test.where}: at {row.size_bytes:.0f} bytes, busbw is {factor:.3f} times size / time, but "
            f"{collective} on {ranks} ranks gives {bus_factor(collective, ranks):.3f}. "
            f"{repair}, or give the whole log."
        )
    if stated and stated not in agreeing:
        warnings.warn(f"{test.where}: shows {listed} ranks, so --ranks {stated} is not used.", stacklevel=2)
    return max(agreeing)


def ranks_by_server(test: NcclTest, ranks: int, stated: int | None) -> list[int]:
    """The number of ranks on each server. Empty where the log leaves it open."""
    if len(test.hosts) == ranks:
        return list(Counter(test.hosts.values()).values())

    def explains(per_server: int) -> bool:
        """Whether servers of that many consecutive ranks put the listed ranks together as the log does."""
        pairs = {(rank // per_server, host) for rank, host in test.hosts.items()}
        return len(pairs) == len(set(test.hosts.values())) == len(dict(pairs))

    if stated:
        if ranks % stated or stated < len(set(test.hosts.values())):
            raise InputError(
                f"{test.where}: its {ranks} ranks do not spread over {stated} servers. Correct --servers."
            )
        return [ranks // stated] * stated
    divisors = {d for low in range(1, math.isqrt(ranks) + 1) if ranks % low == 0 for d in (low, ranks // low)}
    sizes = list(filter(explains, divisors)) if test.hosts else []
    return [sizes[0]] * (ranks // sizes[0]) if len(sizes) == 1 else []
