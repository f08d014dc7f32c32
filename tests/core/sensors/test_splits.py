"""Flags and alarms depend on the readings alone: not on runs, on the order of arrival, or on restarts."""

import random
from dataclasses import replace

import pytest

from core.sensors.calibration import register
from tests.support.history import table
from tests.support.sensors import killed_at
from tests.support.site import LOGGERS, START, at, sensors, site  # noqa: F401

REGISTER = (
    "sensor,series,channel,from,formula,baro,red",
    "BARO,MET,p",
    "PZ,A,x,,raw - baro,BARO,12",
    f"PZ,A,x,{at(20).isoformat()},raw - baro + 1,BARO,14",
    "SLOW,B,y,,,,11",
)


def alarms_by_hand(readings, sign, limits, delay, deadband):
    """A reading at a time: the start, end, worst level and peak of each alarm."""
    found, runs, active, peak = [], [[], []], [False, False], None
    for time, value, flag in readings:
        if value is None:
            continue
        was_active = active[0]
        for level, limit in enumerate(sign * each for each in limits(time)):
            runs[level] = [*runs[level], (time, sign * value)] if sign * value >= limit else []
            run = runs[level]
            if run and (len(run) >= delay if isinstance(delay, int) else time - run[0][0] >= delay):
                active[level] = True
            elif sign * value < limit - deadband and flag not in (3, 4):
                active[level] = False
        if active[0] and not was_active:
            found.append([runs[0][0][0], None, "warning", None])
            peak = max(each for _, each in runs[0])
        if active[0]:
            peak = max(peak, sign * value)
            found[-1][2:] = ["critical" if active[1] else found[-1][2], sign * peak]
        elif was_active:
            found[-1][1] = time
    if active[0]:
        found[-1][2] = "critical" if active[1] else "warning"
    return list(map(tuple, found))


def walk(chance, count):
    values, value = [], 8
    for _ in range(count):
        value = min(max(value + chance.choice([0, 0, 0, 0, 1, -1, 3, -3, 6, -6]), 0), 20)
        values.append(None if chance.random() < 0.08 else value)
    return values


@pytest.mark.parametrize("seed", range(2))
def test_any_split_gives_the_flags_and_alarms_of_one_run(site, seed):
    chance, deck = random.Random(seed), site.deck
    delay = chance.choice([1, 2, 3, "2h"])
    tests = [{"sensors": ["PZ", "SLOW"], "range": [1, 18], "spike": 4, "rate": "5/h", "flat_for": "2h"}]
    steps = [LOGGERS, sensors(inputs={"baro": "90m"}, tests=tests)]
    if seed % 2:
        steps.insert(1, {"use": "filter", "where": "coalesce(x, 0) <> 7"})
    alarms = [
        {"sensors": ["PZ", "SLOW"], "above": {"warning": 9, "critical": "red"}, "for": delay, "deadband": 2},
        {"sensors": "A/x", "below": 5, "for": delay, "deadband": 1},
    ]
    site.register(*REGISTER)
    site.log("A", first=-1, x=[8])
    rows = [("A", hour, {"x": [value]}) for hour, value in enumerate(walk(chance, 40))]
    rows += [("B", 26 * day, {"y": [value]}) for day, value in enumerate(walk(chance, 9))]
    rows += [("MET", hour + 0.25, {"p": [chance.choice([0, 0, 1])]}) for hour in range(0, 40, 2)]
    lateness = {"A": 0, "B": -150, "MET": chance.choice([0, 6])}
    rows.sort(
        key=lambda row: (
            row[1] + lateness[row[0]] * (row[1] / 208 if row[0] == "B" else 1) + chance.choice([0] * 9 + [15])
        )
    )
    deck.run(*steps, table(), alarms=alarms, every="never")
    for logger, hour, channels in rows:
        site.log(logger, first=hour, **channels)
        if chance.random() < 0.12:
            register._register_of.cache_clear()
            with killed_at(chance.randrange(1, 30)):
                deck.run(status=None)
    deck.run()
    deck.run(*steps, table("fresh"), alarms=alarms, every="never", name="fresh")

    assert site.written() == site.written("fresh") == site.kept()
    split, fresh = (
        sorted(
            (
                replace(each, **IDENTITY)
                for each in site.alarms(START - 9 * (at(1) - START))
                if each.pipeline == name
            ),
            key=repr,
        )
        for name in ("test", "fresh")
    )
    assert split == fresh
    readings = [(time, value, flag) for sensor, time, value, _, flag, _ in site.written() if sensor == "PZ"]
    hours = at(2) - START if delay == "2h" else delay
    assert sorted(
        (each.since, each.until, each.level, each.value) for each in fresh if each.sensor == "PZ"
    ) == alarms_by_hand(readings, 1, lambda time: (9, 12 if time < at(20) else 14), hours, 2)


def test_polls_find_a_long_flat_line_beside_a_sensor_that_moves(site):
    site.register("sensor,series,channel", "STUCK,A,x", "LIVE,A,y")
    site.log("A", x=[1, 5, 5, 5, 5, 5], y=[1, 2, 3, 4, 5, 6])
    site.deck.run(LOGGERS, sensors(tests=[{"flat_for": "6h"}]), table(), every="never")
    for hour, stuck in enumerate([5, 5, None, 5, 6], 6):
        site.log("A", first=hour, x=[stuck], y=[hour + 1])
        site.deck.run()

    flags = {"STUCK": "", "LIVE": ""}
    for sensor, _, _, _, flag, _ in site.written():
        flags[sensor] += str(flag)
    assert flags == {"STUCK": "11111113931", "LIVE": "1" * 11}


IDENTITY = dict.fromkeys(["id", "pipeline", "pipeline_id", "awaits_acknowledgement"])
