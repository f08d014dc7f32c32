"""The bulk load into Parquet with pandas. Arguments: CSV FOLDER."""

import sys
from pathlib import Path

import pandas

source, folder = sys.argv[1], Path(sys.argv[2])
frame = pandas.read_csv(source)
frame = frame[frame.status == "ok"]
frame = frame.assign(
    time=pandas.to_datetime(frame.time, format="ISO8601"), temp_f=frame.temperature * 1.8 + 32
)
folder.mkdir()
frame.to_parquet(folder / "readings.parquet", index=False)
