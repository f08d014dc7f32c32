"""Which of a table's columns are channels, and which say whose they are."""

import pyarrow as pa

from core.tables.series import series_names
from core.tables.spelling import is_number
from core.tables.table import Shape, Table, fold

_COUNTERS = {"record", "recnbr"}


def naming_columns(schema: pa.Schema, shape: Shape) -> tuple[str, ...]:
    """The series, and any text of the key, such as the column that says which channel a row is of."""
    others = shape.key if shape.time in shape.key else ()
    texts = [name for name in others if pa.types.is_string(schema.field(name).type)]
    return tuple(dict.fromkeys([*shape.series, *texts]))


def number_columns(schema: pa.Schema, shape: Shape) -> list[str]:
    taken = {*shape.key, *shape.series, shape.time}
    return [field.name for field in schema if is_number(field.type) and field.name not in taken]


def sensor_columns(schema: pa.Schema, shape: Shape) -> list[str]:
    """A Campbell logger's count of its rows measures nothing."""
    return [name for name in number_columns(schema, shape) if fold(name) not in _COUNTERS]


def names_of(table: Table) -> pa.DictionaryArray:
    names = series_names(table, naming_columns(table.data.schema, table.shape))
    return names.combine_chunks().dictionary_encode()
