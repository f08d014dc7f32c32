"""Loads TOA5 files with petl, into an SQLite table that exists. Arguments: FOLDER DATABASE ZONE."""

import sqlite3
import sys
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import petl

folder, database, zone = sys.argv[1:]


def in_utc(text: str) -> str:
    return f"{datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC):%F %T.%fZ}"


def number(text: str) -> float | None:
    return None if text == "NAN" else float(text)


with sqlite3.connect(database) as connection:
    for path in sorted(Path(folder).glob("*.dat")):
        lines = petl.fromcsv(str(path))
        first, rows = lines.header(), lines.skip(1).rowslice(2, None)
        time, record, *channels = rows.header()
        rows = rows.convert({time: in_utc, record: int, **dict.fromkeys(channels, number)})
        rows.addfields([("station", first[1]), ("table_name", first[7])]).appenddb(connection, "readings")
