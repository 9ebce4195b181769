"""When the circuits of each optical tier should change during an iteration."""

from dataclasses import dataclass

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.study.lanes import Lane
from lightloom.study.network import Network, by_shape
from lightloom.study.static import best_static
from lightloom.workload.placement import PORTS, Use
from lightloom.workload.timing import Priced, Prices

MAX_PLANNED_NODES = 1024
_WORTHWHILE = 1 - 1e-5  # a change of circuits has to gain more than rounding


@dataclass(frozen=True)
class Circuitry:
    static: Prices  # each optical level on its best single topology
    planned: Prices  # never slower than that
    between: dict[str, list[Prices]]  # by level: ways that retune only between collectives


def plan_circuits(network: Network) -> Circuitry:
    static = _on_packet_switches(network)
    for level in network.optical_levels:
        _refuse_too_wide(network, level)
        static |= best_static(network, network.uses(level), static)
    planned: Prices = static
    between: dict[str, list[Prices]] = {}
    for level in network.optical_levels:
        ports = network.tier(level).ports
        lanes = [Lane(network, uses, ports) for uses in by_shape(network.uses(level)).values()]
        fixed = {use: priced for lane in lanes for use, priced in lane.fixed.items()}
        pairs = [(lane, use) for lane in lanes for use in lane.uses]
        own = {use: lane.planned(use) for lane, use in progress(pairs, f"Planning the {level}")}
        between[level] = [fixed, fixed | _static_in_the_loop(network, level, planned)]
        for way in (*between[level], own):
            planned = _faster(network, planned, way)
        for use in fixed:
            for way in (fixed, own):
                planned = _faster(network, planned, {use: way[use]})
    return Circuitry(static, planned, between)


def _on_packet_switches(network: Network) -> dict[Use, Priced]:
    """Electrical scale-up may leave some traffic to idle NICs, just as an optical one may."""
    prices: Prices = network.packet_prices()
    if network.scale_up.switch is None:
        for uses in by_shape(network.uses(PORTS)).values():
            prices = _faster(network, prices, {use: network.by_nics(use) for use in uses})
    return dict(prices)


def _refuse_too_wide(network: Network, level: str) -> None:
    """Only pods can be too many, as a domain's size is limited when it is read."""
    widest = max(use.shape.size for use in network.uses(level))
    if widest > MAX_PLANNED_NODES:
        raise InputError(
            f"scale_out.pod: one collective joins {widest:,} pods, and circuits are planned for up to "
            f"{MAX_PLANNED_NODES:,}. Give larger pods."
        )


def _static_in_the_loop(network: Network, level: str, others: Prices) -> dict[Use, Priced]:
    """One topology for what every micro-batch sends, which a slow switch leaves only for the gradients."""
    uses = network.uses(level)
    repeated = [use for use in uses if use in network.timer.repeated]
    if len(by_shape(repeated)) < 2:
        return {}
    return best_static(network, repeated, {**others, **{use: Priced(0.0) for use in uses}})


def _faster(network: Network, prices: Prices, change: Prices) -> Prices:
    changed = {**prices, **change}
    return changed if network.time_s(changed) < _WORTHWHILE * network.time_s(prices) else prices
