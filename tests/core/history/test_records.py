"""Records that share a series and a time give one result, however the polls split them."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from core.progress.inbox import Inbox, PushedMessage
from tests.support.history import ago, column, problems, replay, reread, table

TOTAL = {"use": "aggregate", "by": "s", "columns": {"n": "count(*)", "v": "sum(v)"}}
KINDS = {
    "id": ["id"],
    "ulid": ["ulid"],
    "received_at": ["received_at"],
    "updated_at": ["updated_at"],
    "updated_at with ids": ["updated_at", "id"],
    "seq with ids": ["seq", "id"],
}
"""The cursor, and then any other column that the source adds."""


class Log:
    """A source that only ever adds rows, so it lists each version of a record."""

    def __init__(self, kind, deck, serve, clock, is_sql):
        self.names, self.deck, self.clock, self.is_sql = KINDS[kind], deck, clock, is_sql
        self.rows, self.records = [], {}
        cursor = self.names[0]
        source = {"use": "read_sql", "url": "sqlite:///plant.db", "table": "log"}
        if not is_sql:
            start = {"cursor_start": "0"} if cursor == "ulid" else {"start": "30d"} if "_at" in cursor else {}
            source = {"use": "read_http", "url": serve(self._give).url, "params": {"after": "{{ cursor }}"}}
            source |= start
        deck.apply(source | {"cursor": cursor, "time": "time", "series": "s"}, TOTAL, table())

    def _give(self, call):
        read = datetime.fromisoformat if "_at" in self.names[0] else type(self.rows[0][self.names[0]])
        return [row for row in self.rows if read(row[self.names[0]]) > read(call.query["after"])]

    def add(self, hour, value, corrects=False):
        self.clock.advance("1m")
        number = len(self.rows) + 1
        earlier = [record for record in self.records if record[0] == hour]
        has_versions = self.names[0] in ("updated_at", "seq")
        is_correction = earlier and has_versions and (corrects or "id" not in self.names)
        record = earlier[0] if is_correction else (hour, number)
        now = self.clock.now().isoformat()
        marks = {
            "id": record[1],
            "seq": number,
            "ulid": f"01H{number:04}",
            "received_at": now,
            "updated_at": now,
        }
        row = {"s": "a", "time": ago(hour), "v": value} | {name: marks[name] for name in self.names}
        self.rows.append(row)
        self.records[record] = value
        if self.is_sql:
            with closing(sqlite3.connect(self.deck.folder / "plant.db")) as db, db:
                db.execute(f"CREATE TABLE IF NOT EXISTS log ({', '.join(row)})")
                db.execute(f"INSERT INTO log VALUES ({', '.join('?' * len(row))})", list(row.values()))

    def poll(self):
        self.deck.run()
        assert self.deck.sql("SELECT n, v FROM t") == [(len(self.records), sum(self.records.values()))]


@pytest.mark.parametrize("is_sql", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_total_is_the_same_however_the_polls_fall(deck, serve, clock, kind, is_sql):
    chance, log = random.Random(f"{kind}{is_sql}"), Log(kind, deck, serve, clock, is_sql)
    for _ in range(4):
        for _ in range(chance.randint(1, 6)):
            log.add(chance.randint(1, 4), chance.randint(1, 3), corrects=chance.random() < 0.5)
        log.poll()
        clock.advance(chance.choice(["1m", "2h"]))
    log.poll()


def windowed(deck, serve, rows):
    url = serve(lambda _: rows).url + "?from={{ since }}"
    deck.run({"use": "read_http", "url": url, "time": "time", "series": "s", "start": "9d"}, TOTAL, table())


@pytest.mark.parametrize(("hours", "value", "total"), [(0, 20, 24), (50, 20, 26), (50, 2, 6)])
def test_a_new_id_is_another_record_unless_the_old_one_is_gone_or_only_renumbered(
    deck, serve, hours, value, total
):
    rows = [{"id": 1, "s": "a", "time": ago(hours, minutes=5), "v": 2}]
    rows.append({"id": 2, "s": "a", "time": ago(0), "v": 4})
    windowed(deck, serve, rows)
    rows[0] |= {"id": 3, "v": value}
    deck.run()
    assert column(deck, "SELECT v FROM t") == [total]


def source_of(serve, rows):
    url = serve(lambda _: rows).url + "?after={{ cursor }}"
    return {"use": "read_http", "url": url, "cursor": "updated_at", "start": "9d"}


def feed(deck, serve, rows, *steps, **settings):
    deck.run(source_of(serve, rows) | settings, *steps)


def test_an_append_gets_each_version_once_and_a_total_only_the_last(deck, serve):
    rows = [{"order": 1, "s": "a", "v": v, "updated_at": ago(minutes=9 - v)} for v in (4, 1, 2)]
    feed(deck, serve, rows, table("log", mode="append"), TOTAL, table(), key="order")
    deck.run()
    assert column(deck, "SELECT v FROM log ORDER BY v") == [1, 2, 4]
    assert deck.sql("SELECT n, v FROM t") == [(1, 4)]


def test_channels_that_the_key_lacks_are_not_taken_for_versions(deck, serve):
    rows = [
        {"s": "a", "time": ago(hour), "channel": name, "v": hour, "updated_at": ago(hour, seconds=-second)}
        for hour in (3, 2, 1)
        for second, name in enumerate("xy")
    ]
    feed(deck, serve, rows, TOTAL, table(), time="time", series="s")
    deck.run()
    assert deck.sql("SELECT n, v FROM t") == [(6, 12)]


def test_a_row_that_a_database_replaces_under_a_new_id_is_corrected(deck):
    def store(value, minutes):
        with closing(sqlite3.connect(deck.folder / "plant.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS log (uid TEXT PRIMARY KEY, s, time UNIQUE, v, updated_at)")
            db.execute(
                "REPLACE INTO log VALUES (?, 'a', ?, ?, ?)",
                [f"u{value}", ago(5), value, ago(0, minutes=minutes)],
            )

    store(1, 9)
    source = {"use": "read_sql", "url": "sqlite:///plant.db", "table": "log", "cursor": "updated_at"}
    deck.run(source | {"time": "time", "series": "s"}, TOTAL, table())
    store(2, 8)
    deck.run()
    assert deck.sql("SELECT n, v FROM t") == [(1, 2)]


def test_an_edited_record_with_an_id_but_no_key_counts_once(deck, serve):
    rows = [{"id": number, "s": "a", "v": 1, "updated_at": ago(number)} for number in (2, 1)]
    feed(deck, serve, rows, table("latest", key="id"), TOTAL, table())
    rows[0] |= {"v": 5, "updated_at": ago(0)}
    deck.run()
    assert deck.sql("SELECT n, v FROM t") == deck.sql("SELECT count(*), sum(v) FROM latest") == [(2, 6)]


def test_a_total_counts_a_record_once_however_many_versions_an_append_gets(deck, serve):
    rows = [{"order": 1, "s": "a", "v": v, "updated_at": ago(minutes=30 - v)} for v in range(1, 21)]
    feed(deck, serve, rows, table("log", mode="append"), TOTAL, table(), key="order")
    deck.run()
    assert column(deck, "SELECT v FROM log ORDER BY v") == list(range(1, 21))
    assert deck.sql("SELECT n, v FROM t") == [(1, 20)]


def saved(number, series, hours, minutes):
    return {"id": number, "s": series, "time": ago(hours), "v": 1, "updated_at": ago(minutes=minutes)}


@pytest.mark.parametrize("lists_versions", [False, True])
@pytest.mark.parametrize("change", [{"time": ago(40)}, {"s": "b"}])
def test_a_record_whose_time_or_series_is_corrected_counts_once(deck, serve, change, lists_versions):
    rows = [saved(number, "ab"[number % 2], number + 1, 30 - number) for number in range(6)]
    feed(deck, serve, rows, table("raw"), TOTAL, table(), time="time", series="s")
    rows.append((rows[0] if lists_versions else rows.pop(0)) | change | {"updated_at": ago(0)})
    deck.run()
    replay(deck, prune=True)
    deck.run()
    assert deck.sql("SELECT sum(n) FROM t") == deck.sql("SELECT count(*) FROM raw") == [(6,)]
    assert not problems(deck)


def test_an_id_that_comes_again_for_a_later_reading_withdraws_nothing_and_is_a_problem(deck, serve):
    rows = [saved(number, "a", 9 - number, 300 - number) for number in range(3)]
    feed(deck, serve, rows, TOTAL, table(), time="time", series="s")
    rows[0] = saved(0, "a", 1, 0)
    deck.run()
    assert (column(deck, "SELECT n FROM t"), list(problems(deck))) == ([4], ["repeated ids"])

    deck.apply(source_of(serve, rows) | {"time": "time", "series": "s", "key": "id"}, TOTAL, table())
    reread(deck)
    assert (column(deck, "SELECT n FROM t"), problems(deck)) == ([3], {})


def test_the_id_of_a_station_is_not_taken_for_that_of_a_record(deck, serve):
    rows = [saved(7, "a", 9 - number, 30 - number) for number in range(3)]
    feed(deck, serve, rows, TOTAL, table(), time="time", series="s")
    rows.append(saved(7, "a", 2, 0))
    deck.run()
    assert (column(deck, "SELECT n FROM t"), problems(deck)) == ([4], {})


@pytest.mark.parametrize("is_one_run", [True, False])
@pytest.mark.parametrize(
    ("messages", "total"),
    [
        ([{"v": 1}, {"v": 2}, {"v": 4}, {"v": 2}], (1, 2)),
        ([{"v": 1}, {"battery": 12}, {"v": 3}, {"battery": 11}], (1, 3)),
        ([{"v": 1}, {"v": None}], (1, None)),
        ([{"v": 1}, {"battery": 12}, {"v": None}], (1, None)),
        ([{"v": 1}, {"v": 1.5, "battery": 12}, {"v": None, "battery": 12}], (1, None)),
        ([{"v": 1, "battery": 12}, {"v": None, "battery": 12}, {"battery": 11}], (1, None)),
        ([{"v": 1, "id": 1}, {"v": 1, "id": 2}, {"v": 5, "id": 1}], (2, 6)),
    ],
)
def test_pushed_messages_give_one_total_however_the_runs_fall(deck, messages, total, is_one_run):
    deck.apply({"use": "read_inbox", "time": "time", "series": "s", "types": {"v": "number"}}, TOTAL, table())
    inbox = Inbox(deck.workspace.inbox_folder(1) / "read_inbox", 10**9)
    for fields in messages:
        inbox.add([PushedMessage(0, json.dumps({"s": "a", "time": ago(1)} | fields).encode())])
        if not is_one_run:
            deck.run()
    deck.run()
    assert deck.sql("SELECT n, v FROM t") == [total]


def test_a_total_that_counts_the_versions_that_an_append_needs_is_a_problem(deck, serve):
    rows = [{"id": number, "s": "a", "v": 1, "updated_at": ago(number)} for number in (2, 1)]
    steps = table("log", mode="append"), TOTAL, table()
    feed(deck, serve, rows, *steps)
    deck.run()
    assert not problems(deck)
    rows[0] |= {"v": 5, "updated_at": ago(0)}
    deck.run()
    assert list(problems(deck)) == ["repeated ids"]

    deck.apply(source_of(serve, rows) | {"key": "id"}, *steps)
    reread(deck)
    assert deck.sql("SELECT n, v FROM t") == [(2, 6)]
    assert column(deck, "SELECT v FROM log ORDER BY v") == [1, 1, 5]
