"""Faults of links, switches and lasers, turned into events for the job under the reactive policy.

A failure domain with spares is a laser pool. Links and switches are the case of no spares.
"""

import heapq
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Parts
from lightloom.sim.campaign.events import EVENT_COLUMNS, INTERRUPTS, SERVERS, TIME
from lightloom.spec.faults import WINDOW, LaserSettings

JobEvent = tuple[float, float, float, float, float, float]  # the columns of `job`
Repairs = list[tuple[float, int, int]]  # a heap of (time, domain, units)


class Domains(NamedTuple):
    size: int  # working units in each
    servers_lost: int
    interrupts: bool  # a unit that goes dark unannounced interrupts the job
    cold_switch_s: float
    warm_switch_s: float
    standby: int  # spares of each that are always warm
    slowdown: Floats  # by the number dark, from none
    free: Ints  # spares of each domain; below zero, units that are dark
    warm: Ints  # of those spares
    census: Ints  # domains by the number dark; the last entry counts those cut off


def spares_per_pool(parts: Parts, lasers: LaserSettings) -> int:
    return int(np.ceil(parts.per_domain * lasers.spare_share - 1e-9)) if parts.kind == "laser" else 0


def new_domains(parts: Parts, lasers: LaserSettings, spares: int | None = None, standby: int = 0) -> Domains:
    """Each has the settings' share of spares, unless their number is given."""
    count = -(-parts.count // parts.per_domain)
    census = np.zeros(len(parts.slowdown) + 2, np.int64)
    census[0] = count
    return Domains(
        size=parts.per_domain,
        servers_lost=parts.servers_lost,
        interrupts=parts.interrupts or (parts.kind == "laser" and lasers.empty_pool == WINDOW),
        cold_switch_s=lasers.cold_switch_s,
        warm_switch_s=lasers.warm_switch_s,
        standby=standby,
        slowdown=np.array([0.0, *parts.slowdown]),
        free=np.full(count, spares_per_pool(parts, lasers) if spares is None else spares, np.int64),
        warm=np.zeros(count, np.int64),
        census=census,
    )


def takes_servers_out(parts: Parts) -> bool:
    """Whether every single fault cuts servers off."""
    return not parts.slowdown and parts.kind != "laser"


def reactive_events(parts: Parts, lasers: LaserSettings, faults: FaultEvents, span_s: float) -> Floats:
    if takes_servers_out(parts):
        return outage_events(faults._replace(amount=faults.amount * parts.servers_lost))
    return react(new_domains(parts, lasers), faults, span_s)


def outage_events(faults: FaultEvents) -> Floats:
    """Each fault interrupts the job, and holds its amount of spare servers until its repair."""
    rows = np.zeros((len(faults.start_s), 2, EVENT_COLUMNS))
    rows[:, 0, TIME], rows[:, 1, TIME] = faults.start_s, faults.end_s
    rows[:, 0, INTERRUPTS] = 1
    rows[:, 0, SERVERS], rows[:, 1, SERVERS] = faults.amount, -faults.amount
    return rows.reshape(-1, EVENT_COLUMNS)


@kernel
def react(domains: Domains, faults: FaultEvents, span_s: float) -> Floats:
    repairs, events = new_queues()
    advance(domains, faults, np.zeros(len(faults.start_s), np.bool_), 0, span_s, repairs, events)
    return as_rows(events)


@kernel
def new_queues() -> tuple[Repairs, list[JobEvent]]:
    """Each holds one entry that does nothing, which gives the list its type."""
    return [(np.inf, 0, 0)], [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)]


@kernel
def as_rows(events: list[JobEvent]) -> Floats:
    rows = np.empty((len(events), EVENT_COLUMNS))
    for row in range(len(events)):
        for column in range(EVENT_COLUMNS):
            rows[row, column] = events[row][column]
    return rows


@kernel
def advance(
    domains: Domains,
    faults: FaultEvents,
    averted: Bools,
    fault: int,
    until_s: float,
    repairs: Repairs,
    events: list[JobEvent],
) -> int:
    """Play repairs, and faults from index `fault`, up to `until_s`. Returns the next fault's index."""
    while True:
        start_s = faults.start_s[fault] if fault < len(faults.start_s) else np.inf
        if min(start_s, repairs[0][0]) >= until_s:
            return fault
        if repairs[0][0] <= start_s:
            at_s, domain, units = heapq.heappop(repairs)
            change_free(domains, domain, units, at_s, False, events)
            continue
        first, last = faults.part[fault], faults.part[fault] + int(faults.amount[fault])
        while first < last and not averted[fault]:
            domain = first // domains.size
            edge = min(last, (domain + 1) * domains.size)
            units = edge - max(first, first_lit(domains, domain))
            if units > 0:
                _switch_to_spares(domains, domain, units, start_s, events)
                change_free(domains, domain, -units, start_s, domains.interrupts, events)
                heapq.heappush(repairs, (faults.end_s[fault], domain, units))
            first = edge
        fault += 1


@kernel
def first_lit(domains: Domains, domain: int) -> int:
    """Dark units cannot fail again. They count as the first of their domain."""
    return domain * domains.size + max(-domains.free[domain], 0)


@kernel
def _switch_to_spares(domains: Domains, domain: int, units: int, at_s: float, events: list[JobEvent]) -> None:
    used = min(units, domains.free[domain])
    if used > 0:
        warm = max(domains.warm[domain], domains.standby)
        stall_s = domains.warm_switch_s if used <= warm else domains.cold_switch_s
        domains.warm[domain] = max(domains.warm[domain] - used, 0)
        events.append((at_s, 0.0, 0.0, 0.0, stall_s, 0.0))


@kernel
def change_free(
    domains: Domains, domain: int, change: int, at_s: float, interrupts: bool, events: list[JobEvent]
) -> None:
    """Add to a domain's free spares, and tell the job if that changes what is dark."""
    census, cut_off = domains.census, len(domains.census) - 1
    before = min(max(-domains.free[domain], 0), cut_off)
    domains.free[domain] += change
    after = min(max(-domains.free[domain], 0), cut_off)
    if after != before:
        slowdown = domains.slowdown[_worst(census)]
        census[before] -= 1
        census[after] += 1
        slowdown = domains.slowdown[_worst(census)] - slowdown
        lost = (after == cut_off) - (before == cut_off)
        stops = 1.0 if interrupts or lost > 0 else 0.0
        events.append((at_s, stops, float(lost * domains.servers_lost), slowdown, 0.0, 0.0))


@kernel
def _worst(census: Ints) -> int:
    """The most units dark in any domain that the job still uses."""
    dark = len(census) - 2
    while dark > 0 and census[dark] == 0:
        dark -= 1
    return dark
