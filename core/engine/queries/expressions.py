"""Users' SQL expressions: checked when a pipeline is saved, and evaluated on one table at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, BeforeValidator

from core.engine.context import StepRun
from core.engine.queries.dates import with_local_dates
from core.engine.queries.lists import with_lists
from core.engine.queries.metadata_keys import with_metadata_keys
from core.errors import PipedeckError, suggest
from core.tables import sql
from core.tables.table import Table, match_column

_ROW_ERRORS = (duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException)
_UNEXPLAINED = "it fails on this row, as in a cast or a division by zero"
_NOW = "__pipedeck_now"
_CLOCK = re.compile(
    r"""'[^']*'|"[^"]*"|\b((?:now|get_current_timestamp|transaction_timestamp)\(\s*\)|current_timestamp\b)"""
    r"|\b(today\(\s*\)|current_date\b(?:\(\s*\))?)",
    re.IGNORECASE,
)
_EXPLAINED_ROWS = 20
"""DuckDB names only the first fault in a table, so each further reason costs a query."""


@dataclass(frozen=True)
class Parsed:
    columns: tuple[str, ...] | None
    """The names that it uses, or None if it picks columns with a star."""
    spans_rows: bool


@lru_cache(maxsize=4096)
def parse(expression: str) -> Parsed:
    select = sql.parse_select(f"SELECT {expression}\n")
    if len(select.get("select_list", ())) != 1 or select["from_table"]["type"] != "EMPTY":
        raise ValueError("write one expression, such as temp_c * 1.8 + 32")
    nodes = list(sql.walk(sql.parse_select(f"SELECT {enclosed(expression)}")))
    classes = {node.get("class") for node in nodes if isinstance(node.get("class"), str)}
    if "SUBQUERY" in classes:
        raise ValueError("an expression cannot hold a SELECT; use the `query` step")
    names = [node["column_names"][0] for node in nodes if node.get("class") == "COLUMN_REF"]
    return Parsed(None if "STAR" in classes else tuple(dict.fromkeys(names)), "WINDOW" in classes)


def enclosed(expression: str) -> str:
    return f"({expression}\n)"  # The line break ends a trailing comment.


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _valid(expression: str) -> str:
    return sql.with_bare_names(with_metadata_keys(expression), parse)


def _within_one_row(expression: str) -> str:
    if parse(expression).spans_rows:
        raise ValueError("a window function needs the whole table; use the `query` step")
    return expression


GroupExpression = Annotated[str, BeforeValidator(_spelled), AfterValidator(_valid)]
Expression = Annotated[GroupExpression, AfterValidator(_within_one_row)]


class Evaluation(NamedTuple):
    values: pa.ChunkedArray
    faults: pa.Array | pa.ChunkedArray
    """Why a row has no value; null for a sound row."""


def tells_time(*expressions: str) -> bool:
    return any(_with_read_time(expression) != expression for expression in expressions)


def _with_read_time(expression: str) -> str:
    """`now()` is when a row was first read, so that a replay gives what the first run gave."""

    def replacement(found: re.Match[str]) -> str:
        if found[1]:
            return _NOW
        return f"({_NOW}::DATE)" if found[2] else found[0]

    return _CLOCK.sub(replacement, expression)


def evaluate(
    table: Table, expressions: Sequence[str], run: StepRun, as_conditions: bool = False
) -> list[Evaluation]:
    """A condition's values say whether each row meets it. NULL has not met it."""
    if tells_time(*expressions):
        # A spreadsheet holds no finer time.
        table = table.with_column(_NOW, pc.floor_temporal(run.read_times(table), unit="millisecond"))
        expressions = list(map(_with_read_time, expressions))
    written, zone = expressions, run.zone.key
    expressions = [
        with_local_dates(with_lists(f"SELECT {each}", [table], run), [table.data.schema], zone).removeprefix(
            "SELECT "
        )
        for each in written
    ]
    text = " ".join(expressions)
    with sql.cursor() as connection, sql.sql_errors():
        sql.add_functions(connection, text)
        if as_conditions and ("/" in text or "%" in text):
            sql.divide_to_null(connection)
        outcomes = _together(connection, table, expressions, as_conditions)
    return list(map(_truth, outcomes, written)) if as_conditions else outcomes


def condition(table: Table, expression: str, run: StepRun, purpose: str) -> tuple[Table, pa.ChunkedArray]:
    """The rows that can be tested, and whether each meets the condition."""
    [(met, faults)] = evaluate(table, [expression], run, as_conditions=True)
    if faults.null_count < len(faults):
        return run.rejects.sift(table, faults, purpose), met.filter(faults.is_null())
    return table, met


def _truth(outcome: Evaluation, expression: str) -> Evaluation:
    values, faults = outcome
    if not (pa.types.is_boolean(values.type) or pa.types.is_null(values.type)):
        raise PipedeckError(f"{expression} is not true or false.", "Write a comparison, such as value > 0.")
    return Evaluation(values.cast(pa.bool_()).fill_null(False), faults)


def _together(
    connection: duckdb.DuckDBPyConnection, table: Table, expressions: Sequence[str], as_conditions: bool
) -> list[Evaluation]:
    """One query for all of them. If it fails, halving the list finds the expressions at fault."""
    try:
        no_faults = pa.nulls(len(table), pa.string())
        return [Evaluation(values, no_faults) for values in _values(connection, table, *expressions)]
    except (duckdb.Error, PipedeckError) as error:
        if half := len(expressions) // 2:
            halves = expressions[:half], expressions[half:]
            return [
                outcome for part in halves for outcome in _together(connection, table, part, as_conditions)
            ]
        if not isinstance(error, _ROW_ERRORS):
            raise
        [expression] = expressions
        if _values(connection, table.slice(0, 0), expression)[0].type == pa.bool_():
            expression = _left_to_right(expression, as_conditions)
        with suppress(PipedeckError):  # TRY refuses error() and random(), so then the whole step fails.
            return [_with_faults(connection, table, expression)]
        raise


def _left_to_right(test: str, as_condition: bool) -> str:
    """Only after WHEN does DuckDB stop at the part that decides, as a guard needs: x <> '-' AND x::INT > 1."""
    unknown = "" if as_condition else f"WHEN TRY({enclosed(test)} IS NULL) THEN NULL"
    return f"CASE WHEN {enclosed(test)} THEN true {unknown} ELSE false END"


def _with_faults(connection: duckdb.DuckDBPyConnection, table: Table, expression: str) -> Evaluation:
    """DuckDB is slow to get past a failure, so rows that give the expression the same values are tried once."""
    twins = _first_twins(_named_columns(table, [expression]))
    firsts = pc.unique(twins)
    distinct = table.take(firsts)
    # Inside a list, a value that is merely missing differs from one that failed.
    [failed] = _values(connection, distinct, f"TRY([{enclosed(expression)}]) IS NULL")
    sound, faulty = distinct.filter(pc.invert(failed)), distinct.filter(failed)
    [values] = _values(connection, sound, f"TRY({enclosed(expression)})")
    explained = range(min(len(faulty), _EXPLAINED_ROWS))
    reasons = [_fault(connection, faulty.slice(row, 1), expression) for row in explained]
    reasons += [_UNEXPLAINED] * (len(faulty) - len(reasons))
    return Evaluation(
        values.take(pc.index_in(twins, firsts.filter(pc.invert(failed)))),
        pa.array(reasons, pa.string()).take(pc.index_in(twins, firsts.filter(failed))),
    )


def _first_twins(rows: pa.Table) -> pa.Array | pa.ChunkedArray:
    """For each row, the number of the first that has the same values."""
    try:
        twins, *others = (pc.index_in(column, column) for column in rows.columns)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):  # Arrow hashes no lists.
        return pa.arange(0, rows.num_rows)
    for other in others:
        pairs = pc.add(pc.multiply(twins.cast(pa.int64()), rows.num_rows), other)
        twins = pc.index_in(pairs, pairs)
    return twins


def _fault(connection: duckdb.DuckDBPyConnection, row: Table, expression: str) -> str:
    try:
        _values(connection, row, expression)
    except _ROW_ERRORS as error:
        return sql.reason_of(error)
    return _UNEXPLAINED


def _values(connection: duckdb.DuckDBPyConnection, table: Table, *expressions: str) -> list[pa.ChunkedArray]:
    selected = ", ".join(map(enclosed, expressions))
    try:
        connection.register("input", _named_columns(table, expressions))
        # Beside the plain first column, an aggregate is an error even in a table of one row.
        result = connection.sql(f"SELECT {selected}, #1 IS NULL FROM input").to_arrow_table()
    except duckdb.BinderException as error:
        raise _unbound(error, table, expressions[0]) from error
    if result.shape != (len(table), len(expressions) + 1):
        raise _not_per_row(expressions[0])
    decimals = (sql.wants_decimals(each, _named_columns(table, [each]).schema) for each in expressions)
    return [sql.plain_types(result.select([at]), wanted)[0] for at, wanted in enumerate(decimals)]


def _named_columns(table: Table, expressions: Sequence[str]) -> pa.Table:
    """DuckDB gets only the columns that are used, spelled as the expressions spell them."""
    if any(parse(expression).columns is None for expression in expressions):
        return table.data
    names = [name for expression in expressions for name in parse(expression).columns or ()]
    used = {name.lower(): table.column(name) for name in names if match_column(name, table.columns)}
    spelled = {name.lower(): name for name in names}
    return pa.table({spelled[name]: values for name, values in used.items()} or {"__row": table.origins})


def _unbound(error: Exception, table: Table, expression: str) -> PipedeckError:
    if "GROUP BY" in str(error):
        return _not_per_row(expression)
    for name in parse(expression).columns or ():
        if f'"{name}"' in str(error).splitlines()[0] and not match_column(name, table.columns):
            quoting = "Text goes in 'single quotes', and a name with spaces in \"double quotes\"."
            if {"metadata", "files"} <= set(table.columns):
                quoting = f"For an item's metadata, write metadata->{name}. {quoting}"
            return PipedeckError(f"There is no column {name}.", f"{suggest(name, table.columns)} {quoting}")
    return PipedeckError(
        f"Cannot work out {expression}: {sql.reason_of(error)}",
        "Check the types of the columns that it uses. To calculate with a text, write parse_number(column).",
    )


def _not_per_row(expression: str) -> PipedeckError:
    return PipedeckError(
        f"{expression} does not give one value for each row.", "Use `aggregate`, `explode` or `query`."
    )
