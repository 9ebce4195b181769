"""A steering decision on real switches: read what they hold, show the change, and make it if asked."""

from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import parse_time
from lightloom.control.steering.answer import Steering
from lightloom.control.steering.api import steer
from lightloom.control.steering.hardware import pod_hardware
from lightloom.control.steering.inputs import layout_and_demand
from lightloom.devices.optical import switch
from lightloom.devices.optical.site import Site
from lightloom.devices.optical.switch import PlaneChange, SwitchChanges
from lightloom.options.steer import SteerOptions


def steer_switches(
    options: SteerOptions, switches: PathLike, ports: PathLike | None = None, *, apply: bool = False
) -> tuple[Steering, SwitchChanges]:
    """The decision starts from what the switches hold, which must agree with any `options.current`."""
    interval_s = parse_time(options.interval, "interval")
    layout, _ = layout_and_demand(options.demand, options.current, pod_hardware(options), interval_s)
    with Site(switches, layout.pods, ports) as site:
        answer = steer(**vars(replace(options, current=site.held()) if options.current is None else options))
        if len(site.names) != len(answer.switches):
            raise InputError(
                f"{switches}: lists {len(site.names)} switches, and the pods have {len(answer.switches)} "
                "uplinks. Give a switch for each."
            )
        planes = (site.planes[place] for place in site.names.distinct_places(answer.switches))
        proposals = [
            PlaneChange(plane, plane.circuits(before), plane.circuits(after))
            for plane, before, after in zip(planes, answer.before.circuits, answer.circuits, strict=True)
        ]
        # An answer that cuts pods off is a failed check, and is never applied.
        if apply := apply and not answer.after.cut_off:
            with site.journal() as journal:
                switch.apply(proposals, journal)
        else:
            switch.check_held(proposals)
    return answer, SwitchChanges(tuple(each for each in proposals if each.before != each.after), apply)
