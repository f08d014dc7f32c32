"""Names, cells, errors and typing are shown as they are, whatever they hold."""

from tests.support.console import console

HOSTILE = "[/[red]x\x1b[2J"
SHOWN = r"[/[red]x\x1b[2J"


def shown_literally(ui):
    return SHOWN in ui.text and "\x1b" not in ui.text


async def test_markup_and_escape_codes_are_text_on_every_screen(workspace, deck):
    rows = {"use": "rows", "id": "[b]", "rows": [{HOSTILE: HOSTILE, "at": "2026-06-15T10:00Z"}]}
    check = {"use": "check", "rules": {HOSTILE: "false"}}
    deck.run(rows, check, name=HOSTILE, description=HOSTILE, tags=[HOSTILE])
    broken = {"use": "compute", "columns": {"n": f"error('{HOSTILE}')"}}
    deck.run(rows, broken, name="broken", status="failed", health={"errored_after": 1})
    async with console(workspace, toasts=True) as ui:
        assert shown_literally(ui)
        await ui.press("l")
        assert shown_literally(ui)
        await ui.press("escape", "4")
        assert shown_literally(ui)
        await ui.press("1")
        await ui.press("/")
        await ui.paste(HOSTILE[:8])
        await ui.press("enter", "G")
        for keys in (["w"], ["y"], ["d"], ["D"], ["x"], ["e"], ["enter"], ["l", "]"], [":", "["]):
            await ui.press(*keys)
            assert shown_literally(ui), keys
            await ui.press("escape")
        await ui.press("r")
        assert SHOWN in ui.news
        await ui.press("/")
        await ui.paste("\x1b[2J")
        assert shown_literally(ui)
