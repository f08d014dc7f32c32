"""Polls TOA5 files with the standard library, and checks nothing. Its offsets are saved with its rows."""

import csv
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo


def start_at_ends(folder: Path, database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE offsets (name TEXT PRIMARY KEY, offset INTEGER)")
        ends = [(path.name, path.stat().st_size) for path in folder.iterdir()]
        connection.executemany("INSERT INTO offsets VALUES (?, ?)", ends)


def poll(folder: Path, database: Path, zone: str) -> None:
    @cache
    def in_utc(text: str) -> str:
        return f"{datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC):%F %T.%fZ}"

    with closing(sqlite3.connect(database)) as connection, connection:
        for name, offset in connection.execute("SELECT * FROM offsets").fetchall():
            with (folder / name).open(newline="") as file:
                first, names = csv.reader([file.readline(), file.readline()])
                file.seek(offset)
                lines = file.readlines()
                connection.execute("UPDATE offsets SET offset = ? WHERE name = ?", (file.tell(), name))
            rows = [
                (
                    in_utc(time),
                    *(None if cell == "NAN" else float(cell) for cell in cells),
                    first[1],
                    first[7],
                )
                for time, *cells in csv.reader(lines)
            ]
            columns = [*names, "station", "table_name"]
            marks = ",".join("?" * len(columns))
            connection.executemany(f"REPLACE INTO readings ({','.join(columns)}) VALUES ({marks})", rows)
