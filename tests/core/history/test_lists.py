"""Lists change their shape between polls, and kept values may not fit a new type. No value is lost unseen."""

import json
from base64 import b64encode
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.history.columns import BOOKKEEPING
from core.history.parts import COLUMNS
from core.history.source_history import History
from core.operations.running.rejects import list_rejects
from core.progress.inbox import Inbox, PushedMessage
from tests.support.history import ago, column, files, problems, put, replay, reread, table

CHANGES = [
    [[1], ["E5"], [1]],
    [[{"code": 1, "at": "x"}], [{"code": "E5", "at": "y"}], [{"code": 2, "at": "z"}]],
    [["a", "b"], "none", ["ü"]],
    ["none", ["a", "b"], [1, 2]],
    [[1, 2], 5, 6, [3]],
    [[], [[1]], [2], True],
    [[1.5], [True], [2.5]],
    [[2**60 + 1], [1.5], [2**60 + 1]],
]


class Source:
    """It gives all its rows so far, unless they are pushed."""

    def __init__(self, kind, deck, serve):
        self.kind, self.deck, self.rows = kind, deck, []
        self.step = {"use": "read_inbox"} if kind == "inbox" else files(f"a.{kind}")
        if kind in ("api", "whole api"):
            self.step = {"use": "read_http", "url": serve(lambda _: self.rows).url}
            self.step |= {"params": {"from": "{{ since }}"}} if kind == "api" else {}
        self.step |= {"id": "source", "time": "time"}

    def add(self, *values):
        for value in values:
            self.rows.append({"time": ago(minutes=50 - len(self.rows)), "n": value})
            if self.kind == "inbox":
                inbox = Inbox(self.deck.workspace.inbox_folder(1) / "source", 10**9)
                inbox.add([PushedMessage(0, json.dumps(self.rows[-1]).encode())])
        if self.kind.startswith("json"):
            put(
                self.deck,
                f"a.{self.kind}",
                *map(json.dumps, self.rows if self.kind == "jsonl" else [self.rows]),
            )

    def poll(self, values, at_once=False, **how):
        for some in [values] if at_once else [[value] for value in values]:
            self.add(*some)
            self.deck.run(**how)


@pytest.fixture
def source(request, deck, serve):
    return Source(getattr(request, "param", "api"), deck, serve)


def spelled(values):
    compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
    return [value if isinstance(value, str) else compact(value) for value in values]


def stored(deck, name="t", of="n"):
    return column(deck, f"SELECT {of} FROM {name} ORDER BY time")


def reasons(deck):
    return [each.reason for each in list_rejects(deck.workspace, "test").rejects]


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("values", CHANGES, ids=str)
def test_lists_that_change_are_stored_as_they_came_however_the_polls_fall(deck, source, values, at_once):
    deck.apply(source.step, table(), table("log", id="log", mode="append"))
    source.poll(values, at_once)
    deck.run()
    assert (stored(deck), stored(deck, "log"), problems(deck)) == (spelled(values), spelled(values), {})


@pytest.mark.parametrize("source", ["inbox", "api", "whole api", "json", "jsonl"], indirect=True)
def test_a_reread_and_a_replay_change_no_list(deck, source):
    deck.apply(source.step, table())
    values = [[1], ["E5"], [1], "none", [{"code": 2}]]
    for some in values[:3], values[3:]:
        source.poll(some)
        reread(deck)
    replay(deck)
    assert (stored(deck), reasons(deck), problems(deck)) == (spelled(values), [], {})


@pytest.mark.parametrize("at_once", [False, True])
def test_a_list_among_numbers_is_a_reject(deck, source, at_once):
    deck.apply(source.step, table())
    source.poll([5, [1], [2], [3], 6], at_once)
    assert (stored(deck), len(reasons(deck))) == ([5, 6], 3)


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("source", ["api", "json"], indirect=True)
def test_a_list_that_took_its_neighbours_fields_is_not_corrected_when_it_becomes_text(deck, source, keyed):
    if not keyed and source.kind == "api":
        source.step |= {"params": {"after": "{{ cursor }}"}, "cursor": "time"}
    deck.apply(source.step | ({} if keyed else {"time": []}), table(mode="append"))
    source.poll([[{"b": 1, "c": 1}], [{"a": 1, "b": 1.5}]], at_once=True)
    source.poll([[{"c": 2}], "none", [{"a": 2}]])
    reread(deck)
    assert (len(stored(deck)), problems(deck)) == (5, {})


def test_a_changed_member_is_still_a_correction(deck, source):
    deck.apply(source.step, table())
    source.poll([[1], "none"])
    source.rows[0]["n"] = ["1"]
    deck.run()
    assert stored(deck) == ['["1"]', "none"]


@pytest.mark.parametrize("source", ["inbox"], indirect=True)
def test_targets_that_were_down_catch_up_across_the_change(deck, source):
    deck.write("down", "a file where the folder should be")
    parquet = {"use": "write_files", "path": "out.parquet"}
    deck.apply(source.step, parquet, table(url="sqlite:///down/out.db"))
    source.poll(CHANGES[1], status=None)
    (deck.folder / "down").unlink()
    (deck.folder / "down").mkdir()
    deck.run()
    assert deck.sql("SELECT n FROM t ORDER BY time", "down/out.db") == [(n,) for n in spelled(CHANGES[1])]
    assert pq.read_table(deck.folder / "out.parquet")["n"].to_pylist() == spelled(CHANGES[1])


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("source", ["inbox", "whole api"], indirect=True)
def test_explode_gives_or_rejects_every_member(deck, source, at_once):
    deck.apply(source.step, {"use": "explode", "column": "n"}, table())
    values = [[], [{"code": 1, "tag": "007"}], [{"code": "E5"}, {"code": 2}], "none", [{"code": 3, "tag": 8}]]
    source.poll(values, at_once)
    assert deck.sql("SELECT code, tag FROM t ORDER BY time") == [(1, "007"), (2, None), (3, "8")]
    assert sorted(reason.split(";")[0] for reason in reasons(deck)) == [
        "code is E5, which is not a whole number",
        "n is none, which is not a list",
    ]


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("source", ["inbox"], indirect=True)
def test_an_expression_counts_members_and_never_letters(deck, source, at_once):
    columns = {"size": "len(n)", "head": "n[1]", "has": "list_contains(n, 'b')"}
    deck.apply(source.step, {"use": "compute", "columns": columns}, table())
    source.poll([["a", "b"], [7], "none", ["c"]], at_once)
    assert deck.sql("SELECT size, head, has FROM t ORDER BY time") == [(2, "a", 1), (1, "7", 0), (1, "c", 0)]
    assert len(reasons(deck)) == 1


@pytest.mark.parametrize(
    "total",
    [
        {"use": "aggregate", "columns": {"site": "1", "size": "sum(len(n))"}},
        {"use": "query", "sql": "SELECT 1 AS site, count(*) AS size FROM input, unnest(range(len(n)))"},
    ],
)
def test_a_total_counts_members(deck, source, total):
    deck.apply(source.step, total, table(key="site"))
    source.poll([[1, 2], ["E5"]])
    assert column(deck, "SELECT size FROM t") == [3]


@pytest.mark.parametrize("source", ["inbox"], indirect=True)
def test_a_history_that_took_the_type_of_the_latest_list_is_read_whole(deck, source, monkeypatch):
    def adopt_as_before(history, data, shape):
        history.columns, history.shape = data.schema, shape
        history._schema = pa.schema([*data.schema, *BOOKKEEPING])
        history._entries[COLUMNS] = [b64encode(data.schema.serialize()).decode(), shape.to_json()]
        history.note(is_lenient=True)

    deck.apply(source.step, table())
    with monkeypatch.context() as patch:
        patch.setattr(History, "_adopt", adopt_as_before)
        source.poll(CHANGES[0])
    deck.sql("UPDATE t SET n = NULL")
    replay(deck)
    assert stored(deck) == spelled(CHANGES[0])


@pytest.mark.parametrize("unfit", ["1.5", "high"])
def test_a_kept_value_that_a_new_type_cannot_hold_is_a_reject(deck, unfit):
    put(deck, "a.csv", "time,n", (ago(4), "1"), (ago(3), unfit))
    put(deck, "b.csv", "time,n", (ago(2), "n/a"), (ago(1), "4"))
    deck.run(files("*.csv", types={"n": "text"}), table())
    reread(deck)
    (deck.folder / "a.csv").unlink()
    deck.apply(files("*.csv", types={"n": "integer"}), table())

    reread(deck)
    assert problems(deck)["orphans"]["count"] == 1
    replay(deck, prune=True)

    assert stored(deck) == ["1", None, "4"]
    assert reasons(deck) == [f"n is {unfit}, which does not fit the type integer"]


@pytest.mark.parametrize("name", ["gain", "s"])
@pytest.mark.parametrize(("old", "new"), [("text", "integer"), ("integer", "text")])
def test_a_joined_table_can_get_another_type(deck, name, old, new):
    put(deck, "gains.csv", "s,gain", "1,5", "2,6")
    put(deck, "a.csv", "time,s", (ago(2), 1), (ago(1), 2))
    gains = {"use": "read_files", "id": "gains", "path": "gains.csv"}
    rest = {"use": "join", "right": "gains", "key": "s"}, table()
    deck.run(gains | {"types": {name: old}}, files(types={"s": old} if name == "s" else {}), *rest)
    put(deck, "gains.csv", "s,gain", "1,5", "2,7")

    deck.apply(gains | {"types": {name: new}}, files(types={"s": new} if name == "s" else {}), *rest)
    if name == "s":
        reread(deck)
    deck.run()

    assert (list(map(int, stored(deck, of="gain"))), problems(deck)) == ([5, 7], {})


def test_a_removed_row_that_a_new_type_cannot_hold_stops_its_join(deck, clock):
    put(deck, "gains.csv", "s,gain", "a,high", "b,2")
    put(deck, "a.csv", "time,s", (ago(2), "a"), (ago(1), "b"))
    gains = {"use": "read_files", "id": "gains", "path": "gains.csv", "types": {"gain": "text"}}
    rest = files(), {"use": "join", "right": "gains", "key": "s"}, table()
    deck.run(gains, *rest)
    clock.advance(timedelta(minutes=1))
    put(deck, "gains.csv", "s,gain", "b,2")
    deck.run()
    deck.run(gains | {"types": {"gain": "integer"}}, *rest, status=None)

    assert "gain is high" in replay(deck, status="failed").error
    deck.run(gains, *rest)
    replay(deck)
    assert stored(deck, of="gain") == ["high", "2"]


@pytest.mark.parametrize("mode", ["upsert", "replace"])
def test_pages_with_lists_of_other_shapes_give_what_one_page_would(deck, serve, mode):
    pages = [[{"time": ago(9 - at), "n": value}] for at, value in enumerate([[1], ["E5"], [2], "none"])]
    api = serve(lambda call: [*pages, []][int(call.query.get("page", 1)) - 1])
    source = {"use": "read_http", "url": api.url, "time": "time", "paging": {"page": "page"}}
    explode = {"use": "explode", "column": "n"}
    deck.run(source, table(mode=mode), explode, {"use": "sort", "by": "time"}, table("u", id="u", mode=mode))
    assert (stored(deck), stored(deck, "u")) == (["[1]", '["E5"]', "[2]", "none"], [1, 2])
    assert len(reasons(deck)) == 2


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("source", ["inbox", "whole api"], indirect=True)
@pytest.mark.parametrize(
    ("expression", "values", "results"),
    [
        ("list_max(n)", [[9, 10], "n/a", [9, 10], [9, "it's"], ["9", "10"], [9.5, 10.5]], [10, 10, 10.5]),
        ("list_max(n)", [[9, "err"], [], [9, 10], [True]], [None, 10]),
        ("list_max(n)", [["a", "b"], [9, 10], ["c"]], ["b", "c"]),
        ("list_max(n)", [[1.5], "n/a", [2**60 + 1], [7]], [1.5, 7]),
        ("n[1] < n[2]", [[9, 10], "n/a", [9, 10]], [1, 1]),
        ("n[1]", [[9, 10], "n/a", [8], ["x"]], [9, 8]),
        ("n[2]::DOUBLE", [["a", 1.5], ["b", 2]], [1.5, 2]),
        ("list_contains(n, 'E5')", [[1], ["E5"]], None),
        ("list_sum([x.a FOR x IN n])", [[{"a": 1}], "n/a", [{"a": 2, "b": "x"}, {"a": 3}]], [1, 5]),
    ],
)
def test_a_list_gives_what_it_gave_before_it_became_text(deck, source, at_once, expression, values, results):
    if results is None:  # Among numbers alone, the word would be an error.
        at_once, results = True, [0, 1]
    deck.apply(source.step, {"use": "compute", "columns": {"m": expression}}, table())
    source.poll(values, at_once, status=None)
    assert (stored(deck, of="m"), len(reasons(deck))) == (results, len(values) - len(results))
    replay(deck)
    assert stored(deck, of="m") == results


def test_lists_that_were_joined_are_not_joined_as_text_later(deck, source):
    deck.apply(source.step, {"use": "compute", "columns": {"m": "len(n || n)"}}, table())
    source.poll([[9, 10], "n/a", [8]], at_once=False, status=None)
    assert (stored(deck, of="m"), len(reasons(deck))) == ([4, 2], 1)


def test_a_total_compares_members_as_numbers_or_fails(deck, source):
    query = {"use": "query", "sql": "SELECT 1 AS site, max(x) AS top FROM (SELECT unnest(n) AS x FROM input)"}
    sound = {"use": "filter", "where": "n <> 'n/a'"}
    deck.apply(source.step, sound, query, table(key="site"))
    source.poll([[9, 10], "n/a"], at_once=True)
    source.add(["E5"])
    assert 'n is ["E5"], which is not a list of' in deck.run(status="failed").error
    assert column(deck, "SELECT top FROM t") == [10]


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("source", ["inbox", "whole api", "jsonl"], indirect=True)
def test_explode_takes_a_lone_object_for_a_list_of_one(deck, source, at_once):
    deck.apply(source.step, {"use": "explode", "column": "n"}, table())
    values = [[{"d": 1, "at": {"x": 2}}], {"d": 2, "at": {"x": 4.5}}, None, {"error": "off"}, [{"d": 3}]]
    source.poll(values, at_once)
    replay(deck)
    assert deck.sql("SELECT n_index, d, at_x FROM t ORDER BY time") == [(1, 1, 2), (1, 2, 4.5), (1, 3, None)]
    assert ["n_error" in reason for reason in reasons(deck)] == [True]
    assert "n_d" not in column(deck, "SELECT name FROM pragma_table_info('t')")


def test_explode_takes_no_neighbour_of_a_list_for_an_object(deck, source):
    deck.apply(source.step, {"use": "explode", "column": "n"}, table())
    for value, count in ([{"d": 1}], 1), (None, 0), ({"d": 2}, 1):
        source.add(value)
        source.rows[-1]["n_count"] = count
        deck.run()
    assert (deck.sql("SELECT d, n_count FROM t ORDER BY time"), reasons(deck)) == ([(1, 1), (2, 1)], [])


def joined(gains, readings):
    right = {"use": "read_files", "id": "gains", "path": "gains.csv", "types": {"s": gains}}
    left = files(series="s", types={"s": readings})
    return right, left, {"use": "join", "right": "gains", "key": "s"}, table()


@pytest.mark.parametrize("has_news", [False, True])
@pytest.mark.parametrize(("old", "new"), [("text", "integer"), ("integer", "text")])
def test_a_key_can_get_another_type_and_its_old_one_again(deck, old, new, has_news):
    put(deck, "gains.csv", "s,gain", "1,5", "2,6")
    put(deck, "a.csv", "time,s", (ago(9), 1), (ago(8), 2))
    deck.run(*joined(old, old))
    gains = [5, 6]
    for kind in new, old:
        if has_news:
            put(deck, "a.csv", (ago(9 - len(gains)), 1), add=True)
            gains.append(5)
        deck.run(*joined(kind, kind))
        reread(deck)
        replay(deck, prune=True)
        assert (stored(deck, of="gain"), problems(deck)) == (gains, {})


def test_a_target_that_a_key_of_two_types_left_behind_catches_up_once_that_is_undone(deck):
    put(deck, "gains.csv", "s,gain", "1,5")
    put(deck, "a.csv", "time,s", (ago(9), 1))
    deck.run(*joined("text", "text"))
    put(deck, "a.csv", (ago(8), 1), add=True)
    assert "pipedeck reread" in "".join(deck.log(deck.run(*joined("text", "integer"), status="failed")))
    deck.run(*joined("text", "text"))
    reread(deck)
    assert (stored(deck, of="gain"), problems(deck)) == ([5, 5], {})


def test_a_key_that_a_new_type_spells_otherwise_is_pruned(deck):
    put(deck, "gains.csv", "s,gain", "01,5", "2,6")
    put(deck, "a.csv", "time,s", (ago(9), "01"), (ago(8), 2))
    deck.run(*joined("text", "text"))
    deck.run(*joined("integer", "integer"))
    reread(deck)
    assert problems(deck)["orphans"]["count"] == 1
    replay(deck, prune=True)
    assert (stored(deck, of="s"), problems(deck)) == (["1", "2"], {})
