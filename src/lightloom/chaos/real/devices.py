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
from lightloom.chaos import experiment as kinds
from lightloom.chaos.experiment import FAULT_KINDS, Experiment, Fault
from lightloom.chaos.real.rig import JOB_PROBES, Rig, Wait, steps_of
from lightloom.chaos.real.safety import Port, ends_of
from lightloom.chaos.real.section import SHARED_KEYS, Aim, Site, program_in, read_site
from lightloom.devices.change import Change, DeviceError
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.journal import Journal, key_of
from lightloom.devices.observations import Observations
from lightloom.devices.programs import Programs
from lightloom.devices.workload import running_workload
from lightloom.formats.roce_keys import switch
from lightloom.model import section as values
from lightloom.model.cabling import Cable
from lightloom.model.section import Section
from lightloom.sim.timers.links import Span

_JOURNAL = "devices"  # one for both, so that two experiments cannot add up to a cut
_CONNECTION = (
    "username",
    "password_env",
    "ca",
    "cert",
    "key",
    "server_name",
    "plaintext",
    "target",
    "timeout",
)
_TOGGLES = (kinds.LINK_FLAP, kinds.POWER_CYCLE, kinds.PULLED_PORT, kinds.STORAGE_PATH)
_TIMEOUT = values.time(0.01, 3600)
_POLL_S = 0.5
_RAMP_STEPS = 10

PortsDown = Callable[[], set[Port]]


def gnmi_rig(experiment: Experiment, content: object, seed: int, stack: ExitStack) -> Rig:
    """`stack` closes the channels, which connect only when they are first used."""
    require_extra("the gnmi target", "devices", "grpc", "pygnmi")
    from lightloom.devices.gnmi import Gnmi
    from lightloom.devices.gnmi_ports import DisabledPort, ports_down

    section = Section(content, "targets.gnmi", (*SHARED_KEYS, *_CONNECTION), [])
    site, folder = read_site(experiment, section, ("address", *_CONNECTION)), experiment.folder.absolute()
    clients = {
        name: stack.enter_context(Gnmi(_endpoint(own, section, folder))) for name, own in site.devices.items()
    }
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
    section = Section(content, "targets.command", (*SHARED_KEYS, "actions", "timeout"), [])
    site, journal = read_site(experiment, section, ()), Journal(_JOURNAL)
    if not site.workload:
        raise section.refusal(
            "workload", "is missing, so nothing would probe the steady state. Give a program."
        )
    actions, parse = section.section("actions", FAULT_KINDS), program_in(experiment.folder.absolute())
    aims, lacking = _aims(experiment, site, seed, lambda fault: fault.kind in actions)
    timeout_s = section.get("timeout", _TIMEOUT, 30.0)
    timed: list[tuple[Change, Sequence[Span]]] = []
    for aim in aims:
        action = actions.section(aim.fault.kind, ("inject", "undo", "verify"))
        templates = [
            action.required(key, parse, "[./outlet, '{device}']") for key in ("inject", "undo", "verify")
        ]
        for start, end, spans in _fillings(site, aim):
            inject, undo, verify = templates[0].filled(start), *(t.filled(end) for t in templates[1:])
            for program in (inject, undo, verify):
                program.check()
            change = Programs(
                injector=inject, undoer=undo, verifier=verify, timeout_s=timeout_s, journal=journal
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
    experiment: Experiment, site: Site, seed: int, can: Callable[[Fault], bool]
) -> tuple[list[Aim], list[str]]:
    aims = [site.aim(fault, seed + i) for i, fault in enumerate(experiment.faults) if can(fault)]
    return aims, [fault.kind for fault in experiment.faults if not can(fault)]


def _endpoint(own: Section, shared: Section, folder: Path) -> Endpoint:
    """A device's own keys override the section's."""
    parsers: dict[str, values.Parser[object]] = {
        **dict.fromkeys(_CONNECTION, lambda value, _: str(value)),
        **dict.fromkeys(("ca", "cert", "key"), lambda value, where: _pem(value, where, folder)),
        "plaintext": switch,
        "timeout": _TIMEOUT,
    }
    given: dict[str, Any] = {
        key.replace("timeout", "timeout_s"): section.optional(key, parse)
        for section in (shared, own)
        for key, parse in parsers.items()
        if key in section
    }
    address = own.required("address", lambda value, _: str(value), "127.0.0.1:9339")
    try:
        return Endpoint(address=address, **given)
    except InputError as error:
        raise InputError(f"{own.where}: {error}") from None


def _pem(value: object, where: str, folder: Path) -> str:
    if "-----" in str(value):
        raise InputError(f"{where}: holds the PEM text itself. Give the name of its file.")
    return str(values.path_from(folder)(value, where))


@contextmanager
def _watching_ports(site: Site, lost: Sequence[Cable], down: PortsDown, seen: Observations) -> Iterator[None]:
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


def _fillings(site: Site, aim: Aim) -> Iterator[tuple[Mapping[str, str], Mapping[str, str], list[Span]]]:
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
    site: Site, changes: Sequence[Change], journal: Journal, seen: Observations, _: Wait
) -> Iterator[None]:
    for change in {key_of(change.record()): change for change in changes}.values():
        if not change.restored():
            raise DeviceError(
                f"the verify program fails before any fault, so nothing was changed (before: {change.action})"
            )
    with _workload(site, journal, seen):
        yield


def _workload(site: Site, journal: Journal, seen: Observations) -> AbstractContextManager[None]:
    return running_workload(site.workload, site.endless, journal, seen) if site.workload else nullcontext()
