"""Random histories of everything that happens to sensors. The targets must end with the source's readings."""

import random
from collections import Counter

import pytest

from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.running.state import clear_state, rewind_state
from tests.support.sensors import DAY, HOUR, MINUTE, SQL, every, killed_at, loggers, platform, resync, stored  # noqa: F401


class Site:
    def __init__(self, seed, deck, loggers, platform, clock):
        self.random, self.deck, self.loggers, self.clock = random.Random(seed), deck, loggers, clock
        self.began = clock.now()
        self.uploaded = dict.fromkeys("AB", self.began)
        self.offline, self.pipelines, self.corrections = set(), ["test"], Counter()
        loggers.page = 25
        deck.apply(loggers.step(start=self.began.isoformat(), slice="3d"), SQL, platform.step())
        self.time_passes()
        deck.run()

    def pipeline(self):
        return self.random.choice(self.pipelines)

    def time_passes(self):
        """All sensors log at the same instants, so every reading ties with others."""
        self.clock.advance(self.random.choice([3 * HOUR, 4 * HOUR, 11 * HOUR, 2 * DAY]))
        for sensor in sorted(self.uploaded.keys() - self.offline):
            self.upload(sensor, self.clock.now())

    def upload(self, sensor, until):
        times = every(3 * HOUR, self.uploaded[sensor], until)
        self.loggers.add(sensor, *(at for at in times if (sensor, at) not in self.loggers.readings))
        self.uploaded[sensor] = times[-1]

    def a_modem_fails_or_returns(self):
        self.offline ^= {self.random.choice(sorted(self.uploaded))}

    def part_of_a_backlog_arrives(self):
        for sensor in sorted(self.offline):
            self.upload(sensor, min(self.uploaded[sensor] + 9 * HOUR, self.clock.now()))

    def a_sensor_is_added_with_its_history(self):
        self.uploaded[f"N{len(self.uploaded)}"] = self.began

    def a_clock_jumps(self):
        self.loggers.add("A", self.began.replace(year=2099))

    def a_reading_is_corrected_and_another_comes_late(self):
        recent = [
            key for key in self.loggers.readings if self.clock.now() - 20 * HOUR < key[1] <= self.clock.now()
        ]
        if recent:
            sensor, at = self.random.choice(recent)
            self.loggers.readings[sensor, at] += 1
            self.corrections[sensor, at] += 1
            if (sensor, at - MINUTE) not in self.loggers.readings and at > self.began:
                self.loggers.add(sensor, at - MINUTE)
            with killed_at(self.random.randrange(12)):
                resync(self.deck, self.pipeline(), status=None)
            resync(self.deck, self.pipeline())

    def a_poll(self):
        self.deck.run(name=self.pipeline())

    def a_poll_is_killed(self):
        with killed_at(self.random.randrange(20)):
            self.deck.run(name=self.pipeline(), status=None)

    def a_duplicate_is_made(self):
        name = f"copy-{len(self.pipelines)}"
        duplicate_pipeline(self.deck.workspace, self.pipeline(), name, self.random.choice([0, 2, 7]) * DAY)
        self.pipelines.append(name)

    def state_is_cleared_or_rewound(self):
        if self.random.random() < 0.5:
            clear_state(self.deck.workspace, self.pipeline(), positions_only=self.random.random() < 0.5)
        else:
            self.deck.run()
            rewind_state(self.deck.workspace, "test", self.clock.now() - 30 * DAY)


EVENTS = {
    Site.time_passes: 9,
    Site.a_poll: 6,
    Site.a_poll_is_killed: 5,
    Site.a_modem_fails_or_returns: 3,
    Site.part_of_a_backlog_arrives: 2,
    Site.a_reading_is_corrected_and_another_comes_late: 2,
    Site.state_is_cleared_or_rewound: 1.5,
    Site.a_sensor_is_added_with_its_history: 1,
    Site.a_duplicate_is_made: 1,
    Site.a_clock_jumps: 0.5,
}


@pytest.mark.parametrize("seed", range(2))
def test_the_targets_end_with_exactly_the_valid_readings(seed, deck, loggers, platform, clock):
    site = Site(seed, deck, loggers, platform, clock)
    for event in site.random.choices(list(EVENTS), list(EVENTS.values()), k=60):
        event(site)
    site.offline.clear()
    site.time_passes()
    deck.run()

    valid = {key: value for key, value in loggers.readings.items() if key[1].year < 2099}
    assert stored(deck) == valid
    assert platform.held() == valid
    assert sorted(platform.sensors) == sorted(site.uploaded)
    sendings = Counter((platform.sensors[sensor], at) for sensor, at, _ in platform.received)
    assert [key for key, times in sendings.items() if times > 1 + site.corrections[key]] == []
