"""Polls with httpx and sqlite3, keeping nothing but the rows. Takes the arguments of poll_dlt.py."""

import sqlite3
import sys
import time

import httpx

url, folder, limit, polls = sys.argv[1:]
database, client = sqlite3.connect(f"{folder}/out.db"), httpx.Client()
database.execute(
    "create table if not exists readings (seq, sensor, at, temp_c, humidity, pressure, battery, status,"
    " primary key (sensor, at))"
)

for _ in range(int(polls)):
    started = time.perf_counter()
    (after,) = database.execute("pragma user_version").fetchone()
    rows = client.get(url, params={"after": after, "limit": limit}).raise_for_status().json()["data"]
    with database:
        database.executemany(
            "replace into readings values (?,?,?,?,?,?,?,?)", [tuple(row.values()) for row in rows]
        )
        database.execute(f"pragma user_version = {int(rows[-1]['seq'])}")
    print(time.perf_counter() - started)
