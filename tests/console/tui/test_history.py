from tests.support.console import console
from tests.support.history import ago, column, files, offers, put, table
from tests.support.runs import execute_queued


def steps(factor):
    return files(), {"use": "compute", "columns": {"w": f"v * {factor}"}}, table()


async def test_going_back_to_a_version_offers_a_replay(workspace, deck):
    put(deck, "a.csv", "time,v", (ago(2), 1))
    deck.apply(*steps(2))
    deck.run(*steps(3))
    async with console(workspace) as ui:
        await ui.press("v", "down", "enter", "y")
        assert "through an older version" in ui.words
        await ui.press("enter")
    execute_queued(workspace)
    assert column(deck, "SELECT w FROM t") == [2]


async def test_the_history_screen_shows_an_offer_and_declines_it(workspace, deck):
    put(deck, "a.csv", "time,v", (ago(2), 1))
    deck.run(*steps(2))
    deck.apply(*steps(3))
    async with console(workspace) as ui:
        await ui.press("h")
        assert "1 row" in ui.line_with("read_files")
        assert "older version" in ui.words
        await ui.press("a", *"none", "enter")
    assert not offers(deck)


async def test_erasing_says_which_rows_will_go(workspace, deck):
    put(deck, "a.csv", "time,v", (ago(2), 1))
    deck.run(*steps(2))
    async with console(workspace) as ui:
        await ui.press("h", "D", *"2026-06-15 11:59", "enter")
        assert "rows of every series before 2026-06-15 11:59" in ui.words
        await ui.press("y")
        assert ui.news == "Erased 1 row."
