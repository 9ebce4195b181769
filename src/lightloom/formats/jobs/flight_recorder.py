"""PyTorch's flight recorder: the latest collectives of one rank, as JSON or as a pickle."""

import io
import json
import pickle
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple, NoReturn

from lightloom.base.errors import InputError

MAX_DUMP_BYTES = 256 * 2**20
MAX_RANKS = 2**20
PICKLE_START = b"\x80"
_KEPT = 16  # Of each group, this many calls are kept, up to the first unfinished one.
_RANK = re.compile(r"(?<!\d)(\d{1,6})(?:\.[a-z]+)*$", re.IGNORECASE)
_PEER = re.compile(r"(?:send|recv) \d+(?:->|<-)(\d+)")
# In other collectives, ranks may rightly give different sizes.
_SAME_SIZE = re.compile(r"all_?reduce|broadcast|(?:all_?gather|reduce_scatter)_base|^reduce$")


class RecordedCall(NamedTuple):
    """One rank's call of a collective, a send or a receive."""

    group: str
    number: int  # A group counts its collectives from 1.
    name: str
    shape: str = ""  # It is empty where ranks need not agree on it.
    called_s: float = 0.0
    peer: int | None = None  # Of a send or a receive, as a rank within the group.


@dataclass
class Progress:
    """How far one rank got. Mappings are by process group."""

    finished: dict[str, int] = field(default_factory=dict)
    calls: dict[str, list[RecordedCall]] = field(default_factory=dict)  # The oldest comes first.
    waits_in: RecordedCall | None = None  # This is its oldest unfinished call.
    last: RecordedCall | None = None  # Only for gloo, which records a call that failed as if it had finished.
    members: dict[str, tuple[int, ...]] = field(default_factory=dict)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module[:40]}.{name[:40]}, and only plain data is read")


def is_dump(head: bytes) -> bool:
    is_json = head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    return head.startswith(PICKLE_START) or (
        is_json and (b'"pg_config"' in head or b'"profiling_name"' in head)
    )


def read_dump(content: bytes, where: str) -> tuple[int, Progress]:
    """The rank, which is the number that ends the file's name, and how far it got."""
    try:
        is_pickle = content.startswith(PICKLE_START)
        progress = _progress(_DataOnly(io.BytesIO(content)).load() if is_pickle else json.loads(content))
    except Exception as error:  # A damaged pickle can raise nearly any exception.
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:120]
        raise InputError(f"{where}: is not a whole flight-recorder dump ({cause}). Copy it again.") from None
    if not (rank := _RANK.search(PurePath(where).name)):
        raise InputError(f"{where}: its name does not end in its rank. Name it like nccl_trace_rank_7.")
    return int(rank[1]), progress


def _progress(dump: Any) -> Progress:
    _text(dump["version"])
    progress, entries = Progress(), dump.get("entries", [])
    for name, config in dump.get("pg_config", {}).items():
        ranks = config["ranks"]
        if members := _members(ranks if isinstance(ranks, str) else json.dumps(list(map(int, ranks)))):
            progress.members[_text(name)] = members
    by_group: dict[str, list[Any]] = {}
    stuck: set[str] = set()
    # The sends and receives of a batch never change state, so a later call that completed vouches for them.
    completed = {e["process_group"][0]: place for place, e in enumerate(entries) if e["state"] == "completed"}
    for place, entry in enumerate(entries):
        group = entry["process_group"][0]
        is_finished = place <= completed.get(group, -1) or _gloo_is_done(entry)
        if not is_finished:
            progress.waits_in = progress.waits_in or _call(entry)
        if group not in stuck and not _is_between_two(entry):
            by_group.setdefault(group, []).append(entry)
            if not is_finished:
                stuck.add(group)
    for group, own in by_group.items():
        # Calls that were coalesced share a number. The last one stands for them.
        calls = list({call.number: call for call in map(_call, own[-_KEPT:])}.values())
        progress.calls[group], progress.finished[group] = calls, calls[-1].number - (group in stuck)
    if entries and entries[-1]["profiling_name"].startswith("gloo:"):
        progress.last = _call(entries[-1])
    return progress


def _is_between_two(entry: Any) -> bool:
    return bool(entry.get("is_p2p")) or entry["profiling_name"] == "nccl:coalesced"


def _gloo_is_done(entry: Any) -> bool:
    """Gloo leaves every state at `scheduled`. NCCL's watchdog also retires a call that timed out."""
    return bool(entry.get("retired")) and entry["profiling_name"].startswith("gloo:")


def _call(entry: Any) -> RecordedCall:
    name = _text(entry["profiling_name"]).split(":", 1)[-1]
    group, called_s = _text(entry["process_group"][0]), int(entry.get("time_created_ns", 0)) / 1e9
    if _is_between_two(entry):
        peer = _PEER.match(name)
        return RecordedCall(
            group, int(entry.get("p2p_seq_id", 0)), name, "", called_s, int(peer[1]) if peer else -1
        )
    shape = ""
    if must_agree_in_size(name):
        sizes = ["x".join(str(int(n)) for n in size[:8]) or "1" for size in entry.get("input_sizes", [])[:4]]
        shape = " ".join([*sizes, *map(_text, entry.get("input_dtypes", [])[:1])])
    number = entry["seq_id"] if "seq_id" in entry else entry["collective_seq_id"]
    return RecordedCall(group, int(number), name, shape, called_s)


@lru_cache(maxsize=256)
def must_agree_in_size(name: str) -> bool:
    return bool(_SAME_SIZE.search(name)) and "sparse" not in name


@lru_cache(maxsize=256)
def _members(text: str) -> tuple[int, ...]:
    """Every rank's dump repeats the whole job's list, so it is parsed and held once."""
    ranks = tuple(map(int, json.loads(text)))
    if not all(0 <= rank < MAX_RANKS for rank in ranks):
        raise ValueError(f"a rank is not between 0 and {MAX_RANKS:,}")
    return ranks


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("a name is not text")
    return value[:200]
