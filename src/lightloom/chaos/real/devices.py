"""The `gnmi` and `command` targets: what each fault becomes, and what must hold before it."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.extras import require_extra
from lightloom.chaos.real.rig import JOB_PROBES, Rig, Wait, steps_of
from lightloom.chaos.real.safety import Port, ends_of
from lightloom.chaos.real.site import RealFabric, Selection, site_of
from lightloom.devices.change import Change, DeviceError
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.journal import Journal, key_of
from lightloom.devices.observations import Observations
from lightloom.devices.programs import Programs, UserProgram
from lightloom.devices.workload import running_workload
from lightloom.model.cabling import Cable
from lightloom.sim.timers.links import Span
from lightloom.spec.experiment import Experiment, Fault, FaultKind
from lightloom.spec.targets import Commands, CommandTarget, Connection, GnmiTarget

_JOURNAL = "devices"  # one for both, so that two experiments cannot add up to a cut
_TOGGLES = (FaultKind.LINK_FLAP, FaultKind.POWER_CYCLE, FaultKind.PULLED_PORT, FaultKind.STORAGE_PATH)
_POLL_S = 0.5
_RAMP_STEPS = 10

PortsDown = Callable[[], set[Port]]


def gnmi_rig(experiment: Experiment, content: object, seed: int, stack: ExitStack) -> Rig:
    """`stack` closes the channels, which connect only when they are first used."""
    require_extra("the gnmi target", "devices", "grpc", "pygnmi")
    from lightloom.devices.gnmi import Gnmi
    from lightloom.devices.gnmi_ports import DisabledPort, ports_down

    folder = experiment.folder.absolute()
    target = GnmiTarget.read(content, "targets.gnmi", folder)
    site = site_of(target, "targets.gnmi", folder)
    clients = {name: stack.enter_context(Gnmi(_endpoint(target, name))) for name in target.devices}
    aims, lacking = _aims(experiment, site, seed, lambda fault: fault.kind in _TOGGLES and not fault.carrier)
    timed = [
        (DisabledPort(*port, clients[port[0]]), aim.fault.spans()) for aim in aims for port in site.ports(aim)
    ]
    lost, journal = [cable for aim in aims for cable in aim.cables], Journal(_JOURNAL)
    site.check(lost)
    ends = [end for cable in site.cabling.cables for end in ends_of(cable)]
    cabled = {name: [port for device, port in ends if device == name] for name in clients}

    def down() -> set[Port]:
        return {(name, port) for name, client in clients.items() for port in ports_down(client, cabled[name])}

    @contextmanager
    def running(seen: Observations, _: Wait) -> Iterator[None]:
        with _watching_ports(site, lost, down, seen), _workload(site, journal, seen):
            yield

    return Rig(
        journal=journal,
        steps=steps_of(timed),
        running=running,
        probes=JOB_PROBES if site.workload else (),
        unproduced=[
            f"{kind} was not run: gNMI can only disable a port, which ends its carrier." for kind in lacking
        ],
        notes=["With no workload, only the state of the ports is probed."] * (not site.workload),
    )


def command_rig(experiment: Experiment, content: object, seed: int) -> Rig:
    folder = experiment.folder.absolute()
    target = CommandTarget.read(content, "targets.command", folder)
    site, journal = site_of(target, "targets.command", folder), Journal(_JOURNAL)
    aims, lacking = _aims(experiment, site, seed, lambda fault: fault.kind in target.actions)
    timed: list[tuple[Change, Sequence[Span]]] = []
    for aim in aims:
        action = Commands.read(target.actions[aim.fault.kind], f"targets.command.actions.{aim.fault.kind}")
        templates = [UserProgram(each, str(folder)) for each in (action.inject, action.undo, action.verify)]
        for start, end, spans in _fillings(site, aim):
            inject, undo, verify = templates[0].filled(start), *(t.filled(end) for t in templates[1:])
            for program in (inject, undo, verify):
                program.check()
            change = Programs(
                injector=inject, undoer=undo, verifier=verify, timeout_s=target.timeout_s, journal=journal
            )
            timed.append((change, spans))
    site.check(cable for aim in aims for cable in aim.cables)
    return Rig(
        journal=journal,
        steps=steps_of(timed),
        running=partial(_verified_first, site, [change for change, _ in timed], journal),
        probes=JOB_PROBES,
        unproduced=[
            f"{kind} was not run: targets.command.actions has no programs for it." for kind in lacking
        ],
    )


def _aims(
    experiment: Experiment, site: RealFabric, seed: int, can: Callable[[Fault], bool]
) -> tuple[list[Selection], list[str]]:
    aims = [site.aim(fault, seed + i) for i, fault in enumerate(experiment.faults) if can(fault)]
    return aims, [fault.kind for fault in experiment.faults if not can(fault)]


def _endpoint(target: GnmiTarget, name: str) -> Endpoint:
    device = target.devices[name]
    stated = {
        key: value
        for key, value in (target.stated() | device.stated()).items()
        if key in Connection.declared()
    }
    files: dict[str, Any] = {key: str(value) for key, value in stated.items() if isinstance(value, Path)}
    try:
        return Endpoint(address=device.address, **stated | files)
    except InputError as error:
        raise InputError(f"targets.gnmi.devices.{name}: {error}") from None


@contextmanager
def _watching_ports(
    site: RealFabric, lost: Sequence[Cable], down: PortsDown, seen: Observations
) -> Iterator[None]:
    """Ports that are down already count towards the blast radius. Any other that goes down is a breach."""
    before, ended = down(), threading.Event()
    dead = [cable for cable in site.cabling.cables if before.intersection(ends_of(cable))]
    if already := [cable for cable in lost if cable in dead]:
        raise DeviceError(
            f"{already[0].name} is down already, so nothing was changed. Repair it, or select another."
        )
    try:
        site.check([*lost, *dead])
    except InputError as error:
        raise InputError(f"{error} Down already: {', '.join(cable.name for cable in dead):.300}.") from None
    expected = before.union(*map(ends_of, (*lost, *dead)))

    def watch() -> None:
        while not (seen.breaches or ended.wait(_POLL_S)):
            try:
                found = [
                    f"{device}:{port} went down, and no fault touches it"
                    for device, port in down() - expected
                ]
            except DeviceError as error:
                found = [f"the ports could not be read: {error}"]
            seen.breaches.extend((time.monotonic(), why) for why in sorted(found))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _fillings(
    site: RealFabric, aim: Selection
) -> Iterator[tuple[Mapping[str, str], Mapping[str, str], list[Span]]]:
    """The values of an injection, those of its undo, and when it acts. A ramp injects in rising steps."""
    fault, ports = aim.fault, site.ports(aim)
    steps = _RAMP_STEPS if fault.ramp_s else 1
    for device, port in [(name, "") for name in aim.switches] or ports:
        place = {"device": device, "port": port}
        for step in range(1, steps + 1):
            levels = {"db": fault.attenuation_db * step / steps, "loss": fault.loss, "ber": fault.ber}
            spans = [(start + fault.ramp_s * step / steps, end) for start, end in fault.spans()]
            yield place | {k: f"{v:g}" for k, v in levels.items()}, place | dict.fromkeys(levels, "0"), spans


@contextmanager
def _verified_first(
    site: RealFabric, changes: Sequence[Change], journal: Journal, seen: Observations, _: Wait
) -> Iterator[None]:
    for change in {key_of(change.record()): change for change in changes}.values():
        if not change.restored():
            raise DeviceError(
                f"the verify program fails before any fault, so nothing was changed (before: {change.action})"
            )
    with _workload(site, journal, seen):
        yield


def _workload(site: RealFabric, journal: Journal, seen: Observations) -> AbstractContextManager[None]:
    return running_workload(site.workload, site.endless, journal, seen) if site.workload else nullcontext()
