"""What a change of settings would make worse."""

from collections.abc import Iterator

from lightloom.base.units import format_time
from lightloom.sim.timers.transport import ack_timeout_s, flap_limit_s
from lightloom.sim.timers.watchdog import promised_s
from lightloom.spec.roce import Overrides, Roce, with_settings

_ALWAYS = {  # by a key that a remedy sets
    "nic.ports": "every host needs another port, cable and switch port",
    "nic.reorder": "a lost packet is noticed later, and not every NIC can do it",
    "nic.failback": "traffic returns to a port that may fail again",
    "routing.bfd": "a switch whose CPU is busy for that long loses its routes",
    "routing.lacp": "a host that is busy for that long loses its ports",
    "routing.converge": "every short flap is routed round, which loads the switches' CPUs",
    "telemetry.alert": "links that FEC still corrects in full raise alerts",
    "telemetry.poll": "reading the counters loads the switches more",
    "telemetry.isolate": "a false alert takes a link's capacity away",
    "telemetry.probes": "the probes add traffic, and a link that they blame is taken out",
    "qos.dscp": "any host that marks its traffic as RoCE gets RoCE's queue",
    "qos.scheduler": "RoCE at full rate starves storage and control traffic",
    "pfc.enabled": "pauses can spread and deadlock, so it needs a watchdog",
    "ecn.enabled": "senders that are marked slow down, and take time to recover",
    "buffer.lossy_alpha": "bursts of other traffic are dropped sooner",
    "storage.paths": "storage needs another port and path",
    "storage.fast_io_fail_tmo": "I/O to dead storage hangs instead of failing",
    "storage.ctrl_loss_tmo": "I/O to storage that never returns hangs for ever",
    "watchdog.unwatched": "a storm on those priorities drops their packets",
}


def drawbacks(before: Roce, fix: Overrides) -> tuple[str, ...]:
    after = with_settings(before, fix)
    return (*_of_timers(before, after), *(_ALWAYS[key] for key in fix if key in _ALWAYS))


def _of_timers(before: Roce, after: Roce) -> Iterator[str]:
    was_s, now_s = flap_limit_s(before), flap_limit_s(after)
    if now_s < was_s:
        flaps = f"of {format_time(now_s)} to" if now_s else "of up to"
        yield (
            f"a flap {flaps} {format_time(was_s)} on a link with no way round, such as a host's only port, "
            "would fail the job, which now survives it"
        )
    if (wait_s := ack_timeout_s(after)) > ack_timeout_s(before):
        yield f"each lost burst would stop the job for {format_time(wait_s)}"
    if after.retries > before.retries:
        yield "a dead link would be reported later"
    if after.watchdog == "drop" and (before.watchdog != "drop" or promised_s(after) < promised_s(before)):
        yield f"a queue that congestion pauses for {format_time(after.watchdog_detect_s)} would drop RoCE"
    if _damping(after) != _damping(before):
        held = format_time(after.max_suppress_s)
        yield f"a link that flaps twice would be held down for up to {held}, even if it is a host's only one"
    if after.hold_up_s > before.hold_up_s:
        yield f"a link that comes back would stay unused for {format_time(after.hold_up_s)}"


def _damping(roce: Roce) -> tuple[float, ...]:
    thresholds = roce.flap_penalty, roce.suppress_threshold, roce.reuse_threshold
    return roce.damping, *thresholds, roce.half_life_s, roce.max_suppress_s
