from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa
from sqlalchemy import make_url

from core.connections.sql.postgres.binary_copy import as_binary
from core.connections.sql.postgres.database import BULK_ROWS, Postgres
from tests.support.databases import postgres_url  # noqa: F401


def test_a_large_round_stores_the_same_values_as_a_small_one(postgres_url):
    times = [datetime(1969, 7, 20, 20, 17, 0, 1, UTC), None, datetime(2026, 1, 1, tzinfo=UTC)] * 2
    rows = pa.table(
        {
            "n": [-(2**63), -1, 0, 1, 2, 2**63 - 1],
            "value": [0.1, None, float("inf"), -1e-300, 20.0, None],
            "note": ["", None, 'Zürich, "a"\n\\.', "\\N", None, "x"],
            "at": pa.array(times, pa.timestamp("us", "UTC")),
        }
    )
    with closing(Postgres(make_url(postgres_url))) as database:
        for table, copies, value in (
            ("small", 1, "float8"),
            ("large", BULK_ROWS, "float8"),
            ("other", BULK_ROWS, "numeric"),
        ):
            database.execute(f"CREATE TABLE {table} (at timestamptz, n bigint, value {value}, note text)")
            database.insert(table, rows.take(list(range(rows.num_rows)) * copies))
            stored = database.execute(f"SELECT DISTINCT n, value::float8, note, at FROM {table} ORDER BY n")
            assert stored == [tuple(row.values()) for row in rows.to_pylist()]


def test_rows_are_spelled_the_same_however_they_are_cut_into_batches():
    rows = pa.table(
        {
            "n": range(40),
            "value": [None if n % 7 == 0 else n / 3 for n in range(40)],
            "empty": pa.nulls(40, pa.float64()),
            "note": [None if n % 5 == 0 else "x" * n for n in range(40)],
        }
    )
    cut = pa.concat_tables([rows[:3], rows[3:3], rows[3:]]).to_batches(11)
    assert b"".join(as_binary(cut)) == b"".join(as_binary(rows.to_batches()))
