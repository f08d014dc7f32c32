"""A preview finds what its targets would fail on, and changes none of them."""

import pytest

from tests.support.databases import mariadb_url, postgres_url, sql  # noqa: F401
from tests.support.history import table

ROWS = {"use": "rows", "rows": [{"id": 1, "v": "ok"}, {"id": 2, "v": None}]}


def test_a_wrong_password_fails_the_preview_which_still_has_its_rows(deck, mariadb_url):
    target = table(url=mariadb_url.replace("root@", "root:wrong-word@"), key="id")
    run = deck.run(ROWS, {"use": "filter", "where": "id > 1"}, target, dry=True, status="failed")
    assert "denied" in run.error
    assert deck.rows(run, "filter") == [{"id": 2, "v": None}]


def test_a_preview_rejects_what_the_table_would_and_stores_nothing(deck, postgres_url):
    sql(postgres_url, "CREATE TABLE t (id bigint PRIMARY KEY, v text NOT NULL)")
    run = deck.run(ROWS, table(url=postgres_url, key="id"), table("u", url=postgres_url, key="id"), dry=True)
    assert [row["id"] for row in deck.rejected(run, "write_sql")] == [2]
    assert list(sql(postgres_url, "SELECT count(*), to_regclass('u') FROM t")) == [(0, None)]


def test_a_preview_makes_no_file(deck):
    deck.run(ROWS, table(key="id"), {"use": "write_files", "path": "new/a.csv", "key": "id"}, dry=True)
    assert not (deck.folder / "out.db").exists()
    assert not (deck.folder / "new").exists()


@pytest.mark.parametrize(
    ("target", "error"),
    [
        (table(key="idd"), "no column idd"),
        ({"use": "write_files", "path": "a.csv", "key": "idd"}, "no column idd"),
        ({"use": "write_files", "path": "notes/a.csv", "key": "id"}, "is not a folder"),
        (table(url="sqlite:///notes", key="id"), "not a database"),
    ],
)
def test_a_preview_fails_where_a_run_would(deck, target, error):
    deck.write("notes", "Some words, long enough to be taken for the start of a database." * 3)
    assert error in deck.run(ROWS, target, dry=True, status="failed").error
    deck.run(status="failed")
