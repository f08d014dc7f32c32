"""Brings tables with different columns under one schema."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa

from core.errors import PipedeckError
from core.tables.spelling import as_text
from core.tables.table import Table, match_column, type_name

CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


def merge_schemas(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """The columns of both, matched by name. Whole numbers widen to decimals, and lists or objects that
    agree with nothing else to JSON text. Other types must agree.
    """
    fields = {field.name: field for field in first}
    for field in second:
        name = match_column(field.name, list(fields)) or field.name
        if fields.setdefault(name, field) == field:
            continue
        pair = [pa.schema([fields[name]]), pa.schema([field.with_name(name)])]
        try:
            fields[name] = pa.unify_schemas(pair, promote_options="permissive")[0]
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            if pa.types.is_nested(fields[name].type) or pa.types.is_nested(field.type):
                fields[name] = pa.field(name, pa.string())
                continue
            raise PipedeckError(
                f"The column {name} holds {type_name(fields[name].type)} in some rows "
                f"and {type_name(field.type)} in others.",
                "Give it one type, with the source's `types` or a cast in `compute`. "
                "After an edit to `types`, move away any target's file that has the old type, run the pipeline, "
                "and use `pipedeck reread NAME`.",
            ) from error
    return pa.schema(fields.values())


def conform(data: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows under a schema from `merge_schemas`. Columns that they lack are missing values."""
    if data.schema == schema:
        return data
    names = data.column_names
    columns = [
        cast(data[name], field.type)
        if (name := match_column(field.name, names))
        else pa.nulls(data.num_rows, field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def cast(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """As text, a list is spelled as the targets spell it."""
    return as_text(values) if kind == pa.string() and pa.types.is_nested(values.type) else values.cast(kind)


def stacked(tables: Sequence[Table]) -> Table:
    """Tables whose columns may differ, end to end."""
    schema = reduce(merge_schemas, (table.data.schema for table in tables))
    return Table.concat([Table(conform(each.data, schema), each.origins, each.shape) for each in tables])


def holding_lists(schema: pa.Schema, data: pa.Table) -> pa.Schema:
    """The schema, with each column of lists or objects made wide enough for the very values of these rows."""
    for index, field in enumerate(schema):
        name = pa.types.is_nested(field.type) and match_column(field.name, data.column_names)
        if name and data[name].type != field.type:
            [wider] = merge_schemas(pa.schema([field]), data.select([name]).schema)
            try:
                cast(data[name], wider.type)
            except CAST_ERRORS:  # A whole number is too long for a decimal.
                wider = wider.with_type(pa.string())
            schema = schema.set(index, wider)
    return schema


def agree(first: pa.Schema, second: pa.Schema) -> bool:
    try:
        merge_schemas(first, second)
    except PipedeckError:
        return False
    return True


def comparable(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """All columns of both. Where two types do not agree, as after an edit to `types`, that is text."""
    if agree(first, second):
        return merge_schemas(first, second)
    fields = (field if agree(pa.schema([field]), second) else field.with_type(pa.string()) for field in first)
    return widened(second, pa.schema(fields))


def stacked_comparably(tables: Sequence[pa.Table]) -> pa.Table:
    """Keys from before and after an edit to `types` meet as text, so that 007 and 7 stay two keys."""
    schema = reduce(comparable, dict.fromkeys(each.schema for each in tables))
    return pa.concat_tables([conform(each, schema) for each in tables])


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
