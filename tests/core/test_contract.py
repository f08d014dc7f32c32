"""A new source and a new target need one line each in the catalog, and nothing else."""

from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest

from core.engine.reports import Trigger
from core.operations.admin.backups import back_up, restore
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.pipelines import export_pipeline
from core.operations.running import runs, state
from core.secrets import vault
from core.steps import catalog
from tests.support.console import console

TOYS = Path(__file__).parents[1] / "support" / "toys"
CLOCK = {"use": "read_clock", "hours": 4}
LINES = {"use": "write_lines", "file": "hours.txt"}


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for use, group in (("read_clock", "sources"), ("write_lines", "targets")):
        package = import_module(f"core.steps.{group}")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(TOYS / group)])
        monkeypatch.setitem(catalog.GROUP_OF, use, group)


def hours(deck, run):
    return [row["at"].hour for row in deck.rows(run, "read_clock")]


def test_a_rewind_and_a_resync_ask_the_source_again(deck, workspace, clock):
    assert hours(deck, deck.run(CLOCK, LINES)) == [9, 10, 11, 12]
    assert hours(deck, deck.run()) == []

    state.rewind_state(workspace, "test", clock.now() - timedelta(minutes=90))
    assert hours(deck, deck.run()) == [11, 12]

    resync = deck.run(trigger=Trigger.RESYNC, window=runs.resync_window(workspace, "test"))
    assert hours(deck, resync) == [9, 10, 11, 12]
    assert hours(deck, deck.run()) == []


def test_a_duplicate_starts_at_its_backtrack(deck, workspace):
    deck.run(CLOCK, LINES)
    duplicate_pipeline(workspace, "test", "twin", backtrack=timedelta(minutes=30))
    assert hours(deck, deck.run(name="twin")) == [12]


def test_a_restore_repeats_nothing_or_holds_the_pipeline(deck, workspace, clock, tmp_path):
    deck.run(CLOCK, LINES)
    backup = back_up(workspace, tmp_path).path
    clock.sleep(3600)
    deck.run()

    assert not restore(workspace.home, backup).held
    deck.run()
    assert (deck.folder / "hours.txt").read_text().split() == ["09", "10", "11", "12", "13"]
    assert list(restore(tmp_path / "another machine", backup).held) == ["test"]


def test_a_declared_credential_goes_to_the_vault(deck, workspace):
    deck.apply(CLOCK, LINES | {"word": "sesame"})
    assert export_pipeline(workspace, "test")["steps"][1]["word"] == "{{ secret.typed_word }}"
    assert vault.reveal(workspace, "typed_word") == "sesame"


async def test_the_console_has_a_form_for_each(deck, workspace):
    deck.apply(CLOCK, LINES)
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t", "enter")
        await ui.fill("hours", "6")
        assert "How many hours back the first run goes." in ui.text
        await ui.press("escape", "ctrl+s")
    assert export_pipeline(workspace, "test")["steps"][0]["hours"] == 6
