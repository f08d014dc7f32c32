from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import RequestError
from tests.support.deck import step_of


def rows(*records, **settings):
    return {"use": "rows", "rows": list(records), **settings}


def column(found, name):
    return [row[name] for row in found]


@pytest.fixture
def tiny_rounds(monkeypatch):
    """Every spool goes to disk, and every answer comes in many tables."""
    monkeypatch.setattr("core.tables.spool.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("core.engine.queries.gathering.ROUND_ROWS", 4)


def test_sort_is_stable_with_missing_values_last(deck, tiny_rounds):
    source = rows(*({"n": n, "i": i} for i, n in enumerate([1, None, 2, 1, 2, 3])))
    assert column(deck.output(source, {"use": "sort", "by": "N desc"}), "i") == [5, 2, 4, 0, 3, 1]


def test_dedupe_keeps_the_last_and_every_row_without_a_key(deck):
    source = rows(*({"k": k, "i": i} for i, k in enumerate(["a", None, "b", "a", None])))
    assert column(deck.output(source, {"use": "dedupe", "key": "k"}), "i") == [1, 2, 3, 4]
    assert column(deck.output(source, {"use": "dedupe", "key": "k", "keep": "first"}), "i") == [0, 1, 2, 4]


def test_aggregate_reads_every_file_row_on_each_run(deck):
    path = deck.write("a.csv", "k,v\nb,1\na,2\nb,3\n")
    aggregate = {"use": "aggregate", "by": "k", "columns": {"total": "sum(v)"}}
    deck.run(
        {"use": "read_files", "path": "a.csv"},
        aggregate,
        {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"},
    )
    path.write_text(path.read_text() + "b,10\n")
    run = deck.run()
    assert (run.new, run.changed, deck.sql("select * from t")) == (0, 1, [("a", 2), ("b", 14)])


def test_pivot_never_picks_between_two_values_in_silence(deck):
    source = rows({"k": 1, "name": "it's", "value": 1}, {"k": 1, "name": "it's", "value": 2})
    assert "several values" in deck.run(source, {"use": "pivot", "by": "k"}, status="failed").error
    assert deck.output(source, {"use": "pivot", "by": "k", "aggregate": "sum"}) == [{"k": 1, "it's": 3}]


@pytest.mark.parametrize("size", [None, 1, 3, 4, 50])
def test_collect_cuts_the_same_lists_across_rounds(deck, tiny_rounds, size):
    keys = list("abacaaabaaaaaa") + [None] * 5
    source = rows(*({"k": key, "i": index} for index, key in enumerate(keys)))
    found = deck.output(source, {"use": "collect", "by": "k", "column": "i", "into": "all", "size": size})
    expected = []
    for key, members in groupby(sorted(range(len(keys)), key=lambda i: keys[i] or "z"), key=keys.__getitem__):
        members = list(members)
        starts = range(0, len(members), size or 99)
        expected += [
            (key, part, members[start : start + (size or 99)]) for part, start in enumerate(starts, 1)
        ]
    assert [(row["k"], row.get("part", 1), row["all"]) for row in found] == expected


def test_collect_without_groups_makes_batches_of_rows(deck):
    found = deck.output(rows({"a": 1}, {"a": 2}, {"a": 3}), {"use": "collect", "size": 2})
    assert found == [{"part": 1, "rows": [{"a": 1}, {"a": 2}]}, {"part": 2, "rows": [{"a": 3}]}]


def test_a_group_too_large_to_hold_suggests_size(deck):
    big = {"use": "query", "sql": "select repeat('x', 1000) as text from input, range(70000)"}
    run = deck.run(rows({"a": 1}), big, {"use": "collect"}, recorded_rows=0, status="failed")
    assert run.error.startswith("collect:")
    assert "`size`" in run.hint


LEFT = rows({"k": "b", "v": 1}, {"k": "a", "v": 2}, {"k": None, "v": 3}, {"k": "x", "v": 4}, id="l")
RIGHT = rows({"k": "a", "v": 10}, {"k": "y", "v": 20}, {"k": "a", "v": 30}, {"k": None, "v": 40}, id="r")


@pytest.mark.parametrize(
    ("how", "pairs"),
    [
        ("inner", [(2, 10), (2, 30)]),
        ("left", [(1, None), (2, 10), (2, 30), (3, None), (4, None)]),
        ("right", [(2, 10), (2, 30), (None, 20), (None, 40)]),
        ("full", [(1, None), (2, 10), (2, 30), (3, None), (4, None), (None, 20), (None, 40)]),
    ],
)
def test_join_keeps_order_and_counts_both_sides(deck, tiny_rounds, how, pairs):
    run = deck.run(LEFT, RIGHT, {"use": "join", "left": "l", "right": "r", "key": "k", "how": how})
    assert [(row["v"], row["v_r"]) for row in deck.rows(run)] == pairs
    assert step_of(run, "join").notes == {
        "left matched": 1,
        "left unmatched": 3,
        "left repeated keys": 0,
        "right matched": 2,
        "right unmatched": 2,
        "right repeated keys": 1,
    }


def test_join_keeps_each_left_row_with_its_matches_across_rounds(deck, tiny_rounds):
    left = rows(*({"k": index % 5, "i": index} for index in range(14)), id="given")
    right = rows(*({"k": key, "j": index} for index, key in enumerate([1] * 6 + [3] + [9] * 9)), id="r")
    join = {"use": "join", "left": "sort", "right": "r", "key": "k", "how": "full"}
    matches = {1: range(6), 3: [6]}
    expected = [(i % 5, i, j) for i in range(14) for j in matches.get(i % 5, [None])]
    found = deck.output(left, {"use": "sort", "by": "i"}, right, join)
    assert [tuple(row.values()) for row in found] == expected + [(9, None, j) for j in range(7, 16)]


def test_join_names_keys_of_different_types(deck):
    join = {"use": "join", "left": "l", "right": "r", "key": {"k": "n"}}
    run = deck.run(LEFT, rows({"n": 1}, id="r"), join, status="failed")
    assert "text in l but integer in r" in run.error
    assert "source of r `types: {n: text}`" in run.hint


@pytest.mark.parametrize("how", ["inner", "left", "right", "full"])
@pytest.mark.parametrize("sizes", [(4, 15), (15, 4)])
def test_join_gives_the_same_rows_whichever_side_is_longer(deck, tiny_rounds, how, sizes):
    lefts, rights = (
        [index * step % 11 for index in range(size)] for size, step in zip(sizes, (3, 5), strict=True)
    )
    left = rows(*({"k": key, "i": i} for i, key in enumerate(lefts)), id="l")
    right = rows(*({"k": key, "j": j} for j, key in enumerate(rights)), id="r")
    unmatched = [None] if how in ("left", "full") else []
    expected = [
        (key, i, j)
        for i, key in enumerate(lefts)
        for j in [j for j, k in enumerate(rights) if k == key] or unmatched
    ]
    if how in ("right", "full"):
        expected += [(key, None, j) for j, key in enumerate(rights) if key not in lefts]
    found = deck.output(left, right, {"use": "join", "left": "l", "right": "r", "key": "k", "how": how})
    assert [tuple(row.values()) for row in found] == expected


def test_a_join_with_nothing_new_on_the_left_succeeds(deck):
    deck.write("a.csv", "at,k\n2026-06-01,a\n")
    steps = [
        {"use": "read_files", "id": "l", "path": "a.csv", "time": "at", "series": "k"},
        rows({"k": "a", "site": "north"}, id="r"),
        {"use": "join", "left": "l", "right": "r", "key": "k"},
        {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"},
    ]
    assert (deck.run(*steps).new, deck.run().new, deck.sql("select site from t")) == (1, 0, [("north",)])


def test_union_stacks_in_the_given_order_by_name(deck):
    union = {"use": "union", "inputs": ["b", "a"], "source_column": "from"}
    assert deck.output(rows({"n": 1}, id="a"), rows({"N": 2.5, "x": "y"}, id="b"), union) == [
        {"N": 2.5, "x": "y", "from": "b"},
        {"N": 1.0, "x": None, "from": "a"},
    ]


def test_two_loggers_never_merge_through_a_union(deck):
    first, second = (
        rows({"at": "2026-06-01", "v": v}, time="at", id=name) for name, v in [("a", 1), ("b", 2)]
    )
    union = {"use": "union", "inputs": ["a", "b"]}
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert "key" in deck.run(first, second, union, target, status="failed").error
    assert deck.run(first, second, union | {"source_column": "logger"}, target).new == 2


def test_query_reads_steps_by_id_and_sees_no_bookkeeping(deck):
    sql = "with big as (select * from l where v > 1) select * from big semi join input using (k)"
    assert deck.output(LEFT, RIGHT, {"use": "query", "sql": sql}) == [{"k": "a", "v": 2}]


def test_query_reads_no_file_and_changes_nothing(deck):
    path = deck.write("private.csv", "a\n1\n")
    run = deck.run(LEFT, {"use": "query", "sql": f"select * from l, read_csv('{path}')"}, status="failed")
    assert "disabled" in run.error
    with pytest.raises(RequestError, match="only a SELECT"):
        deck.apply(LEFT, {"use": "query", "sql": f"copy l to '{path}'"})


def test_sort_and_query_take_sql_as_people_write_it(deck):
    source = rows({"k": "a", "at": 1}, {"k": "b", "at": 2}, {"k": "a", "at": 3})
    assert column(deck.output(source, {"use": "sort", "by": "k, at desc"}), "at") == [3, 1, 2]
    query = {"use": "query", "sql": "select max(at) as n from input group by k order by 1 desc"}
    assert column(deck.output(source, query), "n") == [3, 2]


def test_the_first_row_stays_first_when_more_arrive(deck):
    path = deck.write("a.csv", "k,v\na,1\n")
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    deck.run({"use": "read_files", "path": "a.csv"}, {"use": "dedupe", "key": "k", "keep": "first"}, target)
    path.write_text("k,v\na,1\na,2\n")
    assert (deck.run().changed, deck.sql("select v from t")) == (0, [(1,)])


def test_a_series_that_a_second_source_gives_later_does_not_overwrite_the_firsts(deck):
    deck.write("a.csv", "at,k,v\n2026-06-01,a,1\n")
    path = deck.write("b.csv", "at,k,v\n2026-06-01,b,2\n")
    sources = [{"use": "read_files", "id": n, "path": f"{n}.csv", "time": "at", "series": "k"} for n in "ab"]
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert deck.run(*sources, {"use": "union", "inputs": ["a", "b"]}, target).new == 2
    path.write_text(path.read_text() + "2026-06-02,a,3\n")
    assert deck.run().new == 1
    path.write_text(path.read_text() + "2026-06-01,a,9\n")
    assert "no key" in deck.run(status="failed").error
    assert deck.sql("select v from t order by v") == [(1,), (2,), (3,)]


def test_branches_of_one_source_keep_their_key_through_a_union(deck):
    source = rows(*({"at": f"2026-06-0{v}", "k": "a", "v": v} for v in (1, 2)), time="at", series="k")
    branches = [{"use": "filter", "id": f"is{v}", "input": "rows", "where": f"v = {v}"} for v in (1, 2)]
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert deck.run(source, *branches, {"use": "union", "inputs": ["is1", "is2"]}, target).new == 2


def test_collect_by_a_column_with_no_values(deck):
    found = deck.output(rows({"k": None, "v": 1}), {"use": "collect", "by": "k", "column": "v"})
    assert found == [{"k": None, "rows": [1]}]


def test_a_typed_file_with_nothing_new_still_has_its_columns(deck):
    pq.write_table(pa.table({"at": ["2026-06-01"], "v": [1]}), deck.folder / "a.parquet")
    source = {"use": "read_files", "path": "a.parquet", "time": "at"}
    assert (deck.run(source, {"use": "filter", "where": "v > 0"}).new, deck.run().new) == (1, 0)


@pytest.mark.parametrize(
    ("kind", "place"),
    [
        ("sql", {"url": "sqlite:///out.db", "table": "t"}),
        ("dataset", {"dataset": "d"}),
        ("files", {"path": "o.csv"}),
    ],
)
def test_a_step_reads_what_a_target_above_it_has_just_replaced(deck, kind, place):
    steps = [{"use": f"write_{kind}", "mode": "replace", **place}, {"use": f"read_{kind}", **place}]
    assert deck.output(rows({"n": 1, "m": 2}), *steps) == [{"n": 1, "m": 2}]


def test_rows_with_an_empty_key_are_never_taken_for_one(deck):
    blank = {"use": "compute", "id": "blank", "columns": {"k": "''"}}
    steps = [rows({"v": 1}, {"v": 2}), blank]
    assert column(deck.output(*steps, {"use": "dedupe", "key": "k"}), "v") == [1, 2]
    join = {"use": "join", "left": "blank", "right": "r", "key": "k", "how": "full outer"}
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    run = deck.run(*steps, rows({"k": "a"}, id="r"), join, target)
    assert (run.new, run.rejected) == (1, 2)


def test_a_ratio_with_nothing_to_divide_by_is_missing(deck):
    aggregate = {"use": "aggregate", "by": "k", "columns": {"ratio": "sum(a) / sum(b)"}}
    found = deck.output(rows({"k": 1, "a": 3, "b": 0}, {"k": 2, "a": 3, "b": 2}), aggregate)
    assert column(found, "ratio") == [None, 1.5]


def test_a_pivot_in_a_query_is_told_to_list_its_columns(deck):
    with pytest.raises(RequestError, match="must list its columns"):
        deck.apply(rows({"k": "a", "v": 1}), {"use": "query", "sql": "pivot input on k using sum(v)"})


@pytest.mark.parametrize(("later", "total"), [([3, 4], 10), ([0.5, 0.25], 3.75)])
def test_an_aggregate_that_starts_early_sees_every_row_in_its_last_type(deck, tiny_rounds, later, total):
    for name, values in {"a": [1, 2], "b": later}.items():
        pq.write_table(pa.table({"v": values, name: values}), deck.folder / f"{name}.parquet")
    aggregate = {"use": "aggregate", "columns": {"total": "sum(v)"}}
    assert deck.output({"use": "read_files", "path": "*.parquet"}, aggregate) == [{"total": total}]


def test_a_query_names_its_input_and_its_own_tables_in_any_letter_case(deck):
    query = {"use": "query", "sql": "WITH Large AS (FROM INPUT WHERE v > 1) SELECT v FROM large"}
    assert deck.output(rows({"v": 1}, {"v": 2}), query) == [{"v": 2}]


def test_join_names_a_date_that_meets_a_number(deck):
    days = rows({"k": "2026-01-01"}, id="days", types={"k": "date"})
    run = deck.run(days, rows({"k": 7}), {"use": "join", "right": "days", "key": "k"}, status="failed")
    assert "integer in rows but date in days" in run.error


def test_joins_say_which_steps_have_each_row_and_count_the_groups(deck):
    keys = {"a": [1, 2, 2, 3], "b": [1, 2, 4], "c": [1, 4, 5]}
    shops = [rows(*({"k": key} for key in own), id=shop) for shop, own in keys.items()]
    join = {"use": "join", "key": "k", "how": "full", "source_column": "shops"}
    run = deck.run(*shops, join | {"left": "a", "right": "b", "id": "ab"}, join | {"right": "c"})

    assert [row["shops"] for row in deck.rows(run)] == ["a+b+c", "a+b", "a+b", "a", "b+c", "c"]
    log = deck.log(run)
    assert "3 of a matched 2 of b, 1 only in a, 1 only in b" in log
    assert "2 in a+b, 1 in a+b+c, 1 in a, 1 in b+c, 1 in c" in log
    assert any(line.startswith("a has 1 repeated key, such as 2,") for line in log)
