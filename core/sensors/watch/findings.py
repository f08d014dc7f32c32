"""What is said of a sensor that has a problem."""

from datetime import tzinfo

from core.clock import moment
from core.sensors.alarms.judge import Standing
from core.sensors.latest import ALARM, PROBLEM_OF, Condition, Latest, SensorProblem, alarm_variant
from core.sensors.limits import in_words

_HINTS = {
    Condition.SILENT: "Check its cable. If it is gone for good, dismiss this; it is watched again if it returns.",
    Condition.STUCK: "Check the sensor. Its readings are delivered with their flag.",
    Condition.FAILING: "Check the sensor, its row of the register and its range.",
    Condition.NO_RESULT: "Its inputs have no reading near enough, or its formula cannot take its readings. "
    "`pipedeck register check NAME` shows a trial value.",
}


def of_condition(sensor: str, latest: Latest, zone: tzinfo) -> SensorProblem:
    condition = Condition(latest.condition)
    since = latest.heard if condition is Condition.SILENT else latest.time
    since = latest.first if since is None else since
    value = in_words(latest.value or 0, latest.unit)
    words = {
        Condition.SILENT: f"has had no value since {_time(since, zone)}",
        Condition.NO_RESULT: f"has had readings but no result since {_time(since, zone)}",
        Condition.STUCK: f"is stuck at {value}",
        Condition.FAILING: f"is out of its range, at {value}",
    }
    return SensorProblem(
        PROBLEM_OF[condition],
        sensor,
        f"{sensor} {words[condition]}",
        _HINTS[condition],
        moment(since),
        latest.series,
    )


def of_alarm(alarm: Standing, unit: str | None, zone: tzinfo) -> SensorProblem:
    """A worse level is a new problem, and so is told. A milder one is not."""
    episode, side = alarm.episode, alarm.side.split()[0]
    message = (
        f"{alarm.sensor} {'reached' if side == 'above' else 'fell to'} {in_words(episode.peak, unit)} at "
        f"{_time(episode.peak_at, zone)}, {side} its {episode.worst!s} limit of {in_words(episode.worst_limit, unit)}"
    )
    if episode.until is not None:
        message += f", and was back at {_time(episode.until, zone)}"
    is_over = episode.until is not None
    variant = alarm_variant(alarm.side, str(episode.worst), is_over)
    hint = "`pipedeck alarms` lists the alarms, and `pipedeck alarms ack ID` acknowledges one."
    return SensorProblem(
        ALARM, alarm.sensor, message, hint, moment(episode.since), "", variant, alarm.rule, is_over
    )


def _time(time: int, zone: tzinfo) -> str:
    return f"{moment(time).astimezone(zone):%Y-%m-%d %H:%M %Z}"
