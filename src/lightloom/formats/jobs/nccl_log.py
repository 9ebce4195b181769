"""A job's output: the lines of NCCL, of PyTorch's watchdog and of torchrun, and Python's exceptions."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lightloom.formats.jobs.flight_recorder import RecordedCall, must_agree_in_size
from lightloom.formats.operator.files import COLOUR

SIGNS = re.compile(
    r"NCCL (?:INFO|WARN)|ProcessGroupNCCL|WorkNCCL|\[rank\d+\]:|gloo/transport|ChildFailedError|exitcode +:"
)
_LONGEST_LINE = 2000
_PROCESS = re.compile(r"(?<![\w.-])([\w.-]{1,253}):(\d+):\d+ \[\d+\] ")
_GLOBAL_RANK = re.compile(r"\[rank(\d{1,6})\]:")
_GROUP_RANK = re.compile(r"\[(?:PG (?:ID \d+ PG GUID )?([^\s(\]]+)(?:\([^)]*\))? )?Rank (\d{1,6})\]")
_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d{1,18}), OpType=(\w+)(?:, NumelIn=(\d+))?")
_COUNTS = re.compile(r"enqueued (?:NCCL )?work: (-?\d{1,20}),.*?completed (?:NCCL )?work: (-?\d{1,20})")
_COMMUNICATOR = re.compile(r" rank (\d{1,6}) nranks (\d{1,6}) ")
_OWN_ADDRESS = re.compile(r"(?:Bootstrap ?: Using|OOB) (?:\[\d+\])?[\w.-]+:([^\s<]+)<")
_COMPLETION = re.compile(
    r"Got completion (?:from peer ([^\s<]+)\S* )?with (?:error |status=(?:\w+\()?)(\d{1,3})"
)
_LOCAL_GID, _REMOTE_GID = (re.compile(rf"{end} ?(?:Gids?|GID) ?([\da-f:.]+)") for end in ("local", "remote"))
_ADAPTER = re.compile(r"\b(?:hca|on dev) (\w+)")
_EVENT = re.compile(
    r"(?:(\w+):\d+ )?(?:Got (?:non-fatal )?async (?:error )?event|async fatal event[^:]*) ?: ?(.*)"
)
_NO_ANSWER = re.compile(
    r"[Cc]onnect to ([^\s<]+)<\d+>.*(No route to host|timed out|unreachable|connection abort)"
)
_NO_PATH = re.compile(r"ibv_modify_qp failed.*(?:timed out|unreachable|No route to host)")
_EXCEPTION = re.compile(r"\[rank\d+\]: ([\w.]*(?:Error|Exception)\b.*)")
_GPU_ERROR = re.compile(r"(?:Cuda failure|CUDA failure|HIP failure|CUDA error:).*")
_SECOND_HAND = re.compile(
    r"(?:closed|reset) by (?:remote )?peer|Timed out waiting|remote process exited"
    r"|NCCL (?:error|communicator)|Dist(?:Backend|Network|Store)Error|Broken pipe|Socket Timeout"
    r"|gloo/transport|failed to pass monitoredBarrier|SignalException|nccl(?:Remote|System)Error"
    r"|connectFullMesh|Connection\w*Error|socket has timed out|No route to host|Network is unreachable",
    re.IGNORECASE,
)
# The launcher's ending of the job causes these in ranks that were sound.
_SHUTDOWN = re.compile(r"driver shutting down|killed by signal: Terminated")
# These follow from another failure, or say nothing about one.
_AFTERMATH = re.compile(
    r"\[(?:Proxy|Service|Rem Allocator)|Socket recv failed|client reregistration|GID table"
)
_EXIT = re.compile(
    r"(Root Cause .{0,300}?)?host +: (\S+)\s.{0,80}?rank +: (\d{1,6}) .{0,120}?exitcode +: (-?\d{1,3})",
    re.DOTALL,
)
# The watchdog ends a rank that waited with SIGABRT, and the launcher ends the others itself.
_FATAL_SIGNALS = {"-9": "SIGKILL, as when the host runs out of memory", "-11": "SIGSEGV", "-7": "SIGBUS"}
_RETRIES_EXCEEDED, _FLUSHED = 12, 5


class Process(NamedTuple):
    host: str
    pid: str


class LostConnection(NamedTuple):
    """A peer did not answer. An empty string is something that the line does not say."""

    host: str
    adapter: str
    peer_address: str
    peer_gid: str


@dataclass
class JobLogs:
    """What all the logs of one job say."""

    ranks: dict[Process, tuple[int, int]] = field(
        default_factory=dict
    )  # The largest size, and the rank in it.
    hosts: dict[int, str] = field(default_factory=dict)  # These are the ones that the launcher names.
    addresses: dict[str, str] = field(default_factory=dict)  # They map to a host, or to host:adapter.
    lost: dict[LostConnection, None] = field(default_factory=dict)
    port_errors: dict[str, list[str]] = field(default_factory=dict)  # The keys are host:adapter.
    ports_back: set[str] = field(default_factory=set)  # They became active again after their last error.
    cut_off: set[Process] = field(default_factory=set)  # They reported a lost connection.
    timed_out: dict[int, RecordedCall] = field(default_factory=dict)
    counts: dict[int, dict[str, tuple[int, int]]] = field(
        default_factory=dict
    )  # Called and finished, by group.
    crashes: dict[int | Process, str] = field(default_factory=dict)
    let_down: set[int | Process] = field(default_factory=set)  # Their peers went away or never came.
    unknown: Counter[str] = field(
        default_factory=Counter
    )  # These are warnings that mean nothing to the reader.

    has_local_ranks: bool = False  # Some of the watchdog's lines lack the [rankN] prefix.

    def add(self, text: str) -> None:
        """Take in whole lines of any of the job's logs."""
        # Progress bars end their lines with a carriage return.
        text = COLOUR.sub("", text).replace("\r", "\n").replace("\xa0", " ")
        for line in _lines_with(text, " nranks ", "NCCL INFO Bootstrap", " OOB "):
            self._add_identity(line)
        for line in _lines_with(text, "NCCL WARN"):
            self._add_warning(line)
        for line in _lines_with(text, "WorkNCCL(", "enqueued "):
            self._add_watchdog(line)
        for line in _lines_with(text, "Error", "Exception", "CUDA error"):
            self._add_exception(line)
        for is_first, host, rank, code in _EXIT.findall(text) if "exitcode" in text else ():
            self.hosts[int(rank)] = host
            if is_first and code in _FATAL_SIGNALS:
                self.crashes.setdefault(int(rank), f"killed by {_FATAL_SIGNALS[code]}")

    def _add_identity(self, line: str) -> None:
        if not (process := _process(line)):
            return
        if match := _COMMUNICATOR.search(line):
            self.ranks[process] = max(self.ranks.get(process, (0, 0)), (int(match[2]), int(match[1])))
        elif match := _OWN_ADDRESS.search(line):
            self.addresses[match[1]] = process.host

    def _add_warning(self, line: str) -> None:
        text = line.partition("NCCL WARN")[2].strip()
        process = _process(line) or Process("an unnamed host", "")
        if match := _COMPLETION.search(text):
            self._add_completion(process, text, match[1] or "", int(match[2]))
        elif _NO_PATH.search(text):
            self._add_completion(process, text, "", _RETRIES_EXCEEDED)
        elif _AFTERMATH.search(text) or _SHUTDOWN.search(text):
            return
        elif (match := _EVENT.search(text)) and "port active" in match[2]:
            self.ports_back.add(_joined(process.host, match[1]))
        elif match and re.search("port error|catastrophic|fatal", match[2]):
            self.ports_back.discard(_joined(process.host, match[1]))
            self.port_errors.setdefault(_joined(process.host, match[1]), []).append(match[2][:80])
        elif match := _NO_ANSWER.search(text):
            self.lost[LostConnection(process.host, "", match[1], "")] = None
            self.cut_off.add(process)
        elif _GPU_ERROR.search(text):
            self.crashes.setdefault(process, text[:200])
        elif _SECOND_HAND.search(text):
            self.let_down.add(process)
        else:
            self.unknown[re.sub(r"\b(?:0x[\da-f]+|\d{4,})\b", "N", text[:120])] += 1

    def _add_completion(self, process: Process, text: str, peer: str, status: int) -> None:
        host = process.host
        adapter, local, remote = (
            match[1].removeprefix("::ffff:") if (match := pattern.search(text)) else ""
            for pattern in (_ADAPTER, _LOCAL_GID, _REMOTE_GID)
        )
        if local:
            self.addresses[local] = _joined(host, adapter)
        if status == _RETRIES_EXCEEDED:
            self.lost[LostConnection(host, adapter, peer, remote)] = None
            self.cut_off.add(process)
        elif status != _FLUSHED:
            self.unknown[f"completion with status {status} on {_joined(host, adapter)}"] += 1

    def _add_watchdog(self, line: str) -> None:
        own, in_group = _GLOBAL_RANK.search(line), _GROUP_RANK.search(line)
        if not in_group:
            return
        # Without the prefix, the rank is the one within its group. A repeat of the message is left out.
        if not own and "what():" in line and self.timed_out:
            return
        rank, group = int(own[1] if own else in_group[2]), in_group[1] or ""
        self.has_local_ranks |= not own
        if "timeout from this local rank" in line:
            self.let_down.add(rank)
        if work := _WORK.search(line):
            name = work[2].lower().strip("_")
            shape = f"{work[3]} elements" if work[3] and must_agree_in_size(name) else ""
            peer = -1 if name in ("send", "recv", "coalesced") else None
            self.timed_out.setdefault(rank, RecordedCall(group, int(work[1]), name, shape, peer=peer))
        elif counts := _COUNTS.search(line):
            # Some versions print -1 as an unsigned number.
            called, finished = (max(int(count), 0) % (2**64 - 1) for count in counts.groups())
            self.counts.setdefault(rank, {})[group] = called, finished

    def _add_exception(self, line: str) -> None:
        if not (rank := _GLOBAL_RANK.search(line)) or _SHUTDOWN.search(line):
            return
        if match := _GPU_ERROR.search(line):
            self.crashes.setdefault(int(rank[1]), match[0].strip()[:200])
        elif match := _EXCEPTION.search(line):
            if _SECOND_HAND.search(match[1]):
                self.let_down.add(int(rank[1]))
            elif int(rank[1]) not in self.let_down:
                self.crashes.setdefault(int(rank[1]), match[1].strip()[:200])


def _lines_with(text: str, *words: str) -> Iterator[str]:
    """Few lines matter, and looking for a plain word is many times faster than matching each line."""
    for word in words:
        end = 0
        while (at := text.find(word, end)) >= 0:
            start, end = text.rfind("\n", end, at) + 1, text.find("\n", at) % (len(text) + 1)
            yield text[max(start, at - _LONGEST_LINE) : min(end, at + _LONGEST_LINE)]


def _process(line: str) -> Process | None:
    match = _PROCESS.search(line)
    return Process(match[1], match[2]) if match else None


def _joined(host: str, adapter: str | None) -> str:
    return f"{host}:{adapter}" if adapter else host
