"""A secret that a source repeats in its rows reaches no target."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.engine.records.recording import load_table
from core.operations.admin.secrets import set_secret
from core.secrets.scrubber import Scrubber
from core.tables.sealing import seal_rows, unseal_rows
from tests.support.history import ago, column, replay, table

KEY, DIGITS = "k3y/with+signs", "839201748392"


def source(deck, serve, secret, **row):
    set_secret(deck.workspace, "key", secret)
    url = serve(lambda _: [{"time": ago(1), "level": 1.5, **row}]).url
    return {"use": "read_http", "url": url + "?k={{ secret.key }}&from={{ since }}", "time": "time"}


@pytest.mark.parametrize(
    ("secret", "name", "value"),
    [
        (KEY, "link", "https://example.org/rows?k=k3y%2Fwith%2Bsigns"),
        (KEY, "asked", [{"with": [KEY]}]),
        ("field", "password", "field"),
        ("field", "link", "https://example.org/rows?api_key=field"),
        ("field", "asked", [{"token": "field"}]),
    ],
)
def test_the_target_waits_until_the_column_is_dropped(deck, serve, secret, name, value):
    read = source(deck, serve, secret, **{name: value})
    write = {"use": "write_files", "path": "out.jsonl"}

    run = deck.run(read, write, status="failed")

    assert f"a secret stands in {name}" in run.error
    assert not (deck.folder / "out.jsonl").exists()
    deck.run(read, {"use": "select", "drop": name}, write)
    [line] = (deck.folder / "out.jsonl").read_text().splitlines()
    assert "1.5" in line and name not in line


def test_a_column_that_is_allowed_is_written_as_it_came(deck, serve):
    read = source(deck, serve, KEY, device=KEY)
    deck.run(read, table(), status="failed")

    deck.run(read, table() | {"allow_secrets": "Device"})

    assert column(deck, "SELECT device FROM t") == [KEY]


def test_a_plain_word_that_is_also_a_password_is_data(deck, serve):
    deck.run(source(deck, serve, "field", site="North field"), table())

    assert column(deck, "SELECT site FROM t") == ["North field"]


def test_a_request_is_judged_by_the_columns_that_it_sends(deck, serve):
    read, platform = source(deck, serve, KEY, echo=KEY), serve(lambda _: {})
    write = {"use": "write_http", "url": platform.url}
    deck.run(read, write, status="failed")
    deck.run(read, write | {"json": {"v": "{{ echo }}"}}, status="failed")

    deck.run(read, write | {"json": {"v": "{{ level }}"}})

    assert [call.json for call in platform.calls] == [{"v": 1.5}]


@pytest.mark.parametrize("password", ["station1", "north-dam", "Weather2026"])
def test_a_password_that_looks_like_a_name_is_data_also_after_a_replay(deck, serve, password):
    nested = [{"kind": password, "n": 1}, {"kind": None, "n": 2}]
    read = source(deck, serve, password, site=f"{password}2", channels=nested, **{password: 7})
    deck.run(read | {"series": "site"}, {"use": "write_files", "path": "out.jsonl"})
    first = (deck.folder / "out.jsonl").read_text()
    (deck.folder / "out.jsonl").unlink()

    replay(deck)

    assert (deck.folder / "out.jsonl").read_text() == first
    assert first.count(password) == 3


def test_a_key_in_a_list_is_refused_in_every_run(deck, serve):
    deck.run(source(deck, serve, KEY, links=[{"href": f"/?key={KEY}"}]), table(), status="failed")

    assert "a secret stands in links" in deck.run(status="failed").error


def test_a_key_in_the_name_of_a_column_or_a_series_is_stored_nowhere(deck, serve):
    key = "Zq8vLx3Tn5Rb7Yw2"
    read = source(deck, serve, key, usage={key: 7}, link=f"/A?key={key}")
    assert "names the series" in deck.run(read | {"series": "link"}, table(), status="failed").error

    deck.run(read, {"use": "select", "drop": "link"}, table())

    assert column(deck, 'SELECT "usage_***" FROM t') == [7]
    files = [path for top in (deck.workspace.home, deck.folder) for path in top.rglob("*") if path.is_file()]
    assert [path for path in files if key.encode() in path.read_bytes()] == []


def test_sealed_rows_of_any_type_come_back_whole(workspace):
    nested = [
        [{"a": ["x", None, KEY], "t": 1}],
        None,
        [],
        [None, {"a": None, "t": 2}],
        [{"a": [KEY], "t": 3}],
    ]
    rows = pa.table(
        {
            "nested": nested,
            "bytes": [b"\xff" + KEY.encode(), None, b"", b"\xfe", b"x"],
            "large": pa.array(["", KEY, None, "é", f"{KEY} é"], pa.large_string()),
            "map": pa.array([[("k", KEY)], None, [], [(KEY, None)], []], pa.map_(pa.string(), pa.string())),
        }
    )
    stored = seal_rows(rows, Scrubber([KEY]), workspace)
    assert KEY not in str(stored.to_pylist())

    assert unseal_rows(stored, later := Scrubber(), workspace).to_pylist() == rows.to_pylist()
    assert later(KEY) == "***"


def test_a_row_whose_key_holds_a_password_is_known_when_it_comes_again(deck, serve):
    read = source(deck, serve, "station1", site="station12") | {"key": "site"}
    del read["time"]
    read["url"] = read["url"].replace("from={{ since }}", "after={{ cursor }}")
    deck.run(read | {"cursor": "level"}, {"use": "select", "keep": "level"}, table() | {"mode": "append"})

    deck.run()

    assert column(deck, "SELECT level FROM t") == [1.5]


def files_holding(deck, text):
    """Compressed files are read as rows."""

    def content(path):
        if path.suffix == ".parquet":
            return str(pq.ParquetFile(path).read().to_pylist())
        return str(load_table(path).data.to_pylist()) if path.suffix == ".arrow" else str(path.read_bytes())

    return [path.name for path in deck.workspace.home.rglob("*") if path.is_file() and text in content(path)]


def test_a_key_that_names_a_field_in_a_list_is_masked(deck, serve):
    deck.run(source(deck, serve, KEY, quota=[{KEY: {"left": [1]}}]), table())

    assert json.loads(column(deck, "SELECT quota FROM t")[0]) == [{"***": {"left": [1]}}]
    assert not files_holding(deck, KEY)


@pytest.mark.parametrize(
    ("secret", "name", "value"),
    [(DIGITS, "account", int(DIGITS)), (DIGITS, "account", DIGITS), ("4711", "password", 4711)],
)
def test_a_key_of_digits_is_not_taken_for_a_number(deck, serve, secret, name, value):
    read = source(deck, serve, secret, **{name: value})
    assert f"stands in {name}, as a number" in deck.run(read, table(), status="failed").error

    deck.run(read | {"types": {name: "text"}}, {"use": "select", "drop": name}, table())

    assert column(deck, "SELECT level FROM t") == [1.5]
    assert not files_holding(deck, DIGITS)


def test_a_number_that_is_also_a_secret_is_data_if_it_is_short_or_allowed(deck, serve):
    deck.run(source(deck, serve, "4711", count=4711), table())
    deck.run(
        source(deck, serve, DIGITS, account=int(DIGITS)), table("u", allow_secrets="account"), name="other"
    )

    assert deck.sql("SELECT count, account FROM t, u") == [(4711, int(DIGITS))]
