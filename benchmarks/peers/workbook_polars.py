"""Writes or reads a workbook with the quickest libraries that were found. Usage: write|read SOURCE TARGET"""

import sys

import polars

job, source, target = sys.argv[1:]
if job == "write":
    from rustpy_xlsxwriter import FastExcel

    readings = polars.read_csv(source, try_parse_dates=True)
    FastExcel(target).sheet(
        "Sheet1", readings.with_columns(polars.col("time").dt.replace_time_zone(None))
    ).save()
else:
    from adbc_driver_sqlite import dbapi

    readings = polars.read_excel(source).sort("sensor_id", "time")
    readings = readings.with_columns(polars.col("time").dt.strftime("%Y-%m-%d %H:%M:%S%.6fZ"))
    with dbapi.connect(target) as database, database.cursor() as cursor:
        columns = ", ".join(readings.columns)
        cursor.execute(f"CREATE TABLE readings ({columns}, PRIMARY KEY (sensor_id, time)) WITHOUT ROWID")
        cursor.adbc_ingest("readings", readings.to_arrow(), mode="append")
        database.commit()
