"""Which of a pipeline's series the stations in its register stand for, by what it has read so far."""

from functools import cache

from sqlmodel import Session

from core.engine.state import Kind
from core.sensors.calibration.parsing import Tables
from core.sensors.calibration.register import Register, channel_of, spellings
from core.sensors.calibration.stations import Stations
from core.sensors.latest import load_latest
from core.sensors.names import channel_name
from core.sensors.series import known_arrivals
from core.tables.table import fold
from store import state


def station_tables(db: Session, pipeline_id: int, register: Register) -> Tables:
    """A name that a series has itself stands for no table."""
    steps = state.of_kind(db, pipeline_id, Kind.POSITION)
    series = {
        name for entries in steps.values() for _, reached in known_arrivals(entries) for name in reached
    }

    @cache
    def channels() -> set[str]:
        boards = state.of_kind(db, pipeline_id, Kind.SENSORS)
        return {fold(name) for step in steps for name in load_latest(boards.get(step, {}))}

    stations = Stations(series, lambda table, channel: fold(channel_name(table, channel)) in channels())
    if not stations.tables:
        return {}
    names, found = set(map(fold, series)), {}
    for period in register.periods:
        station, channel = channel_of(period)
        own, *with_channel = spellings(period)
        if station in stations.tables and names.isdisjoint(set(with_channel) - {own}):
            found[station, channel] = [] if own in names else stations.tables_with(station, channel)
    return found
