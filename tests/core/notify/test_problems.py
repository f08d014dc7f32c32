"""Each kind of problem, from its first sign to its recovery."""

import random
from datetime import timedelta

import pytest

from console.demo.loopback import Reply
from core.engine.reports import RunStatus, StepReport
from core.errors import Conflict
from core.operations.data.blocks import add_block
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.incidents import get_incident, list_incidents, mute_incident
from core.operations.monitoring.overview import Watcher
from core.operations.monitoring.problems import dismiss_problems
from core.operations.monitoring.status import workspace_status
from core.operations.pipelines import pause_pipeline, resume_pipeline
from core.operations.running import runs
from core.operations.running.rejects import dismiss_rejects
from core.operations.running.state import clear_state, retire_series
from core.service.jobs import claim
from core.service.outcome import Cutoff, end_run
from core.service.supervision.progress import ProgressWatch
from store import runs as stored_runs
from tests.support.alerts import alerts, end_a_run, report  # noqa: F401
from tests.support.loading import ONE_ROW, READ, WRITE, add_readings
from tests.support.mail import hooks  # noqa: F401
from tests.support.runs import present

ALERT, RECOVERY = ("alert", ["test"]), ("recovery", ["test"])
BEHIND = "write_sql is behind by 412 rows"


@pytest.fixture
def shown(workspace):
    return lambda: get_pipeline(workspace, "test")


@pytest.fixture
def hours(deck, clock, alerts):
    """Polls hourly while these loggers live, and gives the notices. With none, the polls fail."""
    add_readings(deck, *(f"{name},2026-06-15 11:00,1" for name in "ABC"))
    deck.run(READ, every="1h")

    def poll(count, alive=""):
        sent = []
        for _ in range(count):
            clock.advance("1h")
            sent += alerts()  # The service looks at the clock between runs too.
            if alive:
                add_readings(deck, *(f"{name},{clock.now():%Y-%m-%d %H:%M},1" for name in alive))
                deck.run()
            else:
                end_a_run(deck.workspace, status="failed", cause="host:vendor")
            sent += alerts()
        return sent

    return poll


def test_an_outage_alerts_once_though_every_series_goes_quiet(hours, shown):
    assert hours(6) == [ALERT]
    assert [each.name for each in shown().problems] == ["failing", "stale", "silent", "silent", "silent"]
    assert shown().reason == "6 failures in a row: It broke."
    assert hours(1, "ABC") == [RECOVERY]


def test_no_recovery_follows_an_outage_while_a_sensor_is_dead(hours, alerts):
    assert hours(4, "AB") == [ALERT]
    assert hours(4) == [ALERT]
    assert hours(2, "AB") == []
    assert hours(1, "ABC") == [RECOVERY]
    assert alerts.latest[0]["incidentIds"] == [1, 2]


def test_a_sensor_that_dies_in_an_outage_is_named_when_it_ends(hours, alerts):
    assert hours(4) == [ALERT]
    assert hours(1, "AB") == [ALERT]
    assert "C brought nothing new" in alerts.latest[0]["summary"]


def test_a_series_that_goes_silent_as_another_returns_is_named_despite_a_mute(workspace, hours):
    assert hours(4, "BC") == [ALERT]
    mute_incident(workspace, get_incident(workspace).id, "2d")
    assert hours(2, "C") == []
    assert hours(2, "AC") == [ALERT]
    assert [each.summary[:17] for each in list_incidents(workspace)] == ["B brought nothing"]
    retire_series(workspace, "test", ["B"])
    assert hours(1, "AC") == [RECOVERY]


def test_neither_a_pause_nor_cleared_positions_bring_a_sensor_back(deck, workspace, hours, alerts, shown):
    assert hours(4, "AB") == [ALERT]
    pause_pipeline(workspace, "test")
    workspace.clock.advance("2d")
    assert (shown().health, [each.series for each in shown().problems]) == ("paused", ["C"])
    resume_pipeline(workspace, "test")
    assert (shown().health, shown().silent_series, alerts()) == ("silent", 1, [])
    clear_state(workspace, "test")
    assert (alerts(), hours(1, "AB"), shown().silent_series) == ([], [], 1)
    assert hours(1, "ABC") == [RECOVERY]


@pytest.mark.parametrize("positions_only", [False, True])
@pytest.mark.parametrize("still_given", [[], ["B"]])
def test_a_dead_series_stays_silent_through_cleared_state_until_it_is_retired(
    deck, workspace, serve, clock, alerts, shown, positions_only, still_given
):
    last = dict.fromkeys("AB", clock.now().isoformat())
    site = serve(lambda call: [{"id": name, "at": at, "v": 1} for name, at in last.items()])
    deck.run({"use": "read_http", "url": site.url, "time": "at", "series": "id"}, every="1h")

    def poll():
        clock.advance("2h")
        last["A"] = clock.now().isoformat()
        deck.run()
        return alerts()

    assert poll() + poll() == [ALERT]
    if not still_given:
        del last["B"]
    clear_state(workspace, "test", positions_only)
    assert (alerts() + poll(), [each.series for each in shown().problems]) == ([], ["B"])
    retire_series(workspace, "test", ["B"])
    assert alerts() == [RECOVERY]


def test_a_sensor_with_no_values_stays_so_through_cleared_state(deck, workspace, serve, clock, alerts, shown):
    values = {"level": 1, "heat": 2}
    site = serve(lambda call: [{"at": clock.now().isoformat()} | values])
    deck.apply({"use": "read_http", "url": site.url, "time": "at"}, every="1h")

    def poll(count):
        for _ in range(count):
            clock.advance("2h")
            deck.run()
        return alerts()

    poll(3)
    values["heat"] = None
    assert (poll(8), [each.name for each in shown().problems]) == ([ALERT], ["no values"])
    clear_state(workspace, "test")
    assert (poll(2), shown().health) == ([], "silent")
    values["heat"] = 2
    assert poll(1) == [RECOVERY]


def test_a_problem_that_goes_with_cleared_state_recovers_only_after_a_run(deck, workspace, alerts):
    deck.run(ONE_ROW)
    report(workspace, "orphans", "3 rows are orphans")
    deck.run()
    assert alerts() == [ALERT]
    clear_state(workspace, "test")
    assert alerts() == []
    deck.run()
    assert alerts() == [RECOVERY]


def test_raising_errored_after_mends_nothing(deck, workspace, alerts, shown):
    deck.apply(ONE_ROW, health={"errored_after": 1})
    end_a_run(workspace, status="failed")
    assert alerts() == [ALERT]
    deck.apply(ONE_ROW, health={"errored_after": 10})
    assert (alerts(), shown().health, get_incident(workspace).state) == ([], "errored", "open")
    end_a_run(workspace)
    assert alerts() == [RECOVERY]
    end_a_run(workspace, status="failed")
    assert (alerts(), shown().health) == ([], "healthy")


def test_a_muted_outage_hides_no_refusal_by_the_same_host(deck, workspace, serve, alerts):
    statuses = [401, 503]
    site = serve(lambda call: Reply(b"no", statuses.pop()))
    deck.apply({"use": "read_http", "url": site.url, "retries": 0}, health={"errored_after": 1})
    deck.run(status="failed")
    assert alerts() == [ALERT]
    mute_incident(workspace, get_incident(workspace).id, "2h")
    deck.run(status="failed")
    assert alerts() == [ALERT]
    assert alerts.latest[0]["summary"] == "test is errored: the host 127.0.0.1 refuses access"


def test_25_paused_pipelines_keep_their_incident_which_hides_no_later_outage(deck, workspace, alerts):
    names = [f"site-{number:02}" for number in range(25)]
    for name in names:
        deck.apply(ONE_ROW, name=name, health={"errored_after": 1})
        end_a_run(workspace, name, "failed", cause="host:db")
    assert alerts() == [("alert", names)]
    for name in names:
        pause_pipeline(workspace, name)
    with present(workspace):
        assert len(workspace_status(workspace).problems) == 25
    assert (alerts(), get_incident(workspace).state) == ([], "open")

    deck.apply(ONE_ROW, health={"errored_after": 1})
    end_a_run(workspace, status="failed", cause="host:db")
    assert alerts() == [ALERT]
    for name in names:
        end_a_run(workspace, name)
    assert alerts() == [("recovery", names)]


def test_one_pipeline_that_stays_broken_hides_no_relapse_of_the_others(deck, workspace, clock, alerts):
    for name in ("test", "weekly"):
        deck.apply(ONE_ROW, name=name, health={"errored_after": 1})
        end_a_run(workspace, name, "failed", cause="host:db")
    assert len(alerts()) == 1
    end_a_run(workspace)
    clock.advance("2d")
    end_a_run(workspace, status="failed", cause="host:db")
    assert alerts() == [ALERT]


def test_a_shared_recovery_leaves_out_a_pipeline_with_another_problem(deck, workspace, alerts):
    for name in ("test", "well"):
        deck.apply(ONE_ROW, name=name, health={"errored_after": 1})
        end_a_run(workspace, name, "failed", cause="host:db")
    report(workspace, "orphans", "3 rows are orphans")
    alerts()
    for name in ("test", "well"):
        end_a_run(workspace, name)
    assert alerts() == [ALERT, ("recovery", ["well"])]
    assert "These have not recovered:\n  test: degraded" in alerts.latest[1]["text"]


def test_an_incident_that_is_muted_before_its_alert_still_sends_its_recovery(deck, workspace, alerts):
    deck.apply(ONE_ROW, health={"errored_after": 1})
    end_a_run(workspace, status="failed")
    mute_incident(workspace, get_incident(workspace).id, "2h")
    assert alerts() == []
    end_a_run(workspace)
    assert alerts() == [RECOVERY]


@pytest.mark.parametrize("status", ["failed", "succeeded"])
def test_a_target_that_is_behind_shows_at_once_and_alerts_once_after_three_runs(
    deck, workspace, alerts, shown, status
):
    deck.run(ONE_ROW)
    report(workspace, "behind", BEHIND)
    assert (shown().health, shown().reason) == ("behind", f"{BEHIND}, since 03:10")
    sent = []
    for _ in range(5):
        end_a_run(workspace, status=status)
        sent.append(alerts())
        assert all(BEHIND in notice["text"] for notice in alerts.latest)
    assert sent == [[], [], [ALERT], [], []]
    assert (shown().health, BEHIND in shown().reason) == ({"failed": "errored"}.get(status, "behind"), True)
    with pytest.raises(Conflict, match="cannot be dismissed"):
        dismiss_problems(workspace, "test", "behind")
    report(workspace, "behind", None)
    end_a_run(workspace)
    assert alerts() == [RECOVERY]


def test_a_target_that_is_behind_now_and_then_pages_nobody(deck, workspace, alerts):
    deck.run(ONE_ROW)
    for _ in range(4):
        report(workspace, "behind", BEHIND)
        end_a_run(workspace, status="failed")
        report(workspace, "behind", None)
        end_a_run(workspace)
    assert alerts() == []


def test_a_steps_problem_alerts_after_any_run_and_recovers_once_all_are_dismissed(deck, workspace, alerts):
    deck.run(ONE_ROW)
    watcher = Watcher(workspace)
    watcher.overview()
    for problem in ("orphans", "late changes"):
        report(workspace, problem, f"3 {problem}")
        assert f"3 {problem}" in watcher.overview().pipelines[0].reason
        end_a_run(workspace, status="failed", trigger="backfill")
        assert alerts() == [ALERT]
        assert alerts.latest[0]["summary"] == f"test is degraded: 3 {problem}, since 03:10"
    dismiss_problems(workspace, "test", "orphans")
    assert alerts() == []
    dismiss_problems(workspace, "test")
    assert alerts() == [RECOVERY]


def test_runs_that_hang_alert_once_and_only_a_success_is_a_recovery(deck, workspace, clock, alerts, shown):
    deck.run(ONE_ROW, every="5m")
    sent = []
    with present(workspace) as node:
        for _ in range(3):
            run = runs.start_run(workspace, "test")
            claim(workspace, run.id, node)
            clock.advance("10m")
            assert f"run {run.id} has made no progress for 10m" in shown().reason
            sent += alerts()
            end_run(workspace, run.id, Cutoff(RunStatus.STOPPED))
            sent += alerts()
    assert sent == [ALERT]
    deck.run()
    assert alerts() == [RECOVERY]


def test_a_run_is_not_hung_while_it_gets_on_or_takes_its_usual_time(deck, workspace, clock, alerts, shown):
    deck.apply(ONE_ROW)
    watch = ProgressWatch(workspace)
    with present(workspace) as node:
        claim(workspace, (slow := runs.start_run(workspace, "test")).id, node)
        for minutes in range(0, 60, 5):
            with workspace.store.write() as db:
                stored_runs.save_progress(db, slow.id, [vars(StepReport("rows", "rows", rows_out=minutes))])
            clock.advance("5m")
            watch.look_at([slow.id])
            assert alerts() == []
        end_run(workspace, slow.id, Cutoff(RunStatus.SUCCEEDED))

        claim(workspace, (stuck := runs.start_run(workspace, "test")).id, node)
        seen = []
        for seconds in range(4):
            with workspace.store.write() as db:
                stored_runs.save_progress(db, stuck.id, [vars(StepReport("rows", "rows", seconds=seconds))])
            clock.advance("1h")
            watch.look_at([stuck.id])
            seen.append(shown().health)
    assert seen == ["healthy", "healthy", "healthy", "hung"]


@pytest.fixture
def poll(deck, clock):
    def load(*values):
        clock.advance("15m")
        times = (clock.now() - timedelta(seconds=place) for place in range(len(values)))
        add_readings(
            deck, *(f"A,{at:%Y-%m-%d %H:%M:%S},{value}" for at, value in zip(times, values, strict=True))
        )
        deck.run()
        return get_pipeline(deck.workspace, "test").health

    return load


@pytest.mark.parametrize("end", ["sound runs", "dismissing it", "dismissing the rejects", "tolerating it"])
def test_a_trickle_of_rejects_is_a_problem_until_it_ends(deck, workspace, poll, alerts, shown, end):
    steps = [READ | {"types": {"value": "integer"}}, WRITE]
    deck.apply(*steps)
    assert [poll("bad", *[1] * 99) for _ in range(5)] == ["healthy"] * 4 + ["degraded"]
    assert (shown().rejects, alerts()) == (5, [ALERT])
    assert shown().reason.startswith("read_files has rejected 5 of 500 rows, since ")
    if end == "sound runs":
        assert [poll(1) for _ in range(5)] == ["degraded"] * 4 + ["healthy"]
    elif end == "dismissing it":
        dismiss_problems(workspace, "test", "rejects")
    elif end == "dismissing the rejects":
        dismiss_rejects(workspace, "test")
    else:
        deck.apply(*steps, health={"tolerated_rejects": "2%"})
    assert (shown().health, alerts()) == ("healthy", [RECOVERY])


def test_a_check_may_set_aside_a_few_percent_but_not_all_of_its_small_runs(deck, poll):
    deck.apply(READ, {"use": "check", "rules": {"plausible": "value >= 5"}})
    chance = random.Random(1)
    assert {poll(*chance.choices(range(100), k=15)) for _ in range(12)} == {"healthy"}
    assert get_pipeline(deck.workspace, "test").rejects > 5
    assert [poll(0, 1) for _ in range(3)][-1] == "degraded"


def test_one_item_that_keeps_failing_is_no_trickle_but_new_ones_are(deck, workspace, shown):
    add_block(workspace, deck.write("b/b.sh", '# --in-file\ngrep -q sound "$2"\n'), "b")
    deck.apply({"use": "list_files", "path": "in/*"}, {"use": "block", "block": "b"})
    deck.write("in/corrupt", "corrupt")
    for number in range(6):
        deck.write(f"in/{number}", f"sound {number}")
        deck.run()
    assert (shown().health, shown().rejects) == ("healthy", 1)
    for number in range(4):
        deck.write(f"in/more-{number}", f"sound {number} again")
        deck.write(f"in/corrupt-{number}", f"corrupt {number}")
        deck.run()
    assert (shown().health, shown().rejects) == ("degraded", 5)


def test_readings_that_fail_in_the_same_place_of_each_answer_are_a_trickle(deck, serve, clock, shown):
    def latest(call):
        return [
            {"sensor": name, "at": clock.now().isoformat(), "v": v} for name, v in (("A", 1), ("B", "ERR"))
        ]

    poll = {"use": "read_http", "url": serve(latest).url, "time": "at", "series": "sensor"}
    deck.apply(poll | {"types": {"v": "integer"}})
    for _ in range(5):
        clock.advance("15m")
        deck.run()
    assert shown().health == "degraded"
