import subprocess
import sys
from datetime import timedelta

from core.clock import micros
from core.engine.reports import Trigger
from core.operations import pipelines
from core.operations.changing import changing
from core.operations.running import runs
from core.pipelines.files import read_value
from core.progress.inbox import Inbox, PushedMessage
from core.service.jobs import claim
from core.service.queue import queue_run
from core.tables.window import Window
from tests.console.tui.conftest import LOST_FOLDER, ROWS
from tests.support.console import LARGE, console
from tests.support.runs import execute_queued, present


def queued(workspace):
    return sorted(run.pipeline for run in runs.list_runs(workspace) if run.status == "queued")


def names(ui):
    return [pipeline.name for pipeline in ui.app.screen.listing.table.rows]


async def test_an_empty_workspace_shows_how_to_start_and_that_no_service_runs(workspace, monkeypatch):
    started = []
    monkeypatch.setattr(
        "core.operations.admin.service.start_service", lambda asked: not started.append(asked)
    )
    async with console(workspace) as ui:
        assert "No pipelines yet" in ui.text
        assert "The service is not running" in ui.lines[1]
        assert ui.lines[-1] == " Enter Get started  a New  : Commands  ? Help"
        await ui.press("ctrl+r")
        assert started == [workspace]
        assert "Started the service" in ui.news


async def test_run_stop_pause_and_resume_act_on_the_selected_pipeline(workspace, fleet, health):
    async with console(workspace) as ui:
        assert "There is no" in ui.line_with("❯ ✗ errored")
        await ui.press("j", "r")
        assert queued(workspace) == ["mast"]
        await ui.press("r")
        assert "mast is already queued" in ui.news
        await ui.press("X", "n")
        assert queued(workspace) == ["mast"]
        await ui.press("X", "y")
        assert runs.list_runs(workspace, "mast")[0].status == "stopped"
        await ui.press("p")
        assert health()["mast"] == "paused"
        await ui.press("p")
        assert health()["mast"] == "healthy"


async def test_l_opens_the_running_run_and_not_the_one_queued_behind_it(deck, workspace, clock):
    pipeline_id = deck.apply(ROWS, name="weir").id
    hung = runs.start_run(workspace, "weir")
    with present(workspace) as node:
        claim(workspace, hung.id, node)
        queue_run(
            workspace, pipeline_id, Trigger.RESYNC, Window(clock.now() - timedelta(days=1), clock.now())
        )
        async with console(workspace) as ui:
            await ui.press("l")
            assert f"weir › run {hung.id} " in ui.text


async def test_resuming_a_held_pipeline_asks_first(deck, workspace, health):
    deck.apply(ROWS, name="weir")
    with changing(workspace, "weir") as (_, row):
        row.paused, row.hold = True, "paused by a restore"
    async with console(workspace) as ui:
        await ui.press("p")
        assert "Resume weir?" in ui.text and health()["weir"] == "paused"
        await ui.press("y")
        assert health()["weir"] == "new"


async def test_marks_that_the_filter_hides_are_listed_before_they_are_acted_on(workspace, fleet, health):
    async with console(workspace) as ui:
        await ui.press("space", *"/tag:south", "enter")
        assert names(ui) == ["well"]
        assert "╭─ well " in ui.text
        await ui.press("*", "r")
        assert "Run 2 pipelines?" in ui.text
        assert "dam, well" in ui.text
        await ui.press("y")
        assert queued(workspace) == ["dam", "well"]
        await ui.press("escape", "*", "p", "y")
        assert set(health().values()) == {"paused"}


async def test_the_list_is_narrowed_ordered_and_walked(workspace, fleet):
    async with console(workspace) as ui:
        await ui.press("!")
        assert names(ui) == ["dam"]
        await ui.press("!", *"/!dam", "enter")
        assert names(ui) == ["mast", "well"]
        await ui.press("escape", "o", "o")
        assert names(ui) == ["dam", "well", "mast"]
        for key, name in [
            ("G", "mast"),
            ("k", "well"),
            ("pageup", "dam"),
            ("pagedown", "mast"),
            ("g", "dam"),
        ]:
            await ui.press(key)
            assert name in ui.line_with("❯")


async def test_a_key_acts_on_the_pipeline_that_was_selected_however_the_list_changed(workspace, deck, fleet):
    async with console(workspace) as ui:
        await ui.press("G")
        deck.run(LOST_FOLDER, name="well", status="failed", health={"errored_after": 1})
        await ui.refresh()
        assert names(ui) == ["dam", "well", "mast"]
        await ui.press("!")
        deck.run(ROWS, name="well")
        await ui.refresh()
        await ui.press("r")
        assert queued(workspace) == ["well"]


async def test_why_gives_the_reason_with_exact_times(workspace, deck, clock):
    clock.advance("4d5h")
    deck.run(ROWS, health={"stale_after": "12h", "pause_on_weekends": True})
    clock.advance("70h")
    async with console(workspace) as ui:
        await ui.press("w")
        assert "70h since the last success, 48h of it weekend, limit 12h" in ui.words
        assert "2026-06-19 17:00:00 UTC" in ui.words


async def test_a_narrow_card_says_what_waits_in_the_inbox(workspace, deck, clock):
    deck.apply({"use": "read_inbox"})
    Inbox(workspace.inbox_folder(1) / "read_inbox", 10**9).add([PushedMessage(micros(clock.now()), b"{}")])
    clock.advance("10m")
    async with console(workspace) as ui:
        assert "waiting; the oldest came 10m ago" in ui.words


async def test_deleting_takes_the_name(workspace, fleet, health):
    async with console(workspace) as ui:
        await ui.press("D", *"mast", "enter")
        assert "That is not its name" in ui.text
        await ui.fill("name", "dam")
        await ui.press("enter")
        assert set(health()) == {"mast", "well"}


async def test_what_can_be_copied_can_be_saved_but_never_over_a_file(workspace, deck, fleet):
    async with console(workspace) as ui:
        await ui.press("y", "y", "s", "enter")
        assert read_value(ui.app.clipboard) == pipelines.export_pipeline(workspace, "dam")
        assert (deck.folder / "dam.yaml").read_text() == ui.app.clipboard
        await ui.press("s", "enter")
        assert "File exists" in ui.words
        await ui.press("escape", "escape", "c", *"python", "enter", "y")
        assert "/pipelines/1" in ui.app.clipboard
        await ui.press("end")
        assert ui.app.clipboard.splitlines()[-1] in ui.text


async def test_a_duplicate_gets_a_free_name_its_own_schedule_and_the_cursor(workspace, logger):
    async with console(workspace) as ui:
        await ui.press("enter", "d")
        assert "with 2 positions" in ui.words
        await ui.fill("schedule", "0 6 * * 1-5")
        await ui.fill("name", "logger")
        await ui.press("enter")
        assert "There is already a pipeline logger" in ui.words
        await ui.fill("name", "second")
        await ui.press("down", "down", "right", "enter")
        copy = pipelines.export_pipeline(workspace, "second")
        assert (copy["cron"], copy["nightly_resync"]) == ("0 6 * * 1-5", True)
        assert "second" in ui.line_with("❯")


async def test_an_earlier_version_is_compared_and_brought_back(workspace, deck):
    deck.apply(ROWS, every="1h")
    deck.apply(ROWS, every="2h")
    async with console(workspace) as ui:
        await ui.press("v", "down", "enter")
        assert "+every: 1h" in ui.text
        await ui.press("y")
    assert pipelines.export_pipeline(workspace, "test")["every"] == "1h"


async def test_resync_backfill_and_dry_run_each_open_their_run(workspace, logger):
    async with console(workspace) as ui:
        await ui.press("R", "escape", "b")
        await ui.fill("from", "yesterday-ish")
        await ui.press("enter")
        assert "is not a time" in ui.words
        await ui.fill("from", "2026-06-01")
        await ui.fill("series", "B")
        await ui.press("enter")
        backfill, resync, _ = runs.list_runs(workspace)
        assert (backfill.trigger, backfill.window.since.day, backfill.window.series) == (
            "backfill",
            1,
            ("B",),
        )
        assert resync.trigger == "resync"
        await ui.press("escape", "t")
        assert [run.dry for run in execute_queued(workspace)].count(True) == 1
        await ui.refresh()
        assert "dry run: nothing is written" in ui.text


async def test_the_palette_and_the_help_carry_out_what_they_list(workspace, fleet, health):
    async with console(workspace, LARGE) as ui:
        await ui.press("2", *":well", "enter", "p", "p")
        assert "Resumed well" in ui.news
        assert "well" in ui.line_with("❯")
        assert "Water levels" in ui.words
        await ui.press(*":pause", "enter")
        assert health()["well"] == "paused"
        assert queued(workspace) == []
        await ui.press("?")
        assert "Copy the pipeline under a new name" in ui.text
        await ui.press(*"theme", "enter")
        assert not ui.app.current_theme.dark
        await ui.press("z")
        assert "Last success" not in ui.text
        await ui.press("q")
        assert ui.app.return_code == 0


def test_opening_the_console_loads_no_table_engine():
    heavy = "{'duckdb', 'pyarrow', 'fastapi', 'httpx'}"
    code = f"import sys, console.tui.app; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
