import json

import openpyxl
import pytest

from core.operations.pipelines import export_pipeline
from tests.support.cli import cli  # noqa: F401

LOOKUP = {"use": "lookup", "column": "brand", "into": "maker", "ignore_case": True}
BRANDS = {"use": "rows", "rows": [{"brand": name} for name in ["Alto", "Zo;é", "Mira", "Mira", None]]}


def shops(deck, **settings):
    deck.write("a.csv", "code,title\n001,Green tea\n002,=Black TEA\n,Loose\n")
    deck.write("b.csv", "code,price\n001,3.5\n009,4\n")
    return deck.run(
        {"use": "read_files", "id": "a", "path": "a.csv", "types": {"code": "text"}},
        {"use": "read_files", "id": "b", "path": "b.csv", "types": {"code": "text"}},
        {"use": "join", "left": "a", "right": "b", "key": "code", **settings},
    )


def test_rows_are_searched_and_traced_from_there(deck, cli):
    run = shops(deck, how="inner")

    def found(search):
        return [row["title"] for row in cli.json("rows", run.id, "a", "--search", search)]

    assert found("tea") == ["Green tea", "=Black TEA"]
    assert (found("tea !green"), found("code=00"), found("CODE=001 t")) == (["=Black TEA"], [], ["Green tea"])
    assert cli("rows", run.id, "a", "--search", "loose").stdout.splitlines()[1].split()[0] == "3"
    [way] = cli.json("rows", run.id, "a", "--search", "black", "--trace")
    assert (way[0]["origin"][-7:], way[-1]["step"], way[-1]["note"]) == ("a.csv:3", "join", "dropped here")


def test_a_search_says_that_not_all_rows_were_kept(deck, cli):
    run = deck.run(BRANDS, recorded_rows=2)

    assert "Only the 2 rows" in cli("rows", run.id, "rows", "--search", "mira").stderr


@pytest.mark.parametrize("how", ["inner", "full"])
def test_a_joins_unmatched_rows_are_listed_traced_and_written(deck, cli, how):
    run, path = shops(deck, how=how), deck.folder / "unmatched.xlsx"

    assert [
        (row["origin"][-7:], row["reason"]) for row in cli.json("rows", run.id, "join", "--unmatched")
    ] == [
        ("a.csv:3", "in a, but not in b"),
        ("a.csv:4", "in a, but not in b"),
        ("b.csv:3", "in b, but not in a"),
    ]
    way = cli.json("trace", run.id, "join", 3, "--unmatched")
    assert (way[0]["origin"][-7:], way[-1]["note"]) == ("b.csv:3", "in b, but not in a")
    cli("rows", run.id, "join", "--unmatched", "--output", path)
    assert [row[:3] for row in openpyxl.load_workbook(path).active.values] == [
        ("code", "title", "price"),
        ("002", "=Black TEA", None),
        (None, "Loose", None),
        ("009", None, 4),
    ]
    assert "is there already" in cli("rows", run.id, "a", "--output", path, status=2).stderr


def test_a_join_can_give_only_its_unmatched_rows(deck):
    run = shops(deck, how="full", only_unmatched=True)

    assert [row["code"] for row in deck.rows(run)] == ["002", None, "009"]


@pytest.mark.parametrize(
    ("name", "content", "added"),
    [
        ("d.csv", b"\xef\xbb\xbfnote;brand;maker\r\nx;alto;A\r\ny;Brio;B", '\r\n;"Zo;é";Z\r\n'.encode()),
        ("d.csv", "note,brand,maker\nCafé crème,alto,A\n".encode("cp1252"), ",Zo;é,Z\n".encode("cp1252")),
    ],
)
def test_a_miss_is_added_to_a_file_in_its_own_spelling(deck, cli, name, content, added):
    path = deck.write(name, content)
    run = deck.run(BRANDS, LOOKUP | {"dictionary": name, "key": "brand", "value": "maker"})
    misses = cli.json("rows", run.id, "lookup", "--unmatched")
    assert [(miss["brand"], miss["brand_rows"]) for miss in misses] == [("Mira", 2), ("Zo;é", 1)]

    cli("dictionary", "add", "test", "lookup", "Zo;é", "Z")

    assert "already gives A" in cli("dictionary", "add", "test", "lookup", " ALTO", "B", status=2).stderr
    assert path.read_bytes() == content + added
    assert [row["maker"] for row in deck.output()] == ["A", "Z", None, None, None]


def test_a_miss_is_added_to_json_or_to_the_pipeline(deck, cli):
    path = deck.write("d.json", '{"Alto": 1}')
    patterns = {"id": "inline", "into": "other", "match": "regex", "dictionary": {"^A": "a"}}
    deck.apply(BRANDS, LOOKUP | {"dictionary": "d.json"}, LOOKUP | patterns)

    cli("dictionary", "add", "test", "lookup", "Mira", "2")
    cli("dictionary", "add", "test", "inline", "M. (1)", "m")

    assert json.loads(path.read_text()) == {"Alto": 1, "Mira": 2}
    assert export_pipeline(deck.workspace, "test")["steps"][2]["dictionary"] == {
        "^A": "a",
        r"^M\. \(1\)$": "m",
    }
    assert "no lookup rows" in cli("dictionary", "add", "test", "rows", "a", "b", status=2).stderr
