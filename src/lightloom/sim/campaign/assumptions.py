"""Every figure that a campaign rests on, with its source."""

from collections.abc import Iterator

from lightloom.base.units import format_time
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign.domains import spares_per_pool
from lightloom.sim.campaign.fleet import WAIT_WEIGHT
from lightloom.sim.campaign.recovery import DropReplica, Recovery
from lightloom.sim.campaign.sources import FaultSources
from lightloom.sim.campaign.spares import SPARE_SHORTAGE, Spares
from lightloom.spec.catalogue.reliability import KINDS
from lightloom.spec.faults import FROM_FILE, Budget, FaultSettings, LaserSettings, LinkSettings
from lightloom.spec.section import Assumption


def fault_scope(sources: FaultSources, settings: FaultSettings) -> str:
    """What the settings leave out, replace or speed up."""
    replayed = [source.kind for source in sources.replayed]
    rated = [kind for kind in KINDS if any(r.parts.kind == kind for r in sources.all_rated)]
    failing = [kind for kind in KINDS if kind in (*replayed, *rated)]
    said = []
    if not failing and not sources.flapping:
        said.append("Nothing fails in this simulation.")
    elif failing and settings.mtbf_s is not None:
        said.append(f"Only {_listed(failing)} faults are simulated, since faults.mtbf lists no other kind.")
    if sources.flapping and settings.flaps:
        said.append(f"Each optical link flaps every {_long_time(settings.flaps.every_s)}.")
    if settings.stragglers:
        said.append(f"Each server straggles every {_long_time(settings.stragglers.every_s)}.")
    if settings.maintenance:
        said.append(f"Maintenance stops the job every {_long_time(settings.maintenance.every_s)}.")
    if settings.trace and replayed:
        said.append(f"{_listed(replayed).capitalize()} faults replay {settings.trace.path.name}.")
    if both := [kind for kind in replayed if kind in rated]:
        said.append(f"Other {_listed(both)} faults come at their rate.")
    for kind, scale in settings.scale.items():
        if kind in failing and scale != 1:
            said.append(f"{kind.capitalize()} faults come at {scale:,g} times their usual rate.")
    if any(r.is_watched for r in sources.all_rated) and settings.predictor != "telemetry":
        said.append(f"The laser predictor is set to '{settings.predictor}'.")
    unused = [kind for kind in {**(settings.mtbf_s or {}), **settings.repair_s} if kind not in rated]
    unused += [kind for kind, scale in settings.scale.items() if scale and kind not in (*failing, *unused)]
    if unused:
        said.append(f"The {_listed(unused)} settings are unused: no such part fails by a rate here.")
    return " ".join(said)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def job_assumptions(
    inventory: Inventory, spares: Spares, recovery: Recovery, interval_s: float
) -> Iterator[Assumption]:
    if fleet := spares.fleet:
        seating = fleet.seating
        value = (
            f"groups of {seating.group:,} servers share a domain; a fault takes {seating.block:,} out of use"
        )
        yield Assumption("reach of a spare", value, "the job's groups and the scale-up topology")
        balance = f"their price against waiting, which counts {WAIT_WEIGHT} times over; an assumption"
        source = balance if inventory.spare_servers is None else FROM_FILE
        value = f"{fleet.local:,} in each of the job's domains, and {fleet.apart:,} in further ones"
        yield Assumption("spare servers", value, source)
    elif inventory.spare_servers is None:
        source = f"enough for lone faults {1 - SPARE_SHORTAGE:.2%} of the time, and any more that pay"
        yield Assumption("spare servers", f"{spares.count:,}", source)
    if isinstance(recovery, DropReplica):
        source = "assumption: ZeRO shards only within a replica, and no fault stops them all"
        yield Assumption("replicas that hold the whole state", f"{recovery.replicas:,}", source)
    if recovery.checkpoint.interval_s is None:
        source = "the optimum at the reactive policy's rate of interruptions; each policy takes its own"
        yield Assumption("checkpoint interval", format_time(interval_s), source)


def fault_assumptions(sources: FaultSources, settings: FaultSettings) -> Iterator[Assumption]:
    if sources.replayed:
        trace = sources.replayed[0].trace
        count = sum(len(outages.part) for outages in trace.outages.values())
        value = f"{count:,} outages of {trace.servers:,} servers in {format_time(trace.span_s)}"
        yield Assumption("fault trace", value, "; ".join([FROM_FILE, *trace.notes]))
    for links in sources.flapping:
        found = links.reliability
        yield Assumption(
            f"{links.parts.name}: time between flaps of one", _long_time(found.mtbf_s), found.source
        )
    if sources.flapping:
        lasts_s = sources.flapping[0].reliability.repair.median_s
        yield Assumption("flap length", f"median {format_time(lasts_s)}", "assumption: lognormal")
        source = FROM_FILE if "nccl.timeout" in settings.roce.given else "NCCL's default from 2.23 on"
        yield Assumption("NCCL_IB_TIMEOUT", str(settings.roce.ack_exponent), source)
    for rated in sources.all_rated:
        name, found, repair = rated.parts.name, rated.reliability, rated.reliability.repair
        yield Assumption(f"{name}: time between faults of one", _long_time(found.mtbf_s), found.source)
        value = f"median {format_time(repair.median_s)}, mean {format_time(repair.mean_s)}"
        yield Assumption(f"{name}: repair", value, repair.source)
        if rated.fallback:
            reason = "cheaper than running slower; faults.remedy can forbid it"
            yield Assumption(f"{name}: remedy", "restart on spare servers, if free", reason)
    if any(rated.is_watched for rated in sources.rated):
        own = settings.links
        value = (
            f"{own.warned_share:.0%} fade first, about {format_time(own.warning_s)} ahead; "
            f"a swap takes {format_time(own.swap_s)}"
        )
        source = "assumption; the telemetry is simulated" if own == LinkSettings() else FROM_FILE
        yield Assumption("warning of pluggable links", value, source)
    if sources.lasers:
        yield from _laser_assumptions(sources.lasers.parts, settings.lasers)
        budget = settings.budget
        value = (
            f"retire {budget.retire_share_per_day:.2%} of lasers and move {budget.move_share_per_day:.1%} "
            f"of spares a day; keep {budget.warm_share:.0%} of spares warm"
        )
        yield Assumption(
            "budget of predictive control", value, "assumption" if budget == Budget() else FROM_FILE
        )
        if settings.predictor == "telemetry":
            yield Assumption("laser predictor", "sees noisy hourly telemetry", "simulated; no field data")


def _long_time(seconds: float) -> str:
    years = seconds / (365.25 * 86400)
    return f"{years:,.0f} years" if years >= 10 else format_time(seconds)


def _laser_assumptions(parts: Parts, lasers: LaserSettings) -> Iterator[Assumption]:
    def entry(name: str, value: str, *keys: str, source: str = "assumption") -> Assumption:
        changed = any(getattr(lasers, key) != getattr(LaserSettings(), key) for key in keys)
        return Assumption(name, value, FROM_FILE if changed else source)

    pool = f"{spares_per_pool(parts, lasers):,} for {parts.per_domain:,} working lasers"
    yield entry("spare lasers of a pool", pool, "spare_share")
    room = f"up to {lasers.max_spare_share:.0%} spares; a laser reaches {lasers.reach} domains"
    yield entry("room for tuned laser pools", room, "max_spare_share", "reach")
    move = "as for a repair" if lasers.move_s is None else f"mean {format_time(lasers.move_s)}"
    yield entry("wait to move a spare laser", move, "move_s")
    shared = f"{lasers.enclosure}, {lasers.cooling_path} and {lasers.power_feed}"
    yield entry(
        "lasers on one enclosure, cooling path, power feed", shared, "enclosure", "cooling_path", "power_feed"
    )
    beta = "assumption: a beta factor usual in safety systems"
    yield entry(
        "failed lasers with a shared cause", f"{lasers.common_share:.0%}", "common_share", source=beta
    )
    warning = f"{lasers.warned_share:.0%} of lone failures, about {format_time(lasers.warning_s)} ahead"
    yield entry("laser failures that give warning", warning, "warned_share", "warning_s")
    switch = f"{format_time(lasers.cold_switch_s)} cold, {format_time(lasers.warm_switch_s)} warm"
    relock = "warm: the link's re-lock; cold: that, and an assumed start of the laser"
    yield entry("stall to switch to a spare laser", switch, "cold_switch_s", "warm_switch_s", source=relock)
    yield entry(
        "loss when a laser pool is empty", lasers.empty_pool, "empty_pool", source="Halley's harsher model"
    )
