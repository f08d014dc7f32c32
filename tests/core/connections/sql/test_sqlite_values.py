"""Columns with long runs of one value reach SQLite by another statement than the rest."""

import random
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from core.connections.sql.sqlite import SQLite
from core.connections.sql.writer import TableWriter
from core.tables.keys import Key


def runs(draw, values, total):
    column = []
    while len(column) < total:
        column += [draw.choice(values)] * draw.choice([1, 2500, 4000])
    return column[:total]


@pytest.mark.parametrize("seed", range(3))
def test_every_row_keeps_its_own_values_through_an_insert_and_an_upsert(tmp_path, seed):
    draw, total = random.Random(seed), 12_000
    columns = {
        "n": list(range(total)),
        "sensor": runs(draw, ["a", "b", None], total),
        "flag": runs(draw, [1, 4, None], total),
        "note": pa.nulls(total, pa.string()),
    }
    first = pa.table(columns)
    second = pa.table(columns | {"flag": runs(draw, [1, 3], total)})
    with closing(SQLite(tmp_path / "out.db", create=True)) as database:
        writer = TableWriter(database, "r", "upsert", print)
        for rows in (first, second):
            tally = writer.write(rows, Key(("n",), unique=True)).tally
            with closing(sqlite3.connect(tmp_path / "out.db")) as reader:
                stored = reader.execute("select * from r order by n").fetchall()
            assert stored == [tuple(row.values()) for row in rows.to_pylist()]

    differing = sum(old != new for old, new in zip(first.to_pylist(), second.to_pylist(), strict=True))
    assert (tally.new, tally.changed) == (0, differing)


def test_numbers_from_the_middle_of_a_table_arrive_exactly(tmp_path):
    whole = [-(2**63), 2**63 - 1, 0] * 1000
    rows = pa.table(
        {
            "n": range(3000),
            "whole": whole,
            "gappy": [None, *whole[:-2], None],
            "exact": [0.1, 5e-324, -1.7e308] * 1000,
            "missing": [None, 2.5, float("inf")] * 1000,
        }
    ).slice(7)
    with closing(SQLite(tmp_path / "out.db", create=True)) as database:
        TableWriter(database, "r", "upsert", print).write(rows, Key(("n",), unique=True))
        assert database.execute("select * from r order by n") == [
            tuple(row.values()) for row in rows.to_pylist()
        ]
