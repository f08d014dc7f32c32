"""A site of loggers that write CSV files, for the tests of sensors."""

from datetime import datetime, timedelta

import pytest

from core.operations.monitoring.problems import list_problems
from core.operations.sensors.alarms import list_alarms
from core.operations.sensors.listing import find_sensor, list_sensors
from core.operations.sensors.readings import list_readings
from tests.support.clock import MONDAY_NOON
from tests.support.history import files, put, table

START = MONDAY_NOON - timedelta(days=10)
LOGGERS = files("in/{logger}.csv")
HOUR = timedelta(hours=1)


def at(hours):
    return START + hours * HOUR


def sensors(**settings):
    return {"use": "sensors", "register": "sensors.csv", **settings}


class Site:
    def __init__(self, deck):
        self.deck, self.workspace = deck, deck.workspace

    def log(self, logger, first=0, every=1, folder="in", **channels):
        """Add a row for each hour from `first` on. None is a NAN."""
        name = f"{folder}/{logger}.csv"
        is_known = (self.deck.folder / name).exists()
        rows = [
            (at(first + number * every).isoformat(), *("NAN" if value is None else value for value in values))
            for number, values in enumerate(zip(*channels.values(), strict=True))
        ]
        put(self.deck, name, *([] if is_known else [("time", *channels)]), *rows, add=is_known)

    def register(self, *lines):
        self.deck.write("sensors.csv", "\n".join(lines) + "\n")

    def start(self, step=None, status="succeeded", **settings):
        """The first run: the loggers, any step, and a table."""
        return self.deck.run(
            LOGGERS, *filter(None, [step]), table(), status=status, **{"every": "never"} | settings
        )

    def column(self, sensor, name="value"):
        return [
            row[0] for row in self.deck.sql(f"select {name} from t where sensor = '{sensor}' order by time")
        ]

    def written(self, name="t"):
        rows = self.deck.sql(f"select sensor, time, value, raw, flag, note from {name}")
        return sorted((sensor, datetime.fromisoformat(time), *rest) for sensor, time, *rest in rows)

    def kept(self, pipeline="test"):
        calibrated = [each for each in list_sensors(self.workspace, pipeline=pipeline) if each.is_calibrated]
        return sorted(
            (sensor.sensor, each.time, each.value, each.raw, each.flag, each.note)
            for sensor in calibrated
            for each in list_readings(self.workspace, sensor, None)
        )

    def sensor(self, name):
        return find_sensor(self.workspace, name, "test")

    def problems(self):
        return {(each.name, each.series): each.message for each in list_problems(self.workspace, "test")}

    def alarms(self, since=None):
        return list_alarms(self.workspace, since)


@pytest.fixture
def site(deck):
    return Site(deck)
