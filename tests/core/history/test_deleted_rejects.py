"""A retry loads a reject only if its source has not taken the line back."""

import pytest

from core.engine.records.recording import load_table, save_table
from core.engine.records.reject_lines import READ_AT
from core.engine.records.rejects import stored_files
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.pipelines import delete_pipeline
from core.operations.running.rejects import list_rejects, retry_rejects
from tests.support.history import ago, column, files, problems, put, table

SCALE = {"use": "compute", "id": "scale", "columns": {"v": "v * 1"}}
TIMELESS = {"use": "read_files", "path": "a.csv"}


def check(limit):
    return {"use": "check", "id": "check", "rules": {"ok": f"v < {limit}"}}


def strict_and_loose(kind):
    """Steps that reject the values 60.5 and 70.5, and steps that take them."""
    source, target = (TIMELESS, table(mode="append")) if "no key" in kind else (files(), table())
    whole, any_number = source | {"types": {"v": "integer"}}, source | {"types": {"v": "number"}}
    if "reader" in kind:
        return [whole, target], [any_number, target]
    return [any_number, SCALE, check(50), target], [any_number, SCALE, check(100), target]


class Logger:
    def __init__(self, deck, clock, kind):
        self.deck, self.clock = deck, clock
        self.strict, self.loose = strict_and_loose(kind)
        deck.apply(*self.strict)

    def holds(self, *values, status="succeeded"):
        """A value's first digit gives its time."""
        put(self.deck, "a.csv", "time,v", *((ago(10 - int(str(value)[0])), value) for value in values))
        self.clock.advance("1m")
        self.deck.run(status=status)

    def retry(self):
        retry_rejects(self.deck.workspace, "test")

    def loaded_by_a_retry(self):
        self.deck.apply(*self.loose)
        self.retry()
        self.deck.run()
        return column(self.deck, "SELECT v FROM t WHERE v > 50 ORDER BY v")


@pytest.fixture(params=["reader", "check", "reader, no key", "check, no key"])
def logger(request, deck, clock):
    return Logger(deck, clock, request.param)


@pytest.mark.parametrize(
    ("versions", "loaded"),
    [
        ([(1, 2, 60.5, 70.5, 8), (1, 2, 8)], []),
        ([(1, 2, 60.5, 70.5, 8), (1, 2, 70.5, 8)], [70.5]),
        ([(1, 2, 60.5, 70.5, 8), (1, 2, 70.5, 8), (1, 2, 8)], []),
        ([(1, 2, 3), (1, 2, 3, 60.5), (1, 2, 3)], []),
        ([(1, 2, 60.5, 8), (1, 2, 3, 60.5, 8)], [60.5]),
        ([(1, 2, 60.5, 8), (1, 2, 3, 60.5, 8), (1, 2, 3, 8)], []),
        ([(1, 2, 60.5, 8), (1, 2, 8), (1, 2, 60.5, 8)], [60.5]),
        ([(1, 2, 60.5, 8), (1, 2, 61.5, 8)], [61.5]),
    ],
)
def test_a_retry_loads_the_lines_that_the_file_still_has(logger, versions, loaded):
    for values in versions:
        logger.holds(*values)

    assert logger.loaded_by_a_retry() == loaded


@pytest.mark.parametrize(
    "versions",
    [
        [(1, 2, 60.5), (7, 8, 9), (7, 9)],
        [(5, 60.5, 7, 8), (7, 8, 9), (7, 9)],
    ],
)
@pytest.mark.parametrize("is_retried_meanwhile", [False, True])
def test_a_reject_that_has_rolled_out_of_its_file_outlasts_an_edit(logger, versions, is_retried_meanwhile):
    for values in versions:
        if is_retried_meanwhile:
            logger.retry()
        logger.holds(*values)

    assert logger.loaded_by_a_retry() == [60.5]


def test_a_deletion_counts_in_the_run_that_rejects_the_row_again(logger):
    logger.holds(1, 2, 60.5, 8)
    logger.retry()
    logger.holds(1, 2, 8)

    assert logger.loaded_by_a_retry() == []


def test_a_deletion_counts_while_the_target_is_down(logger, deck):
    logger.holds(1, 2, 60.5, 8)
    path = deck.folder / "out.db"
    content = path.read_bytes()
    path.write_text("no database" * 100)
    logger.retry()
    logger.holds(1, 2, 8, status="failed")
    path.write_bytes(content)

    assert logger.loaded_by_a_retry() == []


def test_the_reject_of_a_deleted_line_says_so(logger, deck):
    logger.holds(1, 2, 60.5, 8)
    logger.holds(1, 2, 8)

    [reject] = list_rejects(deck.workspace, "test").rejects
    assert reject.reason.endswith("outdated by an edit to its line")
    assert set(reject.row) == {"time", "v"}
    assert not problems(deck)


def test_a_correction_that_a_filter_drops_outdates_the_reject(deck, clock):
    logger, wanted = Logger(deck, clock, "check"), {"use": "filter", "where": "v <> 6"}
    logger.loose = [files(), wanted, check(100), table()]
    deck.apply(files(), wanted, check(50), table())
    logger.holds(1, 2, 60.5, 8)
    logger.holds(1, 2, 6, 8)

    assert logger.loaded_by_a_retry() == []


def test_a_reject_stands_when_a_total_takes_its_neighbours_again(deck, clock):
    logger, daily = (
        Logger(deck, clock, "check"),
        {"use": "aggregate", "every": "1d", "columns": {"v": "sum(v)"}},
    )
    logger.loose = [files(), check(100), daily, table()]
    deck.apply(files(), check(50), daily, table())
    logger.holds(1, 2, 60.5)
    logger.holds(1, 2, 60.5, 8)

    assert logger.loaded_by_a_retry() == [71.5]


def test_a_reject_that_was_stored_with_no_time_of_reading_is_still_retried(logger, deck):
    logger.holds(1, 2, 60.5, 8)
    for path in stored_files(deck.workspace.rejects_folder(1)):
        save_table(path, load_table(path).drop([READ_AT]))
    logger.holds(1, 60.5, 8)

    assert 60.5 in logger.loaded_by_a_retry()


@pytest.mark.parametrize("kind", ["reader", "step"])
def test_a_duplicate_can_retry_the_rejects_of_a_deleted_original(deck, clock, workspace, kind):
    logger = Logger(deck, clock, kind)
    logger.holds(10, 20, 30, 60.5)
    duplicate_pipeline(workspace, "test", "copy")
    delete_pipeline(workspace, "test")

    deck.apply(*logger.loose, name="copy")
    assert retry_rejects(workspace, "copy") == 1
    assert deck.run(name="copy").new == 1
    assert list_rejects(workspace, "copy").total == 0
