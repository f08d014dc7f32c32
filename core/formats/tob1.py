"""Writes Campbell's binary TOB1 as the TOA5 text of the same table, which is then read and resumed as text is."""

import csv
import io
import re
from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from core.errors import PipedeckError

SIGNATURE = b'"TOB1",'

_HEADER_LINES = 5
_LONGEST_HEADER_LINE = 2**20
_BLOCK = 8 * 2**20
_SECONDS_TO_1990 = 631_152_000
_LITTLE_ENDIAN = {"ULONG": pa.uint32(), "LONG": pa.int32(), "IEEE4": pa.float32(), "BOOL": pa.int8()}
_BIG_ENDIAN = {"UINT2": pa.uint16(), "UINT4": pa.uint32(), "IEEE4B": pa.float32(), "IEEE8": pa.float64()}
_OTHER_SIZES = {"FP2": 2, "SECNANO": 8, "BOOL8": 1}
_FP2_LARGEST = 7999
_FLAGS = pa.array([f"{byte:08b}"[::-1] for byte in range(256)])


def write_as_toa5(stream: IO[bytes], into: IO[bytes]) -> None:
    """A record that is still being written is left out."""
    stream.seek(0)
    while _write_table(stream, into):
        pass


def _write_table(stream: IO[bytes], into: IO[bytes]) -> bool:
    """Write the records under one header. True if another header follows, as where files were joined."""
    lines = [stream.readline(_LONGEST_HEADER_LINE) for _ in range(_HEADER_LINES)]
    if not lines[-1].endswith(b"\n"):
        return False
    environment, names, units, processing, kinds = (
        next(csv.reader([line.decode("latin-1")])) for line in lines
    )
    if len(kinds) != len(names) or not names:
        raise PipedeckError(
            f"The TOB1 header has {len(names)} names and {len(kinds)} types.", "Collect the table again."
        )
    kinds = [kind.strip().upper() for kind in kinds]
    record_size = sum(map(_size, kinds))
    header = [names, *((cells + [""] * len(names))[: len(names)] for cells in (units, processing))]
    has_time = names[:2] == ["SECONDS", "NANOSECONDS"]
    if has_time:
        header = [[first, *cells[2:]] for first, cells in zip(("TIMESTAMP", "TS", ""), header, strict=True)]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([["TOA5", *environment[1:]], *header])
    into.write(text.getvalue().encode("latin-1"))
    size = max(_BLOCK // record_size, 1) * record_size
    while True:
        start = stream.tell()
        block = stream.read(size + len(SIGNATURE))
        next_header = block.find(SIGNATURE)
        length = min(len(block), size) if next_header < 0 else next_header
        stream.seek(start + length)
        count = length // record_size
        records = pa.Array.from_buffers(pa.binary(record_size), count, [None, pa.py_buffer(block)])
        columns = _columns(records, kinds)
        if has_time:
            columns[:2] = [_time(*columns[:2])]
        rows = pa.BufferOutputStream()
        table = pa.table(columns, header[0])
        pyarrow.csv.write_csv(table, rows, pyarrow.csv.WriteOptions(include_header=False))
        into.write(rows.getvalue())
        if next_header >= 0 or length < size:
            return next_header >= 0


def _size(kind: str) -> int:
    if text := re.fullmatch(r"ASCII\(([1-9]\d{0,4})\)", kind):
        return int(text[1])
    if number := _LITTLE_ENDIAN.get(kind) or _BIG_ENDIAN.get(kind):
        return int(number.byte_width)
    if kind not in _OTHER_SIZES:
        raise PipedeckError(
            f"The TOB1 type {kind} is not one that pipedeck reads.", "Collect the table as TOA5."
        )
    return _OTHER_SIZES[kind]


def _columns(records: pa.Array, kinds: Sequence[str]) -> list[pa.Array]:
    columns, start = [], 0
    for kind in kinds:
        end = start + _size(kind)
        columns.append(_values(pc.binary_slice(records, start, end), kind))
        start = end
    return columns


def _values(field: pa.Array, kind: str) -> pa.Array:
    if kind in _LITTLE_ENDIAN:
        return field.view(_LITTLE_ENDIAN[kind])
    if kind in _BIG_ENDIAN:
        return _reversed(field).view(_BIG_ENDIAN[kind])
    if kind == "FP2":
        return _fp2(_reversed(field).view(pa.uint16()).cast(pa.int32()))
    if kind == "SECNANO":
        return _time(*(pc.binary_slice(field, at, at + 4).view(pa.uint32()) for at in (0, 4)))
    if kind == "BOOL8":
        return _FLAGS.take(field.view(pa.uint8()))
    # Text ends at its first zero byte. The rest of the field may hold anything.
    return pc.list_element(pc.split_pattern(field.cast(pa.binary()), b"\0", max_splits=1), 0).view(
        pa.string()
    )


def _reversed(field: pa.Array) -> pa.Array:
    return pc.binary_reverse(field.cast(pa.binary())).cast(field.type)


def _fp2(bits: pa.Array) -> pa.Array:
    """A sign bit, two bits for the number of decimals, and 13 of digits. Digits past 7999 stand for NAN or INF."""
    digits = pc.bit_wise_and(bits, 0x1FFF)
    size = pc.divide(digits.cast(pa.float64()), pc.power(10, pc.bit_wise_and(pc.shift_right(bits, 13), 3)))
    signed = pc.if_else(pc.greater_equal(bits, 0x8000), pc.negate(size), size)
    return pc.if_else(pc.greater(digits, _FP2_LARGEST), None, signed)


def _time(seconds: pa.Array, nanoseconds: pa.Array) -> pa.Array:
    whole = pc.multiply(pc.add(seconds.cast(pa.int64()), _SECONDS_TO_1990), 10**6)
    return pc.add(whole, pc.divide(nanoseconds.cast(pa.int64()), 1000)).cast(pa.timestamp("us"))
