"""The bulk load with dlt at its fastest: one Arrow table, loaded as Parquet. Arguments: CSV TARGET STATE.

The target is a PostgreSQL URL, where dlt merges by key through ADBC, or a folder, where it appends.
"""

import sys

import dlt
import pyarrow.compute as pc
from pyarrow import csv, timestamp

source, target, state = sys.argv[1:]
rows = csv.read_csv(source, convert_options=csv.ConvertOptions(column_types={"time": timestamp("us", "UTC")}))
rows = rows.filter(pc.equal(rows["status"], "ok"))
rows = rows.append_column("temp_f", pc.add(pc.multiply(rows["temperature"], 1.8), 32))

if target.startswith("postgresql://"):
    destination = dlt.destinations.postgres(target)
    writing = {"write_disposition": "merge", "primary_key": ["sensor_id", "time"]}
else:
    destination, writing = dlt.destinations.filesystem(target), {"write_disposition": "append"}
pipeline = dlt.pipeline("bulk_load", pipelines_dir=state, destination=destination, dataset_name="public")
pipeline.run(rows, table_name="readings", loader_file_format="parquet", **writing)
