"""The bulk load into SQLite with petl, which has no upsert of its own. Arguments: CSV DATABASE."""

import sqlite3
import sys
from datetime import datetime

import petl

source, path = sys.argv[1:]
measures = ["temperature", "humidity", "pressure", "battery"]
rows = (
    petl.fromcsv(source)
    .selecteq("status", "ok")
    .convert({"time": lambda text: str(datetime.fromisoformat(text))} | dict.fromkeys(measures, float))
    .addfield("temp_f", lambda row: row.temperature * 1.8 + 32)
)
updates = ", ".join(f"{name} = excluded.{name}" for name in [*measures, "status", "temp_f"])
with sqlite3.connect(path) as database:
    database.execute(
        f"CREATE TABLE IF NOT EXISTS readings (time TEXT, sensor_id TEXT, {' REAL, '.join(measures)} REAL, "
        "status TEXT, temp_f REAL, PRIMARY KEY (sensor_id, time))"
    )
    database.executemany(
        f"INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {updates}",
        iter(rows.data()),
    )
