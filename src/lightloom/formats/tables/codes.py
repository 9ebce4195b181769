"""Large tables of readings, in blocks. Few cells of a column differ, so each distinct one is parsed once."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.base.progress import progress
from lightloom.base.units import format_size
from lightloom.formats.tables.table import Columns, InputTable, parse_table

SMALL_BYTES = 2**21  # below this, compiling the kernels would not pay
BLOCK_BYTES = 2**24
_LONGEST_LINE = 2**22
_NEWLINE, _SPACE, _QUOTE = b'\n "'
_WORD, _ONES, _MIXER = 8, np.uint64(0x0101010101010101), np.uint64(0x9E3779B97F4A7C15)
_COLUMN, _START, _LENGTH, _OPENING, _ROW, _CODE = range(6)  # What is kept of each distinct cell.
_RAGGED, _FULL = -1, -2

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Block:
    """Some rows. `column(name)` gives a table with that column's cells, and each row's place among them."""

    head: InputTable  # for the headings
    lines: Ints
    column: Callable[[str], tuple[InputTable, Ints]]


def read_blocks(
    head: bytes, file: BufferedIOBase, where: str, required: Columns, optional: Columns, limit_bytes: int
) -> Iterator[Block]:
    """The table in `head` and the rest of `file`. Blocks with ragged rows go through the usual reader."""
    data = head + file.read(SMALL_BYTES) + file.readline(BLOCK_BYTES)
    if len(data) < SMALL_BYTES:
        yield _plain(parse_table(_decoded(data, where), where, required, optional))
        return
    table = parse_table(_decoded(head, where), where, required, optional)
    skipped = table.lines[0] - 1 if len(table) else head.count(b"\n")
    data = data.split(b"\n", skipped)[-1]
    heading = _decoded(head[: len(head) - len(head.split(b"\n", skipped)[-1])], where)
    line, size_bytes = skipped, 0
    for buffer, size in progress(_pieces(data, file), "Reading blocks of 16 MiB"):
        if (size_bytes := size_bytes + size) > limit_bytes:
            raise InputError(f"{where}: is over the limit of {format_size(limit_bytes)}. Split it.")
        if coded := _coded(buffer, size, table, line):
            block, line = coded
        else:
            text = _decoded(bytes(buffer[:size]), where)
            block = _plain(parse_table(heading + "\n" * (line - skipped) + text, where, required, optional))
            line += text.count("\n")
        yield block


def _pieces(data: bytes, file: BufferedIOBase) -> Iterator[tuple[bytearray, int]]:
    """Whole lines, starting with `data`, and their size. One buffer serves for all, as new memory is slow."""
    buffer, size = bytearray(data) + bytes(BLOCK_BYTES + _LONGEST_LINE + 2 * _WORD), len(data)
    while size := size + file.readinto(memoryview(buffer)[size : size + BLOCK_BYTES]):
        rest = file.readline(_LONGEST_LINE)
        buffer[size : size + len(rest) + 1] = rest + b"\n"
        size += len(rest)
        yield buffer, size + (buffer[size - 1] != _NEWLINE)
        size = 0


def _decoded(data: bytes, where: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{where}: is not UTF-8 text. Save the file as UTF-8.") from None


def _plain(table: InputTable) -> Block:
    return Block(table, np.array(table.lines), lambda _: (table, np.arange(len(table))))


def _coded(buffer: bytearray, size: int, head: InputTable, line: int) -> tuple[Block, int] | None:
    """The block and its last line. None if a row lacks a cell, or repeats the headings."""
    width, octets = len(head.header), np.frombuffer(buffer, np.uint8)
    words = np.ndarray(size, "<u8", buffer, strides=1)  # These are the eight bytes from each place on.
    has_quotes, capacity, most_rows, rows = (
        buffer.find(b'"', 0, size) >= 0,
        2**12,
        size // (48 * width) + 1,
        _FULL,
    )
    while rows == _FULL:  # The first try has room for cells of six bytes, most of them repeated.
        capacity, most_rows = 8 * capacity, min(8 * most_rows, size // width + 1)
        codes, lines = np.empty((width, most_rows), np.int32), np.empty(most_rows, np.int32)
        found, slots = np.empty((capacity, _CODE + 1), np.int64), np.full(4 * capacity, -1, np.int32)
        rows, count, newlines = _encode(
            octets, words, ord(head.separator), has_quotes, slots, found, codes, lines
        )
    if rows <= 0:
        return None
    lines, found, columns = lines[:rows] + line + 1, found[:count], []
    for place in range(width):
        own = found[found[:, _COLUMN] == place]
        joined = _gather(octets, own, np.empty(own[:, _LENGTH].sum() + len(own), np.uint8)).tobytes()
        columns.append((joined, lines[own[:, _ROW]]))
    if head.header[0].encode() in (cell.strip(b' "') for cell in columns[0][0].split(b"\n")):
        return None

    def column(name: str) -> tuple[InputTable, Ints]:
        place = head.places[name]
        joined, first_lines = columns[place]
        text = _decoded(joined, head.where).replace("\r", "")
        cells = (re.sub(r'(?m)^ *"|" *$|"(?=")', "", text) if '"' in text else text).split("\n")[:-1]
        heading = head.header[place]
        places = {name: 0, heading: 0}
        table = InputTable(
            head.where, head.separator, (heading,), places, cells, first_lines.tolist(), head.title
        )
        return table, codes[place, :rows]

    return Block(head, lines, column), line + newlines


@kernel
def _encode(
    data: Bytes,
    words: Words,
    separator: int,
    has_quotes: bool,
    slots: Ints,
    found: Ints,
    codes: Ints,
    lines: Ints,
) -> tuple[int, int, int]:
    """Numbers each column's distinct cells in `codes`, and lists them in `found`, with a hash table.

    Gives the number of rows, of distinct cells and of lines. The first is _RAGGED or _FULL where it stopped.
    """
    width, rows, count, line, start = len(codes), 0, 0, 0, 0
    distinct, above, starts = np.zeros(width, np.int64), np.zeros(width, np.int64), np.zeros(width, np.int64)
    while start < len(words):
        end = start
        while data[end] != _NEWLINE and (data[end] <= _SPACE or data[end] == separator):
            end += 1
        if data[end] == _NEWLINE:  # The line is empty.
            start, line = end + 1, line + 1
            continue
        if rows == len(lines):
            return _FULL, 0, 0
        for column in range(width):
            # Times and names often repeat the cell above, and then need no search.
            entry = above[column]
            length = found[entry, _LENGTH] if rows else 0
            if not (
                rows and start + length < len(words) and _is_same(words, start, starts[column], length + 1)
            ):
                end = (
                    _quoted_end(data, start, separator) if has_quotes else _cell_end(words, start, separator)
                )
                if end < 0 or (data[end] == _NEWLINE) != (column == width - 1):
                    return _RAGGED, 0, 0
                length = end - start
                slot = _slot(words, start, length, column, slots, found)
                if slots[slot] < 0:
                    if count == len(found):
                        return _FULL, 0, 0
                    found[count, _COLUMN], found[count, _START], found[count, _LENGTH] = column, start, length
                    found[count, _ROW], found[count, _CODE] = rows, distinct[column]
                    found[count, _OPENING] = np.int64(_first_bytes(words[start], length))
                    slots[slot], count, distinct[column] = count, count + 1, distinct[column] + 1
                entry = above[column] = slots[slot]
            codes[column, rows], starts[column], start = found[entry, _CODE], start, start + length + 1
        lines[rows], rows, line = line, rows + 1, line + 1
    return rows, count, line


@lean_kernel
def _slot(words: Words, start: int, length: int, column: int, slots: Ints, found: Ints) -> int:
    """The cell's slot in the hash table, or the free one that it should take."""
    opening = _first_bytes(words[start], length)
    digest = (opening + (opening >> np.uint64(29)) + np.uint64(column)) * _MIXER
    for at in range(_WORD, length, _WORD):
        digest = ((digest >> np.uint64(29)) + digest + _first_bytes(words[start + at], length - at)) * _MIXER
    slot = np.int64(digest >> np.uint64(34)) & (len(slots) - 1)
    while slots[slot] >= 0:
        entry = slots[slot]
        is_like = found[entry, _OPENING] == np.int64(opening) and found[entry, _COLUMN] == column
        is_like = is_like and found[entry, _LENGTH] == length
        if is_like and (length <= _WORD or _is_same(words, start, found[entry, _START], length)):
            break
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@lean_kernel
def _cell_end(words: Words, start: int, separator: int) -> int:
    """The next separator or newline, eight bytes at a time. Subtracting 1 sets the top bit of a zero byte."""
    while True:
        marks, ends = (
            words[start] ^ (_ONES * np.uint64(separator)),
            words[start] ^ (_ONES * np.uint64(_NEWLINE)),
        )
        zeros = (((marks - _ONES) & ~marks) | ((ends - _ONES) & ~ends)) >> np.uint64(7) & _ONES
        if zeros:
            before = (zeros - np.uint64(1)) & ~zeros & _ONES
            return start + int(np.int64((before * _ONES) >> np.uint64(56)))
        start += _WORD


@lean_kernel
def _quoted_end(data: Bytes, start: int, separator: int) -> int:
    """Likewise where cells may be quoted. It is -1 if a quote runs past its line."""
    quoted = False
    while data[start] != _NEWLINE and (quoted or data[start] != separator):
        quoted, start = quoted != (data[start] == _QUOTE), start + 1
    return -1 if quoted else start


@lean_kernel
def _first_bytes(word: np.uint64, count: int) -> np.uint64:
    return word if count >= _WORD else word & ((np.uint64(1) << np.uint64(8 * count)) - np.uint64(1))


@lean_kernel
def _is_same(words: Words, one: int, other: int, length: int) -> bool:
    difference = np.uint64(0)
    for at in range(0, length, _WORD):
        difference |= _first_bytes(words[one + at] ^ words[other + at], length - at)
    return not difference


@kernel
def _gather(data: Bytes, found: Ints, joined: Bytes) -> Bytes:
    """Copies each cell to `joined`, as a line."""
    size = 0
    for entry in range(len(found)):
        for i in range(found[entry, _LENGTH]):
            joined[size + i] = data[found[entry, _START] + i]
        size += found[entry, _LENGTH] + 1
        joined[size - 1] = _NEWLINE
    return joined
