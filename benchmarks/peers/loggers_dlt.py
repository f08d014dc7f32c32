"""Loads TOA5 files into PostgreSQL with dlt, merged by key. Arguments: FOLDER DATABASE ZONE [arrow].

Rows are given as dictionaries, as dlt's own CSV reader gives them, or else as Arrow tables, its fastest way.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import dlt
import pandas as pd
import pyarrow as pa

folder, database, zone, *as_arrow = sys.argv[1:]


@dlt.resource(write_disposition="merge", primary_key=["station", "table_name", "TIMESTAMP"])
def readings() -> Iterator[object]:
    for path in sorted(Path(folder).glob("*.dat")):
        with path.open() as file:
            first = file.readline().strip().replace('"', "").split(",")
            rows = pd.read_csv(file, skiprows=[1, 2], na_values="NAN", parse_dates=["TIMESTAMP"])
        times = rows["TIMESTAMP"].dt.tz_localize(zone).dt.tz_convert("UTC")
        rows = rows.assign(TIMESTAMP=times, station=first[1], table_name=first[7])
        table = pa.Table.from_pandas(rows)
        yield table if as_arrow else table.to_pylist()


dlt.config["schema.naming"] = "direct"
destination = dlt.destinations.postgres(database)
pipeline = dlt.pipeline("loggers", pipelines_dir="dlt", destination=destination, dataset_name="public")
pipeline.run(readings, loader_file_format="parquet" if as_arrow else "csv")
