"""The output of nccl-tests and rccl-tests: text of every version, or the JSON of `-J`."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text

MAX_LOG_BYTES = 256 * 2**20

# A program's name, without underscores, and its collective as `plan` spells it.
PROGRAMS = {
    "allreduce": "all-reduce",
    "allgather": "all-gather",
    "reducescatter": "reduce-scatter",
    "alltoallv": "all-to-all-v",
    "alltoall": "all-to-all",
    "sendrecv": "send-receive",
    "broadcast": "broadcast",
    "hypercube": "hypercube",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}

# A row starts with a size, a count and a type, perhaps after a launcher's prefix.
_ROW = re.compile(r"(?<![\w.])\d{1,19}\s+\d+\s+[a-z]\w+\s+(?:[a-z]+\s+)?-?\d.*", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,30}(?:[.,](\d*))?(?:e([-+]?\d{1,2}))?")
_HALF = ("time", "algbw", "busbw", "wrong")
_USUAL_HEADING = ("size", "count", "type", "redop", "root", *_HALF, *_HALF)
_OLDER_NAMES = {"bytes": "size", "n": "count", "op": "redop", "error": "wrong", "res": "wrong"}
_SECONDS = {"(ns)": 1e-9, "(us)": 1e-6, "(ms)": 1e-3, "(s)": 1.0}
_SLACK = 1e-3  # beyond rounding, as the tests trim a size to whole elements
_RANK = re.compile(r"#\s+Rank\s+(\d{1,9})\s+(?:Group\s+(\d+)\s+)?(?:Pid\s+\d+\s+)?on\s+(\S+)", re.IGNORECASE)
_NCCL_LINE = re.compile(r"[A-Za-z][\w.-]{0,80}:\d+:\d+ \[\d+\] ")
_PROGRAM = re.compile(r"(?<![a-z_])([a-z_]{1,20})_perf")
_FAILURE = re.compile(r"test (?:nccl|cuda|hip) failure|out of bounds values.*failed", re.IGNORECASE)


class Row(NamedTuple):
    size_bytes: float
    time_s: float  # out of place
    bus_factors: tuple[float, float]  # the least and the most that busbw x time / size was before rounding
    reduces: bool
    rooted: bool
    in_place_unchecked: bool | None  # None if the run checked nothing
    wrong: bool = False

    def agrees_with(self, collective: str, ranks: int) -> bool:
        least, most = self.bus_factors
        return least <= bus_factor(collective, ranks) <= most


@dataclass
class NcclTest:
    """One run of one program. `collective` is empty where the log does not name it."""

    where: str
    collective: str = ""
    hosts: dict[int, str] = field(default_factory=dict)  # by rank
    split: bool = False  # the job ran several communicators at once, and `hosts` are those of the first
    rows: list[Row] = field(default_factory=list)
    failure: str = ""


def read_tests(path: PathLike) -> list[NcclTest]:
    text = read_text(path, MAX_LOG_BYTES)
    if text.lstrip().startswith("{"):
        return [_from_json(read_json(path, MAX_LOG_BYTES), str(path))]
    tests = [test for test in _from_text(text, str(path)) if test.rows or test.hosts or test.failure]
    if not tests:
        raise InputError(
            f"{path}: holds no nccl-tests run. Give the output of a program like all_reduce_perf."
        )
    return tests


def line_outcome(line: str) -> str:
    """What one line of a running test shows: "row", "wrong values", "a failure" or nothing."""
    if row := _row(line, (), 1e-6):
        return "wrong values" if row.wrong else "row"
    return "a failure" if _FAILURE.search(line) else ""


def bus_factor(collective: str, ranks: int) -> float:
    """Bus bandwidth over size / time, as nccl-tests defines it."""
    if collective in ("broadcast", "reduce", "send-receive"):
        return 1.0
    return (2 if collective == "all-reduce" else 1) * (ranks - 1) / ranks


def possible_collectives(test: NcclTest, ranks: int, path: PathLike) -> list[str]:
    """What an unnamed test can be, from its columns, its bus factor and, last, the file's name."""
    row = test.rows[-1]
    names = {
        (True, False): ["all-reduce", "reduce-scatter", "send-receive"],
        (True, True): ["reduce"],
        (False, True): ["broadcast", "gather", "scatter"],
        (False, False): ["all-gather", "all-to-all", "send-receive"],
    }[row.reduces, row.rooted]
    unchecked = row.in_place_unchecked
    for fits in (
        lambda name: row.agrees_with(name, ranks),
        lambda name: (name in ("all-to-all", "send-receive")) == unchecked,
        lambda name: name == _named_in(Path(path).name),
    ):
        names = list(filter(fits, names)) or names
    return names


def _named_in(text: str) -> str:
    letters = re.sub("[-_ ]", "", text.lower())
    return next((name for program, name in PROGRAMS.items() if program in letters), "")


def _from_text(text: str, where: str) -> Iterator[NcclTest]:
    test, announced, seconds = NcclTest(where), "", 1e-6
    heading: tuple[str, ...] = ()
    damaged = []
    for number, line in _own_lines(text):
        lower = line.lower()
        if row := _row(line, heading, seconds):
            test.rows.append(row)
            test.failure = test.failure or f"line {number} has wrong values" * row.wrong
        elif _FAILURE.search(line):
            test.failure = test.failure or line.split("ailure", 1)[-1].strip("# \t")[:200]
        elif match := _RANK.search(line):
            _add_rank(test, int(match[1]), bool((match[2] or "").strip("0")), match[3])
        elif re.search(r"\bnthread \d", lower):
            yield test
            test, announced = NcclTest(f"{where}, line {number}", announced), ""
        elif match := re.search(r"\b(size|bytes)\s.*algbw.*", lower):
            words = match[0].replace("#", " ").split()
            heading = tuple(_OLDER_NAMES.get(word, word) for word in words)
            seconds = 1e-3 if match[1] == "bytes" else 1e-6  # the 2017 text names no units
            if test.rows:
                yield test
                test, announced = NcclTest(f"{where}, line {number}", announced, test.hosts, test.split), ""
            if "cputime" in heading:
                test.failure = "it timed the CPU's launches, not the collective; leave out -C"
        elif "(b)" in lower:
            seconds = next((_SECONDS[word] for word in lower.split() if word in _SECONDS), seconds)
        elif "concluded" not in lower and (match := _PROGRAM.search(lower)):
            announced = _named_in(match[1])
        elif heading and not test.failure and _ROW.match(line.strip()):
            damaged.append(number)
    if damaged:
        warnings.warn(
            f"{where}, line {damaged[0]}: the row does not fit its heading, so it is left out "
            f"({len(damaged)} in all).",
            stacklevel=2,
        )
    yield test


def _add_rank(test: NcclTest, rank: int, in_other_group: bool, host: str) -> None:
    if in_other_group:
        test.split = True
    elif test.hosts.setdefault(rank, host) != host:
        test.failure = f"two hosts each have a rank {rank}, so they ran apart; build the tests with MPI=1"


def _own_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines without NCCL's own, which may land in the middle of a row."""
    head = ""
    for number, line in enumerate(text.splitlines(), 1):
        if "NCCL INFO" in line or "NCCL WARN" in line:
            match = _NCCL_LINE.search(line, 0, 400)
            head = (head + line[: match.start()] if match else head)[-400:]
        elif line.strip():
            yield number, f"{head} {line[:1000]}"
            head = ""


def _row(line: str, heading: tuple[str, ...], seconds: float) -> Row | None:
    """The line's cells under their headings. None unless its out-of-place half is whole."""
    if not (match := _ROW.search(line)):
        return None
    words = match[0].lower().split()
    if not heading:
        # With -I, four more columns follow each half.
        heading = _USUAL_HEADING if len(words) < 19 else (*_USUAL_HEADING[:9], *[""] * 4, *_HALF)
    cells: dict[str, list[str]] = {}
    for name in heading:
        if words and not _is_blank(name, words[0]):
            cells.setdefault(name, []).append(words.pop(0))
    try:
        size_bytes = _rounded(cells["size"][0])[0]
        (time, time_error), (bus, bus_error) = _rounded(cells["time"][0]), _rounded(cells["busbw"][0])
        checks = cells["wrong"] if "wrong" in heading else ["n/a"]
    except (KeyError, ValueError):
        return None
    scale = 1e9 * seconds / max(size_bytes, 1)
    least, most = (max(0, bus + side * bus_error) * (time + side * time_error) * scale for side in (-1, 1))
    return Row(
        size_bytes=size_bytes,
        time_s=time * seconds,
        bus_factors=(least * (1 - _SLACK), most * (1 + _SLACK)),
        reduces=cells.get("redop", ["none"]) != ["none"],
        rooted=not cells.get("root", ["-"])[0].startswith("-"),
        in_place_unchecked=None if checks[0] == "n/a" else checks[1:] == ["n/a"],
        # Before 2022 the column held the largest rounding error, which is far below 1.
        wrong=any(_rounded(check)[0] >= 1 for check in checks if _NUMBER.fullmatch(check)),
    )


def _is_blank(column: str, word: str) -> bool:
    """Whether `word` belongs to a later column. A time has decimals below 10,000, unlike a root."""
    if column == "root":
        return not re.fullmatch(r"-?\d{1,4}", word)
    return column == "redop" and not word.isalpha()


def _rounded(word: str) -> tuple[float, float]:
    """A printed number, and the most by which printing may have changed it."""
    if not (match := _NUMBER.fullmatch(word)):
        raise ValueError(word)
    return float(word.replace(",", ".")), 0.5 * 10.0 ** (int(match[2] or 0) - len(match[1] or ""))


def _from_json(run: Any, where: str) -> NcclTest:
    try:
        devices = [device for device in run["config"]["devices"] if not device.get("group")]
        test = NcclTest(where, hosts={int(device["rank"]): str(device["hostname"]) for device in devices})
        test.split = len(devices) < len(run["config"]["devices"])
        results = run.get("results", [])
        test.collective = _named_in(Path(run["args"][0]).name)
        for result in results:
            half = result.get("out_of_place") or result["in_place"]
            size_bytes = float(result["size"])
            # With -C the time is the CPU's, but the bandwidth is still the collective's.
            time_s = (
                1e-6 * float(half["time"]) if "time" in half else size_bytes / (1e9 * half["alg_bw"] or 1)
            )
            factor = 1e9 * float(half.get("bus_bw", 0)) * time_s / max(size_bytes, 1)
            factors = (
                (factor * (1 - _SLACK), factor * (1 + _SLACK)) if factor * size_bytes > 1e6 else (0, math.inf)
            )
            reduces, rooted = result["redop"] not in ("none", ""), int(result["root"]) >= 0
            test.rows.append(Row(size_bytes, time_s, factors, reduces, rooted, None))
        wrong = run.get("out_of_bounds", {}).get("count")
        test.failure = f"{wrong} values were wrong" if wrong else ""
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{where}: is not the JSON of nccl-tests ({error!r}). Give the file that -J wrote, or the log."
        ) from None
    return test
