"""Brings rows that were stored earlier under the types that their source has since been given."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.schemas import CAST_ERRORS, cast, conform
from core.tables.spelling import as_text
from core.tables.table import match_column, type_name


class Retyped(NamedTuple):
    rows: pa.Table
    """With a missing value for each that does not fit exactly."""
    faults: pa.Array | pa.ChunkedArray
    """Which value a row has lost. Null for a row that is whole."""


def retyped(data: pa.Table, schema: pa.Schema) -> Retyped:
    faults = pa.nulls(data.num_rows, pa.string())
    for field in schema:
        if not (name := match_column(field.name, data.column_names)):
            continue
        given = data[name]
        try:
            values = cast(given, field.type)
        except CAST_ERRORS:
            values = _those_that_fit(given, field.type)
            lost = pc.utf8_slice_codeunits(pc.if_else(values.is_null(), as_text(given), None), 0, 60)
            why = f", which does not fit the type {type_name(field.type)}"
            faults = pc.coalesce(faults, pc.binary_join_element_wise(f"{name} is ", lost, why, ""))
        data = data.set_column(data.schema.get_field_index(name), name, values)
    return Retyped(conform(data, schema), faults)


def in_types_that_fit(data: pa.Table, schema: pa.Schema) -> pa.Table:
    """The same columns. Each takes its type in the schema if all of its values fit that."""
    for place, name in enumerate(data.column_names):
        if wanted := match_column(name, schema.names):
            rows, faults = retyped(data.select([name]), pa.schema([schema.field(wanted)]))
            if faults.null_count == len(faults):
                data = data.set_column(place, name, rows[0])
    return data


def _those_that_fit(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    from core.tables import sql

    # DuckDB rounds, and cuts the time off a date, so each result is compared with what it was made from.
    wanted = "try(cast_to_type(value, wanted))"
    is_exact = f"try(cast_to_type({wanted}, value)) = value"
    if values.type == pa.string():
        finer = "DOUBLE" if pa.types.is_integer(kind) else "TIMESTAMP" if pa.types.is_date(kind) else None
        is_exact = f"try_cast(value AS {finer}) = {wanted}" if finer else "true"
    both = pa.table({"value": values, "wanted": pa.nulls(len(values), kind)})
    with sql.cursor() as connection:
        fitting = connection.from_arrow(both).project(f"CASE WHEN {is_exact} THEN {wanted} END")
        return fitting.to_arrow_table()[0].cast(kind)
