"""Whole screens as text. After a change that is meant, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
from pathlib import Path

import pytest
from rich.console import Console
from textual import events
from textual.color import Color
from textual.geometry import Size

from console.tui import actions, theme
from console.tui.widgets.columns import GAP, Column, share
from console.tui.widgets.graph import draw
from console.tui.widgets.plot import Plot
from tests.support.console import LARGE, SMALL, console

SNAPSHOTS = Path(__file__).with_name("snapshots")
TOUR = {"pipelines": [], "run": ["l", "j", "enter"], "steps": ["e"], "sensors": ["3"]}


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x50"])
async def test_screens_look_as_they_did(workspace, deck, service, size, monkeypatch):
    readings = [
        {"sensor": name, "at": f"2026-06-15T{hour:02}:00Z", "level": hour}
        for name in "AB"
        for hour in (7, 8, 9, 12)
    ]
    deck.run(
        {"use": "rows", "rows": readings, "time": "at", "series": "sensor"},
        {"use": "check", "rules": {"plausible": "level < 12"}},
        {"use": "compute", "id": "in_mm", "columns": {"mm": "level * 1000"}},
        {"use": "sort", "input": "rows", "by": "level"},
        name="levels",
        folder="/srv/site",
    )
    monkeypatch.setattr("console.tui.screens.run_story.took", lambda _: "0.25s")
    monkeypatch.setattr("console.tui.screens.run.took", lambda _: "0.05s")
    async with console(workspace, size) as ui:
        for name, keys in TOUR.items():
            await ui.press(*keys)
            path = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
            if os.environ.get("UPDATE_SNAPSHOTS"):
                path.write_text(ui.text + "\n", encoding="utf-8")
            assert ui.text + "\n" == path.read_text(encoding="utf-8")


async def test_without_colour_the_focus_and_the_cursor_still_show(workspace, logger, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with console(workspace) as ui:
        await ui.press("l")
        assert ui.line_with("Steps").startswith("┏━ Steps")
        assert "╭─ [Log]" in ui.text
        styles = [segment.style for strip in ui.strips for segment in strip if segment.style]
        assert all(style.color is None or style.color.is_default for style in styles)
        assert any(style.reverse for style in styles)


async def test_screens_follow_a_resize_and_a_change_of_theme_made_while_they_were_away(workspace, logger):
    async with console(workspace) as ui:
        await ui.press("3", "1", "T")
        ui.app.post_message(events.Resize(Size(*LARGE), Size(*LARGE)))
        await ui.until(lambda: "Goes stale" in ui.text)
        await ui.press("3")
        assert "A/level" in ui.line_with("Sensors, worst first")
        assert ui.app.screen.styles.background == Color.parse(theme.LIGHT.background)


async def test_a_key_removes_a_toast_that_has_been_read(workspace, logger):
    async with console(workspace, toasts=True) as ui:
        await ui.press("p", "j")
        assert "Paused logger" in ui.text
        ui.app.reading_time = 0
        await ui.press("j")
        assert "Paused logger" not in ui.text


def test_columns_that_may_be_cut_give_way_before_a_table_overflows():
    columns = [Column("name", str, most=20), Column("note", str, fills=True), Column("map", str)]
    assert [width for _, width in share(columns, [20, 0, 24], 52 + 3 * GAP)] == [16, 12, 24]


def test_branches_and_merges_are_drawn():
    steps = {"a": [], "log": ["a"], "b": [], "c": [], "join": ["a", "c"], "all": ["join", "b"]}
    assert [row for pair in draw(steps).values() for row in pair] == [
        *("●", "│"),
        *("├─●", "│"),
        *("│ ●", "│ │"),
        *("│ │ ●", "│ │ │"),
        *("●─│─╯", "│ │"),
        *("●─╯", ""),
    ]


def test_one_huge_run_does_not_flatten_a_plot():
    plot = Plot("Rows", [(value, "") for value in (9000, 10, 0, 10, 20)], str, height=3)
    assert ["".join(part.text for part in row).rstrip() for row in Console(width=40).render_lines(plot)] == [
        "Rows  last 20  most 9000",
        "▲",
        "█       ▃",
        "█ ▅ ▁ ▅ █",
    ]


def test_no_key_means_two_things_in_one_group():
    for title, bindings in actions.GROUPS.items():
        keys = [key for binding in bindings for key in binding.key.split(",")]
        assert len(keys) == len(set(keys)), title
