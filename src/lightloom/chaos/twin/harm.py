"""What faults do to cables, before any switch or host reacts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lightloom.chaos import experiment as kinds
from lightloom.chaos.experiment import Fault
from lightloom.chaos.twin.testbed import Testbed
from lightloom.health.fec import codeword_error_ratio, frame_loss_ratio
from lightloom.health.optics import LOSS_OF_SIGNAL_MARGIN_DB, ber_at_margin
from lightloom.sim.packet.state import HEADER_BYTES
from lightloom.sim.timers.links import Span

Level = tuple[float, float, float]  # from, until, and a ratio
SILENT_FAULTS = (kinds.SILENT_DROP, kinds.CORRUPTION)
_OUTAGES = (kinds.LINK_FLAP, kinds.POWER_CYCLE, kinds.PULLED_PORT, kinds.STORAGE_PATH)
_RAMP_STEP_DB = 0.05
_KEEP_ALIVES_FAIL = 0.5  # an assumption: the loss of small frames at which BFD, BGP and LACP expire


@dataclass
class Harm:
    """To one cable."""

    dark: list[Span] = field(default_factory=list)  # no carrier
    mute: list[Span] = field(default_factory=list)  # carrier, but no keep-alives
    bers: list[Level] = field(default_factory=list)
    losses: list[Level] = field(default_factory=list)  # of full packets, whatever the cause
    undone_s: float = 0.0


def harm_of(bed: Testbed, faults: Sequence[tuple[Fault, list[int]]]) -> dict[int, Harm]:
    """By cable, for faults with the cables that they hit."""
    harms: dict[int, Harm] = defaultdict(Harm)
    for fault, cables in faults:
        own = _harm(bed, fault)
        for cable in cables if own.losses else ():
            harm = harms[cable]
            harm.dark += own.dark
            harm.mute += own.mute
            harm.bers += own.bers
            harm.losses += own.losses
            harm.undone_s = max(harm.undone_s, fault.end_s)
    return dict(harms)


def packet_loss(bed: Testbed, ber: float) -> float:
    frame_bytes = bed.roce.mtu_bytes + HEADER_BYTES
    return float(frame_loss_ratio(codeword_error_ratio(ber), bed.fabric.bytes_per_s, frame_bytes))


def _harm(bed: Testbed, fault: Fault) -> Harm:
    spans = fault.spans()
    if fault.kind in _OUTAGES:
        losses = [(*span, 1.0) for span in spans]
        return Harm(mute=spans, losses=losses) if fault.carrier else Harm(dark=spans, losses=losses)
    if fault.kind in SILENT_FAULTS:
        # Only transit traffic suffers, so keep-alives pass. A corrupted packet is dropped by its receiver.
        return Harm(losses=[(*span, fault.loss) for span in spans])
    if fault.kind == kinds.BIT_ERRORS:
        return _noisy(bed, [(*span, fault.ber) for span in spans])
    if fault.kind == kinds.ATTENUATION:
        margins = list(_margins(bed.roce.margin_db, fault))
        harm = _noisy(bed, [(start, end, float(ber_at_margin(db))) for start, end, db in margins])
        harm.dark = [(start, end) for start, end, db in margins if db < LOSS_OF_SIGNAL_MARGIN_DB]
        return harm
    return Harm()


def _noisy(bed: Testbed, bers: list[Level]) -> Harm:
    small = frame_loss_ratio(codeword_error_ratio([ber for *_, ber in bers]), bed.fabric.bytes_per_s)
    return Harm(
        mute=[level[:2] for level, lost in zip(bers, small, strict=True) if lost >= _KEEP_ALIVES_FAIL],
        bers=bers,
        losses=[(start, end, packet_loss(bed, ber)) for start, end, ber in bers],
    )


def _margins(margin_db: float, fault: Fault) -> Iterator[Level]:
    steps = int(np.ceil(fault.attenuation_db / _RAMP_STEP_DB)) if fault.ramp_s else 0
    times_s = np.linspace(fault.start_s, fault.start_s + fault.ramp_s, steps + 1).tolist()
    for step, (start_s, end_s) in enumerate(pairwise([*times_s, np.inf])):
        if start_s < fault.end_s:
            applied_db = fault.attenuation_db * (step / steps if steps else 1)
            yield start_s, min(end_s, fault.end_s), margin_db - applied_db
