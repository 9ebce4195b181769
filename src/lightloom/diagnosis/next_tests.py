"""The fewest pairwise tests that show which one of some hosts is at fault, or that none is."""

from collections.abc import Iterable

from lightloom.model.fleet.port import natural_key

ANY_OTHER = "any other host"


def deciding_tests(doubted: Iterable[str], others: Iterable[str]) -> list[tuple[str, str]]:
    """Each host needs its own set of tests, so that the slow ones name it.

    Only one host can have a given test as its whole set, and a test holds two hosts. So t tests tell at most
    3t / 2 hosts apart, which a-b and b-c for each three hosts achieves. `others` are hosts in no doubt.
    """
    hosts = sorted(set(doubted), key=natural_key)
    whole = len(hosts) - len(hosts) % 3
    tests = [(hosts[i + step], hosts[i + step + 1]) for i in range(0, whole, 3) for step in (0, 1)]
    partner = min(set(others).difference(hosts), key=natural_key, default=hosts[0] if whole else ANY_OTHER)
    return tests + [(host, partner) for host in hosts[whole:]]
