"""The inputs of the cost of a token, for a reader to change on the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lightloom.model.cluster import SCALE_ACROSS, Gpus
from lightloom.network.network import HARDWARE, Line
from lightloom.report.document import Block, Calculator, Heading
from lightloom.spec.costs import CostTerms
from lightloom.spec.values import Value
from lightloom.study.ownership import HOURS_A_MONTH, IDLE_POWER_SHARE, Holdings

_TERMS = {
    "years": "Years to pay it off",
    "interest": "Yearly cost of capital, 0 to 1",
    "electricity": "Electricity, $ a kWh",
    "pue": "Site power over hardware's (PUE)",
    "draw": "Share of rated power drawn",
    "space": "Space, $ a month for a kW",
    "support": "Support, $ a month for a GPU",
}
_LASER_TERMS = {"laser": "Laser, $", "visit": "Visit to a laser, $"}
_PART_KEYS = {label: key for key, label in HARDWARE.items()}


class Offer(NamedTuple):
    """A fabric, with all that its cost of a token depends on."""

    name: str
    holdings: Holdings
    parts: Sequence[Line]
    units_per_s: float  # the millions of tokens, or the iterations, that are kept


def price_blocks(offers: Sequence[Offer], terms: CostTerms, unit: str, command: str) -> Iterator[Block]:
    named = _TERMS | _LASER_TERMS if any(offer.holdings.lasers for offer in offers) else _TERMS
    declared = CostTerms.declared()
    owning = [
        _field("gpus.price", "GPU with its share of the server, $", offers[0].holdings.gpu_usd)
        | _limits(Gpus.declared()["price_usd"].kind),
        *(
            _field(f"costs.{key}", label, getattr(terms, key)) | _limits(declared[key].kind)
            for key, label in named.items()
        ),
    ]
    groups, bills = _part_fields(offers)
    yield Heading("Try your own prices")
    yield (
        f"Each fabric keeps its hardware, speed and goodput. A fresh {command} gives the same costs, "
        "unless its search finds other hardware that suits the new prices better."
    )
    yield Calculator(
        {
            "unit": unit,
            "hours_a_month": HOURS_A_MONTH,
            "idle_power_share": IDLE_POWER_SHARE,
            "groups": [("Ownership", owning), *groups.items()],
            "offers": [
                {
                    "name": offer.name,
                    "held": offer.holdings._asdict(),
                    "per_s": offer.units_per_s,
                    "bill": bill,
                }
                for offer, bill in zip(offers, bills, strict=True)
            ],
        }
    )


def _part_fields(offers: Sequence[Offer]) -> tuple[dict[str, list[dict[str, Any]]], list[dict[str, int]]]:
    """A field for each part and price, by tier, and each offer's counts by field."""
    buyers: dict[tuple[str, str], dict[float, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    for number, offer in enumerate(offers):
        for line in offer.parts:
            buyers[line.tier, line.part][float(f"{line.price_usd / line.count:.12g}")][number] = line.count
    groups: dict[str, list[dict[str, Any]]] = defaultdict(list)
    bills: list[dict[str, int]] = [{} for _ in offers]
    for (tier, part), prices in buyers.items():
        key = f"{tier.replace('-', '_')}.prices.{_PART_KEYS[part]}"
        key = "scale_across.price" if tier == SCALE_ACROSS and "transceivers" in part else key
        for place, (price_usd, counts) in enumerate(prices.items()):
            users = f" ({', '.join(offers[number].name for number in counts)})" * (len(prices) > 1)
            field = _field(key, part[0].upper() + part[1:] + users, price_usd)
            field["name"] += f"/{place}" * (place > 0)
            groups[f"{tier.capitalize()}, $ each"].append(field)
            for number, count in counts.items():
                bills[number][field["name"]] = count
    return groups, bills


def _field(key: str, label: str, value: float) -> dict[str, Any]:
    return {"name": key, "key": key, "label": label, "value": value, "limits": {"min": 0}}


def _limits(kind: object) -> dict[str, Any]:
    assert isinstance(kind, Value)
    return {"limits": {"min": kind.schema["minimum"], "max": kind.schema["maximum"]}}
