"""The RoCE settings of a run: the stock ones, then a cluster file's, then the caller's."""

from collections.abc import Mapping
from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.sim.flow.settings import TIMER_KEYS
from lightloom.spec.roce import Roce

_PACKET_KEYS = ("nic.", "qos.", "buffer.", "pfc.", "ecn.", "routing.mode")
_CHAOS_KEYS = ("nic.ports", "nic.connections")


def run_roce(stated: Roce, changes: Mapping[str, object], *, packets: bool) -> Roce:
    """A change that the engine would not feel is refused. A cluster file's keys serve other commands too."""
    roce = stated if "nic.reorder" in stated.given else replace(stated, reorder=True)
    if not changes:
        return roce
    from lightloom.spec.roce import with_settings

    roce = with_settings(replace(roce, given=frozenset()), changes, "set")
    for key in sorted(roce.given.difference(TIMER_KEYS)):
        if not key.startswith(_PACKET_KEYS) or key in _CHAOS_KEYS:
            raise InputError(f"set.{key}: has no effect here. It belongs in a chaos experiment.")
        if not packets:
            raise InputError(f"set.{key}: applies to packets only. Add --engine packet, or leave it out.")
    return replace(roce, given=roce.given | stated.given)
