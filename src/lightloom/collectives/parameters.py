"""The parameters in an algorithm's name: `family:first/second`."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lightloom.base.errors import InputError
from lightloom.base.units import parse_count
from lightloom.collectives.torus import Shape, evenest_shape
from lightloom.model.fabric import MAX_PORTS
from lightloom.model.schedule import MAX_NODES

MAX_PIECES = 4096
_MAX_TRANSFERS = 2**24  # of a pipeline, whose steps have no symmetry to shrink them


def spell(numbers: Iterable[int], separator: str = "x") -> str:
    return separator.join(map(str, numbers))


@dataclass
class Parameters:
    """Hands a family its parameters in order, and notes how to spell them without reference to `ports`."""

    family: str
    nodes: int
    ports: int
    left: list[str]
    spelt: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.family}:{'/'.join(self.spelt)}".rstrip(":/")

    def refusal(self, problem: str) -> InputError:
        return InputError(f"algorithm {self.family}: {problem}")

    def numbers(self, what: str, example: str) -> list[int]:
        text = self.left.pop(0).strip() if self.left else ""
        words = re.split(r"\s*[x×*,\s]\s*", text) if text else []
        if not all(re.fullmatch(r"[-+]?[0-9]{1,9}", word) for word in words):
            raise self.refusal(f"cannot read {what} from {text!r}. Write it like {self.family}:{example}.")
        return list(map(int, words))

    def _count(self, what: str, default: int, least: int, most: int, *, implied: bool) -> int:
        given = self.numbers(what, "4") or [default]
        if len(given) > 1:
            raise self.refusal(f"takes one number as its {what}. Write it like {self.family}:4.")
        count = parse_count(given[0], f"algorithm {self.family}: {what}", least, most)
        self.spelt.append("" if implied and count == default else str(count))
        return count

    def radix(self) -> int:
        return self._count("radix", 2, 2, MAX_NODES, implied=True)

    def pieces(self, trees: int) -> int:
        most = min(MAX_PIECES, _MAX_TRANSFERS // (self.nodes * trees))
        return self._count("number of pieces", 1, 1, most, implied=True)

    def channels(self) -> int:
        return self._count("number of ports", self.ports, 1, MAX_PORTS, implied=False)

    def shape(self) -> Shape:
        even = evenest_shape(self.nodes, min(max(2, self.ports // 2), 6))
        sides = self.numbers("the shape", "8x8") or even
        if min(sides) < 1 or math.prod(sides) != self.nodes:
            raise self.refusal(
                f"a {spell(sides)} torus does not have {self.nodes} nodes. Try {self.family}:{spell(even)}."
            )
        shape = tuple(side for side in sides if side > 1) or (1,)
        self.spelt.append(spell(shape))
        return shape

    def radices(self, *, with_exchange: bool = False) -> tuple[Sequence[int], Sequence[int]]:
        """The radices of the scatter, by default the node count's prime factors, and of the exchange."""
        scatter = self.numbers("the radices", "4x4x2")
        exchange = self.numbers("the exchange's radices", "4x4/2") if with_exchange else []
        if not scatter and not exchange:
            scatter = _prime_factors(self.nodes)
        for radix in scatter + exchange:
            parse_count(radix, f"algorithm {self.family}: radix", 2, MAX_NODES)
        reach = math.prod(scatter + exchange)
        if reach < self.nodes or (exchange and reach > self.nodes):
            need = "exactly" if exchange else "at least"
            raise self.refusal(
                f"the radices {spell(scatter + exchange)} must multiply to {need} {self.nodes} nodes."
            )
        self.spelt += [spell(scatter), spell(exchange)]
        return scatter, exchange

    def strides(self) -> list[int]:
        return self._connecting([self.numbers("the strides", "1,-1,8,-8")], MAX_PORTS)[0]

    def stages(self) -> list[list[int]]:
        stages = [self.numbers("the strides", "1,5/21,9") for _ in range(len(self.left))]
        return self._connecting(stages, 2 * self.nodes + MAX_PORTS)

    def _connecting(self, given: list[list[int]], most: int) -> list[list[int]]:
        stages = list(filter(None, given)) or [_spread_strides(self.nodes, self.ports)]
        strides = [stride for stage in stages for stride in stage]
        parse_count(len(strides), f"algorithm {self.family}: number of strides", 1, most)
        if math.gcd(self.nodes, *strides) > 1:
            raise self.refusal(
                f"the strides {spell(strides, ',')} do not connect {self.nodes} nodes. Add the stride 1."
            )
        self.spelt += [spell(stage, ",") for stage in stages]
        return stages

    def rest(self, default: str) -> str:
        """All that is left, as the name of another algorithm."""
        text, self.left = "/".join(self.left), []
        return text or default


def _prime_factors(number: int) -> list[int]:
    factors = []
    for factor in range(2, number + 1):
        while number % factor == 0:
            factors.append(factor)
            number //= factor
    return factors


def _spread_strides(nodes: int, ports: int) -> list[int]:
    """Strides in both directions that grow geometrically, for a small diameter."""
    pairs = (ports + 1) // 2
    return [round(nodes ** (port // 2 / pairs)) * (-1) ** port for port in range(ports)]
