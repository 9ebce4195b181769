"""The families of fabric, the choices within each, and which of those rest on parts that nobody sells."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lightloom.base.errors import letters
from lightloom.model.cluster import Cluster
from lightloom.spec.catalogue.parts import CO_PACKAGED, COPPER_REACH_GPUS, LINEAR, PLUGGABLE
from lightloom.spec.catalogue.switches import SWITCHES
from lightloom.study.baseline import TREES
from lightloom.study.design.problem import Content, DesignProblem

Dimension = list[Content]  # alternatives, each some keys of a tier; a search starts from the first
NOT_FOR_SALE = ("tunable-laser", "plzt", "silicon-photonic")
PODS = "pods"  # their number, which stands for `pod` until the cluster's size is known
_SPELLINGS = {"fattree": "clos", "rail": "rail-optimised", "railoptimized": "rail-optimised"}
_RATIOS, _THIN = (4, 1, 2, 8, 16, 32), {"oversubscription": 16}
_TORI = {64: [4, 4, 4], 256: [4, 8, 8], 1024: [8, 8, 16], 4096: [16, 16, 16]}


class Family(NamedTuple):
    name: str
    dimensions: list[tuple[str, Dimension]]  # each with its tier

    def hardware(self, choice: tuple[int, ...]) -> Content:
        tiers: Content = {"scale_up": {}, "scale_out": {}}
        for (tier, options), place in zip(self.dimensions, choice, strict=True):
            tiers[tier] |= options[place]
        return tiers

    def neighbours(self, choice: tuple[int, ...], dimensions: Iterable[int]) -> Iterator[tuple[int, ...]]:
        """Each differs in one dimension. Other pods are also tried with few uplinks, as large ones need."""
        for each in dimensions:
            options, following = self.dimensions[each][1], self.dimensions[(each + 1) % len(choice)][1]
            for place in range(len(options)):
                yield (*choice[:each], place, *choice[each + 1 :])
                if options[place].get(PODS, 1) > 1 and _THIN in following:
                    yield (*choice[:each], place, following.index(_THIN), *choice[each + 2 :])

    def quick_dimensions(self) -> list[int]:
        """Those whose change needs no circuits planned anew."""
        first = self.hardware((0,) * len(self.dimensions))
        packets = {tier for tier, keys in first.items() if keys.get("topology") in (*TREES, "switched")}
        return [n for n, (tier, own) in enumerate(self.dimensions) if tier in packets or "link" in own[0]]


def families(problem: DesignProblem) -> list[Family]:
    """The usual domain with each kind of scale-out, and each other kind of domain with the best tree."""
    domains, outs = _domains(problem), _scale_outs(problem)
    trees = [{"topology": name} for name in TREES if name in outs]
    usual, any_out = next(iter(domains)), next(iter(outs.values()))
    any_out = [trees, *any_out[1:]] if trees else any_out
    pairs = [
        (usual if len(domains) > 1 and len(outs) == 1 else name, usual, out) for name, out in outs.items()
    ]
    pairs += [(name, name, any_out) for name in domains if name != usual]
    return [
        Family(name, [*_open(problem, "scale_up", domains[domain]), *_open(problem, "scale_out", out)])
        for name, domain, out in pairs
    ]


def caveats(cluster: Cluster, jobs: int) -> list[str]:
    """Why a design cannot be ordered today at the prices shown."""
    up, found, assumed = cluster.scale_up, [], {default.name for default in cluster.defaults}
    topology, gpu = _domain_kind(up.topology, up.switch is not None), cluster.gpus.kind.name
    is_tpu = gpu.startswith("tpu")
    if topology != ("torus" if is_tpu else "switched") or (not is_tpu and up.size > _sold_domain(cluster)):
        found.append(f"no {gpu} system is sold with such a domain of {up.size:,}")
    for tier in (up, cluster.scale_out):
        if tier.switch and tier.switch.name in NOT_FOR_SALE:
            found.append(f"{tier.switch.name} switches cannot be bought yet")
        if tier.link in (LINEAR, CO_PACKAGED) and f"{tier.key}.prices.{tier.link}" in assumed:
            found.append(f"the price of {tier.link} optics is an assumption")
    if jobs > 1 and not up.switch and (topology == "cabled" or (topology == "torus" and not up.shape)):
        found.append("the domains are taken to be cabled anew for each job")
    return list(dict.fromkeys(found))


def _sold_domain(cluster: Cluster) -> int:
    return COPPER_REACH_GPUS if cluster.gpus.kind.name.startswith("gb") else cluster.gpus.per_server


def _each(**keys: Iterable[Any]) -> Dimension:
    return [{name: value} for name, values in keys.items() for value in values]


def _domain_kind(topology: object, optical: bool) -> str:
    spelling = letters(str(topology or ("circuits" if optical else "switched")))
    return "switched" if spelling in ("clos", "fattree") else spelling


def _domains(problem: DesignProblem) -> dict[str, list[Dimension]]:
    sample, stated, is_shared = problem.sample, problem.stated.get("scale_up", {}), len(problem.workloads) > 1
    sold, gpus = _sold_domain(sample), problem.stated.get("gpus", {}).get("count") and sample.gpus.count

    def sizes(*options: int) -> Dimension:
        least = sample.gpus.per_server
        return _each(size=[n for n in options if n % least == 0 and (not gpus or n <= gpus)] or [least])

    # Several jobs have to make do with one cabling.
    fixed = [{"shape": _TORI[own["size"]]} | own for own in sizes(64, 256) if own["size"] in _TORI]
    tori = [own | {"switch": "mems"} for own in sizes(1024, 256, 4096) if own["size"] > 64]
    tori += fixed if is_shared and "size" not in stated else sizes(64, 256)
    found = {
        "switched": [_each(size=[sold])],
        "large-domain": [sizes(*(size for size in (64, 32, 256) if size > sold))],
        "circuits": [
            sizes(32, 16, 64),
            _each(ports=(8, 4, 16)),
            _each(switch=("silicon-photonic", "tunable-laser", "mems")),
        ],
        "torus": [tori],
        "ring": [sizes(16, 32, 64)],
        "cabled": [sizes(32, 16, 64), _each(ports=(8, 4, 16))],
    }
    found = {
        name: [_each(topology=[name.replace("large-domain", "switched")]), *own]
        for name, own in found.items()
    }
    if "wiring" in stated:
        return {"custom": []}
    optical = sample.scale_up.switch is not None
    if "topology" in stated:
        kind = _domain_kind(stated["topology"], optical)
        names = [kind, *["large-domain"] * (kind == "switched")]
    elif "switch" in stated:
        names = ["circuits", "torus"] if optical else [name for name in found if name != "circuits"]
    else:
        names = sorted(
            found,
            key=lambda name: name != ("torus" if sample.gpus.kind.name.startswith("tpu") else "switched"),
        )
    if "size" in stated or (gpus and gpus <= sold) or found["large-domain"][1][0]["size"] <= sold:
        names = [name for name in names if name != "large-domain"]
    if is_shared and len(names) > 1:
        names = [name for name in names if name != "cabled"]
    return {name: found.get(name, []) for name in names}


def _scale_outs(problem: DesignProblem) -> dict[str, list[Dimension]]:
    stated = problem.stated.get("scale_out", {})
    links, pods = _each(link=(PLUGGABLE, LINEAR, CO_PACKAGED)), (2, 4, 8, 16, 32, 64, 128, 256, 512)
    tree = [_each(pods=(1, *pods)), _each(oversubscription=_RATIOS), _each(planes=(1, 2, 4)), links]
    switches = _each(switch=("piezo", "robotic", "silicon-photonic", "tunable-laser"))
    found = dict.fromkeys(TREES, tree) | {
        "direct-connect": [
            _each(pods=(8, 2, 4, 16, 32, 64)),
            _each(oversubscription=_RATIOS),
            [{"switch": "mems"}, *switches],
            [{}, {"circulators": True, "optics": "lr8"}],
            _each(planes=(1, 2, 4)),
            links,
        ],
        "photonic-rails": [switches, _each(nic_ports=(4, 2, 8)), links],
        "hybrid": [_each(pod=(64, 32, 128, 256)), _each(optical_nics=(4, 2, 6)), switches, links],
    }
    found = {name: [_each(topology=[name]), *own] for name, own in found.items()}
    if "wiring" in stated:
        return {"custom": []}
    if "topology" in stated:
        known = (
            {letters(name): name for name in found}
            | _SPELLINGS
            | {"switched": "clos", "circuits": "direct-connect"}
        )
        name = known.get(letters(str(stated["topology"])), str(stated["topology"]))
        return {name: found.get(name, [])}
    if "switch" in stated:
        optical = letters(str(stated["switch"])) in map(letters, SWITCHES)
        return {name: own for name, own in found.items() if (name not in TREES) == optical}
    return found


def _open(problem: DesignProblem, tier: str, dimensions: list[Dimension]) -> Iterator[tuple[str, Dimension]]:
    """Without the keys that the files fix, or that follow from those."""
    fixed = set(problem.stated.get(tier, {}))
    fixed |= {PODS} if "pod" in fixed else set()
    fixed |= {"oversubscription"} if "uplinks" in fixed else set()
    fixed |= {"size"} if "shape" in fixed else set()
    for dimension in dimensions:
        options: Dimension = []
        for option in ({name: own for name, own in each.items() if name not in fixed} for each in dimension):
            options += [option] * (option not in options)
        yield tier, options
