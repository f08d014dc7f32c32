"""From loggers' files to calibrated, flagged rows in SQLite, with pandas and ioos_qc. Arguments: FOLDER DATABASE."""

import sqlite3
import sys
from pathlib import Path

import pandas
from ioos_qc import qartod

folder, database = Path(sys.argv[1]), sqlite3.connect(sys.argv[2])
database.execute(
    "CREATE TABLE readings (sensor, time, value, unit, raw, flag, PRIMARY KEY (sensor, time)) WITHOUT ROWID"
)
for logger, sensors in pandas.read_csv(folder / "sensors.csv").groupby("series"):
    frame = pandas.read_csv(folder / f"in/{logger}.csv")
    times = pandas.to_datetime(frame.time, format="ISO8601").dt.tz_localize(None).to_numpy()
    for sensor in sensors.itertuples():
        raw = frame[sensor.channel].to_numpy()
        values = sensor.G * (raw - sensor.R0)
        flags = qartod.qartod_compare(
            [
                qartod.gross_range_test(values, fail_span=(0, 700)),
                qartod.spike_test(values, suspect_threshold=20, fail_threshold=60),
                qartod.rate_of_change_test(values, times, threshold=100 / 3600),
                qartod.flat_line_test(values, times, 3 * 3600, 12 * 3600, tolerance=0.001),
            ]
        )
        columns = {"time": frame.time, "value": values, "unit": sensor.unit, "raw": raw, "flag": flags.data}
        rows = pandas.DataFrame({"sensor": sensor.sensor, **columns})
        rows.to_sql("readings", database, if_exists="append", index=False)
database.commit()
