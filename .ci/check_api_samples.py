"""Serves recorded USGS and Open-Meteo answers on loopback, and checks that settings alone load them.

Argument: the folder with the recordings and their ANSWERS.json.
"""

import sys
from datetime import datetime
from typing import Any

from sample_runs import Case, Loaded, Row, check

SETTINGS: dict[str, dict[str, Any]] = {
    "usgs_iv.json": {
        "records": "value.timeSeries[].values[].value[]",
        "carry": "name",
        "time": "dateTime",
        "series": "name",
        "missing": -999999,
    },
    "usgs_ogc_continuous.json": {
        "records": "features[].properties",
        "paging": {"next_url": "links[?rel=='next'].href | [0]"},
        "time": "time",
        "series": ["monitoring_location_id", "parameter_code"],
    },
    "open_meteo_forecast.json": {"records": "hourly", "time": "time", "max_future": "16d"},
}


def readings(loaded: Loaded, answer: Row) -> dict[str, tuple[Any, Any]]:
    total = sum(row[answer["numeric"]["column"]] or 0 for row in loaded.rows)
    times = {row[answer["time_column"]] for row in loaded.rows}
    offset = "" if datetime.fromisoformat(answer["first_iso"]).tzinfo else answer["stated_offset"]
    return {
        "the count": (len(loaded.rows), answer["rows"]),
        "the sum": (round(total, 6), round(answer["numeric"]["sum"], 6)),
        "the count of times": (len(times), answer["distinct_timestamps"]),
        "the first time": (
            datetime.fromisoformat(min(times)),
            datetime.fromisoformat(answer["first_iso"] + offset),
        ),
    }


def reading(settings: dict[str, Any]) -> Case:
    return Case(lambda url: [{"use": "read_http", "url": url, **settings}], readings)


if __name__ == "__main__":
    sys.exit(check({name: reading(settings) for name, settings in SETTINGS.items()}))
