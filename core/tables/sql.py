"""DuckDB, confined to the tables that it is given."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from core.errors import PipedeckError
from core.tables.spelling import INSTANT

Tree = dict[str, Any]
_FUNCTIONS = Path(__file__).with_name("functions.sql")
_BYTES_PER_THREAD = 125 * 10**6
"""With less for each thread, DuckDB runs out of memory where it could have spilled."""
_DIVISION = "error_on_division_by_zero"
_RESERVED = re.compile(
    r"""'[^']*'|"[^"]*"|\b(at|by|check|column|default|desc|end|from|group|limit|offset|order|table|to|window)\b"""
    r"(?!\s+(?:time\s+zone|by)\b)",
    re.IGNORECASE,
)
"""SQL's own words that are also common names of columns, outside quotes."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(memory: int, spill: Path | None = None, threads: int | None = None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            "ieee_floating_point_ops": False,  # Else 0 / 0 and sqrt(-1) are NaN, which is larger than any number.
            "memory_limit": f"{memory}B",
            "threads": threads or max(1, min(os.cpu_count() or 1, memory // _BYTES_PER_THREAD)),
            "temp_directory": str(spill or ""),
        }
    )
    if spill:
        connection.execute(f"SET max_temp_directory_size='{shutil.disk_usage(spill.parent).free // 2}B'")
        # DuckDB cannot know how long a spool is, and would guess. Now a join hashes its right side.
        connection.execute("SET disabled_optimizers='build_side_probe_side'")
    connection.execute(
        f"SET GLOBAL TimeZone='UTC'; SET enable_external_access=false; SET allowed_configs=['{_DIVISION}']; "
        "SET lock_configuration=true"
    )
    return connection


def divide_to_null(connection: duckdb.DuckDBPyConnection) -> None:
    """Make x / 0 a missing value, in place of an error."""
    connection.execute(f"SET SESSION {_DIVISION}=false")


def add_functions(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Define pipedeck's own functions if `sql` calls one. Most runs never pay for them."""
    if re.search(r"parse_number|parse_currency|squish", sql, re.IGNORECASE):
        connection.execute(_FUNCTIONS.read_text().replace("CREATE MACRO", "CREATE OR REPLACE TEMP MACRO"))


@cache
def _kept_connection() -> duckdb.DuckDBPyConnection:
    return connect(memory=2**30, threads=1)  # A round is one batch, which threads could not share.


def cursor() -> duckdb.DuckDBPyConnection:
    """A cursor for one thread's work on tables in memory. Connecting takes 20 ms, so the process keeps one."""
    return _kept_connection().cursor()


def parse_select(sql: str) -> dict[str, Any]:
    """The syntax tree of one SELECT. Anything else is a ValueError."""
    with cursor() as connection:
        parsed = json.loads(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    if parsed["error"]:
        if parsed["error_type"] == "parser":
            raise ValueError(f"this is not valid SQL: {parsed['error_message']}")
        if re.search(r"\bpivot\b", sql, re.IGNORECASE):
            raise ValueError(
                "a PIVOT must list its columns, as in ON site IN ('a', 'b'); the `pivot` step finds them"
            )
        raise ValueError("this is not valid SQL: only a SELECT is allowed")
    if len(parsed["statements"]) != 1:
        raise ValueError("write exactly one SQL statement")
    return dict(parsed["statements"][0]["node"])


def with_bare_names(sql: str, check: Callable[[str], object]) -> str:
    """The SQL, or if that fails the check, the same with quotes around reserved words that name columns."""
    try:
        check(sql)
    except ValueError:
        words = sorted({found[1].lower() for found in _RESERVED.finditer(sql) if found[1]})
        for chosen in chain.from_iterable(combinations(words, count) for count in (1, 2, 3)):
            with suppress(ValueError):
                check(mended := _quoting(sql, chosen))
                return mended
        raise
    return sql


def _quoting(sql: str, words: tuple[str, ...]) -> str:
    return _RESERVED.sub(lambda found: quote(found[0]) if found[0].lower() in words else found[0], sql)


def unparse(select: Tree) -> str:
    with cursor() as connection:
        statement = json.dumps({"error": False, "statements": [{"node": select, "named_param_map": []}]})
        return str(connection.execute("SELECT json_deserialize_sql(?)", [statement]).fetchall()[0][0])


def walk(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from walk(branch)


def reason_of(error: Exception) -> str:
    """DuckDB's message, without the statement around the user's words or advice that they cannot follow."""
    text = re.split(r"\n\nLINE |Candidate functions:|, or SET | in expression ", str(error))[0]
    if refusal := re.search("convert string ['\"]«(.*?)»", text, re.DOTALL):
        return refusal[1]
    return " ".join(re.sub(r"^[\w ]+ Error: ", "", text).split()[:80])


@contextmanager
def sql_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise PipedeckError(
            f"The step needs more memory or disk than it may use: {str(error).splitlines()[0]}",
            "Raise the pipeline's `memory`, or make the groups smaller.",
        ) from error
    except duckdb.Error as error:
        raise PipedeckError(reason_of(error), "Check the step's SQL against its input's columns.") from error


def plain_types(result: pa.Table, keep_decimals: bool) -> pa.Table:
    """DuckDB's answer in the types that tables use. To DuckDB even `1.8` is an exact decimal."""
    return pa.table([_plain(column, keep_decimals) for column in result.columns], names=result.column_names)


def wants_decimals(sql: str, *inputs: pa.Schema) -> bool:
    named = re.search(r"\b(decimal|numeric|hugeint)\b", sql, re.IGNORECASE)
    return bool(named) or any(pa.types.is_decimal(kind) for schema in inputs for kind in schema.types)


def _plain(column: pa.ChunkedArray, keep_decimals: bool) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_decimal(kind) and not keep_decimals:
        # Through text, each decimal becomes the nearest float; Arrow's direct cast can be one step off.
        return column.cast(pa.string()).cast(pa.float64()) if kind.scale else column.cast(pa.int64())
    if pa.types.is_integer(kind) and kind.bit_width < 64:
        return column.cast(pa.int64())
    if pa.types.is_timestamp(kind) and kind.tz:
        return column.cast(INSTANT)
    if pa.types.is_dictionary(kind):
        return column.cast(kind.value_type)
    return column
