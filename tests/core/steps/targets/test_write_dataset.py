import subprocess
import sys

from core.operations.data.datasets import find_rows
from tests.support.blocks import LIST
from tests.support.cli import cli  # noqa: F401

WRITE = {"use": "write_dataset", "dataset": "prices"}
READ = {"use": "read_dataset", "dataset": "prices"}


def rows(*values):
    return {"use": "rows", "rows": [{"code": code, "price": price, "sold": True} for code, price in values]}


def test_rows_are_kept_by_key_and_shared_between_pipelines(deck, cli):
    deck.run(rows(("007", 1.5), ("008", 2.5)), WRITE | {"key": "code"}, name="shop a")
    run = deck.run(rows(("008", 3.5), ("009", 4.5)), WRITE | {"key": "code"}, name="shop b")
    assert (run.new, run.changed, cli.json("dataset", "show", "prices")["count"]) == (1, 1, 3)

    report = [READ | {"filter": "price < 4"}, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}]
    assert deck.output(*report) == rows(("007", 1.5), ("008", 3.5))["rows"]
    assert deck.run().new == 0
    assert find_rows(deck.workspace, "prices", limit=1, offset=2) == rows(("009", 4.5))["rows"]


def test_a_reader_can_give_the_rows_a_time(deck):
    deck.run({"use": "rows", "rows": [{"day": 20260301, "price": 2}]}, WRITE | {"key": "day"})
    [row] = deck.output(READ | {"time": "day", "time_format": "%Y%m%d"}, name="reader")
    assert str(row["day"]).startswith("2026-03-01")


def test_a_replacement_swaps_the_rows(deck):
    deck.run(rows(("a", 1.5), ("b", 2.5)), WRITE | {"mode": "replace"})
    deck.run(rows(("c", 1.5)), WRITE | {"mode": "replace"})
    assert [row["code"] for row in deck.output(READ, name="reader")] == ["c"]


def test_a_dataset_holds_rows_or_items_but_never_both(deck):
    deck.write("incoming/a", "a")
    deck.run(rows(("a", 1.5)), WRITE | {"key": "code"})
    assert "holds rows, not items" in deck.run(LIST, WRITE, name="files", status="failed").error


def test_items_are_copied_so_that_their_source_may_change(deck, cli):
    source = deck.write("incoming/a", "first")
    deck.run(LIST, WRITE)
    source.write_text("second")

    [item] = deck.output(READ, name="reader")
    assert (deck.folder / item["path"]).read_text() == "first"


def test_a_copied_step_with_no_block_copies_the_selected_files(deck, cli):
    deck.write("ann/notes.txt", "n")
    cli(
        "dataset",
        "add",
        "raw",
        deck.write("ann/walk.csv", "a").parent,
        deck.write("bob/walk.csv", "b").parent,
    )
    copied = {
        "name": "Copy",
        "pathFilters": [{"dataset": "raw", "filter": "/**/*.csv"}],
        "uploadType": "dataset",
        "outputDatasetName": "flat",
        "outputPathInDataset": "/csv/",
        "outputDatasetPathRule": "no-subfolders",
    }

    run = deck.run(copied)

    assert [item["name"] for item in cli.json("dataset", "show", "flat")["items"]] == ["csv/walk.csv"]
    assert "would overwrite csv/walk.csv" in deck.rejected(run, "write_dataset")[0]["reason"]


def test_two_folders_files_of_one_name_never_overwrite_each_other(deck):
    deck.write("ann/001.wav", "1")
    deck.write("bob/001.wav", "2")
    deck.run(LIST | {"path": "ann"}, WRITE, name="ann")
    assert deck.run(LIST | {"path": "bob"}, WRITE, name="bob").rejected == 1

    (deck.folder / "ann").rename(deck.folder / "moved")
    deck.write("moved/001.wav", "11")
    assert deck.run(LIST | {"path": "moved"}, WRITE, name="ann").changed == 1


def test_a_flat_layout_never_lets_a_later_run_overwrite_a_namesake(deck, cli):
    def kept():
        return {item["name"]: item["size"] for item in cli.json("dataset", "show", "prices")["items"]}

    first = deck.write("incoming/ann/walk.csv", "1")
    deck.run(LIST, WRITE | {"layout": "flat"})
    deck.write("incoming/bob/walk.csv", "22")
    assert (deck.run().rejected, kept()) == (1, {"walk.csv": 1})

    first.rename(first.with_name("run.csv"))
    deck.run()
    assert kept() == {"run.csv": 1, "walk.csv": 2}


def test_adding_by_hand_updates_an_item_but_never_overwrites_a_namesake(deck, cli):
    first, other = deck.write("a/001.wav", "1"), deck.write("b/001.wav", "2")
    assert "would both be" in cli("dataset", "add", "raw", first, other, status=2).stderr
    assert cli.json("dataset", "add", "raw", first)["new"] == 1

    first.write_text("11")
    assert cli.json("dataset", "add", "raw", first)["changed"] == 1
    assert "--replace" in cli("dataset", "add", "raw", other, status=2).stderr
    assert cli.json("dataset", "add", "raw", other, "--replace")["changed"] == 1


def test_listing_needs_no_table_library():
    modules = ", ".join(f"core.operations.data.{name}" for name in ("blocks", "datasets", "projects"))
    code = f"import sys, {modules}; print({{'pyarrow', 'duckdb'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
