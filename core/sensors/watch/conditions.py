"""Whether a sensor is silent, stuck or failing."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, micros, moment, span_micros
from core.sensors.latest import Condition, Latest
from core.sensors.logs.log import Log, each_sensor
from core.sensors.quality.rules import FAIL, FLAT, RANGE
from core.sensors.timeline import column
from core.sensors.watch.policy import WatchPolicy

_RHYTHM_FROM = 35 * DAY
_WAIT_FOR_INPUTS = timedelta(days=2)


def condition_of(name: str, latest: Latest, policy: WatchPolicy, now: int) -> Condition:
    if _is_silent(name, latest, policy, now):
        return Condition.SILENT
    if latest.time != latest.heard and latest.heard is not None:
        limit = policy.silence.of_sensor(name, latest.series, timedelta())
        if limit and _has_passed(
            max(limit, _WAIT_FOR_INPUTS), latest.time or latest.first, latest.heard, policy
        ):
            return Condition.NO_RESULT
    if latest.note == FLAT:
        return Condition.STUCK
    return Condition.FAILING if (latest.note, latest.flag) == (RANGE, FAIL) else Condition.OK


def needs_rhythm(name: str, latest: Latest, policy: WatchPolicy) -> bool:
    """Whether it has been quiet for so long that only a slow rhythm could excuse it."""
    if latest.heard is None or latest.heard == latest.seen or latest.rhythm:
        return False
    limit = patience(name, latest.series, policy)
    return limit is not None and latest.seen - latest.heard >= limit


def patience(name: str, series: str, policy: WatchPolicy) -> int | None:
    """The microseconds without a value after which a sensor of the quickest rhythm is silent. None for never."""
    limit = policy.silence.of_sensor(name, series, timedelta())
    return None if limit is None else span_micros(limit)


def rhythms(log: Log, quiet: Mapping[str, Latest]) -> Iterator[tuple[str, tuple[int, int]]]:
    sensors = [(name, latest.series) for name, latest in quiet.items()]
    first = min(latest.heard or 0 for latest in quiet.values()) - _RHYTHM_FROM
    for number, readings in each_sensor(log.read(sensors, first)):
        name = sensors[number][0]
        own = readings.filter(pc.greater_equal(readings["time"], (quiet[name].heard or 0) - _RHYTHM_FROM))
        if rhythm := _rhythm(column(own, "time"), column(own, "raw").is_valid()):
            yield name, rhythm


def _rhythm(times: pa.Array, is_real: pa.Array) -> tuple[int, int] | None:
    """Gaps are counted in the logger's rows, so that the logger's own outages are none of the sensor's."""
    places = pc.indices_nonzero(is_real).cast(pa.int64())
    if not len(places) or (last := places[-1].as_py()) == len(times) - 1:
        return None
    interval = int(pc.quantile(pc.pairwise_diff(times), interpolation="lower")[0].as_py())
    gaps = pc.pairwise_diff(places).drop_null().sort("descending")[:3].to_pylist()
    if not gaps:  # One reading has no rhythm. It may be a monthly one.
        return times[last].as_py(), _RHYTHM_FROM
    usual = gaps[1] if len(gaps) > 2 else gaps[0]  # One outage is not usual.
    return max(times[last + 1].as_py() - interval, times[last].as_py()), usual * interval


def _is_silent(name: str, latest: Latest, policy: WatchPolicy, now: int) -> bool:
    if latest.heard is None:
        limit = policy.silence.of_sensor(name, latest.series, timedelta())
        return limit is not None and _has_passed(limit, latest.first, latest.seen, policy)
    if policy.silence.patterns and (own := policy.silence.own_limit(name, latest.series)):
        return _has_passed(own, latest.heard, now, policy)
    if latest.rhythm is None:
        return False
    quiet_since, usual_gap = latest.rhythm
    limit = policy.silence.of_sensor(name, latest.series, timedelta(microseconds=usual_gap))
    return limit is not None and _has_passed(limit, quiet_since, latest.seen, policy)


def _has_passed(limit: timedelta, start: int, end: int, policy: WatchPolicy) -> bool:
    return end - start >= span_micros(limit) and micros(policy.calendar.after(moment(start), limit)) <= end
