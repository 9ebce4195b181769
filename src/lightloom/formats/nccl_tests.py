"""The output of nccl-tests and rccl-tests: text of every version, or the JSON of `-J`."""

import math
import re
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

_NUMBER = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_HALF = rf"({_NUMBER})\s+({_NUMBER})\s+({_NUMBER})\s+({_NUMBER}|n/a)"
# A time has no decimals only from 10,000 up, which tells it from a root.
_ROW = re.compile(
    rf"(?<![\w.])(\d{{1,19}})\s+\d+\s+[a-z]\w+(?:\s+([a-z]+))?(?:\s+(-?\d{{1,4}}))?\s+{_HALF}(?:\s+{_HALF})?",
    re.IGNORECASE,
)
_RANK = re.compile(r"#\s+Rank\s+(\d{1,9})\s+(?:Group\s+(\d+)\s+)?(?:Pid\s+\d+\s+)?on\s+(\S+)", re.IGNORECASE)
_NCCL_LINE = re.compile(r"[A-Za-z][\w.-]{0,80}:\d+:\d+ \[\d+\] ")
_PROGRAM = re.compile(r"(?<![a-z_])([a-z_]{1,20})_perf")
_FAILURE = re.compile(r"test (?:nccl|cuda|hip) failure|out of bounds values.*failed", re.IGNORECASE)


class Row(NamedTuple):
    size_bytes: float
    time_s: float  # out of place
    bus_factor: float  # busbw / algbw, or NaN where they are too small to tell
    reduces: bool
    rooted: bool
    in_place_unchecked: bool | None  # None if the run checked nothing


@dataclass
class NcclTest:
    """One run of one program. `collective` is empty where the log does not name it."""

    where: str
    collective: str = ""
    hosts: dict[int, str] = field(default_factory=dict)  # by rank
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
    if match := _ROW.search(line):
        counts = (count for count in match.group(7, 11) if count and count.lower() != "n/a")
        # Before 2022 the column held the largest rounding error, which is far below 1.
        return "wrong values" if any(float(count.replace(",", ".")) >= 1 for count in counts) else "row"
    return "a failure" if _FAILURE.search(line) else ""


def bus_factor(collective: str, ranks: int) -> float:
    """Bus bandwidth over size / time, as nccl-tests defines it."""
    if collective in ("broadcast", "reduce", "send-receive", "hypercube"):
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
        lambda name: abs(row.bus_factor / bus_factor(name, ranks) - 1) < 0.02,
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
    for number, line in _own_lines(text):
        lower = line.lower()
        if match := _ROW.search(line):
            test.rows.append(_row(match, seconds))
        elif _FAILURE.search(line):
            test.failure = test.failure or line.split("ailure", 1)[-1].strip("# \t")[:200]
        elif match := _RANK.search(line):
            if not (match[2] or "").strip("0"):  # with a split communicator, the table is of one group
                test.hosts[int(match[1])] = match[3]
        elif re.search(r"\bnthread \d", lower):
            yield test
            test, announced = NcclTest(f"{where}, line {number}", announced), ""
        elif "algbw" in lower:
            seconds = 1e-3 if re.search(r"bytes\s+n\s+type", lower) else 1e-6
            if test.rows:
                yield test
                test, announced = NcclTest(f"{where}, line {number}", announced, test.hosts), ""
        elif "concluded" not in lower and (match := _PROGRAM.search(lower)):
            announced = _named_in(match[1])
    yield test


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


def _row(match: re.Match[str], seconds: float) -> Row:
    size, operation, root, time, algbw, busbw, wrong, *_, wrong_in_place = match.groups()
    time_units, algorithm_rate, bus_rate = (float(v.replace(",", ".")) for v in (time, algbw, busbw))
    return Row(
        size_bytes=float(size),
        time_s=time_units * seconds,
        bus_factor=bus_rate / algorithm_rate if min(bus_rate, algorithm_rate) >= 1 else math.nan,
        reduces=(operation or "none").lower() != "none",
        rooted=int(root or -1) >= 0,
        in_place_unchecked=None if wrong.lower() == "n/a" else (wrong_in_place or "").lower() == "n/a",
    )


def _from_json(run: Any, where: str) -> NcclTest:
    try:
        devices = [device for device in run["config"]["devices"] if not device.get("group")]
        test = NcclTest(where, hosts={int(device["rank"]): str(device["hostname"]) for device in devices})
        results = run.get("results", [])
        test.collective = _named_in(Path(run["args"][0]).name)
        for result in results:
            half = result.get("out_of_place") or result["in_place"]
            time_s = 1e-6 * float(half["time"] if "time" in half else half["cpu_time"])
            reduces, rooted = result["redop"] not in ("none", ""), int(result["root"]) >= 0
            test.rows.append(Row(float(result["size"]), time_s, math.nan, reduces, rooted, None))
        wrong = run.get("out_of_bounds", {}).get("count")
        test.failure = f"{wrong} values were wrong" if wrong else ""
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{where}: is not the JSON of nccl-tests ({error!r}). Give the file that -J wrote, or the log."
        ) from None
    return test
