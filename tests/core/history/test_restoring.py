"""A restore takes the history back and not the targets, which must not be given less or older data."""

import csv
import json
import shutil

import pytest

from core.operations.admin.backups import back_up, restore
from core.operations.monitoring.problems import dismiss_problems
from core.operations.running.state import clear_state
from core.progress.inbox import Inbox, PushedMessage
from store import pipelines
from tests.support.databases import database_url, mariadb_url, postgres_url, sql, sqlite_url  # noqa: F401
from tests.support.history import ago, column, files, problems, put, replay, table

TOTAL = {"use": "aggregate", "by": "s", "columns": {"v": "sum(v)"}}
DAILY = TOTAL | {"every": "1d"}
SOURCE = files("in/*.csv", series="s")


def log(deck, name, **values):
    """Each value is given under its age in hours, as in h5=1."""
    put(deck, f"in/{name}.csv", "time,s,v", *((ago(int(age[1:])), "a", v) for age, v in values.items()))


def backed_up(deck, *steps):
    log(deck, "1", h30=100, h5=1)
    deck.run(SOURCE, *steps)
    return back_up(deck.workspace, deck.folder / "backup.tar.gz").path


def go_back(deck, backup, how):
    if how == "clear":
        clear_state(deck.workspace, "test")
        return
    if how == "no store":
        with deck.workspace.store.write() as db:
            pipelines.by_name(db, "test").created_at = deck.workspace.clock.now().replace(year=2000)
        shutil.rmtree(deck.workspace.home / "history")
    restore(deck.workspace.home, backup)


def total(deck):
    return sum(column(deck, "SELECT v FROM t"))


@pytest.mark.parametrize(("step", "is_back"), [(TOTAL, True), (DAILY, False)])
def test_with_no_store_a_total_that_counted_lost_rows_stays_until_that_is_settled(deck, step, is_back):
    backup = backed_up(deck, step, table())
    log(deck, "2", h4=2, h3=4)
    deck.run()
    (deck.folder / "in/2.csv").rename(deck.folder / "2.csv")
    go_back(deck, backup, "no store")
    log(deck, "3", h2=8)

    deck.run()
    replay(deck, prune=True)
    assert (total(deck), list(problems(deck))) == (107, ["disputed rows"])

    if is_back:
        (deck.folder / "2.csv").rename(deck.folder / "in/2.csv")
    dismiss_problems(deck.workspace, "test")
    deck.run()
    assert (total(deck), problems(deck)) == (115 if is_back else 109, {})


@pytest.mark.parametrize("ran_since", [True, False])
def test_with_no_store_totals_go_on_if_the_history_accounts_for_them(deck, ran_since):
    backup = backed_up(deck, DAILY, table(), {"use": "write_files", "path": "out.csv"})
    log(deck, "2", h4=2)
    if ran_since:
        deck.run()
    go_back(deck, backup, "no store")
    deck.run()
    log(deck, "3", h2=8, h29=16)
    deck.run()
    with (deck.folder / "out.csv").open() as file:
        assert [row["v"] for row in csv.DictReader(file)] == ["116", "11"]
    assert (total(deck), problems(deck)) == (127, {})


def test_with_no_store_a_late_row_does_not_replace_a_day_that_is_lost(deck):
    backup = backed_up(deck, DAILY, {"use": "write_files", "path": "out.csv"})
    log(deck, "2", h60=2)
    deck.run()
    (deck.folder / "in/2.csv").unlink()
    go_back(deck, backup, "no store")
    deck.run()
    stored = (deck.folder / "out.csv").read_text()
    log(deck, "3", h59=1)
    deck.run()
    assert ((deck.folder / "out.csv").read_text(), list(problems(deck))) == (stored, ["disputed rows"])


@pytest.mark.parametrize(
    ("how", "steps"),
    [("store", [DAILY]), ("store", []), ("no store", [DAILY]), ("no store", []), ("clear", [DAILY])],
)
def test_a_correction_whose_file_is_gone_is_not_undone(deck, how, steps):
    backup = backed_up(deck, *steps, table())
    log(deck, "2", h30=200)
    deck.run()
    (deck.folder / "in/2.csv").rename(deck.folder / "2.csv")
    go_back(deck, backup, how)

    deck.run()
    replay(deck)
    assert (total(deck), len(problems(deck))) == (201, 1)

    (deck.folder / "2.csv").rename(deck.folder / "in/2.csv")
    deck.run()
    assert (total(deck), problems(deck)) == (201, {})


def test_a_row_that_was_written_since_the_backup_and_is_no_longer_given_is_an_orphan(deck):
    backup = backed_up(deck, {"use": "filter", "where": "v > 0"}, table())
    log(deck, "2", h4=2)
    deck.run()
    go_back(deck, backup, "store")
    log(deck, "2", h4=-2)
    deck.run()
    assert list(problems(deck)) == ["orphans"]
    replay(deck, prune=True)
    assert (total(deck), problems(deck)) == (101, {})


def test_each_database_tells_which_of_its_rows_differ(deck, database_url):
    backup = backed_up(deck, DAILY, table(url=database_url))
    log(deck, "2", h4=2)
    deck.run()
    (deck.folder / "in/2.csv").unlink()
    go_back(deck, backup, "no store")
    log(deck, "3", h29=0.5, h2=8)
    deck.run()
    assert sql(database_url, "SELECT v FROM t ORDER BY time") == [(100.5,), (3,)]
    assert list(problems(deck)) == ["disputed rows"]


@pytest.mark.parametrize("step", [DAILY, {"use": "select", "keep": ["s", "time", "v"]}])
def test_a_value_that_was_corrected_after_the_backup_and_then_put_back_is_written(deck, serve, step):
    row = {"s": "a", "time": ago(5), "v": 1, "updated_at": ago(3)}
    source = {"use": "read_http", "url": serve(lambda _: [row]).url + "?after={{ cursor }}", "start": "9d"}
    deck.run(source | {"cursor": "updated_at", "time": "time", "series": "s"}, step, table())
    backup = back_up(deck.workspace, deck.folder / "backup.tar.gz").path
    row |= {"v": 5, "updated_at": ago(2)}
    deck.run()
    row |= {"v": 1, "updated_at": ago(1)}
    go_back(deck, backup, "store")
    deck.run()
    assert (total(deck), problems(deck)) == (1, {})


@pytest.mark.parametrize("how", ["store", "no store"])
def test_an_edit_and_a_replay_straight_after_a_restore_undo_no_correction(deck, how):
    backup = backed_up(deck, {"use": "compute", "columns": {"w": "v"}}, table())
    log(deck, "2", h30=200)
    deck.run()
    go_back(deck, backup, how)
    deck.apply(SOURCE, {"use": "compute", "columns": {"w": "2 * v"}}, table())
    replay(deck)
    assert (total(deck), list(problems(deck))) == (201, ["disputed rows"])

    if how == "no store":
        dismiss_problems(deck.workspace, "test")
    deck.run()
    assert (column(deck, "SELECT w FROM t ORDER BY time"), problems(deck)) == ([400, 2], {})


def test_pushed_readings_since_the_backup_still_count(deck):
    def push(hours, value):
        message = json.dumps({"s": "a", "time": ago(hours), "v": value}).encode()
        Inbox(deck.workspace.inbox_folder(1) / "read_inbox", 10**9).add([PushedMessage(0, message)])
        deck.run()

    deck.apply({"use": "read_inbox", "time": "time", "series": "s"}, DAILY, table())
    push(5, 1)
    backup = back_up(deck.workspace, deck.folder / "backup.tar.gz").path
    push(4, 2)
    go_back(deck, backup, "store")
    push(3, 4)
    assert (total(deck), problems(deck)) == (7, {})
