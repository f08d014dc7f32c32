"""The bulk load as a script for this one file, with no checks, counts or state. Arguments: CSV TARGET."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

VALUES = "temperature, humidity, pressure, battery, status, temp_f"
OFFERED = ", ".join(f"excluded.{name}" for name in VALUES.split(", "))
STORED = ", ".join(f"readings.{name}" for name in VALUES.split(", "))
UPDATE = f"ON CONFLICT (sensor_id, time) DO UPDATE SET ({VALUES}) = ({OFFERED})"
COLUMNS = (
    "sensor_id text, temperature float8, humidity float8, pressure float8, battery float8, status text, "
    "temp_f float8"
)


def readings(source, time_type):
    options = csv.ConvertOptions(column_types={"time": time_type})
    for batch in csv.open_csv(source, csv.ReadOptions(block_size=2**24), convert_options=options):
        batch = batch.filter(pc.equal(batch["status"], "ok"))
        yield batch.append_column("temp_f", pc.add(pc.multiply(batch["temperature"], 1.8), 32))


def in_key_order(source):
    return (batch.sort_by("sensor_id") for batch in readings(source, pa.string()))


def to_sqlite(source, path):
    import sqlite3

    with sqlite3.connect(path) as database:
        database.execute(
            f"CREATE TABLE IF NOT EXISTS readings (time text, {COLUMNS}, PRIMARY KEY (sensor_id, time)) "
            "WITHOUT ROWID"
        )
        for batch in in_key_order(source):
            for part in pa.table(batch).to_batches(100):
                values = [None] * (8 * len(part))
                for position, column in enumerate(part.columns):
                    values[position::8] = column.to_pylist()
                marks = ",".join(["(?,?,?,?,?,?,?,?)"] * len(part))
                database.execute(f"INSERT INTO readings VALUES {marks} {UPDATE}", values)


def to_postgres(source, url):
    import psycopg

    with psycopg.connect(url) as database:
        is_first = database.execute("SELECT to_regclass('readings') IS NULL").fetchone()[0]
        table = "readings" if is_first else "staged"
        database.execute(
            f"CREATE {'' if is_first else 'TEMPORARY'} TABLE {table} (time timestamptz, {COLUMNS})"
        )
        with database.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            for batch in in_key_order(source):
                text = pa.BufferOutputStream()
                csv.write_csv(batch, text, csv.WriteOptions(include_header=False))
                copy.write(memoryview(text.getvalue()))
        if is_first:
            database.execute("ALTER TABLE readings ADD PRIMARY KEY (sensor_id, time)")
        else:
            differs = f"({STORED}) IS DISTINCT FROM ({OFFERED})"
            database.execute(f"INSERT INTO readings SELECT * FROM staged {UPDATE} WHERE {differs}")


def to_parquet(source, folder):
    import pyarrow.parquet as pq

    folder.mkdir()
    for number, batch in enumerate(readings(source, pa.timestamp("us", "UTC"))):
        pq.write_table(pa.table(batch), folder / f"{number}.parquet")


if __name__ == "__main__":
    source, target = sys.argv[1:]
    if target.startswith("postgresql://"):
        to_postgres(source, target)
    elif target.endswith(".db"):
        to_sqlite(source, target)
    else:
        to_parquet(source, Path(target))
