"""Which algorithms each collective has, and how each reads its parameters."""

from collections.abc import Callable
from functools import partial

from lightloom.base.errors import choose
from lightloom.collectives import all_to_all, gathers, pairings, sums, torus, trees
from lightloom.collectives.breadth_first import breadth_first
from lightloom.collectives.gathers import repeated
from lightloom.collectives.parameters import Parameters
from lightloom.collectives.recipe import Recipe, side_by_side, then

Maker = Callable[[Parameters], Recipe]
Forest = Callable[[Parameters], list[trees.Tree]]
Run = Callable[[list[trees.Tree], int], Recipe]


def make(collective: str, algorithm: str, nodes: int, ports: int) -> tuple[str, Recipe]:
    """The algorithm's full name and its recipe."""
    word, _, rest = algorithm.lower().partition(":")
    makers = MAKERS[collective]
    family = word if word in makers else choose(f"algorithm for {collective}", word, makers)
    parameters = Parameters(family, nodes, ports, rest.split("/") if rest else [])
    recipe = makers[family](parameters)
    if extra := parameters.rest("").strip("/ "):
        raise parameters.refusal(f"has no use for {extra!r} in {collective}. Write {parameters.name}.")
    return parameters.name, recipe


def _doubling(nodes: int, channel: int) -> Recipe:
    return gathers.doubling(nodes, repeated(2, nodes), channel)


def _multiport(line: Callable[[int, int], Recipe]) -> Maker:
    return lambda p: side_by_side([line(p.nodes, channel) for channel in range(p.channels())])


def _torus(line: Callable[[int, int], Recipe], *, interleave: bool) -> Maker:
    return lambda p: torus.gather(p.shape(), line, interleave=interleave)


_GATHERS: dict[str, Maker] = {
    "ring": lambda p: gathers.ring(p.nodes),
    "recursive-doubling": lambda p: _doubling(p.nodes, 0),
    "swing": lambda p: gathers.swing(p.nodes),
    "bruck": lambda p: gathers.bruck(p.nodes, p.radix()),
    "pairwise": lambda p: gathers.pairwise(p.nodes),
    "direct": lambda p: gathers.pairwise(p.nodes, p.nodes),
    "round-robin": lambda p: pairings.gather(p.nodes),
    "ring-multiport": _multiport(gathers.ring),
    "recursive-doubling-multiport": _multiport(_doubling),
    "swing-multiport": _multiport(gathers.swing),
    "bruck-multiport": lambda p: gathers.bruck(p.nodes, p.channels() + 1),
    "pairwise-multiport": lambda p: gathers.pairwise(p.nodes, p.channels()),
    "ring-torus": _torus(gathers.ring, interleave=False),
    "recursive-doubling-torus": _torus(_doubling, interleave=True),
    "swing-torus": _torus(gathers.swing, interleave=True),
    "bruck-torus": _torus(lambda side, channel: gathers.bruck(side, 2, channel), interleave=True),
    "direct-torus": _torus(lambda side, _: gathers.pairwise(side, side), interleave=False),
    "mixed-radix": lambda p: gathers.doubling(p.nodes, p.radices()[0]),
    "breadth-first": lambda p: breadth_first(p.nodes, p.strides()),
}


def _binomial(nodes: int, radix: int = 2) -> trees.Tree:
    return trees.nomial(nodes, repeated(radix, nodes))


def _channels(tree: Callable[[int], trees.Tree]) -> Forest:
    return lambda p: [trees.on_channel(tree(p.nodes), channel) for channel in range(p.channels())]


def _pipelined(run: Run, forest: Forest) -> Maker:
    def maker(p: Parameters) -> Recipe:
        channels = forest(p)
        return run(channels, p.pieces(len(channels)))

    return maker


def _tree_makers(run: Run) -> dict[str, Maker]:
    return {
        "binomial": lambda p: run([_binomial(p.nodes, p.radix())], 1),
        "binary-tree": _pipelined(run, lambda p: [trees.binary(p.nodes)]),
        "binomial-multiport": lambda p: run([_binomial(p.nodes, p.channels() + 1)], 1),
        "binary-tree-multiport": _pipelined(run, _channels(trees.binary)),
        "binomial-torus": lambda p: run(trees.on_torus(p.shape(), _binomial), 1),
        "binary-tree-torus": _pipelined(run, lambda p: trees.on_torus(p.shape(), trees.binary)),
    }


def _scatter_gather(p: Parameters) -> Recipe:
    radix = p.radix()
    name, gather = make("all-gather", p.rest("recursive-doubling"), p.nodes, p.ports)
    p.spelt = [str(radix), name]
    return trees.scatter_gather(gather, radix)


def _mixed_radix_all_reduce(p: Parameters) -> Recipe:
    scatter, exchange = p.radices(with_exchange=True)
    if exchange:
        return sums.scatter_exchange_gather(p.nodes, scatter, exchange)
    return gathers.all_reduce(gathers.doubling(p.nodes, scatter))


def _bruck(nodes: int, radix: int = 2) -> all_to_all.BlockRoutes:
    return all_to_all.bruck(nodes, repeated(radix, nodes))


def _relayed(p: Parameters) -> Recipe:
    from lightloom.collectives.relay import relayed  # the only algorithm that loads Numba

    return all_to_all.deliver(relayed(p.nodes, p.stages()))


def _by_axis(line: Callable[[int], all_to_all.BlockRoutes]) -> Maker:
    return lambda p: all_to_all.deliver(*map(line, p.shape()))


_ALL_TO_ALLS: dict[str, Maker] = {
    "ring": lambda p: all_to_all.deliver(all_to_all.ring(p.nodes)),
    "bruck": lambda p: all_to_all.deliver(_bruck(p.nodes, p.radix())),
    "pairwise": lambda p: all_to_all.deliver(all_to_all.pairwise(p.nodes)),
    "direct": lambda p: all_to_all.deliver(all_to_all.pairwise(p.nodes, p.nodes)),
    "ring-multiport": lambda p: all_to_all.deliver(all_to_all.ring(p.nodes, both_ways=p.channels() > 1)),
    "bruck-multiport": lambda p: all_to_all.deliver(_bruck(p.nodes, p.channels() + 1)),
    "pairwise-multiport": lambda p: all_to_all.deliver(all_to_all.pairwise(p.nodes, p.channels())),
    "ring-torus": _by_axis(partial(all_to_all.ring, both_ways=True)),
    "bruck-torus": _by_axis(_bruck),
    "pairwise-torus": _by_axis(all_to_all.pairwise),
    "direct-torus": _by_axis(lambda side: all_to_all.pairwise(side, side)),
    "mixed-radix": lambda p: all_to_all.deliver(all_to_all.bruck(p.nodes, p.radices()[0])),
    "relayed": _relayed,
    "round-robin": lambda p: pairings.all_to_all(p.nodes),
}

_BROADCASTS: dict[str, Maker] = {
    "ring": _pipelined(trees.broadcast, lambda p: [trees.chain(p.nodes)]),
    "direct": lambda p: trees.broadcast([trees.nomial(p.nodes, [p.nodes])]),
    **_tree_makers(trees.broadcast),
    "ring-multiport": _pipelined(trees.broadcast, _channels(trees.chain)),
    "disjoint-trees": _pipelined(
        partial(trees.broadcast, level=True), lambda p: trees.disjoint(p.nodes, p.channels())
    ),
    "ring-torus": _pipelined(trees.broadcast, lambda p: trees.on_torus(p.shape(), trees.chain)),
    "mixed-radix": lambda p: trees.broadcast([trees.nomial(p.nodes, p.radices()[0])]),
    "scatter-gather": _scatter_gather,
}


def _from_gathers(convert: Callable[[Recipe], Recipe]) -> dict[str, Maker]:
    return {name: partial(lambda maker, p: convert(maker(p)), maker) for name, maker in _GATHERS.items()}


MAKERS: dict[str, dict[str, Maker]] = {
    "all-reduce": {
        **_from_gathers(gathers.all_reduce),
        **_tree_makers(trees.all_reduce),
        "mixed-radix": _mixed_radix_all_reduce,
        "round-robin": lambda p: then(pairings.reduce_scatter(p.nodes), pairings.gather(p.nodes)),
        "whole-vector": lambda p: sums.whole_vector(p.nodes, p.radix()),
    },
    "reduce-scatter": _from_gathers(gathers.reduce_scatter)
    | {"round-robin": lambda p: pairings.reduce_scatter(p.nodes)},
    "all-gather": _GATHERS,
    "all-to-all": _ALL_TO_ALLS,
    "broadcast": _BROADCASTS,
    "send-receive": {"direct": lambda p: all_to_all.send_receive(p.nodes)},
}
