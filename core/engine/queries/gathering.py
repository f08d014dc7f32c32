"""Queries over whole inputs. DuckDB reads them as streams and spills to disk, so memory stays flat."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from core.engine.context import StepRun
from core.engine.running.rounds import ROUND_BYTES, ROUND_ROWS
from core.prefetch import prefetch
from core.system.privacy import private_folder
from core.tables import sql
from core.tables.spool import Spool
from core.tables.table import ORIGIN, Shape, Table

ROW = "__pipedeck_row"
"""Each row's place in its input, which breaks ties so that no order depends on timing."""
_FEW_ROWS = 20_000
SHARE_OF_MEMORY = 4
"""DuckDB overshoots its limit, and the rounds before and after it need room too."""


class _Stream:
    """A spool that DuckDB can scan, as often as it needs."""

    def __init__(self, spool: Spool, traced: bool) -> None:
        self._spool, self._traced = spool, traced
        hidden = [pa.field(ORIGIN, pa.int64()), pa.field(ROW, pa.int64())] if traced else []
        self._schema = pa.schema([*spool.schema, *hidden])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for table in self._spool.tables():
            end = start + len(table)
            data = table.packed().append_column(ROW, pa.arange(start, end)) if self._traced else table.data
            yield from data.to_batches()
            start = end


class Queries:
    def __init__(self, connection: duckdb.DuckDBPyConnection, inputs: list[Spool], run: StepRun) -> None:
        self._connection, self._inputs, self._run = connection, inputs, run

    def fetch(self, query: str) -> list[dict[str, Any]]:
        """A small answer, whole."""
        return list(self._connection.sql(query).to_arrow_table().to_pylist())

    def keep(self, name: str, query: str) -> None:
        """Make the answer a table. In one query, a join and a sort can starve each other of memory."""
        answer = Spool(name, self._run.scratch / name)
        for table in self.tables(query, Shape()):
            self._run.check_stop()
            answer.add(table)
        self._connection.register(name, _Stream(answer, traced=False))

    def tables(self, query: str, shape: Shape) -> Generator[Table, None, None]:
        """The answer in rounds. An empty one still has its columns."""
        sql.add_functions(self._connection, query)
        keep_decimals = sql.wants_decimals(query, *(spool.schema for spool in self._inputs))
        row_bytes = sum(spool.bytes // max(1, spool.rows) for spool in self._inputs) + 1
        reader = self._connection.sql(query).to_arrow_reader(
            max(1, min(ROUND_ROWS, ROUND_BYTES // row_bytes))
        )
        empty = True
        for batch in prefetch(iter(reader)):
            empty = False
            yield Table.unpack(sql.plain_types(pa.table(batch), keep_decimals), shape)
        if empty:
            yield Table.unpack(sql.plain_types(reader.schema.empty_table(), keep_decimals), shape)


@contextmanager
def database(
    run: StepRun, inputs: Mapping[str, Spool], traced: bool = True, in_order: bool = False
) -> Iterator[Queries]:
    """The inputs as tables under these names, with ORIGIN and ROW if `traced`.

    Users' own aggregates ask for `in_order`: threads would change a sum's last digits and a list's order.
    """
    with sql.sql_errors(), _connection(run, inputs.values(), in_order) as connection:
        sql.divide_to_null(connection)
        for name, spool in inputs.items():
            connection.register(name, _Stream(spool, traced))
        yield Queries(connection, list(inputs.values()), run)


def listed(columns: list[str]) -> str:
    return ", ".join(map(sql.quote, columns))


def present(rows: Spool, name: str, table: str = "t") -> str:
    """SQL for a key column in which empty text is a missing value."""
    column = f"{table}.{sql.quote(name)}"
    return f"nullif({column}, '')" if rows.schema.field(name).type == pa.string() else column


def _connection(run: StepRun, inputs: Iterable[Spool], in_order: bool) -> duckdb.DuckDBPyConnection:
    """Connecting takes 20 ms, which a poll's few rows are spared."""
    if sum(spool.rows for spool in inputs) <= _FEW_ROWS and not any(spool.is_large for spool in inputs):
        return sql.cursor()
    pa.default_memory_pool().release_unused()  # DuckDB cannot use what Arrow keeps from the reading.
    memory = run.assignment.memory // SHARE_OF_MEMORY
    return sql.connect(memory, private_folder(run.scratch / "spill"), 1 if in_order else None)
