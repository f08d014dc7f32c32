"""What leads a newcomer: the first pipeline, the forms' columns, and the home screen's advice."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from console.tui.keyboard import KeyParser
from console.tui.text import without_folders
from console.wording import brief, rounded
from core.lists import as_list
from core.operations.admin.config import set_setting
from core.operations.connections import editing
from core.operations.connections.holds import hold_connection
from core.operations.pipelines import export_pipeline
from tests.console.tui.conftest import ROWS
from tests.support.console import LARGE, console
from tests.support.runs import execute_queued


async def test_seven_keys_lead_from_an_empty_workspace_to_a_chart(workspace, deck, service):
    deck.write("incoming/well.csv", "time,level\n" + "".join(f"2026-06-15 0{n}:00,{n}.5\n" for n in range(9)))
    async with console(workspace) as ui:
        await ui.press("enter", *"Europe/Oslo", "enter", "enter", *"inc")
        await ui.until(lambda: "incoming" in ui.line_with("Folder or file"))
        await ui.press("right", "enter", "ctrl+s")
        execute_queued(workspace)
        await ui.refresh()
        await ui.press("c")
        await ui.until(lambda: "last 8.5" in ui.words)
        assert "Mon 2026-06-15 08:00" in ui.words and "CEST" in ui.words
    assert export_pipeline(workspace, "incoming")["every"] == "1h"


async def test_a_pipeline_starts_from_a_connection_or_from_nothing(workspace, deck):
    with closing(sqlite3.connect(deck.folder / "plant.db")) as db:
        db.executescript(
            "CREATE TABLE flows (station TEXT, at TEXT, n REAL); INSERT INTO flows VALUES "
            "('A', '2026-06-15 01:00', 1.5), ('B', '2026-06-15 01:00', 2.5), "
            "('A', '2026-06-15 02:00', 3.5), ('B', '2026-06-15 02:00', 4.5)"
        )
    editing.save_connection(
        workspace, editing.new_connection(workspace, "plant", f"sqlite:///{deck.folder}/plant.db")
    )
    async with console(workspace) as ui:
        await ui.press("a", *"From a connection", "enter", "enter", "enter", "ctrl+s")
        await ui.press("a", *"Blank", "enter", *"list_files", "enter", "enter", *"in", "ctrl+s")
    source = export_pipeline(workspace, "plant")["steps"][0]
    assert (source["use"], source["connection"], source["table"]) == ("read_sql", "plant", "flows")
    assert (as_list(source["time"]), as_list(source["series"])) == (["at"], ["station"])
    assert export_pipeline(workspace, "pipeline")["steps"][0]["path"] == "in"


async def test_a_form_offers_the_columns_and_doubts_a_misspelt_one(workspace, deck):
    deck.write("in.csv", "at,level\n2026-06-15T01:00Z,1\n")
    deck.apply(
        {"use": "read_files", "path": "in.csv"},
        {"use": "sort", "by": "level desc"},
        {"use": "compute", "columns": {"mm": "level * 1000", "cm": "mm / 10", "day": "current_date"}},
    )
    async with console(workspace, LARGE) as ui:
        await ui.press("e", "ctrl+t")
        assert ui.text.index("Time zone") < ui.text.index("Missing values") < ui.text.index("More settings")
        assert "Next runs" in ui.text
        await ui.press("j")
        await ui.fill("Sort by", "lvel")
        assert "Columns: at, level" in ui.text and "Next runs" not in ui.text
        assert "no column lvel has been seen here. Did you mean level?" in ui.words
        await ui.fill("Sort by", "at, le")
        await ui.until(lambda: "at, level" in ui.line_with("Sort by"))
        await ui.press("right", "ctrl+s")
    assert export_pipeline(workspace, "test")["steps"][1]["by"] == ["at", "level"]


async def test_home_says_that_nothing_is_wrong_or_what_is(workspace, deck, service):
    deck.run(ROWS)
    async with console(workspace) as ui:
        assert "Nothing is wrong" in ui.text
        editing.save_connection(workspace, editing.new_connection(workspace, "vendor", "https://example.org"))
        hold_connection(workspace, "vendor", None, None)
        await ui.refresh()
        assert "5 has it" in ui.line_with("Connection vendor, held") and "Nothing is wrong" not in ui.text


async def test_a_large_home_gives_each_problem_its_next_step(workspace, fleet):
    async with console(workspace, LARGE) as ui:
        below = ui.text.partition("What needs attention (1)")[2]
        assert "dam: There is no folder" in below and "Check" in below


async def test_marks_outlast_a_pause_and_a_trail_follows_a_rename(workspace, fleet, health):
    async with console(workspace) as ui:
        await ui.press("*", "p", "y", "p", "y")
        assert "3 marked" in ui.text and "paused" not in health().values()
        await ui.press("enter", "e")
        await ui.fill("name", "weir")
        await ui.press("ctrl+s")
        assert "Pipelines › weir" in ui.lines[0]


async def test_rows_are_in_the_zone_and_news_covers_nothing(workspace, logger):
    set_setting(workspace, "timezone", "Europe/Oslo")
    async with console(workspace, toasts=True) as ui:
        await ui.press("l", "enter")
        assert "2026-06-15 02:00:00 CEST" in ui.line_with("❯  1")
        ui.app.notify("Some news")
        await ui.until(lambda: "Some news" in ui.lines[-2])
        assert ui.lines[-3].startswith("╰")


@pytest.mark.parametrize(
    ("chunks", "keys"),
    [
        (["\x1b2"], ["escape", "2"]),
        (["\x1b", "/a"], ["escape", "slash", "a"]),
        (["\x1b\x1b\r"], ["escape", "escape", "enter"]),
        (["\x1b\x1b[A"], ["escape", "up"]),
        (["\x1b", "[B", "j"], ["down", "j"]),
    ],
)
def test_esc_and_a_key_that_follows_at_once_are_two_keys(chunks, keys):
    parser = KeyParser()
    assert [event.key for chunk in chunks for event in parser.feed(chunk)] == keys


def test_times_numbers_and_paths_are_short_but_true():
    spans = {7195: "2h", 3600: "1h", 5400: "90m", 59: "59s", 129600: "36h", 86400 * 7: "7d"}
    assert {seconds: brief(timedelta(seconds=seconds)) for seconds in spans} == spans
    numbers = {92.46425818293056: "92.46426", 0.1 + 0.2: "0.3", 59.91386812: "59.91386812", 2.0: "2.0"}
    assert {number: rounded(number) for number in numbers} == numbers
    assert without_folders("read /srv/site/in/a.csv, line 3") == "read …/in/a.csv, line 3"
    assert without_folders("GET https://x.org/a/b/c/d") == "GET https://x.org/a/b/c/d"
