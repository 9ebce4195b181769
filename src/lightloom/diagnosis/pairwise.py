"""What nccl-tests between hosts say: groups that are fast only inside, and parts whose tests are slow."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import median
from typing import NamedTuple

import numpy as np

from lightloom.base.units import format_count, format_size
from lightloom.diagnosis.result import LIKELY, POSSIBLE, STRONG, WEAK, Clues, Suspect, SuspectKind, listed
from lightloom.formats.nccl_tests import NcclTest, bus_factor
from lightloom.health.blame import suspects_among
from lightloom.model.fleet.port import natural_key

SLOW_SHARE = 0.8  # An assumption: a test under this share of the usual bandwidth is slow.
_NEARLY_ALL = 0.8

Part = tuple[SuspectKind, str]


class Result(NamedTuple):
    hosts: tuple[str, ...]
    bytes_per_s: float  # This is the bus bandwidth, or 0 if the test failed or stopped early.
    is_bad: bool = False


def pairwise_clues(tests: Sequence[NcclTest], cut_short: set[str], leaves: Mapping[str, set[str]]) -> Clues:
    clues, series = Clues(), dict(_comparable(tests, cut_short))
    for label, results in sorted(series.items(), key=lambda item: -sum(r.is_bad for r in item[1])):
        if len(results) > 1 and len(results[0].hosts) > 1:
            clues.sound.update(host for result in results if not result.is_bad for host in result.hosts)
        if not clues.groups and (groups := _groups(results)):
            clues.groups = groups
            clues.suspects.append(_between_groups(label, results, groups, leaves))
    group_of = {host: number for number, group in enumerate(clues.groups) for host in group}
    unexplained: dict[tuple[str, ...], None] = {}
    for label, results in series.items():
        inside = [r for r in results if len({group_of.get(host) for host in r.hosts} - {None}) < 2]
        left = _blame_parts(label, inside, leaves, clues)
        unexplained |= dict.fromkeys(r.hosts for r in left if r.is_bad)
        if len(results) == 1 and not results[0].is_bad:
            clues.notes.append(
                f"The one test of {label} gave {_rate(results)}, with nothing to compare it to."
            )
        elif not any(r.is_bad for r in results):
            clues.notes.append(f"All {len(results):,} tests of {label} are alike, at {_rate(results)}.")
    _add_unexplained(list(unexplained), clues)
    if nameless := [test.where for test in tests if not test.hosts]:
        clues.notes.append(f"These tests name no hosts, and are left out: {listed(nameless)}.")
    clues.unexplained = bool(clues.suspects)
    if not clues.suspects:
        _add_hub({result.hosts for results in series.values() for result in results}, clues)
    return clues


def _add_hub(tested: set[tuple[str, ...]], clues: Clues) -> None:
    """If every host was tested against the same one, and that one is slow, all the tests are alike."""
    pairs = [set(hosts) for hosts in tested if len(hosts) == 2]
    if len(pairs) > 1 and (hub := set.intersection(*pairs)):
        first, second, *_ = sorted(set.union(*pairs) - hub, key=natural_key)
        clues.notes.append(f"Every pair includes {min(hub)}, which could be slowing them all.")
        clues.retests.append((first, second))
        clues.unexplained = True


def _comparable(tests: Sequence[NcclTest], cut_short: set[str]) -> Iterator[tuple[str, list[Result]]]:
    """Tests of one collective and shape, compared at the largest size that most of them ran."""
    alike = defaultdict(list)
    for test in tests:
        if test.hosts:
            alike[test.collective, len(test.hosts), len(set(test.hosts.values()))].append(test)
    for (collective, ranks, hosts), own in alike.items():
        while own:
            whole = [test for test in own if test.rows and not test.failure and test.where not in cut_short]
            largest = Counter(max(row.size_bytes for row in test.rows) for test in whole or own if test.rows)
            size_bytes = max(largest, key=lambda size: (largest[size], size), default=0.0)
            # A sound test that never ran this size is of another series.
            later = [test for test in whole if size_bytes not in (row.size_bytes for row in test.rows)]
            apart = set(map(id, later))
            results = [
                _result(test, size_bytes, bus_factor(collective, ranks))
                for test in own
                if id(test) not in apart
            ]
            label = f"{collective or 'a collective'} on {ranks} GPUs of {format_count(hosts, 'host')}"
            yield label + f" at {format_size(size_bytes)}" * bool(size_bytes), _judged(results)
            own = later


def _result(test: NcclTest, size_bytes: float, factor: float) -> Result:
    times_s = [row.time_s for row in test.rows if row.size_bytes == size_bytes and row.time_s > 0]
    rate = (factor or 1) * size_bytes / median(times_s) if times_s and not test.failure else 0.0
    return Result(tuple(sorted(set(test.hosts.values()), key=natural_key)), rate)


def _judged(results: list[Result]) -> list[Result]:
    """The usual bandwidth comes from each host's best test, since most pairs may be slow."""
    best: dict[str, float] = defaultdict(float)
    for result in results:
        for host in result.hosts:
            best[host] = max(best[host], result.bytes_per_s)
    usual = float(np.quantile(list(best.values()), 0.75))
    return [r._replace(is_bad=r.bytes_per_s <= SLOW_SHARE * usual) for r in results]


def _groups(results: list[Result]) -> list[list[str]]:
    """Two hosts belong together if they are fast with each other, and mostly with the same others."""
    pairs = [result for result in results if len(result.hosts) == 2]
    fast: dict[str, set[str]] = defaultdict(set)
    tested: dict[str, set[str]] = defaultdict(set)
    for result in pairs:
        for host in result.hosts:
            tested[host].update(result.hosts)
            fast[host].update(() if result.is_bad else result.hosts)
    groups, unplaced = [], set(tested)
    while unplaced:
        group = [min(unplaced)]
        unplaced.remove(group[0])
        for a in group:
            joined = [
                b
                for b in fast[a] & unplaced
                if 2 * len(fast[a] & fast[b]) >= len((fast[a] | fast[b]) & tested[a] & tested[b])
            ]
            unplaced.difference_update(joined)
            group += joined
        groups += [sorted(group, key=natural_key)] if len(group) > 1 else []
    inside, across = _split(pairs, groups)
    group_of = {host: number for number, group in enumerate(groups) for host in group}
    compared = {frozenset(map(group_of.get, result.hosts)) for result in across}
    is_whole = all(frozenset(two) in compared for two in combinations(range(len(groups)), 2))
    if not across or not is_whole or {host for r in across if r.is_bad for host in r.hosts} != set(group_of):
        return []
    is_clear = np.mean([r.is_bad for r in across]) >= _NEARLY_ALL <= np.mean([not r.is_bad for r in inside])
    return sorted(groups, key=lambda group: (-len(group), natural_key(group[0]))) if is_clear else []


def _split(results: list[Result], groups: list[list[str]]) -> tuple[list[Result], list[Result]]:
    """The tests inside a group, and those between two."""
    group_of = {host: number for number, group in enumerate(groups) for host in group}
    spans = [(r, len({group_of[h] for h in r.hosts})) for r in results if all(h in group_of for h in r.hosts)]
    return [r for r, span in spans if span == 1], [r for r, span in spans if span > 1]


def _between_groups(
    label: str, results: list[Result], groups: list[list[str]], leaves: Mapping[str, set[str]]
) -> Suspect:
    inside, across = _split(results, groups)
    evidence = [f"In {label}, pairs reach {_rate(inside)} inside a group and {_rate(across)} across."]
    if failed := [" with ".join(result.hosts) for result in across if not result.bytes_per_s]:
        evidence.append(
            f"Across groups, {format_count(len(failed), 'test')} did not finish: {listed(failed)}."
        )
    switches = [set().union(*(leaves.get(host, ()) for host in group)) for group in groups]
    if (
        len(groups) == 2
        and sorted(map(len, switches))[0] == 1 < max(map(len, switches))
        and not switches[0] & switches[1]
    ):
        (leaf,) = sorted(switches, key=len)[0]
        return Suspect(
            f"uplinks of {leaf}", "uplinks", STRONG, (*evidence, f"One group is on {leaf}."), (leaf,)
        )
    evidence.append(
        "No single host explains it. Look for oversubscribed, lost or miscabled uplinks, "
        "or for groups that are set up differently."
    )
    return Suspect("the links between the groups", "fabric", STRONG, tuple(evidence))


def _blame_parts(
    label: str, results: list[Result], leaves: Mapping[str, set[str]], clues: Clues
) -> list[Result]:
    """Take the part that best explains the slow tests, set its tests aside, and repeat. Return the rest."""
    while any(result.is_bad for result in results):
        crossed = [_parts(result.hosts, leaves) for result in results]
        parts, found = suspects_among(crossed, np.array([result.is_bad for result in results]))
        convincing = found.convincing()
        is_whole = (found.suffering >= _NEARLY_ALL * found.flows) & (found.score > 0)
        enough = 1 if len(results[0].hosts) == 1 else 2
        fits = [
            i
            for i in found.ranked().tolist()
            if (is_whole[i] and found.suffering[i] >= enough) or (parts[i][0] == "uplinks" and convincing[i])
        ]
        # Of parts that explain the same tests, a host is the simpler answer.
        best = min(
            fits, key=lambda i: (-round(float(found.score[i]), 9), parts[i][0] != "host"), default=None
        )
        if best is None:
            break
        kind, device = parts[best]
        own = [result for result, on in zip(results, crossed, strict=True) if parts[best] in on]
        results = [result for result, on in zip(results, crossed, strict=True) if parts[best] not in on]
        text = f"{found.suffering[best]} of its {len(own)} tests of {label} are slow or failed"
        text += f" ({_rate([r for r in own if r.is_bad])}), against {sum(r.is_bad for r in results):,} of the"
        text += f" other {len(results):,} ({_rate(results)})."
        weight = STRONG if convincing[best] else LIKELY if found.suffering[best] > 2 else POSSIBLE
        name = f"uplinks of {device}" if kind == "uplinks" else device
        clues.suspects.append(Suspect(name, kind, weight, (text,), (device,), in_network=enough > 1))
    return results


def _parts(hosts: tuple[str, ...], leaves: Mapping[str, set[str]]) -> list[Part]:
    own = [leaves.get(host, set()) for host in hosts]
    switches = set().union(*own) if len(hosts) > 1 else set()
    parts: list[Part] = [("host", host) for host in hosts]
    parts += [("uplinks", leaf) for leaf in sorted(switches - set.intersection(*own))]
    return [*parts, *(("switch", leaf) for leaf in sorted(switches))]


def _add_unexplained(tests: list[tuple[str, ...]], clues: Clues) -> None:
    """A host that was never fast may be the cause. Where both were, it is the path, or it has passed."""
    doubted = {host for hosts in tests for host in hosts} - clues.sound
    clues.undecided |= doubted
    for host in sorted(doubted, key=natural_key):
        partners = {other for hosts in tests if host in hosts for other in hosts} - {host}
        text = f"Its test with {listed(partners) or 'itself'} was slow or failed, and it has no fast one."
        clues.suspects.append(
            Suspect(host, "host", WEAK if partners & doubted else POSSIBLE, (text,), (host,))
        )
    if paths := [hosts for hosts in tests if doubted.isdisjoint(hosts)]:
        pairs = listed(map(" with ".join, paths))
        text = f"These are slow or failed, though each host is fast with others: {pairs}."
        name = f"the {'path' if len(paths) == 1 else 'paths'} of {format_count(len(paths), 'slow pair')}"
        clues.suspects.append(Suspect(name, "fabric", POSSIBLE, (text,)))
        clues.retests += [(hosts[0], hosts[1]) for hosts in paths if len(hosts) == 2]


def _rate(results: list[Result]) -> str:
    rates = [result.bytes_per_s for result in results if result.bytes_per_s]
    return f"{median(rates) / 1e9:.1f} GB/s" if rates else "no result"
