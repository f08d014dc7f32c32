import pytest

from core.errors import NotFound
from core.operations.running.rows import Stream, trace_row

SALES = {"use": "read_files", "id": "sales", "path": "sales.csv"}
SHOPS = {"use": "read_files", "id": "shops", "path": "shops.csv"}


@pytest.fixture(autouse=True)
def files(deck):
    deck.write("sales.csv", "shop,amount\na,1\nb,2\na,3\nc,-4\n")
    deck.write("shops.csv", "shop,town\nb,York\na,Leeds\n")


def way(deck, run, step, number, **options):
    found = trace_row(deck.workspace, run.id, step, number, **options)
    return [(point.step, point.origin.rpartition("/")[2] if point.origin else point.note) for point in found]


def test_a_row_leads_back_through_an_aggregate_and_a_join_to_its_lines(deck):
    join = {"use": "join", "left": "sales", "right": "shops", "key": "shop"}
    run = deck.run(
        SALES, SHOPS, join, {"use": "aggregate", "by": "town", "columns": {"total": "sum(amount)"}}
    )
    assert way(deck, run, "aggregate", 1) == [
        *[("sales", "sales.csv:2"), ("shops", "shops.csv:3"), ("join", None)],
        *[("sales", "sales.csv:4"), ("shops", "shops.csv:3"), ("join", None)],
        ("aggregate", None),
    ]
    assert ("join", "no row of shops matched") in way(deck, run, "join", 4)


def test_a_row_leads_on_to_the_step_that_dropped_or_rejected_it(deck):
    run = deck.run(
        SALES, {"use": "check", "rules": {"positive": "amount > 0"}}, {"use": "filter", "where": "amount > 1"}
    )
    assert way(deck, run, "sales", 1)[-1] == ("filter", "dropped here")
    assert way(deck, run, "sales", 2)[-1] == ("filter", None)
    assert trace_row(deck.workspace, run.id, "sales", 4)[-1].note == "rejected: failed the rule positive"
    assert way(deck, run, "check", 1, stream=Stream.REJECTS)[0] == ("sales", "sales.csv:5")


def test_rows_of_one_origin_are_told_apart(deck):
    deck.write("sales.csv", "a,b\n1,2\n")
    run = deck.run(SALES, {"use": "unpivot"}, {"use": "filter", "where": "name = 'b'"})
    assert way(deck, run, "unpivot", 1)[-1] == ("filter", "dropped here")
    assert trace_row(deck.workspace, run.id, "filter", 1)[1].row == {"name": "b", "value": 2}


def test_it_says_where_the_way_ends(deck):
    run = deck.run(SALES, {"use": "query", "sql": "select 1 as one from sales"})
    assert "ends here" in way(deck, run, "query", 1)[0][1]
    run = deck.run(SALES, {"use": "sort", "by": "amount"}, name="other", recorded_rows=2)
    assert "more rows than were recorded" in trace_row(deck.workspace, run.id, "sort", 1)[0].note
    with pytest.raises(NotFound):
        trace_row(deck.workspace, run.id, "sort", 3)


def test_a_row_of_a_union_leads_back_through_its_own_branch(deck):
    branches = [
        {"use": "compute", "id": name, "input": "sales", "columns": {"amount": f"amount * {factor}"}}
        for name, factor in [("net", 1), ("gross", 2)]
    ]
    run = deck.run(SALES, *branches, {"use": "union", "inputs": ["net", "gross"]})
    assert way(deck, run, "union", 5) == [("sales", "sales.csv:2"), ("gross", None), ("union", None)]
