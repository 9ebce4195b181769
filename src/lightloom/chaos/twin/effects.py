"""What an experiment's faults do to cables, before any switch or host reacts."""

from collections.abc import Sequence

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.chaos.twin.testbed import Testbed
from lightloom.health.fec import codeword_error_ratio, frame_loss_ratio
from lightloom.health.optics import LOSS_OF_SIGNAL_MARGIN_DB, ber_at_margin
from lightloom.model.fault_events import NO_FAULTS, Effect, FaultEvents
from lightloom.sim.packet.state import HEADER_BYTES
from lightloom.spec.experiment import Fault, FaultKind

SILENT_FAULTS = (FaultKind.SILENT_DROP, FaultKind.CORRUPTION)
_OUTAGES = (FaultKind.LINK_FLAP, FaultKind.POWER_CYCLE, FaultKind.PULLED_PORT, FaultKind.STORAGE_PATH)
_RAMP_STEP_DB = 0.05
_KEEP_ALIVES_FAIL = 0.5  # an assumption: the loss of small frames at which BFD, BGP and LACP expire


def fault_events(fault: Fault, cables: Sequence[int], margin_db: float) -> FaultEvents:
    """The parts are the cables. A fault that lives in queues does nothing to them."""
    start_s, end_s = np.array(fault.spans()).T
    part = np.array(cables)[:, None]
    if fault.kind in _OUTAGES:
        return FaultEvents.of(start_s, end_s, part, Effect.MUTE if fault.carrier else Effect.DOWN)
    if fault.kind in SILENT_FAULTS:  # A corrupted packet is dropped by its receiver.
        return FaultEvents.of(start_s, end_s, part, Effect.LOSS, fault.loss)
    if fault.kind == FaultKind.BIT_ERRORS:
        return FaultEvents.of(start_s, end_s, part, Effect.BIT_ERRORS, fault.ber)
    if fault.kind == FaultKind.ATTENUATION:
        start_s, end_s, applied_db = _ramp(fault)
        errors = FaultEvents.of(
            start_s, end_s, part, Effect.BIT_ERRORS, ber_at_margin(margin_db - applied_db)
        )
        dark = margin_db - applied_db < LOSS_OF_SIGNAL_MARGIN_DB
        return FaultEvents.joined([errors, FaultEvents.of(start_s[dark], end_s[dark], part)])
    return NO_FAULTS


def as_losses(bed: Testbed, faults: FaultEvents) -> FaultEvents:
    """The same faults, with the share of full packets that each loses as its amount."""
    share, noisy = faults.amount.copy(), faults.effect == Effect.BIT_ERRORS
    share[noisy] = packet_loss(bed, share[noisy])
    return FaultEvents.of(faults.start_s, faults.end_s, faults.part, Effect.LOSS, share)


def lost_keep_alives(bed: Testbed, faults: FaultEvents) -> FaultEvents:
    """The stretches in which bit errors are so many that a cable seems mute."""
    noisy = faults.having(Effect.BIT_ERRORS)
    lost = frame_loss_ratio(codeword_error_ratio(noisy.amount), bed.bytes_per_s)
    start_s, end_s, cable, *_ = noisy.where(lost >= _KEEP_ALIVES_FAIL)
    return FaultEvents.of(start_s, end_s, cable, Effect.MUTE)


def packet_loss(bed: Testbed, ber: Floats) -> Floats:
    frame_bytes = bed.roce.mtu_bytes + HEADER_BYTES
    return frame_loss_ratio(codeword_error_ratio(ber), bed.bytes_per_s, frame_bytes)


def _ramp(fault: Fault) -> tuple[Floats, Floats, Floats]:
    """The start, end and attenuation of each small step."""
    steps = int(np.ceil(fault.attenuation_db / _RAMP_STEP_DB)) if fault.ramp_s else 0
    start_s = np.linspace(fault.start_s, fault.start_s + fault.ramp_s, steps + 1)
    end_s = np.minimum(np.append(start_s[1:], np.inf), fault.end_s)
    applied_db = fault.attenuation_db * (np.arange(steps + 1) / steps if steps else np.ones(1))
    reached = start_s < fault.end_s
    return start_s[reached], end_s[reached], applied_db[reached]
