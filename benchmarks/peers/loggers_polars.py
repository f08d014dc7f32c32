"""Loads TOA5 files with Polars and ADBC, into a table that exists. Arguments: FOLDER DATABASE ZONE."""

import sys
from collections import defaultdict
from pathlib import Path

import polars as pl

folder, database, zone = sys.argv[1:]
is_postgres = database.startswith("postgresql://")
if is_postgres:
    from adbc_driver_postgresql import dbapi
else:
    from adbc_driver_sqlite import dbapi

BYTES_AT_ONCE = 16 * 2**20


def frame_of(header: bytes, files: list[tuple[list[str], bytes]]) -> pl.DataFrame:
    time, record, *channels = header.decode().strip().replace('"', "").split(",")
    types = {time: pl.String, record: pl.Int64, **dict.fromkeys(channels, pl.Float64)}
    rows = pl.read_csv(b"".join(body for _, body in files), has_header=False, schema=types, null_values="NAN")
    loggers = pl.DataFrame(
        [(first[1], first[7], body.count(b"\n")) for first, body in files],
        schema=["station", "table_name", "rows"],
        orient="row",
    )
    times = pl.col(time).str.to_datetime("%F %T").dt.replace_time_zone(zone).dt.convert_time_zone("UTC")
    rows = rows.with_columns(times if is_postgres else times.dt.strftime("%F %T%.6fZ"))
    return rows.hstack(loggers.select(pl.exclude("rows").repeat_by("rows").explode()))


with dbapi.connect(database) as connection, connection.cursor() as cursor:
    waiting: defaultdict[bytes, list[tuple[list[str], bytes]]] = defaultdict(list)
    size, paths = 0, sorted(Path(folder).glob("*.dat"))
    for path in paths:
        first, header, _, _, body = path.read_bytes().split(b"\n", 4)
        waiting[header].append((first.decode().strip().replace('"', "").split(","), body))
        size += len(body)
        if size > BYTES_AT_ONCE or path is paths[-1]:
            for header, files in waiting.items():
                cursor.adbc_ingest("readings", frame_of(header, files).to_arrow(), mode="append")
            waiting.clear()
            size = 0
    connection.commit()
