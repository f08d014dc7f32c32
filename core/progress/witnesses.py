"""Tells the row that had an id from another row that is given it, as after a restore."""

import zlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.table import Table

_SAMPLE_ROWS, _SAMPLE_COLUMNS, _MOST_COLUMNS, _MOST_TIES = 20, 12, 4, 100

Witness = dict[str, int]
"""Checksums of some cells of a row, by column."""
Row = dict[str, Any]


def witnesses(table: Table, column: str, ids: list[Any]) -> list[Witness]:
    """Empty for an id that has no row."""
    if not (ids and _has_ids(table, column)):
        return [{} for _ in ids]
    places = pc.index_in(pa.array(ids), table.column(column))
    rows = table.data.select(_telling_columns(table, column)).take(places.drop_null())
    found = iter(rows.to_pylist())
    return [_checksums(next(found, {})) if place.is_valid else {} for place in places]


def rows_at(table: Table, column: str, value: Any) -> list[Row]:
    if not _has_ids(table, column):
        return []
    return table.filter(pc.equal(table.column(column), value)).slice(0, _MOST_TIES).records()


def is_same_row(witness: Witness, row: Row) -> bool:
    """A row that was only edited keeps at least half of the cells that told it from others."""
    found = _checksums({name: row[name] for name in witness if name in row})
    return 2 * len(found.items() & witness.items()) >= len(found)


def _has_ids(table: Table, column: str) -> bool:
    """Only whole numbers are ever used again."""
    return bool(len(table)) and bool(pa.types.is_integer(table.column(column).type))


def _telling_columns(table: Table, column: str) -> list[str]:
    """The time, or else some columns in which most rows differ."""
    if table.shape.time:
        return [table.shape.time]
    names = [name for name in table.columns[:_SAMPLE_COLUMNS] if name != table.find(column)]
    sample = table.data.select(names).slice(max(0, len(table) - _SAMPLE_ROWS)).to_pydict()
    telling = [name for name, cells in sample.items() if 2 * len(set(map(str, cells))) > len(cells)]
    return telling[:_MOST_COLUMNS]


def _checksums(row: Row) -> Witness:
    """The same whether the rest of its batch made 20 a whole number or a decimal."""
    return {name: zlib.crc32(str(cell).removesuffix(".0").encode()) for name, cell in row.items()}
