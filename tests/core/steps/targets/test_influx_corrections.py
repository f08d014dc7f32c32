"""After a correction, InfluxDB holds what a fresh load would give, and all that others wrote."""

import json
import random
import re
from uuid import uuid4

import httpx
import pytest

from console.demo.loopback import Reply
from core.operations.admin.backups import back_up, restore
from core.operations.monitoring.problems import dismiss_problems, list_problems
from core.operations.running.state import clear_state, undo_state
from store import pipelines
from tests.support.field_servers import PASSWORD, USER, influx  # noqa: F401
from tests.support.history import replay

READ = {"use": "read_files", "path": "in.jsonl", "time": "at", "series": "well"}
TEN = 1781517600 * 10**9
WELL = "a b,c=d\"'\\é"


class Front:
    """The real 1.6 behind the paths of version 2, as its manual has them. It can fail around a deletion."""

    def __init__(self, influx):
        self.influx, self.name = influx, f"m {uuid4().hex},x"
        self.refusal, self.dies_after_deleting, self.deletions = None, False, 0
        self.keeps, self.most_at_once = 0, 0
        self.client = httpx.Client(base_url=influx.url, auth=(USER, PASSWORD), trust_env=False)

    def __call__(self, call):
        is_deletion = call.path == "/api/v2/delete" or call.body.startswith(b"q=DELETE")
        if is_deletion and self.refusal:
            return self.refusal
        if call.path == "/api/v2/buckets":
            return Reply({"buckets": [{"retentionRules": [{"type": "expire", "everySeconds": self.keeps}]}]})
        if call.path == "/api/v2/delete":
            self.delete(**call.json)
            reply = Reply(b"", 204)
        else:
            path, query = call.path.removeprefix("/api/v2"), call.query | {"db": "field"}
            headers = {"content-type": call.headers["content-type"]}
            answer = self.client.post(path, params=query, content=call.body, headers=headers)
            reply = Reply(answer.json() if answer.content else b"", answer.status_code)
        self.deletions += is_deletion
        self.most_at_once = max(self.most_at_once, call.body.count(b"DELETE"))
        return Reply({"message": "gone"}, 502) if is_deletion and self.dies_after_deleting else reply

    def delete(self, start, stop, predicate):
        quoted = r'"((?:\\.|[^"\\])*)"'
        terms = dict(re.fullmatch(f"{quoted}={quoted}", term).groups() for term in predicate.split(" AND "))
        name = terms.pop("_measurement")
        tags = [f'"{tag}" = \'' + value.replace("'", "\\'") + "'" for tag, value in terms.items()]
        condition = " AND ".join([*tags, f"time >= '{start}'", f"time <= '{stop}'"])
        self.influx.query(f'DELETE FROM "{name}" WHERE {condition}')

    def add(self, tags, fields, minute=0, policy=""):
        series = ",".join(re.sub("([, ])", r"\\\1", part) for part in (self.name, *tags))
        line = f"{series} {fields} {TEN + minute * 60 * 10**9}"
        self.client.post("/write", params={"db": "field", "rp": policy}, content=line).raise_for_status()

    def points(self, policy="autogen"):
        found = self.influx.query(f'SELECT * FROM "{policy}"."{self.name}" GROUP BY *')
        found = [{name: value for name, value in each.items() if value not in (None, "")} for each in found]
        return in_order((int(each.pop("time")[14:16]), each) for each in found)


def in_order(points):
    return sorted(points, key=lambda point: (point[0], sorted(map(str, point[1].items()))))


@pytest.fixture
def front(influx):
    front = Front(influx)
    with front.client:
        yield front


@pytest.fixture
def target(front, serve):
    url = serve(front).url
    return {"use": "write_influx", "url": url, "measurement": front.name, "tags": "site", "retries": 0}


V1, V2 = {"database": "field"}, {"bucket": "field", "org": "o"}


def load(deck, *rows):
    rows = [{"at": f"2026-06-15T10:{minute:02}:00Z", "well": "A"} | row for minute, row in enumerate(rows)]
    deck.write("in.jsonl", "".join(json.dumps({"site": None} | row) + "\n" for row in rows))
    return READ


def fresh(*rows):
    given = [{name: value for name, value in row.items() if value is not None} for row in rows]
    return [(minute, {"well": "A"} | row) for minute, row in enumerate(given) if row.keys() & {"n", "m"}]


def problems(deck):
    return [each.name for each in list_problems(deck.workspace)]


@pytest.mark.parametrize("version", [V1, V2])
def test_edits_and_failed_runs_end_as_a_fresh_load_would(deck, front, target, version):
    chance = random.Random(7)
    choices = {"n": [1, 2.5, None], "m": ["x", 'y"\\', None], "site": ["p", WELL, None]}
    rows = [{"well": WELL, "n": 0.5, "m": "x", "site": "p"} for _ in range(8)]
    deck.run(load(deck, *rows), target | version)
    for turn in range(5):
        for row in chance.sample(rows[1:], 4):
            row |= {name: chance.choice(values) for name, values in choices.items()}
        load(deck, *rows)
        front.dies_after_deleting = turn % 2 == 1
        deck.run(status="failed" if front.dies_after_deleting else "succeeded")
        assert front.dies_after_deleting or front.points() == fresh(*rows)
    assert problems(deck) == []


@pytest.mark.parametrize("version", [V1, V2])
@pytest.mark.parametrize("is_cut_short", [False, True])
def test_what_others_wrote_stays_even_if_a_deletion_is_cut_short(deck, front, target, version, is_cut_short):
    row = {"n": 1, "m": 2}
    deck.run(load(deck, row, row, row), target | version | {"erase_shared": True})
    front.add(["well=A"], 'count=9007199254740993i,gain=2,ok=true,note="a \\"b\\" \\\\"')
    front.add(["well=A", "by=hand"], "m=7")
    front.add(["well=B"], "m=8")
    before = front.points()

    load(deck, {"n": 3, "m": None}, row, row)
    front.dies_after_deleting = is_cut_short
    deck.run(status="failed" if is_cut_short else "succeeded")
    front.dies_after_deleting = False
    deck.run()

    [ours] = [point for _, point in before if "count" in point]
    del ours["m"]
    ours["n"] = 3
    assert front.points() == in_order(before)
    assert (front.deletions, problems(deck)) == (1, [])


@pytest.mark.parametrize("version", [V1, V2])
@pytest.mark.parametrize(("fields", "minute"), [("checked=true", 0), ("n=9", 30)])
def test_nothing_is_deleted_in_a_series_that_has_another_writer(deck, front, target, version, fields, minute):
    rows = [{"n": 1, "m": 2, "well": well} for well in "AABB"]
    deck.run(load(deck, *rows), target | version)
    front.add(["well=A"], fields, minute)

    load(deck, rows[0], rows[1] | {"m": None}, rows[2], rows[3] | {"m": None})
    run = deck.run(status="failed")

    assert "Something else has written to" in run.error and "well=A too" in run.error
    assert [point.get("m") for at, point in front.points() if at < 4] == [2, 2, 2, None]
    assert front.deletions == 1


def test_expired_points_do_not_hide_another_writer(deck, influx, front, target):
    rows = [{"n": 1, "m": 2}] * 4
    deck.run(load(deck, *rows), target | V1)
    influx.query(f'DELETE FROM "{front.name}" WHERE time < {TEN + 120 * 10**9}')
    front.add(["well=A"], "n=9", 30)

    load(deck, *rows[:3], {"n": 1, "m": None})

    assert "Something else" in deck.run(status="failed").error


def test_another_retention_policy_keeps_its_point(deck, influx, front, target):
    influx.query('CREATE RETENTION POLICY means ON "field" DURATION INF REPLICATION 1')
    deck.run(load(deck, {"n": 1, "site": "x"}), target | V1)
    front.add(["well=A", "site=x"], "n=5", policy="means")

    deck.run(load(deck, {"n": 1, "site": "y"}), target | V1, status="failed")
    assert front.deletions == 0
    deck.run(READ, target | V1 | {"erase_shared": True})

    assert front.points() == fresh({"n": 1, "site": "y"})
    assert front.points("means") == fresh({"n": 5, "site": "x"})


def test_a_replay_after_an_edit_doubles_no_point(deck, front, target):
    rows = [{"n": n, "m": 1, "site": "x"} for n in range(30)]
    deck.run(load(deck, *rows), {"use": "select", "drop": ["site"]}, target | V1 | {"tags": []})

    deck.apply(READ, {"use": "select", "drop": ["m"]}, target | V1)
    replay(deck)

    assert front.points() == fresh(*(row | {"m": None} for row in rows))
    assert front.deletions == 1


def test_points_under_a_former_key_are_a_problem_until_they_are_pruned(deck, front, target):
    deck.run(load(deck, {"n": 1}, {"n": 2}), target | V1)
    deck.apply(
        READ, {"use": "compute", "columns": {"bore": "well"}}, target | V1 | {"key": ["bore", "well", "at"]}
    )
    replay(deck)
    assert problems(deck) == ["former key"]

    replay(deck, prune=True)

    assert (front.points(), problems(deck)) == (fresh({"n": 1, "bore": "A"}, {"n": 2, "bore": "A"}), [])


def test_a_changed_value_needs_no_deletion_and_a_refused_one_erases_nothing(deck, front, target):
    deck.run(load(deck, {"n": 1, "site": "x"}, {"n": 1, "site": "x"}), target | V1)
    front.add(["well=B"], "m=1")

    load(deck, {"n": 2, "site": "x"}, {"n": None, "m": "text", "site": "y"})
    run = deck.run()

    assert (run.new, run.changed, run.rejected, front.deletions) == (0, 1, 1, 0)
    assert [point.get("n") for _, point in front.points() if point["well"] == "A"] == [2, 1]


def test_pruning_deletes_the_points_that_the_steps_no_longer_give(deck, front, target):
    deck.run(load(deck, {"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}), target | V1)
    deck.apply(READ, {"use": "filter", "where": "n > 1"}, target | V1)
    replay(deck)
    assert problems(deck) == ["orphans"]

    replay(deck, prune=True)

    assert ([point["n"] for _, point in front.points()], problems(deck)) == ([2, 3, 4], [])


@pytest.mark.parametrize(
    "refusal",
    [
        Reply({"results": [{"statement_id": 0, "error": "DELETE is not implemented"}]}),
        Reply({"results": [{"statement_id": 0}]}),
        Reply({"message": "insufficient permissions"}, 401),
    ],
)
def test_no_run_succeeds_until_the_old_value_is_gone_or_given_up(deck, front, target, refusal):
    row = {"n": 1, "m": 2}
    deck.run(load(deck, row, row, row), target | V1)
    front.refusal = refusal
    load(deck, row, row | {"m": None}, {"n": None, "m": None})
    assert "keeps an old value or tag of up to 2 points" in deck.run(status="failed").error

    load(deck, *(rows := [row, row | {"m": None}, row, {"n": 4}]))
    assert deck.run(status="failed").new == 1
    front.refusal = None
    deck.run()
    assert (front.points(), problems(deck)) == (fresh(*rows), [])

    front.refusal = refusal
    load(deck, row | {"m": None}, *rows[1:])
    deck.run(status="failed")
    dismiss_problems(deck.workspace, "test", "leftovers")
    deck.run()


def test_a_login_that_may_only_write_fails_the_run_until_it_may_read(deck, influx, front):
    user = f"u{uuid4().hex}"
    influx.query(f"CREATE USER {user} WITH PASSWORD 'only-writes'; GRANT WRITE ON \"field\" TO {user}")
    login = {"basic": {"user": user, "password": "only-writes"}}
    step = {"use": "write_influx", "url": influx.url, "auth": login, "measurement": front.name, **V1}
    deck.run(load(deck, {"n": 1, "m": 2}, {"n": 1, "m": 2}), step)

    load(deck, *(rows := [{"n": 1, "m": None}, {"n": 1, "m": 2}]))
    assert "requires READ" in deck.run(status="failed").error
    influx.query(f'GRANT ALL ON "field" TO {user}')
    deck.run()
    assert front.points() == fresh(*rows)


def test_a_tag_that_goes_back_to_a_former_value_hides_no_point(deck, front, target):
    for site in "xyx":
        rows = [{"n": n, "site": site} for n in range(4)]
        deck.run(load(deck, *rows), target | V1)

    assert front.points() == fresh(*rows)


def test_scattered_corrections_are_erased_a_few_at_a_time(deck, front, target):
    deck.run(load(deck, *[{"n": 1, "m": 2}] * 60), target | V1)

    deck.run(load(deck, *(rows := [{"n": 1, "m": 2}, {"n": 1, "m": None}] * 30)), target | V1)

    assert (front.points(), front.most_at_once) == (fresh(*rows), 10)


def test_a_database_that_was_made_anew_is_filled_again(deck, influx):
    name = f"d{uuid4().hex}"
    influx.query(f"CREATE DATABASE {name}")
    step = {"use": "write_influx", "url": influx.url, "auth": influx.auth, "database": name}
    deck.run(load(deck, {"n": 1}, {"n": 2}), step | {"measurement": "m"})
    influx.query(f"DROP DATABASE {name}")
    assert "database not found" in deck.run(status="failed").error

    influx.query(f"CREATE DATABASE {name}")
    load(deck, {"n": 1}, {"n": 2}, {"n": 3})
    deck.run()

    assert [point["n"] for point in influx.query(f"SELECT n FROM {name}..m")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("since", "keeps", "left", "found"), [(0, 0, 2, []), (1, 0, 1, ["lost rows"]), (0, 1, 0, [])]
)
def test_points_that_are_gone_come_again_or_are_a_problem_unless_they_expired(
    deck, influx, front, target, since, keeps, left, found
):
    rows = [{"at": f"2020-01-01T10:0{minute}:00Z", "n": 1} for minute in range(2)]
    deck.run(load(deck, *rows), target | V2)
    front.keeps = keeps
    influx.query(f"DELETE FROM \"{front.name}\" WHERE time >= '{rows[since]['at']}'")

    deck.run()

    assert (len(front.points()), problems(deck)) == (left, found)


def test_a_pruned_last_point_is_not_taken_for_a_loss(deck, front, target):
    deck.run(load(deck, {"n": 1}, {"n": 2}), target | V1)
    deck.apply(READ, {"use": "filter", "where": "n < 2"}, target | V1)
    replay(deck, prune=True)

    deck.run()

    assert (front.points(), problems(deck)) == (fresh({"n": 1}), [])


@pytest.mark.parametrize("step", [None, "read_files"])
def test_old_values_are_erased_after_the_state_was_cleared(deck, front, target, step):
    deck.run(load(deck, {"n": 1, "site": "x"}, {"n": 1, "m": 2}), target | V1)
    clear_state(deck.workspace, "test", step=step)

    deck.run(load(deck, *(rows := [{"n": 1, "site": "y"}, {"n": 1, "m": None}])), target | V1)

    assert front.points() == fresh(*rows)
    undo_state(deck.workspace, "test")


@pytest.mark.parametrize("has_store", [True, False])
def test_a_replay_after_a_restore_undoes_no_correction_until_that_is_dismissed(
    deck, front, target, has_store
):
    first = [{"n": 1, "m": "a", "site": "x"}, {"n": 2, "m": "b"}, {"n": 1e21, "m": 'c"', "site": WELL}]
    source = load(deck, *first) | {"path": "*.jsonl"}
    deck.run(source, target | V1)
    backup = back_up(deck.workspace, deck.folder / "backup.tar.gz").path
    later = [first[0] | {"site": "y"}, first[1] | {"m": None}, first[2]]
    load(deck, *later)
    deck.run()
    (deck.folder / "in.jsonl").unlink()
    if not has_store:
        with deck.workspace.store.write() as db:
            pipelines.by_name(db, "test").created_at = deck.workspace.clock.now().replace(year=2000)
    restore(deck.workspace.home, backup)

    deck.run()
    replay(deck)
    [problem] = list_problems(deck.workspace)
    assert (front.points(), "leaves 2 rows unchanged" in problem.message) == (fresh(*later), True)

    dismiss_problems(deck.workspace, "test")
    deck.run()
    assert front.points() == fresh(*first)
