"""Prints TOA5 files of one program as CSV, for psql to copy. Arguments: FOLDER ZONE."""

import sys
from pathlib import Path

import duckdb

folder, zone = sys.argv[1:]
with next(Path(folder).glob("*.dat")).open() as file:
    file.readline()
    time, record, *channels = file.readline().strip().replace('"', "").split(",")
types = {time: "TIMESTAMP", record: "BIGINT", **dict.fromkeys(channels, "DOUBLE")}
duckdb.execute(
    f"""COPY (SELECT * EXCLUDE (filename) REPLACE (timezone('{zone}', "{time}") AS "{time}"),
                     parse_filename(filename, true), 'Min10'
              FROM read_csv('{folder}/*.dat', skip = 4, auto_detect = false, columns = {types},
                            nullstr = 'NAN', filename = true))
        TO '/dev/stdout' (HEADER false)"""
)
