"""Sorting whatever was collected by its content, and reading each file with the right reader."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.outputs import note_input
from lightloom.base.progress import progress
from lightloom.base.units import format_size
from lightloom.formats import flows
from lightloom.formats.jobs import kernel_log
from lightloom.formats.jobs.flight_recorder import MAX_DUMP_BYTES, Progress, is_dump, read_dump
from lightloom.formats.jobs.nccl_log import SIGNS, JobLogs
from lightloom.formats.nccl_tests import NcclTest, read_tests
from lightloom.formats.operator.files import absolute, common_folder, list_files, read_fleet, without_path
from lightloom.formats.operator.origin import origin_of
from lightloom.formats.tables.table import find_table
from lightloom.model.cabling import HOST_PORT
from lightloom.model.fleet.telemetry import Fleet

MAX_LOG_BYTES = 16 * 2**30
_BLOCK_BYTES = 2**24
_TEST = re.compile(r"\bnthread \d|#\s+Rank\s+\d+ .{0,40}\bon\s|\"out_of_place\"", re.IGNORECASE)
_KERNEL_LOG = "kernel log"
_NOT_KNOWN = "is no job log, flight-recorder dump, nccl-tests run, table of flows, counters or cabling."


@dataclass
class Evidence:
    logs: JobLogs = field(default_factory=JobLogs)
    dumps: dict[int, Progress] = field(default_factory=dict)
    tests: list[NcclTest] = field(default_factory=list)
    cut_short: set[str] = field(default_factory=set)  # The `where` of each test whose log has no footer.
    routes: list[list[str]] = field(default_factory=list)  # These are the flows' paths.
    lost_packets: list[float] = field(default_factory=list)
    gpu_errors: set[kernel_log.GpuError] = field(default_factory=set)
    fleet: Fleet | None = None
    read: dict[str, str] = field(default_factory=dict)
    not_read: dict[str, str] = field(default_factory=dict)
    dump_files: dict[int, Path] = field(default_factory=dict)

    def leaves(self) -> dict[str, set[str]]:
        """The switches that each host, and each host:port, is cabled to."""
        found: dict[str, set[str]] = {}
        for cable in self.fleet.cabling.cables if self.fleet and self.fleet.cabling else ():
            if cable.role == HOST_PORT:
                for name in (cable.lower, f"{cable.lower}:{cable.lower_port}"):
                    found.setdefault(name, set()).add(cable.upper)
        return found


def read_evidence(paths: Sequence[PathLike]) -> Evidence:
    evidence, others, root = Evidence(), [], common_folder(paths)
    for path in progress(list_files(paths), "Reading"):
        note_input(path)
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                kind = _read(file, path, root, evidence)
        except InputError as error:
            evidence.not_read[str(path)] = without_path(error, path)
        except (OSError, EOFError, zlib.error) as error:
            evidence.not_read[str(path)] = f"cannot be read ({getattr(error, 'strerror', None) or error})."
        else:
            if kind:
                evidence.read[str(path)] = kind
            if kind in ("", _KERNEL_LOG):  # A kernel's log also has the events of links.
                others.append(path)
    if others:
        _read_ports(others, root, evidence)
    for both in evidence.read.keys() & evidence.not_read.keys():
        if evidence.not_read[both] == _NOT_KNOWN:  # It is a kernel's log with no event of a link.
            del evidence.not_read[both]
    if not evidence.read:
        name, why = next(iter(evidence.not_read.items()), (paths[0], "holds no files. Give the job's logs."))
        rest = len(evidence.not_read) - 1
        raise InputError(f"{name}: {why}" + f" None of the {rest:,} other files was read." * (rest > 0))
    return evidence


def _read(file: BufferedIOBase, path: Path, root: Path, evidence: Evidence) -> str:
    """The name of the file's format, or nothing if it is left to the readers of counters and cabling."""
    size_bytes = path.stat().st_size
    head = _block(
        file, _BLOCK_BYTES if path.suffix == ".gz" else min(size_bytes or _BLOCK_BYTES, _BLOCK_BYTES)
    )
    if not head.strip():
        raise InputError(f"{path}: is empty.")
    if is_dump(head):
        _refuse_over(path, size_bytes, MAX_DUMP_BYTES)
        content = head + (file.read(MAX_DUMP_BYTES) if len(head) >= _BLOCK_BYTES else b"")
        _refuse_over(path, len(content), MAX_DUMP_BYTES)
        rank, own = read_dump(content, str(path))
        if evidence.dumps.setdefault(rank, own) != own:
            other = evidence.dump_files[rank]
            raise InputError(f"{path}: rank {rank} has another dump, {other}. Give those of one moment.")
        evidence.dump_files[rank] = path
        return "flight-recorder dump"
    text = head.decode("utf-8-sig", "replace")
    lower = text.lower()
    if any(word in lower for word in ("algbw", "nthread ", "out_of_place")) and _TEST.search(text):
        evidence.tests += read_tests(path)
        if "avg bus bandwidth" not in lower.rpartition("nthread ")[2] and "out_of_place" not in lower:
            evidence.cut_short.add(evidence.tests[-1].where)
        evidence.logs.add(text)
        return "nccl-tests"
    is_of_job = SIGNS.search(text)
    if is_of_job or kernel_log.SIGN in text or " kernel: " in text:
        _refuse_over(path, size_bytes, MAX_LOG_BYTES)
        while text:
            if is_of_job:
                evidence.logs.add(text)
            if kernel_log.SIGN in text:
                host = origin_of(absolute(path), root, 0).host or path.name
                evidence.gpu_errors.update(kernel_log.gpu_errors(text, host))
            _refuse_over(path, file.tell(), MAX_LOG_BYTES)
            text = "" if len(head) < _BLOCK_BYTES else _block(file, _BLOCK_BYTES).decode("utf-8", "replace")
        return "job log" if is_of_job else _KERNEL_LOG
    top = "\n".join(text[: 2**14].split("\n")[:20])
    if re.search("path|route|hops", top.lower()) and find_table(top, str(path), flows.COLUMNS) is not None:
        routes, lost = flows.read_flows(path)
        evidence.routes += routes
        evidence.lost_packets += lost.tolist()
        return "table of flows"
    return ""


def _block(file: BufferedIOBase, size_bytes: int) -> bytes:
    return file.read(size_bytes) + file.readline(_BLOCK_BYTES)


def _refuse_over(path: Path, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"{path}: is over the limit of {format_size(limit_bytes)}. Give a smaller file.")


def _read_ports(paths: list[Path], root: Path, evidence: Evidence) -> None:
    try:
        evidence.fleet = read_fleet(paths, root)
    except InputError as error:
        evidence.not_read |= dict.fromkeys(map(str, paths), _NOT_KNOWN)
        if "in a known format" not in str(error):
            evidence.not_read[str(paths[0])] = without_path(error, paths[0]).partition(" None of the ")[0]
    else:
        evidence.read |= evidence.fleet.understood
        evidence.not_read |= evidence.fleet.skipped
