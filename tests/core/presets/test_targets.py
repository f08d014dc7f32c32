import pytest

from core.operations.monitoring.problems import list_problems
from tests.support.clouds import Quota
from tests.support.history import replay
from tests.support.platforms import Eagle, Frost, HydroServer

PLATFORMS = [Frost, HydroServer, Eagle]


def at(hour):
    return f"2026-06-14T{hour:02}:00:00Z"


def feed(deck, platform, lines, **settings):
    deck.write(
        "in.csv", "sensor,at,level\n" + "".join(f"{name},{at(hour)},{level}\n" for name, hour, level in lines)
    )
    target = {"use": "write_http", "preset": platform.preset, "connection": platform.preset}
    target["with"] = platform.values | {"value": "{{ level }}"}
    return {"use": "read_files", "path": "in.csv", "time": "at", "series": "sensor"}, target | settings


def north(*hours):
    return [("north", hour, hour + 0.5) for hour in hours]


def stored(*hours):
    return [(at(hour), hour + 0.5) for hour in hours]


@pytest.mark.parametrize("kind", PLATFORMS)
def test_readings_go_in_order_and_missing_ones_stay_out(kind, connect, deck):
    connect(platform := kind())

    deck.run(*feed(deck, platform, [*north(3, 1), ("north", 4, ""), *north(2)]))
    deck.run(*feed(deck, platform, [*north(3, 1), ("north", 4, ""), *north(2, 0)]))

    assert platform.series == {platform.place: stored(1, 2, 3, 0)}


@pytest.mark.parametrize("kind", PLATFORMS)
def test_a_lost_answer_doubles_nothing(kind, connect, deck):
    connect(platform := kind())
    platform.loses_next_answer = True

    deck.run(*feed(deck, platform, north(*range(10))), status=None)
    deck.run(*feed(deck, platform, north(*range(12))))

    assert platform.series[platform.place] == stored(*range(12))


@pytest.mark.parametrize("kind", [Frost, HydroServer])
def test_what_the_platform_has_from_elsewhere_is_not_sent(kind, connect, deck):
    connect(platform := kind())
    platform.series[platform.place] = stored(1, 2, 4)

    report = deck.run(*feed(deck, platform, north(1, 2, 3, 4, 5), batch=2)).steps[-1]

    assert platform.series[platform.place] == stored(1, 2, 4, 3, 5)
    assert (report.new, report.unchanged) == (2, 3)


def test_a_row_that_is_refused_within_a_201_is_not_taken_for_sent(connect, deck):
    connect(platform := Frost())
    lines = [*north(1), ("north", 2, 5000), *north(3)]

    assert "refused 1 of 3 rows" in deck.run(*feed(deck, platform, lines), status="failed").error
    assert deck.run(*feed(deck, platform, lines, reject_on=201)).rejected == 1
    assert platform.series["7"] == stored(1, 3)


def test_two_series_never_share_a_datastream(connect, deck):
    connect(platform := Frost())

    run = deck.run(*feed(deck, platform, [*north(1), ("south", 2, 9)]), status="failed")

    assert "Both north and south would go to one series" in run.error
    assert not any(platform.series.values())


def test_a_later_series_takes_over_a_datastream_only_under_a_shared_key(connect, deck):
    connect(platform := Frost())
    deck.run(*feed(deck, platform, north(1)))
    lines = [*north(1), ("south", 2, 2.5)]

    deck.run(*feed(deck, platform, lines), status="failed")
    assert platform.series["7"] == stored(1)

    deck.run(*feed(deck, platform, lines, key="at"))
    assert platform.series["7"] == stored(1, 2)


def test_a_column_gives_each_series_its_datastream(connect, deck):
    connect(platform := Frost())
    source, target = feed(deck, platform, [*north(1), ("south", 1, 9)], **{"with": {"value": "{{ level }}"}})
    assert "with: {datastream:" in deck.run(source, target, status="failed").hint

    deck.run(source, {"use": "compute", "columns": {"datastream": "if(sensor = 'north', 7, 8)"}}, target)

    assert platform.series == {"7": stored(1), "8": [(at(1), 9)]}


def test_a_replay_gives_another_datastream_the_history(connect, deck):
    connect(platform := Frost())
    deck.run(*feed(deck, platform, north(1, 2)))
    platform.values = {"datastream": 8}

    deck.run(*feed(deck, platform, north(1, 2, 3)))
    replay(deck)

    assert platform.series["8"] == stored(3, 1, 2)


def test_eagle_takes_a_correction(connect, deck):
    connect(platform := Eagle())
    deck.run(*feed(deck, platform, [*north(1), ("south", 1, 2.5)]))

    deck.run(*feed(deck, platform, [("north", 1, 7.5), ("south", 1, 2.5)]))

    assert platform.series == {"north": [(at(1), 7.5)], "south": [(at(1), 2.5)]}
    assert list_problems(deck.workspace) == []


def test_eagle_is_sent_a_missing_reading_only_in_place_of_a_value(connect, deck):
    connect(platform := Eagle())
    deck.run(*feed(deck, platform, [("north", 1, 1.5), ("north", 2, 2.5), ("north", 3, "")]))

    run = deck.run(*feed(deck, platform, [("north", 1, ""), ("north", 2, 2.5), ("north", 3, "")]))

    assert (platform.series, run.changed) == ({"north": [(at(1), None), (at(2), 2.5)]}, 1)
    assert (replay(deck).changed, list_problems(deck.workspace)) == (0, [])
    deck.run(*feed(deck, platform, [("north", 1, 1.5), ("north", 2, 2.5), ("north", 3, "")]))
    assert platform.series == {"north": [(at(1), 1.5), (at(2), 2.5)]}


def test_eagle_gets_no_more_than_its_rate(connect, deck, clock):
    connect(platform := Eagle(clock))
    platform.quota = Quota(clock, 7, 6)  # A fiftieth of 350 in five minutes.

    deck.run(*feed(deck, platform, north(*range(12)), batch=1))

    assert (len(platform.series["north"]), platform.quota.refused) == (12, 0)


def test_eagle_gets_a_backlog_at_once_and_then_only_its_daily_limit(connect, deck, clock):
    connect(platform := Eagle(clock, daily=8))
    source, target = feed(deck, platform, [], daily_limit=8, batch=3)

    def add(file, *days, hours=range(3)):
        times = [f"2026-06-{day:02}T{hour:02}:00:00Z" for day in days for hour in hours]
        lines = [f"{name},{time},1\n" for name in ("north", "south") for time in times]
        deck.write(file, "sensor,at,level\n" + "".join(lines))

    add("a.csv", 12, 13, 14, 15)
    assert deck.run(source | {"path": "a.csv"}, target).new == 24

    add("b.csv", 10, 11)
    run = deck.run(source | {"path": "b.csv"}, target, name="other", status="failed")
    assert "8 readings that it allows in a day" in run.error
    assert sum(platform.arrived.values()) == 8

    clock.advance("12h")
    deck.run(name="other")
    assert [len(rows) for rows in platform.series.values()] == [18, 18]

    add("b.csv", 10, hours=range(5))
    assert deck.run(name="other").rejected == 2
    assert not platform.is_overloaded


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("daily", [5, 7])
def test_a_repeated_request_counts_towards_the_daily_limit(connect, deck, clock, daily, retries):
    connect(platform := Eagle(clock, daily=daily))
    source, target = feed(deck, platform, [], daily_limit=daily, batch=3, retries=retries)
    deck.write("in.csv", "sensor,at,level\n" + "".join(f"north,2026-06-15T0{n}:00:00Z,1\n" for n in range(5)))
    platform.loses_next_answer = True

    deck.run(source, target, status="failed")
    assert "allows in a day" in deck.run(status="failed").error
    clock.advance("12h")
    deck.run()

    assert (len(platform.series["north"]), platform.is_overloaded) == (5, False)
