"""The inputs of the cost of a token, for a reader to change on the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lightloom.model.cluster import SCALE_ACROSS, SCALE_OUT, Gpus
from lightloom.network.network import HARDWARE, Line
from lightloom.report.document import Block, Calculator, Heading
from lightloom.spec.catalogue.parts import PLUGGABLE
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
_Field = dict[str, Any]
_PART_KEYS = {label: key for key, label in HARDWARE.items()}


class PricedFabric(NamedTuple):
    """A fabric, with all that its cost of a token depends on."""

    name: str
    holdings: Holdings
    parts: Sequence[Line]
    units_per_s: float  # the millions of tokens, or the iterations, that are kept
    contenders: Sequence["PricedFabric"] = ()  # estimates of itself, and then of what it was chosen over


def price_blocks(offers: Sequence[PricedFabric], terms: CostTerms, unit: str, note: str) -> Iterator[Block]:
    everyone = [each for offer in offers for each in (offer, *offer.contenders)]
    named = _TERMS | _LASER_TERMS if any(offer.holdings.lasers for offer in everyone) else _TERMS
    declared = CostTerms.declared()
    owning = [
        _field("gpus.price", "GPU with its share of the server, $", offers[0].holdings.gpu_usd)
        | _limits(Gpus.declared()["price_usd"].kind),
        *(
            _field(f"costs.{key}", label, getattr(terms, key)) | _limits(declared[key].kind)
            for key, label in named.items()
        ),
    ]
    groups, names = _part_fields(everyone)

    def inputs(offer: PricedFabric) -> dict[str, Any]:
        return {
            "name": offer.name,
            "held": offer.holdings._asdict(),
            "per_s": offer.units_per_s,
            "bill": [(names[_priced_as(line)], line.count) for line in offer.parts],
            "contenders": list(map(inputs, offer.contenders)),
        }

    yield Heading("Try your own prices")
    yield note
    yield Calculator(
        {
            "unit": unit,
            "hours_a_month": HOURS_A_MONTH,
            "idle_power_share": IDLE_POWER_SHARE,
            "groups": [("Ownership", owning), *groups.items()],
            "offers": list(map(inputs, offers)),
        }
    )


def _part_fields(
    offers: Sequence[PricedFabric],
) -> tuple[dict[str, list[_Field]], dict[tuple[str, str, float], str]]:
    """A field for each part at each of its prices, by tier. Also their names, by tier, part and price."""
    buyers: dict[tuple[str, str], dict[float, set[str]]] = defaultdict(lambda: defaultdict(set))
    for offer in offers:
        for line in offer.parts:
            tier, part, usd = _priced_as(line)
            buyers[tier, part][usd].add(offer.name)
    groups, names = defaultdict[str, list[_Field]](list), {}
    for (tier, part), prices in buyers.items():
        key = f"{tier.replace('-', '_')}.prices.{_PART_KEYS[part]}"
        key = "scale_across.price" if tier == SCALE_ACROSS else key
        for place, (usd, users) in enumerate(prices.items()):
            label = part[0].upper() + part[1:] + f" ({', '.join(sorted(users))})" * (len(prices) > 1)
            name = names[tier, part, usd] = key + f"/{place}" * (place > 0)
            groups[f"{tier.capitalize()}, $ each"].append(_field(key, label, usd) | {"name": name})
    return groups, names


def _priced_as(line: Line) -> tuple[str, str, float]:
    """Between sites only the long links have a price of their own."""
    is_borrowed = line.tier == SCALE_ACROSS and _PART_KEYS[line.part] != PLUGGABLE
    return SCALE_OUT if is_borrowed else line.tier, line.part, float(f"{line.price_usd / line.count:.12g}")


def _field(key: str, label: str, value: float) -> _Field:
    return {"name": key, "key": key, "label": label, "value": value, "limits": {"min": 0}}


def _limits(kind: object) -> dict[str, Any]:
    assert isinstance(kind, Value)
    return {"limits": {"min": kind.schema["minimum"], "max": kind.schema["maximum"]}}
