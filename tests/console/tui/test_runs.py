from core.engine.records.log import LogLevel, LogLine, append_log
from core.engine.reports import RunStatus
from core.operations.running import rejects, runs
from core.service.outcome import Cutoff, end_run
from tests.support.console import LARGE, console
from tests.support.history import table
from tests.support.runs import execute_queued


async def test_runs_are_listed_narrowed_run_again_and_stopped(workspace, fleet):
    async with console(workspace) as ui:
        await ui.press("2")
        assert "mast" in ui.line_with("❯")
        await ui.press("!")
        assert "mast" not in ui.text
        await ui.press("r", "1", "enter")
        assert "queued" in ui.line_with("❯")
        await ui.press("X", "y")
        assert [run.status for run in runs.list_runs(workspace, "dam")] == ["stopped", "failed"]


async def test_an_interrupted_run_is_among_the_failures(workspace, fleet):
    end_run(workspace, runs.start_run(workspace, "mast").id, Cutoff(RunStatus.INTERRUPTED, "It died."))
    async with console(workspace) as ui:
        await ui.press("2", "!")
        assert "interrupted" in ui.line_with("mast")


async def test_a_failure_leads_with_what_went_wrong_and_what_to_try(workspace, fleet):
    async with console(workspace) as ui:
        await ui.press("l")
        failed = runs.list_runs(workspace, "dam")[0]
        assert "What went wrong" in ui.lines[2]
        assert f"Try: {failed.hint}" in ui.words
        await ui.press("r")
        assert "queued" in ui.lines[1]
        await ui.press("X", "y")
        assert runs.list_runs(workspace, "dam")[0].status == "stopped"
        await ui.press("e")
        assert "gone/*.csv" in ui.text


async def test_rows_rejects_and_the_way_of_a_row(workspace, logger):
    async with console(workspace, LARGE) as ui:
        await ui.press("l", "j", "j", "enter")
        await ui.press("j", "j")
        assert "2026-06-15 02:00:00 UTC" in ui.line_with("❯  3")
        assert "mm 2000" in ui.words
        await ui.press("t", "y")
        assert "in.csv:4" in ui.app.clipboard
        await ui.press("escape", "enter", "y")
        assert '"mm": 2000' in ui.app.clipboard
        await ui.press("escape", "tab", "k", "]")
        assert "plausible" in ui.line_with("❯ 1")
        await ui.press("]")
        assert "19 in, 18 out, 1 rejected" in ui.words
        await ui.press("[")
        assert "[Rejects 1]" in ui.text


async def test_any_row_of_a_long_wide_table_can_be_reached(workspace, deck):
    wide = ", ".join(f"'cell {n} of ' || range AS column_{n}" for n in range(6))
    deck.run(
        {"use": "rows", "rows": [{"n": 1}]},
        {"use": "query", "sql": f"SELECT {wide} FROM input, range(20000)"},
    )
    async with console(workspace) as ui:
        await ui.press("l", "j", "enter")
        await ui.press("G")
        assert "cell 0 of 19999" in ui.line_with("❯ 20,000")
        await ui.press(*["right"] * 6)
        assert "cell 5 of 19999" in ui.text
        await ui.press("left")
        assert "cell 5 of 19999" not in ui.text


async def test_the_log_follows_until_it_is_scrolled_or_searched(workspace, logger, clock):
    def log(*messages, level=LogLevel.INFO):
        for message in messages:
            append_log(workspace.run_folder(logger.id), LogLine(clock.now(), level, "check", message))

    log("needle one", *(f"hay {n}" for n in range(40)), "Needle two", "hay last")
    log("whisper", level=LogLevel.DEBUG)
    async with console(workspace) as ui:
        await ui.press("l")
        assert "hay last" in ui.text
        await ui.press(*"/needle", "enter")
        assert "2 found" in ui.text
        log("news")
        await ui.refresh()
        assert "needle one" in ui.text
        assert "43 lines below" in ui.text
        await ui.press("n")
        assert "Needle two" in ui.text
        await ui.press("N", "enter", "y", "escape")
        assert ui.app.clipboard == "needle one"
        await ui.press("escape", "f")
        assert "news" in ui.text
        assert "whisper" not in ui.text
        await ui.press("L", "L", "L")
        assert "whisper" in ui.text
        await ui.press("y", "y")
        assert "2026-06-15 12:00:00 UTC info check: hay 7\n" in ui.app.clipboard


async def test_rejects_are_read_retried_and_dismissed(workspace, logger):
    async with console(workspace) as ui:
        await ui.press("x", "enter")
        assert "999" in ui.line_with("level ")
        await ui.press("escape", "r")
        assert execute_queued(workspace)[0].steps[1]["rows_in"] == 1
        await ui.press("escape", "D", "y")
        assert rejects.list_rejects(workspace, "logger").total == 0
        assert "No rows are set aside" in ui.text


async def test_a_collapsed_result_is_accepted_from_the_list_or_from_its_run(workspace, deck):
    def run_with(rows, *steps):
        deck.write("a.csv", "n\n" + "1\n" * rows)
        deck.run(*steps, status=None)

    run_with(950, {"use": "read_files", "path": "a.csv"}, table(mode="replace"))
    for keys, rows in (("A", 100), ("lA", 10)):
        run_with(rows)
        async with console(workspace) as ui:
            await ui.press(*keys)
            assert f"gave {rows} rows, usually" in ui.words
            await ui.press("y")
            execute_queued(workspace)
            assert deck.sql("SELECT count(*) FROM t") == [(rows,)]
