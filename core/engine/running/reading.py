"""Reads one source: a thread parses ahead, a second keeps each round, and the caller delivers it."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from core.engine.context import RunContext, StepRun
from core.engine.leaks import require_no_secret_in_series
from core.engine.running.feeds import ALREADY_KNOWN, Change, Feed
from core.engine.running.overlaps import without_overlaps
from core.engine.running.rounds import ReadAhead, Round
from core.engine.state import Changes, Kind
from core.engine.step import Checkpoint, Source
from core.prefetch import prefetch
from core.tables.table import Table, match_column


@dataclass(frozen=True)
class KeptRound:
    changes: list[Change]
    state: Changes
    """The positions and the files of the history, which are saved as one."""


def read_rounds(source: Source, feed: Feed, context: RunContext) -> Generator[KeptRound, None, None]:
    run, gives_all = feed.run, feed.run.gives_all_at_once
    pieces = as_rounds(run, context.worked(run, partial(source.read, run)))
    with closing(ReadAhead(pieces)) as reading:
        is_held = gives_all and feed.may_count_twice
        rounds = without_overlaps(run, reading, feed.history) if is_held else reading
        with (
            closing(prefetch(kept(feed, rounds, feed.show if gives_all else None))) as ahead,
            _abandoning(run),
        ):
            yield from ahead
    if gives_all:
        yield KeptRound(feed.withdraw_deleted(), feed.take_changes())


def read_present(source: Source, feed: Feed, context: RunContext) -> Iterator[KeptRound]:
    """A source that has read on for its history is read once more, whole, for the targets that need that."""
    if not feed.node.is_shown or feed.run.gives_all_at_once:
        return
    run, rows = feed.run.beside(replace(feed.node, whole=True)), 0
    rejected = feed.run.log.report.rejected
    pieces = as_rounds(run, context.worked(feed.run, partial(source.read, run)))
    with closing(ReadAhead(pieces)) as reading, _abandoning(run):
        rounds = without_overlaps(run, reading, feed.history) if feed.may_count_twice else reading
        for table in (each.table for each in rounds if each.table is not None):
            feed.show(table)
            rows += len(table)
            context.check_stop()
    if feed.run.log.report.rejected > rejected:  # As after an edit. They are judged as a share of all rows.
        feed.run.log.count(ALREADY_KNOWN, rows)
    yield KeptRound(feed.withdraw_deleted(), feed.take_changes())


@contextmanager
def _abandoning(run: StepRun) -> Iterator[None]:
    try:
        yield
    except BaseException:
        run.is_abandoned = True  # The source may be in a long wait.
        raise


def retry_rounds(source: Source, feed: Feed, rejects: Table, context: RunContext) -> Iterator[KeptRound]:
    tables = context.worked(feed.run, partial(source.retry, rejects, feed.run))
    return kept(feed, as_rounds(feed.run, tables), partial(feed.show, is_missed=True))


def typed_again(run: StepRun, rejects: Table, context: RunContext) -> list[Table]:
    """A source's rejects that are sound now, for targets that take them past its feed."""
    source = run.node.step
    assert isinstance(source, Source)
    return [_as_asked(table, run) for table in context.worked(run, partial(source.retry, rejects, run))]


def kept(
    feed: Feed, rounds: Iterable[Round], show: Callable[[Table], None] | None = None
) -> Iterator[KeptRound]:
    """`show` is given each table once it is kept."""
    log = feed.run.log
    for current in rounds:
        changes = feed.keep(current.table, current.provenance, current.ended)
        for file in feed.losses.refused.keys() & current.ended:
            current.changes.entries.pop((feed.node.id, Kind.FILE, file.path), None)
        if current.table is not None:
            feed.run.rejects.notice(current.table)
            if show:
                show(current.table)
        given = sum(len(change.after) for change in changes)
        read = 0 if current.table is None else len(current.table)
        if read != given:
            log.notes[ALREADY_KNOWN] = max(0, log.notes.get(ALREADY_KNOWN, 0) + read - given)
        yield KeptRound(changes, Changes.joined([current.changes, feed.take_changes()]))


def as_rounds(run: StepRun, given: Iterable[Table | Checkpoint]) -> Generator[Round, None, None]:
    rows_left = run.assignment.row_limit
    for each in given:
        if isinstance(each, Checkpoint):
            yield Round(None, run.state.take_changes(), run.provenance.take(), each.ended)
            continue
        table = _as_asked(each, run).slice(0, rows_left)
        require_no_secret_in_series(table, run)
        yield Round(table, run.state.take_changes(), run.provenance.take())
        if rows_left is not None and not (rows_left := rows_left - len(table)):
            return
    yield Round(None, run.state.take_changes())


def _as_asked(table: Table, run: StepRun) -> Table:
    """With the source's own `key`, and without the columns that it is to `drop`."""
    rule = run.node.traits.history
    if rule is None or not table.columns:
        return table
    if dropped := [name for name in rule.drop if match_column(name, table.columns)]:
        table = table.drop(dropped)
    if rule.key and (len(table) or all(match_column(name, table.columns) for name in rule.key)):
        table = table.with_shape(replace(table.shape, key=tuple(map(table.find, rule.key))))
    return table
