"""Whatever is renamed, cleared or restored, a key is sent again only with other values."""

import os
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.operations.admin.backups import back_up, restore
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.pipelines import delete_pipeline
from core.operations.running.state import clear_state
from core.service.retention import prune
from core.tables.table import Table
from core.tables.window import Window
from core.targets.platform.rows import RequestRows
from core.targets.platform.schemes import Scheme
from tests.support.history import ago, files, problems, put, replay
from tests.support.sensors import DAY, HOUR, MINUTE, backfill, every, loggers, platform, resync  # noqa: F401

BODY = {"t": "{{ at }}", "v": "{{ value }}"}


@pytest.fixture
def site(serve):
    return serve(lambda call: {})


@pytest.fixture
def readings(loggers, clock):
    loggers.add("7", *every(HOUR, clock.now() - 2 * HOUR, clock.now()))


def post(site, **settings):
    return {"use": "write_http", "url": site.url, "json": BODY} | settings


def sent_files(deck):
    return sorted((deck.workspace.home / "sent").glob("*"))


@pytest.mark.parametrize("has_destinations", [False, True])
def test_nothing_is_sent_again(deck, loggers, readings, platform, site, clock, has_destinations):
    target, began = platform.step() if has_destinations else post(site), clock.now()
    if has_destinations:
        target["destination"]["create"]["json"] = {"name": "the well"}
    assert deck.run(loggers.step(series=[]), target).new == 3
    asked = len(platform.site.calls + site.calls)

    deck.run(loggers.step(), target)
    resync(deck)
    deck.run(loggers.step(), target | {"id": "renamed"})
    resync(deck)
    clear_state(deck.workspace, "test")
    deck.run()
    duplicate_pipeline(deck.workspace, "test", "twin", 7 * DAY)
    deck.run(name="twin")
    clock.advance(400 * DAY)
    deck.run()
    rename = {"use": "select", "rename": {"at": "time", "value": "level", "sensor": "well"}}
    deck.apply(
        loggers.step(),
        rename,
        target | {"id": "again", "json": {"time": "{{ time }}", "value": "{{ level }}"}},
    )
    assert backfill(deck, began - DAY, began).unchanged == 3
    assert len(platform.site.calls + site.calls) == asked


def test_a_series_that_a_coarser_key_hid_is_sent(deck, loggers, readings, site, clock):
    deck.run(loggers.step(series=[]), post(site, mode="append"))
    loggers.add("8", clock.now(), value=9.5)
    deck.apply(loggers.step(), post(site, mode="append"))
    resync(deck)
    assert [call.json["v"] for call in site.calls] == [1.5, 1.5, 1.5, 9.5]


def test_a_value_that_returns_is_sent_whatever_key_it_first_went_under(deck, loggers, site, clock):
    for series, value in (([], 1), ("sensor", 2), ([], 1), ("sensor", 1)):
        loggers.add("7", clock.now(), value=value)
        deck.apply(loggers.step(series=series), post(site))
        resync(deck)
    assert [call.json["v"] for call in site.calls] == [1, 2, 1]


def test_two_steps_at_one_address_stay_apart_when_they_swap_ids(deck, loggers, readings, site):
    first, second = post(site), post(site, json=BODY | {"copy": "{{ sensor }}"})
    assert deck.run(loggers.step(), first | {"id": "a"}).new == 3
    deck.apply(loggers.step(), second | {"id": "a"}, first | {"id": "b"})
    resync(deck), resync(deck)
    assert ["copy" in call.json for call in site.calls] == [False] * 3 + [True] * 3


def test_a_typed_key_that_moves_to_the_vault_is_the_same_address(deck, loggers, readings, site, monkeypatch):
    target = post(site, params={"writekey": "ABCDEFGHIJKLMNOP"})
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("core.secrets.inline.is_credential", lambda *_: False)
        deck.run(loggers.step(), target)
    assert "typed_writekey" in str(deck.apply(loggers.step(), target).notes)
    assert resync(deck).unchanged == 3


def test_files_are_merged_and_skipped_and_follow_a_restore(deck, loggers, site, clock, tmp_path):
    workspace, began = deck.workspace, clock.now()
    deck.apply(loggers.step(overlap="0s"), post(site))
    for day in range(9):
        clock.advance(DAY)
        loggers.add("7", *every(MINUTE, clock.now() - 64 * MINUTE, clock.now()))
        deck.run()
        if day == 1:
            backup = back_up(workspace, tmp_path).path
    for file in sent_files(deck):
        os.utime(file, (0, 0))
    prune(workspace)
    assert len(sent_files(deck)) == 2

    restore(workspace.home, backup)
    assert backfill(deck, began, clock.now()).unchanged == len(site.calls) == 9 * 65

    restore(tmp_path / "elsewhere", backup)
    assert len(list((tmp_path / "elsewhere" / "sent").glob("*")))

    shutil.rmtree(workspace.home / "sent")
    clock.advance(DAY)
    loggers.add("7", clock.now())
    assert deck.run().new == 1
    assert (
        "missing"
        in deck.run(trigger=Trigger.BACKFILL, window=Window(began, clock.now()), status="failed").error
    )


def test_a_deleted_pipelines_files_go(deck, loggers, site, clock):
    loggers.add("7", *every(MINUTE, clock.now() - 4 * DAY, clock.now()))
    deck.run(loggers.step(), post(site, batch=5000))
    [file] = sent_files(deck)
    os.utime(file, (0, 0))
    delete_pipeline(deck.workspace, "test")
    prune(deck.workspace)
    assert sent_files(deck) == []


def test_keyless_rows_that_were_confirmed_are_not_sent_again_after_a_failure(deck, serve):
    site = serve(lambda call: Reply({}, 422 if len(site.calls) in (3, 5) else 200))
    put(deck, "a.csv", "n,x", *[(1, "a")] * 3, (2, "a"))
    deck.run(
        {"use": "read_files", "path": "a.csv"},
        {"use": "write_http", "url": site.url, "mode": "append"},
        status="failed",
    )
    put(deck, "a.csv", (1, "a"), add=True)
    deck.run(status="failed")
    deck.run()
    put(deck, "a.csv", (1, "a"), add=True)
    deck.run()
    taken = [call.json["n"] for number, call in enumerate(site.calls, 1) if number not in (3, 5)]
    assert taken == [1, 1, 1, 2, 1, 1]


def test_a_source_that_is_read_whole_is_appended_on_each_run(deck, site):
    deck.apply({"use": "rows", "rows": [{"n": 1}]}, {"use": "write_http", "url": site.url, "mode": "append"})
    assert [deck.run().new for _ in range(3)] == [1, 1, 1]


def test_a_replay_sends_what_an_edit_changed_and_all_only_on_request(deck, loggers, readings, site):
    deck.run(loggers.step(), post(site))
    assert replay(deck).unchanged == 3
    double = {"use": "compute", "columns": {"twice": "2 * value"}}
    deck.apply(loggers.step(), double, post(site, json=BODY | {"v": "{{ twice }}"}))
    assert (resync(deck).unchanged, replay(deck).changed, replay(deck).changed) == (3, 3, 0)
    replay(deck, resend=True)
    assert [call.json["v"] for call in site.calls] == [1.5] * 3 + [3] * 6


def change_a_thousand_and_one(deck, site, **source):
    def export(value, *more):
        put(deck, "a.csv", "time,value", *((ago(minutes=n), value) for n in range(1002, 1, -1)), *more)

    export(1)
    deck.run(files(**source), post(site, json={"t": "{{ time }}", "v": "{{ value }}"}, batch=2000))
    export(2, (ago(), 2))
    run = deck.run()
    return run.new, run.changed


def test_a_change_to_over_a_thousand_old_readings_waits_for_approval(deck, site):
    assert change_a_thousand_and_one(deck, site) == (1, 0)
    assert resync(deck).changed == 0
    assert "--target write_http" in problems(deck)["resend"]["hint"]
    assert (replay(deck, target="write_http").changed, problems(deck)) == (1001, {})


def test_nothing_waits_for_a_replay_that_cannot_be_made(deck, site):
    assert change_a_thousand_and_one(deck, site, incremental=False) == (1, 1001)


def test_stored_digests_stay_as_they_are():
    at = datetime(2026, 6, 15, tzinfo=UTC)
    table = pa.table(
        {"sensor": ["é"], "at": [at], "seen": [at], "v": [20.0], "w": [1e-7], "ok": [True], "no": [None]}
    )
    rows, found = RequestRows(Table(table, pa.array([1])), {}), []
    for scheme in (
        Scheme("c", ("sensor", "at"), "at", None),
        Scheme("c", ("v",), None, ("seen", "w", "ok", "no")),
    ):
        found += [scheme.name, *(column[0].as_py() for column in (*scheme.keys(rows), scheme.digests(rows)))]
    assert found == [
        "cf09996ae7ce342a",
        1781481600000000,
        4087062645750696496,
        -8049738885883297177,
        "c73364c0a5baccf1",
        2476247266665827507,
        -5013023586579769471,
        2977813741115364617,
    ]
