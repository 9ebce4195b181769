"""Large tables of readings, in blocks. Few cells of a column differ, so each distinct one is parsed once."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import kernel
from lightloom.base.progress import progress
from lightloom.base.units import format_size
from lightloom.formats.tables.table import Columns, Table, parse_table

SMALL_BYTES = 2**21  # below this, compiling the kernels would not pay
BLOCK_BYTES = 2**25
_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


@dataclass(frozen=True)
class Block:
    """Some rows. `column(name)` gives a table with that column's cells, and each row's place among them."""

    head: Table  # for the headings
    lines: Ints
    column: Callable[[str], tuple[Table, Ints]]


def read_blocks(
    head: bytes, file: BufferedIOBase, where: str, required: Columns, optional: Columns, limit_bytes: int
) -> Iterator[Block]:
    """The table in `head` and the rest of `file`. Blocks with ragged rows go through the usual reader."""
    data = head + _whole_lines(file, SMALL_BYTES)
    if len(data) < SMALL_BYTES:
        yield _plain(parse_table(_decoded(data, where), where, required, optional))
        return
    table = parse_table(_decoded(head, where), where, required, optional)
    skipped = table.lines[0] - 1 if len(table) else head.count(b"\n")
    data = data.split(b"\n", skipped)[-1]
    heading = _decoded(head[: len(head) - len(head.split(b"\n", skipped)[-1])], where)
    line, size_bytes = skipped, 0
    for more in progress(_pieces(file), "Reading blocks of 32 MiB"):
        block, data = data + more, b""
        if (size_bytes := size_bytes + len(block)) > limit_bytes:
            raise InputError(f"{where}: is over the limit of {format_size(limit_bytes)}. Split it.")
        coded = _coded(block if block.endswith(b"\n") else block + b"\n", table, line)
        if coded is None:
            text = heading + "\n" * (line - skipped) + _decoded(block, where)
            coded = _plain(parse_table(text, where, required, optional))
        line += block.count(b"\n")
        yield coded


def _pieces(file: BufferedIOBase) -> Iterator[bytes]:
    yield _whole_lines(file, BLOCK_BYTES)
    yield from iter(lambda: _whole_lines(file, BLOCK_BYTES), b"")


def _whole_lines(file: BufferedIOBase, size_bytes: int) -> bytes:
    return file.read(size_bytes) + file.readline(BLOCK_BYTES)


def _decoded(data: bytes, where: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{where}: is not UTF-8 text. Save the file as UTF-8.") from None


def _plain(table: Table) -> Block:
    return Block(table, np.array(table.lines), lambda _: (table, np.arange(len(table))))


def _coded(data: bytes, head: Table, line: int) -> Block | None:
    """None unless every row has a plain cell for each heading, and none repeats the headings."""
    width, octets = len(head.header), np.frombuffer(data, np.uint8)
    capacity = data.count(b"\n")
    edges, lines = np.empty((width + 1, capacity), np.int32), np.empty(capacity, np.int32)
    rows = _find_cells(octets, ord(head.separator), edges, lines)
    if rows <= 0 or head.separator.join(head.header[:2]).encode() in data:
        return None
    lines = lines[:rows] + line + 1

    def column(name: str) -> tuple[Table, Ints]:
        place = head.places[name]
        codes, firsts = np.empty(rows, np.int32), np.empty(rows, np.int32)
        slots, joined = np.full(2 ** (2 * rows).bit_length(), -1, np.int32), np.empty(len(data), np.uint8)
        count, size = _encode(
            octets, edges[place, :rows], edges[place + 1, :rows], slots, codes, firsts, joined
        )
        text = _decoded(joined[:size].tobytes(), head.where)
        cells = (re.sub(r'(?m)^ *"|" *$|"(?=")', "", text) if '"' in text else text).split("\n")[:count]
        heading = head.header[place]
        places, first_lines = {name: 0, heading: 0}, lines[firsts[:count]].tolist()
        return Table(head.where, head.separator, (heading,), places, cells, first_lines, head.title), codes

    return Block(head, lines, column)


@kernel
def _find_cells(data: NDArray[np.uint8], separator: int, edges: Ints, lines: Ints) -> int:
    """Cell c of row r is `data[edges[c, r] : edges[c + 1, r] - 1]`. Gives the rows; -1 if ragged."""
    width, rows, line, cell, start, filled, quoted = len(edges) - 1, 0, 0, 0, 0, False, False
    for i in range(len(data)):
        byte = data[i]
        if byte == separator and not quoted:
            cell += 1
            if cell >= width:
                return -1
            edges[cell, rows] = i + 1
        elif byte == _NEWLINE:
            if filled:
                if cell != width - 1 or quoted:
                    return -1
                edges[0, rows], lines[rows] = start, line
                edges[width, rows] = i if data[i - 1] == _RETURN else i + 1
                rows += 1
            line, cell, start, filled = line + 1, 0, i + 1, False
        elif byte == _QUOTE:
            quoted = not quoted
        elif byte > 32:
            filled = True
    return rows


@kernel
def _encode(
    data: NDArray[np.uint8],
    starts: Ints,
    nexts: Ints,
    slots: Ints,
    codes: Ints,
    firsts: Ints,
    joined: NDArray[np.uint8],
) -> tuple[int, int]:
    """Number a column's distinct cells with a hash table, and copy each to `joined` as a line."""
    count, size = 0, 0
    for row in range(len(starts)):
        start, length, digest = starts[row], nexts[row] - 1 - starts[row], 0
        for i in range(start, start + length):
            digest = (digest ^ data[i]) * 1099511628211
        slot = (digest ^ (digest >> 29)) & (len(slots) - 1)
        while slots[slot] >= 0:
            other = firsts[slots[slot]]
            same = 0
            if nexts[other] - 1 - starts[other] == length:
                while same < length and data[starts[other] + same] == data[start + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, row
            for i in range(length):
                joined[size + i] = data[start + i]
            joined[size + length] = _NEWLINE
            count, size = count + 1, size + length + 1
        codes[row] = slots[slot]
    return count, size
