"""Finding a link that drops packets in silence, from which flows suffered and the paths that they took."""

from itertools import pairwise

from lightloom.base.files import PathLike
from lightloom.formats.flows import read_flows
from lightloom.health.blame import Suspects, suspects_among


def locate(path: PathLike) -> tuple[list[str], Suspects]:
    """The links and their scores, from a table with each flow's `path` and its `lost` packets."""
    routes, lost = read_flows(path)
    return suspects_among([[f"{a}>{b}" for a, b in pairwise(route)] for route in routes], lost > 0)
