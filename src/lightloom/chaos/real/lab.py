"""The `lab` target: which part of the fabric is built, and what each fault becomes there."""

import math
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from lightloom.base.errors import InputError
from lightloom.base.progress import notice
from lightloom.base.units import format_size, format_time
from lightloom.chaos.fabrics import equipped, leaf_spine
from lightloom.chaos.real.rig import JOB_PROBES, Rig, Wait, steps_of
from lightloom.chaos.selectors import select_cables, select_switches
from lightloom.devices.change import Change, DeviceError
from lightloom.devices.journal import Journal
from lightloom.devices.lab import KIND, Lab, LinkDown, Loss
from lightloom.devices.lab_layout import LabLayout
from lightloom.devices.lab_rank import HostJob
from lightloom.devices.lab_shell import lab_obstacle
from lightloom.devices.observations import Observations
from lightloom.health.fec import codeword_error_ratio, frame_loss_ratio
from lightloom.model.cabling import HOST, LEAF, SPINE, UPLINK, Cable, Cabling
from lightloom.spec.experiment import PACKET_FAULTS, Experiment, Fault, FaultKind
from lightloom.spec.targets import MOST_IN_LAB, LabTarget

_COUNTS = {HOST: "hosts", LEAF: "leaves", SPINE: "spines"}  # the key for each role
_SIZE_BYTES = 2**20
_FLOWS_A_PATH, _MOST_FLOWS = 12, 192  # enough that no faulted cable is idle by chance
_CONVERGING_S = 120.0
_SPARE_LIFE_S = 900.0
_LACKS = {
    **dict.fromkeys(PACKET_FAULTS, "PFC or shared buffers"),
    FaultKind.ATTENUATION: "optics",
    FaultKind.CORRUPTION: "RoCE checksum",
    FaultKind.STORAGE_PATH: "NVMe-oF",
}


def lab_rig(experiment: Experiment, content: object, seed: int) -> Rig:
    section = LabTarget.read(content, "targets.lab")
    fabric = leaf_spine(experiment.fabric.ranks) if experiment.in_cluster else experiment.fabric
    whole, _ = equipped(fabric, experiment.roce.nic_ports)
    aimed, lacking, needed = [], [], set[str]()
    for i, fault in enumerate(experiment.faults):
        cables = [whole.cables[cable] for cable in select_cables(whole, fault, seed + i)]
        if fault.kind in _LACKS or all(whole.roles[cable.lower] not in _COUNTS for cable in cables):
            lacking.append(f"{fault.kind} was not run: the lab has no {_LACKS.get(fault.kind, 'storage')}.")
            continue
        aimed.append((i, fault, cables))
        ends = (device for cable in cables for device in (cable.lower, cable.upper))
        needed.update(
            select_switches(whole, fault, seed + i) if fault.kind == FaultKind.POWER_CYCLE else ends
        )
    lab, journal = (
        Lab(LabLayout(_part(whole, needed, section), experiment.roce)),
        Journal(f"lab-{uuid.uuid4().hex}"),
    )
    job, built = _job(experiment, section, lab.layout), set(lab.layout.cabling.cables)
    timed = (
        (_change(lab, experiment, i, fault, cable), fault.spans())
        for i, fault, cables in aimed
        for cable in cables
        if cable in built
    )
    return Rig(
        journal=journal,
        steps=steps_of(timed),
        running=partial(_running, lab, job, journal),
        probes=(*JOB_PROBES, "reroute", "tcp_drops"),
        unproduced=lacking,
        notes=list(_notes(lab.layout.cabling, whole, job, experiment)),
    )


@contextmanager
def _running(lab: Lab, job: HostJob, journal: Journal, seen: Observations, wait: Wait) -> Iterator[None]:
    if obstacle := lab_obstacle():
        raise InputError(obstacle)

    def converged() -> bool:
        time.sleep(0.1)  # each look starts several programs
        return lab.converged()

    notice("Building the lab.")
    try:
        with lab.built(journal, seen):
            if not wait(converged, _CONVERGING_S):
                raise DeviceError(f"the lab's routes did not converge in {format_time(_CONVERGING_S)}")
            lab.start_job(job)
            yield
    finally:
        for record in [entry["record"] for entry in journal.pending.values()]:
            if record["kind"] == KIND:
                journal.close(record)


def _part(whole: Cabling, needed: set[str], section: LabTarget) -> Cabling:
    """The devices that the faults touch, and as many others as fit. All keep their names and ports."""
    leaf_of = {cable.lower: cable.upper for cable in whole.cables if whole.roles[cable.lower] == HOST}

    def chosen(role: str, musts: set[str], others: Sequence[str]) -> set[str]:
        key = _COUNTS[role]
        room = getattr(section, key)
        musts = musts.intersection(whole.devices(role))
        if len(musts) > room:
            repair = f"Raise it, up to {MOST_IN_LAB[key]}, or select less."
            raise InputError(f"targets.lab.{key}: is {room}, and the lab needs {len(musts)}. {repair}")
        return musts.union([name for name in others if name not in musts][: room - len(musts)])

    leaves = chosen(LEAF, needed, whole.devices(LEAF))
    served = {leaf_of[host] for host in needed & leaf_of.keys()}
    firsts = {leaf: host for host, leaf in reversed(leaf_of.items()) if leaf in leaves - served}
    hosts = chosen(HOST, needed.union(firsts.values()), [host for host in leaf_of if leaf_of[host] in leaves])
    kept = hosts | leaves | chosen(SPINE, needed, whole.devices(SPINE))
    cables = tuple(cable for cable in whole.cables if cable.lower in kept and cable.upper in kept)
    return Cabling({name: role for name, role in whole.roles.items() if name in kept}, cables)


def _job(experiment: Experiment, section: LabTarget, layout: LabLayout) -> HostJob:
    workload, roce = experiment.workload, experiment.roce
    uplinks = sum(cable.role == UPLINK for cable in layout.cabling.cables)
    paths = max(uplinks / len(layout.hosts), roce.nic_ports)
    section = section.filled(size_bytes=min(workload.size_bytes, _SIZE_BYTES), compute_s=workload.compute_s)
    return HostJob(
        names=list(layout.hosts),
        addresses=[str(address) for address in layout.hosts.values()],
        flows=min(math.ceil(_FLOWS_A_PATH * paths), _MOST_FLOWS),
        size_bytes=section.size_bytes,
        compute_s=section.compute_s,
        collective_timeout_s=min(roce.collective_timeout_s, 1e6),
        tcp_timeout_s=min(roce.tcp_timeout_s, 1e6),
        lifetime_s=2 * experiment.end_s + 10 * section.compute_s + _SPARE_LIFE_S,
    )


def _change(lab: Lab, experiment: Experiment, index: int, fault: Fault, cable: Cable) -> Change:
    place = lab, index, cable.upper, cable.upper_port
    if fault.kind == FaultKind.SILENT_DROP:
        return Loss(*place, fault.loss, transit_only=True)
    if fault.kind == FaultKind.BIT_ERRORS:
        share = frame_loss_ratio(
            codeword_error_ratio(fault.ber), experiment.fabric.bytes_per_s[0], experiment.roce.mtu_bytes
        )
        return Loss(*place, float(share), transit_only=False)
    return Loss(*place, 1.0, transit_only=False) if fault.carrier else LinkDown(*place)


def _notes(built: Cabling, whole: Cabling, job: HostJob, experiment: Experiment) -> Iterator[str]:
    roce = experiment.roce
    hosts, leaves, spines = (
        f"{len(built.devices(role))}"
        + f" of the {len(whole.devices(role))}" * (built.devices(role) != whole.devices(role))
        for role in _COUNTS
    )
    yield (
        f"The lab has {hosts} hosts, {leaves} leaves and {spines} spines. An iteration sleeps for "
        f"{format_time(job.compute_s)} and all-reduces {format_size(job.size_bytes)} over TCP."
    )
    settings = {
        "the cluster's own wiring": experiment.in_cluster,
        "adaptive routing": roce.routing != "ecmp",
        "damping": roce.damping,
        "hold times": roce.hold_down_s or roce.hold_up_s,
        "LACP": roce.nic_ports > 1,
        "isolation of links": roce.isolate or math.isfinite(roce.probe_interval_s),
    }
    if ignored := [name for name, used in settings.items() if used]:
        yield f"The lab lacks these of the file's settings: {', '.join(ignored)}."
