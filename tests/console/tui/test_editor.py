import contextlib
import shlex
import sys
from dataclasses import replace

import pytest

from core.operations.admin import secrets
from core.operations.authoring import drafts
from core.operations.pipelines import export_pipeline, pipeline_names
from core.operations.running import runs, state
from tests.console.tui.conftest import ROWS
from tests.support.blocks import scripts  # noqa: F401
from tests.support.console import console
from tests.support.runs import execute_queued

ODD = {"use": "filter", "id": "odd", "where": "n % 2 = 1"}


def saved_steps(workspace):
    return export_pipeline(workspace, "test")["steps"]


@pytest.fixture
def editor_replaces(monkeypatch):
    """$EDITOR is a real program, which replaces some text. A test has no terminal to hand over."""
    monkeypatch.setattr("textual.app.App.suspend", lambda _: contextlib.nullcontext())

    def use(old, new):
        code = f"import sys; t = open(sys.argv[1]).read(); open(sys.argv[1], 'w').write(t.replace({old!r}, {new!r}))"
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-I", "-S", "-c", code]))

    return use


async def test_settings_are_checked_beside_their_fields_and_only_what_was_touched_changes(workspace, deck):
    deck.apply(ROWS, description="two\nlines", recorded_rows=7)
    before = export_pipeline(workspace, "test")
    async with console(workspace) as ui:
        await ui.press("e")
        await ui.fill("every", "often")
        await ui.press("ctrl+s")
        assert "'often' is not a duration" in ui.lines[ui.lines.index(ui.line_with("Every ")) + 1]
        await ui.fill("every", "6h")
        assert "Next runs: Mon 15 Jun 18:00, Tue 16 Jun 00:00, Tue 16 Jun 06:00 UTC" in ui.text
        await ui.fill("tags", "dam, north face")
        await ui.fill("Mail to", "ops@example.org")
        await ui.fill("stale_after", "12h")
        await ui.press("up", "right", "down", "down", "down", "space", "ctrl+s")
        assert "Saved test as version 2" in ui.news
    assert export_pipeline(workspace, "test") == before | {
        "every": "6h",
        "tags": ["dam", "north face"],
        "notify": {"email": {"to": ["ops@example.org"]}},
        "health": {"stale_after": "12h", "errored_after": 5, "pause_on_weekends": True},
    }


async def test_steps_are_added_previewed_pasted_moved_wired_and_removed(workspace, deck):
    deck.apply(ROWS, ODD)
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t", "a", *"compute", "enter")
        assert "this setting is required" in ui.words
        await ui.paste("double: [n * 2")
        await ui.press("escape", "j", "ctrl+s")
        assert "double: [n * 2" in ui.line_with("❯ New columns")
        await ui.fill("columns", "double: n * 2")
        await ui.press("escape", "P")
        assert execute_queued(workspace)[0].dry
        await ui.refresh()
        assert ui.line_with("│  3 ").split()[-4:-1] == ["3", "3", "6"]

        await ui.press("escape", "J", "y", "y", "escape", "v")
        await ui.paste(ui.app.clipboard.replace("double", "twice"))
        await ui.press("ctrl+s", "i", "right", "enter", "K", "g", "j", "D", "y", "ctrl+s")
    assert saved_steps(workspace)[1:] == [
        {"use": "compute", "id": "compute_2", "columns": {"twice": "n * 2"}, "input": "rows"},
        {"use": "compute", "id": "compute", "columns": {"double": "n * 2"}},
    ]


async def test_a_registered_block_is_added_as_a_step_from_the_list_of_runs(workspace, deck, scripts):
    scripts.add("resample", 'cp "$1" "$2"')
    deck.apply({"use": "list_files", "path": "*.wav"})
    async with console(workspace) as ui:
        await ui.press("enter", "e", "ctrl+t", "a")
        assert "JSON Lines, XML, HTML, TOB1, Parquet or zip" in ui.words  # Cut in its row, and whole beneath.
        await ui.press(*"resample", "enter", "ctrl+s")
    assert saved_steps(workspace)[1]["block"] == "resample"


async def test_a_step_shows_what_is_set_first_and_a_problem_waits_in_a_tab_not_yet_shown(workspace, deck):
    deck.apply({"use": "read_http", "url": "https://example.org", "time": "at", "series": "sensor"})
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t")
        assert "sensor" in ui.line_with(" Series columns ")
        await ui.press("escape")
        draft = drafts.open_draft(workspace, 1)
        drafts.keep(workspace, replace(draft, document=draft.document | {"every": "x"}))
        await ui.press("s", "enter", "ctrl+s")
        assert "'x' is not a duration" in ui.lines[ui.lines.index(ui.line_with("❯ Every ")) + 1]


async def test_a_draft_that_is_left_is_kept_and_a_newer_edit_is_not_overwritten_unasked(workspace, deck):
    deck.apply(ROWS)
    async with console(workspace) as ui:
        await ui.press("e")
        await ui.fill("description", "mine")
        await ui.press("ctrl+q", "n", "escape", "y")
        deck.apply(ROWS, description="theirs")
        await ui.press("e", "enter", "ctrl+s")
        assert "Someone saved version 2" in ui.words
        assert "-description: theirs" in ui.text
        await ui.press("n")
        assert export_pipeline(workspace, "test")["description"] == "theirs"
        await ui.press("ctrl+s", "y")
    assert export_pipeline(workspace, "test")["description"] == "mine"
    assert drafts.kept_file(workspace, 1) is None


async def test_text_that_the_editor_leaves_unreadable_is_kept_until_it_is_mended(
    workspace, deck, editor_replaces
):
    deck.apply(ROWS, ODD)
    async with console(workspace) as ui:
        editor_replaces("where: n % 2 = 1", "where: [n > 1")
        await ui.press("E")
        assert "Edit it again?" in ui.text
        await ui.press("n")
        assert "[n > 1" in drafts.kept_file(workspace, 1).read_text()
        editor_replaces("[n > 1", "n > 1")
        await ui.press("e", "enter")
        editor_replaces("n > 1", "n > 2")
        await ui.press("ctrl+o")
        assert "+    where: n > 2" in ui.text
        await ui.press("y")
    assert saved_steps(workspace)[1]["where"] == "n > 2"


async def test_a_new_pipeline_from_a_template_gets_its_secret(workspace):
    async with console(workspace) as ui:
        await ui.press("a", *"api-to-database", "enter", "ctrl+t", "ctrl+t")
        assert "never" in ui.line_with("vendor")
        await ui.press("e", *"hunter2", "enter", "ctrl+s")
        assert "api-to-database" in ui.line_with("❯")
    [secret] = secrets.list_secrets(workspace)
    assert secret.used_by == ("api-to-database",)
    assert secret.updated_at


async def test_a_new_pipeline_from_a_sample_file_loads_it(workspace, deck):
    deck.write("well.csv", "time,level\n2026-06-15 10:00,1.5\n2026-06-15 11:00,1.75\n")
    async with console(workspace) as ui:
        await ui.press("n", "enter", *"well.csv", "enter", "ctrl+s", "r")
    execute_queued(workspace)
    [run] = runs.list_runs(workspace, *pipeline_names(workspace))
    assert (run.status, run.new) == ("succeeded", 2)


async def test_state_is_shown_rewound_cleared_and_brought_back(workspace, logger):
    def positions():
        return {
            each.series: each.last_reading.hour for each in state.show_state(workspace, "logger").positions
        }

    async with console(workspace) as ui:
        await ui.press("s")
        assert "2026-06-15 08:00:00 UTC" in ui.line_with(" B ")
        await ui.press("r", *"2026-06-15 04:00", "enter")
        assert positions() == {"A": 4, "B": 4}
        await ui.press("C", "down", "enter", *"logger", "enter")
        assert positions() == {}
        await ui.press("u", "u")
        assert positions() == {"A": 11, "B": 8}
        assert "cleared all state (undone)" in ui.text
