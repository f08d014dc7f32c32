"""Loads CSV into the database `field` at URL with InfluxData's client, as POINTS or as a FRAME of pandas."""

import csv
import sys
from itertools import islice

from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS

way, path, url, user, password, measurement = sys.argv[1:]
BATCH = 5_000


def point(row):
    made = Point(measurement).time(row.pop("time")).tag("sensor_id", row.pop("sensor_id"))
    for name, value in row.items():
        made.field(name, value if name == "status" else float(value))
    return made


with InfluxDBClient(url, org="-", timeout=120_000) as client:
    # InfluxDB 1.6 lacks the path of version 2. The lines and their precision are the same.
    call = client.api_client.call_api
    client.api_client.call_api = lambda path, method, parts, query, *rest, **options: call(
        "/write", method, parts, [("db", "field"), ("u", user), ("p", password), *query], *rest, **options
    )
    writer = client.write_api(SYNCHRONOUS)
    if way == "points":
        with open(path, newline="") as file:  # noqa: PTH123
            rows = csv.DictReader(file)
            while batch := list(map(point, islice(rows, BATCH))):
                writer.write("field", record=batch)
    else:
        import pandas as pd

        for frame in pd.read_csv(path, index_col="time", parse_dates=True, chunksize=BATCH):
            options = {"data_frame_measurement_name": measurement, "data_frame_tag_columns": ["sensor_id"]}
            writer.write("field", record=frame, **options)
