"""Sensors, secrets, API keys, datasets, projects, blocks and settings."""

import pytest

from core.operations.admin import config, keys, secrets
from core.operations.data import blocks, datasets, projects
from core.operations.monitoring import sensors
from core.operations.running import runs
from core.pipelines.files import read_value
from core.secrets.vault import reveal
from tests.support.blocks import LIST, record, scripts  # noqa: F401
from tests.support.console import LARGE, console
from tests.support.mail import hooks  # noqa: F401


async def test_one_key_backfills_the_selected_gap_of_a_series(workspace, logger):
    async with console(workspace) as ui:
        await ui.press("3", "j")
        assert "Gaps in B" in ui.text
        await ui.press("b")
        window = runs.list_runs(workspace)[0].window
        assert (window.since.hour, window.until.hour, window.series) == (2, 6, ("B",))
        await ui.press("escape", "w")
        assert "over 30 days" in ui.text
        await ui.press("R", "y")
        assert [each.series for each in sensors.list_series(workspace) if each.retired] == ["B"]
        await ui.press("R")
        assert not any(each.retired for each in sensors.list_series(workspace))


async def test_secrets_are_added_replaced_whole_and_deleted(workspace):
    async with console(workspace) as ui:
        await ui.press("5", "]", "a", *"ssh", "enter", *" first ", "enter")
        assert reveal(workspace, "ssh") == " first "
        await ui.press("a", *"ssh", "enter", "x", "enter")
        assert "There is already a secret ssh" in ui.words
        await ui.press("escape", "e")
        await ui.paste("-----BEGIN-----\rabc\r-----END-----\r")
        await ui.press("enter")
        assert reveal(workspace, "ssh") == "-----BEGIN-----\nabc\n-----END-----"
        await ui.press("D", "y")
        assert secrets.list_secrets(workspace) == []


async def test_an_api_key_is_shown_once_and_revoked(workspace):
    async with console(workspace) as ui:
        await ui.press("5", "[", "a", *"ci", "down", "right", "enter", "y", "escape")
        key = ui.app.clipboard.strip()
        assert keys.authenticate(workspace, key).scope == "run"
        assert key not in ui.text
        await ui.press("D", "y")
        with pytest.raises(keys.UnknownKey):
            keys.authenticate(workspace, key)


async def test_datasets_projects_and_blocks(workspace, deck, scripts):
    scripts.arrive(**{"yes.1.wav": "a", "no.1.wav": "b"})
    copy = scripts.add("copy", 'echo "copying $1"; cp "$1" "$2"')
    deck.run(
        LIST,
        copy,
        {"use": "write_dataset", "dataset": "words"},
        {"use": "write_project", "project": "spotter"},
    )
    deck.write("more/yes.2.wav", "c")
    deck.write("tidy/tidy.sh", "true")
    async with console(workspace, LARGE) as ui:
        await ui.press("l", "[")
        assert "0 before, 2 after" in ui.words
        await ui.press("tab", "j", "i", *"no", "enter")
        assert "copying" in ui.text

        await ui.press("escape", "6", "a", "down", *"more/yes.2.wav", "enter")
        assert datasets.get_dataset(workspace, "words").count == 3
        await ui.press("enter", "f", *"name LIKE 'yes.2%'", "enter")
        assert "yes.2.wav" in ui.text
        assert "no.1" not in ui.text

        await ui.press("escape", "]", "x", *"frozen", "enter")
        assert len(list((deck.folder / "frozen").rglob("*.wav"))) == 2

        await ui.press(
            "]", "y", "y", "escape", "D", "y", "a", *"tidy", "down", "down", *"sh tidy.sh {in_file}", "enter"
        )
        assert read_value(ui.app.clipboard)["block"] == "copy"
        assert [block.name for block in blocks.list_blocks(workspace)] == ["tidy"]


async def test_failures_samples_snapshots_and_removals(workspace, deck):
    for name, rate in [("1", 16), ("2", 16), ("3", 8)]:
        record(deck, name, name, rate=rate, label="yes", speaker=f"s{name}")
    deck.run(
        LIST | {"sidecar": ".json"},
        {"use": "checklist", "rules": {"rate": "metadata->rate = 16"}},
        {"use": "write_dataset", "dataset": "words"},
        {"use": "write_project", "project": "spotter", "group": "speaker", "category": "training"},
    )
    async with console(workspace, LARGE) as ui:
        await ui.press("6", "enter", "!")
        assert "rate is 8" in ui.line_with("3.wav") and "1.wav" not in ui.text

        await ui.press("escape", "]", "enter")
        assert "none" in ui.line_with("━") and "2 groups, 0 in two splits" in ui.words
        await ui.press("s", *"march", "enter", "D", "enter", "y", "]")
        assert "was removed by hand" in ui.line_with("1.wav")
        await ui.press("]", *"/march", "enter", "v")
        assert "1 removed 1.wav" in ui.words

        await ui.press("escape", "escape", "escape", "D", *"spotter", "enter")
        assert projects.list_projects(workspace) == []


async def test_a_block_is_run_by_itself_and_copied_with_its_settings(workspace, deck, scripts):
    scripts.add(
        "copy", r'printf "at \033[1;32mrate\033[0m $3\n"; cp "$1" "$2"', "{in_file}", "{out_dir}", "{rate}"
    )
    async with console(workspace, LARGE) as ui:
        await ui.press("6", "[", "r")
        await ui.fill("path", str(deck.write("a.wav", "a")))
        await ui.fill("rate", "8")
        await ui.press("enter")
        await ui.until(lambda: "1 file made" in ui.words)
        assert "at rate 8" in ui.words
        await ui.until(lambda: "Stop" not in ui.lines[-1])
        await ui.press("y", "y")
        assert read_value(ui.app.clipboard)["parameters"] == {"rate": "8"}


async def test_a_dataset_of_rows_is_browsed(workspace, deck):
    deck.run(
        {"use": "rows", "rows": [{"brand": "Acme"}]},
        {"use": "write_dataset", "dataset": "brands", "mode": "append"},
    )
    async with console(workspace) as ui:
        await ui.press("6", "enter")
        assert "Acme" in ui.line_with("❯")


async def test_settings_are_checked_changed_and_tried(workspace, hooks):
    config.set_setting(workspace, "alerts.webhook", hooks.url)
    async with console(workspace) as ui:
        await ui.press("7", "e", *"Berlim", "enter")
        assert "there is no time zone" in ui.words
        await ui.fill("value", "Berlin")
        await ui.press("enter")
        assert workspace.timezone.key == "Europe/Berlin"
        await ui.press("t", "y")
        assert len(hooks.calls) == 1
        assert "✓" in ui.line_with("127.0.0.1")
