"""The table that steps exchange: Arrow rows, where each came from, and which columns identify them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa

from core.errors import PipedeckError, suggest

ORIGIN = "__pipedeck_origin"
"""The column that holds the origins while a table is on disk or in DuckDB."""


@dataclass(frozen=True)
class Shape:
    """Which columns are the key, the time and the series. An empty key means that none is known."""

    key: tuple[str, ...] = ()
    time: str | None = None
    series: tuple[str, ...] = ()
    is_sorted: bool = False
    """Whether a step has put the rows in an order that the user chose."""

    def to_json(self) -> dict[str, Any]:
        return {"key": list(self.key), "time": self.time, "series": list(self.series)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Shape":
        return cls(tuple(stored.get("key", ())), stored.get("time"), tuple(stored.get("series", ())))

    def follow(self, names: Mapping[str, str]) -> "Shape":
        """The shape once only these columns remain, under their new names. Part of a key is no key."""

        def whole(columns: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names[name] for name in columns) if names.keys() >= set(columns) else ()

        time = names.get(self.time) if self.time else None
        return replace(self, key=whole(self.key), time=time, series=whole(self.series))

    def grouped(self, by: Sequence[str]) -> "Shape":
        """The shape once there is one row for each value of these columns."""
        return replace(self.follow({name: name for name in by}), key=tuple(by))

    def extend_key(self, column: str) -> "Shape":
        """The shape once each row has become several, told apart by `column`."""
        return replace(self, key=(*self.key, column) if self.key else ())

    def is_latest_value(self, key: Sequence[str]) -> bool:
        """Whether a target with this key holds only the latest reading of each series."""
        return bool(self.time and key) and set(key) <= set(self.series)

    def series_beyond(self, key: Sequence[str]) -> list[str]:
        """The series columns that a key of readings leaves out, so that two series can meet under it."""
        return [name for name in self.series if name not in key] if self.time in key else []


def type_name(kind: pa.DataType) -> str:
    """In the words of the `types` setting, where it has one."""
    words = {"string": "text", "int64": "integer", "double": "number", "bool": "boolean", "date32": "date"}
    name = re.split(r"[<\[(]", str(kind))[0]
    return words.get(name, name)


def fold(name: str) -> str:
    return name.strip().casefold()


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """The column that a user means by `name`, whatever its letter case or padding."""
    return name if name in columns else _by_folded_name(tuple(columns)).get(fold(name))


@lru_cache(maxsize=16)
def _by_folded_name(columns: tuple[str, ...]) -> dict[str, str]:
    """Kept, since each of a wide table's hundreds of columns may be looked up in turn."""
    return {fold(column): column for column in reversed(columns)}


def find_column(name: str, columns: Sequence[str]) -> str:
    found = match_column(name, columns)
    if found is None:
        raise PipedeckError(f"There is no column {name}.", suggest(name, columns))
    return found


@dataclass(frozen=True)
class Table:
    data: pa.Table
    origins: pa.Array | pa.ChunkedArray
    """One number for each row, made by the run's `Origins`; null where a row has no single origin."""
    shape: Shape = Shape()

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.data.column_names)

    def find(self, name: str) -> str:
        return find_column(name, self.columns)

    def column(self, name: str) -> pa.ChunkedArray:
        return self.data[self.find(name)]

    def records(self) -> list[dict[str, Any]]:
        return list(self.data.to_pylist())

    def filter(self, mask: pa.Array | pa.ChunkedArray) -> "Table":
        return Table(self.data.filter(mask), self.origins.filter(mask), self.shape)

    def take(self, indices: pa.Array | pa.ChunkedArray | Sequence[int]) -> "Table":
        positions = (
            indices if isinstance(indices, pa.Array | pa.ChunkedArray) else pa.array(indices, pa.int64())
        )
        return Table(self.data.take(positions), self.origins.take(positions), self.shape)

    def slice(self, start: int, length: int | None = None) -> "Table":
        return Table(self.data.slice(start, length), self.origins.slice(start, length), self.shape)

    def with_column(self, name: str, values: pa.Array | pa.ChunkedArray) -> "Table":
        """Add a column, or replace the one of that name in its place."""
        return self.with_columns({name: values})

    def with_columns(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> "Table":
        """New values in a key column may no longer tell rows apart, so the key is then lost."""
        given = {match_column(name, self.columns) or name: values for name, values in columns.items()}
        data = pa.table(dict(zip(self.columns, self.data.columns, strict=True)) | given)
        overwrites_key = any(name in given and name in self.columns for name in self.shape.key)
        shape = replace(self.shape, key=()) if overwrites_key else self.shape
        return Table(data, self.origins, shape)

    def with_new_column(self, name: str, values: pa.Array | pa.ChunkedArray, setting: str) -> "Table":
        """Add a column whose name comes from `setting`, and must not be taken."""
        if match_column(name, self.columns):
            raise PipedeckError(
                f"There is a column {name} already.", f"Change `{setting}`, or rename that one."
            )
        return self.with_column(name, values)

    def with_shape(self, shape: Shape) -> "Table":
        return replace(self, shape=shape)

    def select(self, names: Mapping[str, str]) -> "Table":
        """Keep these columns, each under its new name."""
        data = self.data.select(list(names)).rename_columns(list(names.values()))
        return Table(data, self.origins, self.shape.follow(names))

    def drop(self, names: Iterable[str]) -> "Table":
        dropped = {self.find(name) for name in names}
        return self.select({name: name for name in self.columns if name not in dropped})

    def packed(self) -> pa.Table:
        return self.data.append_column(ORIGIN, self.origins)

    @classmethod
    def unpack(cls, packed: pa.Table, shape: Shape) -> "Table":
        if ORIGIN not in packed.column_names:
            return cls(packed, pa.nulls(packed.num_rows, pa.int64()), shape)
        return cls(packed.drop_columns(ORIGIN), packed[ORIGIN], shape)

    @classmethod
    def concat(cls, tables: Sequence["Table"]) -> "Table":
        """Join tables that have the same columns, end to end."""
        if len(tables) == 1:
            return tables[0]
        packed = pa.concat_tables([table.packed() for table in tables])
        return cls.unpack(packed.combine_chunks(), tables[0].shape)
