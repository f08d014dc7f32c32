import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import RequestError
from core.templates import as_text
from tests.support.deck import step_of


def rows(*records, **settings):
    return {"use": "rows", "rows": list(records), **settings}


def texts(*values):
    return rows(*({"v": value} for value in values), types={"v": "text"})


def computed(deck, expression, source):
    return [row["r"] for row in deck.output(source, {"use": "compute", "columns": {"r": expression}})]


def test_filter_drops_rows_that_are_false_or_unknown(deck):
    run = deck.run(rows({"n": 1}, {"n": None}, {"n": 5}), {"use": "filter", "where": "N > 2 -- big"})
    assert deck.rows(run) == [{"n": 5}]
    assert run.rejected == 0


def test_compute_uses_earlier_results_and_replaces_in_place(deck):
    step = {"use": "compute", "columns": {"f": "c * 1.8 + 32", "c": "c + 1", "both": "f + c"}}
    assert deck.output(rows({"c": 1, "z": "x"}), step) == [{"c": 2, "z": "x", "f": 33.8, "both": 35.8}]


def test_rows_that_cannot_be_computed_are_rejects_as_they_came(deck):
    source = rows({"p": "3", "g": 2}, {"p": "Call us", "g": 2}, {"p": "4", "g": 0}, types={"p": "text"})
    run = deck.run(source, {"use": "compute", "columns": {"p": "p::double", "unit": "p / g"}})
    assert deck.rows(run) == [{"p": 3.0, "g": 2, "unit": 1.5}]
    cast, division = deck.rejected(run, "compute")
    assert "Call us" in cast["reason"]
    assert (division["p"], "zero" in division["reason"]) == ("4", True)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1.299,00 €", 1299.0),
        ("$1,299.50", 1299.5),
        ("£51.77", 51.77),
        ("1\u00a0299,5 kr", 1299.5),
        ("CHF 1'299.-", 1299.0),
        ("-€3,50", -3.5),
        ("0.299", 0.299),
        ("1,23,456.7", 123456.7),
        ("1.234.567", 1234567.0),
        ("Price - 12", 12.0),
        ("Rs. 5", 5.0),
        ("5.00-", -5.0),
        ("–5,50 €", -5.5),
        ("-USD 5", -5.0),
        ("–,99 €", 0.99),
        ("-.99", -0.99),
        ("5kg", 5.0),
        ("5Kč", 5.0),
    ],
)
def test_parse_number_reads_prices(deck, text, number):
    assert computed(deck, "parse_number(v)", texts(text)) == [number]


def test_parse_number_refuses_to_guess(deck):
    step = {"use": "compute", "columns": {"r": "parse_number(v)"}}
    run = deck.run(texts("1.299", "Call for price", "2 for 5", "7"), step)
    reasons = [reject["reason"] for reject in deck.rejected(run, "compute")]
    assert "decimal mark" in reasons[0]
    assert all("not one number" in reason for reason in reasons[1:])
    assert (len(reasons), deck.rows(run)) == (3, [{"v": "7", "r": 7.0}])
    assert computed(deck, "parse_number(v, mark := ',')", texts("1.299")) == [1299.0]


def test_currency_and_spacing(deck):
    assert computed(deck, "parse_currency(v)", texts("3 €", "USD 4", "5")) == ["EUR", "USD", None]
    prices = {
        "UVP 12,99 EUR": "EUR",
        "TOP 3 €": "EUR",
        "NEW $5": "$",
        "$5 CAD": "CAD",
        "R$ 2": "BRL",
        "RRP 5": None,
    }
    assert computed(deck, "parse_currency(v)", texts(*prices)) == list(prices.values())
    assert computed(deck, "squish(v)", texts("a \n b")) == ["a b"]


def test_a_misspelt_column_is_named(deck):
    run = deck.run(rows({"status": "ok"}), {"use": "filter", "where": "stauts = 'ok'"}, status="failed")
    assert (run.error, "Did you mean status?" in run.hint) == ("filter: There is no column stauts.", True)


@pytest.mark.parametrize("records", [1, 3])
def test_an_aggregate_is_no_row_expression(deck, records):
    run = deck.run(
        rows(*[{"n": 1}] * records), {"use": "compute", "columns": {"r": "sum(n)"}}, status="failed"
    )
    assert "aggregate" in run.error + run.hint


@pytest.mark.parametrize(
    "expression",
    ["n; select 2", "n from t", "n, n", "(select 1)", "lag(n) over ()", "n) or (1", "1 union select 2"],
)
def test_an_expression_sees_only_its_row(deck, expression):
    with pytest.raises(RequestError):
        deck.apply(rows({"n": 1}), {"use": "compute", "columns": {"r": expression}})


def test_check_keeps_failures_with_their_rule(deck):
    rules = {"positive": "n > 0", "small": "n < 10"}
    run = deck.run(rows({"n": -1}, {"n": None}, {"n": 50}, {"n": 5}), {"use": "check", "rules": rules})
    assert deck.rows(run) == [{"n": 5}]
    assert step_of(run, "check").notes == {"failed positive": 2, "failed small": 1}


def test_the_key_follows_a_rename_into_the_target(deck):
    source = rows({"at": "2026-06-01 10:00", "s": "a", "v": 1, "x": 0}, time="at", series="s")
    select = {"use": "select", "keep": ["sensor", "AT", "v"], "rename": {"s": "sensor"}}
    deck.run(source, select, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"})
    assert deck.run().unchanged == 1
    assert deck.sql("select name from pragma_table_info('t') where pk order by pk") == [("sensor",), ("at",)]


def test_dropping_part_of_the_key_leaves_none(deck):
    source = rows({"at": "2026-06-01 10:00", "s": "a"}, time="at", series="s")
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert "key" in deck.run(source, {"use": "select", "drop": "s"}, target, status="failed").error


def test_select_refuses_two_columns_of_one_name(deck):
    run = deck.run(rows({"a": 1, "b": 2}), {"use": "select", "rename": {"a": "B"}}, status="failed")
    assert "Two columns" in run.error


def test_unpivot_extends_the_key_and_pivot_undoes_it(deck):
    source = rows({"at": "2026-06-01", "a": 1, "b": 2.5}, {"at": "2026-06-02", "a": 3, "b": None}, time="at")
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    run = deck.run(source, {"use": "unpivot"}, target, {"use": "pivot", "by": "at"})
    assert [(row["name"], row["value"]) for row in deck.rows(run, "unpivot")] == [
        ("a", 1),
        ("b", 2.5),
        ("a", 3),
        ("b", None),
    ]
    assert (run.new, deck.rows(run)) == (4, deck.rows(run, "rows"))


def test_unpivot_names_columns_that_do_not_mix(deck):
    assert "b is text" in deck.run(rows({"a": 1, "b": "x"}), {"use": "unpivot"}, status="failed").error


def test_parse_number_does_not_drop_a_multiplier(deck):
    assert computed(deck, "parse_number(v)", texts("1.2k", "3 million", "4 m")) == [4.0]
    assert computed(deck, "parse_number(v)", texts("99 ct", "50p", "Call 0800", "142.9p")) == [142.9]


@pytest.mark.parametrize(
    "step",
    [
        {"use": "compute", "columns": {"at": "date_trunc('day', at)"}},
        {"use": "lookup", "column": "k", "into": "K", "dictionary": {"a": "x", "b": "x"}},
    ],
)
def test_overwriting_a_key_column_never_merges_rows(deck, step):
    readings = [{"at": f"2026-06-01T0{hour}:00Z", "k": k} for hour in (1, 2) for k in "ab"]
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert "no key" in deck.run(rows(*readings, time="at", series="k"), step, target, status="failed").error


@pytest.mark.parametrize(
    ("expression", "value"),
    [("to - from", 3), ("case when at > 0 then 'at' end", "at"), ('AT + "to"', 6)],
)
def test_a_column_may_have_the_name_of_a_reserved_word(deck, expression, value):
    assert computed(deck, expression, rows({"at": 1, "from": 2, "to": 5})) == [value]


def test_a_type_that_a_step_cannot_take_is_explained(deck):
    lookup = {"use": "lookup", "column": "tags", "into": "to", "dictionary": {"a": 1}}
    assert "cannot take" in deck.run(rows({"tags": [1]}), lookup, status="failed").error


def test_a_row_is_rejected_once_for_the_first_rule_that_it_misses(deck):
    rules = {"given": "v != 'none'", "large": "v::int > 5", "small": "v::int < 9"}
    run = deck.run(texts("none", "x", "1", "7", "x"), {"use": "check", "rules": rules})
    assert deck.rows(run) == [{"v": "7"}]
    reasons = [row["reason"].partition(":")[0] for row in deck.rejected(run, "check")]
    untested = "cannot test the rule large"
    assert reasons == ["failed the rule given", untested, "failed the rule large", untested]


def test_a_common_fault_does_not_hide_the_reason_of_a_rare_one(deck):
    step = {"use": "compute", "columns": {"size": "length(v)", "n": "v::int"}}
    run = deck.run(texts(*["ERR"] * 30, "7", "low", "7"), step, max_rejects=1)
    assert deck.rows(run) == [{"v": "7", "size": 1, "n": 7}] * 2
    assert "'low'" in deck.rejected(run, "compute")[-1]["reason"]


def test_a_division_by_zero_meets_no_condition(deck):
    source = {"use": "rows", "rows": [{"a": 9, "b": 0}, {"a": 0, "b": 0}, {"a": 9, "b": 1}]}
    assert deck.output(source, {"use": "filter", "where": "a / b > 5"}) == [{"a": 9, "b": 1}]
    assert deck.run(source, {"use": "check", "rules": {"steep": "a / b > 5"}}).rejected == 2
    assert deck.run(source, {"use": "compute", "columns": {"c": "a / b"}}).rejected == 2


@pytest.mark.parametrize("test", ["a / b > 5", "sqrt(b - 1) >= 0"])
def test_a_result_that_is_no_number_is_never_taken_for_a_large_one(deck, test):
    source = rows({"a": 0, "b": 0}, {"a": 9, "b": 1})
    assert deck.output(source, {"use": "filter", "where": test}) == [{"a": 9, "b": 1}]
    run = deck.run(source, {"use": "compute", "columns": {"c": test}})
    assert (deck.rows(run), run.rejected) == ([{"a": 9, "b": 1, "c": True}], 1)


@pytest.mark.parametrize(
    ("test", "guarded"), [("v <> 'low' AND v::DOUBLE > 1", False), ("v = 'low' OR v::DOUBLE > 1", True)]
)
def test_a_guard_spares_its_rows_the_rest_of_a_condition(deck, test, guarded):
    source = texts("low", "2", "ERR", "0", None)
    run = deck.run(source, {"use": "filter", "where": test})
    assert [row["v"] for row in deck.rows(run)] == ["low"] * guarded + ["2"]
    assert [row["v"] for row in deck.rejected(run, "filter")] == ["ERR"]
    computed = deck.output(source, {"use": "compute", "columns": {"met": test}})
    assert [row["met"] for row in computed] == [guarded, True, False, None]


@pytest.mark.parametrize(("other", "expression"), [(1, "v::INT + w"), ([1], "v::INT + w[1]")])
def test_rows_that_agree_in_one_column_keep_their_own_results(deck, other, expression):
    pairs = [("1", other), ("x", other), ("1", None), ("2", other), ("1", other)]
    pq.write_table(pa.table(list(zip(*pairs, strict=True)), names=["v", "w"]), deck.folder / "a.parquet")
    source = {"use": "read_files", "path": "a.parquet"}
    computed = deck.output(source, {"use": "compute", "columns": {"n": expression}})
    assert [row["n"] for row in computed] == [2, None, 3, 2]


def test_the_time_between_two_times_is_shown_as_a_file_has_it(deck):
    step = {"use": "compute", "columns": {"took": "b::TIMESTAMP - a::TIMESTAMP"}}
    target = {"use": "write_files", "path": "out.csv", "mode": "replace"}
    [row] = deck.output(rows({"a": "2026-01-01 10:00", "b": "2026-01-02 11:30"}), step, target)
    assert as_text(row["took"]) == "P0M1DT5400.0S"
    assert ",P0M1DT5400.0S" in (deck.folder / "out.csv").read_text()


def test_an_expression_that_raises_an_error_fails_the_run_in_its_own_words(deck):
    step = {"use": "compute", "columns": {"n": "if(v = 'a', 1, error('unknown code ' || v))"}}
    assert deck.run(texts("a", "b"), step, status="failed").error == "compute: unknown code b"


def test_a_fault_around_parse_number_has_a_short_reason(deck):
    step = {"use": "compute", "columns": {"each": "10 / parse_number(t)"}}
    run = deck.run({"use": "rows", "rows": [{"t": "5 €"}, {"t": "0 €"}]}, step)
    assert [row["reason"] for row in deck.rejected(run, "compute")] == [
        "cannot compute each: Division by zero"
    ]
