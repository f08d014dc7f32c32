"""Brings tables with different columns under one schema."""

import pyarrow as pa

from core.errors import PipedeckError
from core.tables.table import match_column, type_name


def merge_schemas(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """The columns of both, matched by name. Whole numbers widen to decimals; other types must agree."""
    fields = {field.name: field for field in first}
    for field in second:
        name = match_column(field.name, list(fields)) or field.name
        if fields.setdefault(name, field) == field:
            continue
        pair = [pa.schema([fields[name]]), pa.schema([field.with_name(name)])]
        try:
            fields[name] = pa.unify_schemas(pair, promote_options="permissive")[0]
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise PipedeckError(
                f"The column {name} holds {type_name(fields[name].type)} in some rows "
                f"and {type_name(field.type)} in others.",
                "Give it one type, with the source's `types` or a cast in `compute`.",
            ) from error
    return pa.schema(fields.values())


def conform(data: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows under a schema from `merge_schemas`. Columns that they lack are missing values."""
    if data.schema == schema:
        return data
    names = data.column_names
    columns = [
        data[name].cast(field.type)
        if (name := match_column(field.name, names))
        else pa.nulls(data.num_rows, field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def conform_leniently(data: pa.Table, schema: pa.Schema) -> pa.Table:
    """As `conform`, but a value that does not fit its new type is missing."""
    from core.tables import sql

    for field in schema:
        if (name := match_column(field.name, data.column_names)) and data[name].type != field.type:
            both = pa.table({"value": data[name], "wanted": pa.nulls(len(data), field.type)})
            with sql.cursor() as connection:
                cast = (
                    connection.from_arrow(both).project("try(cast_to_type(value, wanted))").to_arrow_table()
                )
            data = data.set_column(data.schema.get_field_index(name), name, cast[0])
    return conform(data, schema)


def widened(known: pa.Schema, given: pa.Schema) -> pa.Schema:
    """All columns of both. Where two types do not agree, the given one is new, and wins."""
    try:
        return merge_schemas(known, given)
    except PipedeckError:
        for field in given:
            try:
                known = merge_schemas(known, pa.schema([field]))
            except PipedeckError:
                index = known.get_field_index(match_column(field.name, known.names))
                known = known.set(index, known.field(index).with_type(field.type))
        return known
