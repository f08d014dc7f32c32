"""Erasing rows from a pipeline's history for good."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from core.activity import Subject, record
from core.clock import micros
from core.engine.records.recording import file_name
from core.engine.state import Kind
from core.errors import Conflict
from core.history.columns import READ_AT
from core.history.numbers import Numbers
from core.history.parts import ALL_IDS, COLUMNS, SUMMARY
from core.history.scope import EARLIEST, LATEST, Scope, Spans, WindowScope
from core.history.shelf import Shelf
from core.history.source_history import History, Identity
from core.operations.changing import changing
from core.operations.lookup import PipelineRef, find_pipeline, require_series
from core.operations.running.history import show_history
from core.secrets.scrubber import Scrubber
from core.sensors.latest import ABOUT, LATEST_READINGS, ROW_UNITS, load_latest, packed
from core.sensors.logs.calibrated import CalibratedLog, ReadingShelf
from core.service.history_space import remove_unlisted
from core.tables.table import fold
from core.tables.window import ALL_TIME, Window
from core.words import counted
from core.workspace import Workspace
from store import state


def forget_history(
    workspace: Workspace, pipeline: PipelineRef, series: Sequence[str] = (), before: datetime | None = None
) -> int:
    """Give the number of rows that were erased. What `state clear` had set aside goes too."""
    if lagging := [each.step for each in show_history(workspace, pipeline).targets if each.behind]:
        raise Conflict(
            f"{lagging[0]} is behind, and would never get the rows that it lacks.",
            "Let it catch up first, or take it out of the pipeline.",
        )
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        require_series(db, row, series)
        stored, watched = (state.of_kind(db, row.id, kind) for kind in (Kind.HISTORY, Kind.SENSORS))

    erased, rewritten, now = 0, dict[str, dict[str, Any]](), micros(workspace.clock.now())
    limit = micros(before) if before else LATEST
    for step, entries in stored.items():
        rewritten[step] = dict(entries)
        shelved = workspace.history_folder(row.id) / file_name(step), rewritten[step], workspace, Scrubber()
        if COLUMNS in entries:
            history = History(Shelf(*shelved), Numbers({}), Identity())
            if scope := _scope(history, series, before):
                complete_from = None if series else now
                if before:
                    complete_from = micros(before)
                if series and entries.get(SUMMARY, {}).get("mixes_series"):  # Its totals would shrink unseen.
                    names = history.identifying_columns
                    history.missing.add(history.rows.read(scope), (), names, names, history.shape.time)
                erased += history.erase(scope, ALL_IDS, now, complete_from)
        elif step in watched:
            sensors = _sensors_of(watched[step], series) if series else None
            CalibratedLog(ReadingShelf(*shelved)).erase(limit, sensors)

    with changing(workspace, row.id) as (db, row):
        if state.of_kind(db, row.id, Kind.HISTORY) != stored:
            raise Conflict(
                f"{row.name} read new rows meanwhile, so nothing was erased.", "Try again, or pause it first."
            )
        for step, entries in rewritten.items():
            state.replace(db, row.id, step, Kind.HISTORY, entries)
        for step, entries in watched.items():
            state.replace(db, row.id, step, Kind.SENSORS, _without_erased(entries, series, limit))
        record(db, workspace, "forget", Subject.of(row), f"{counted(erased, 'row')} of its history")
        row.state_epoch += 1  # A run in flight has the old list of files.
        remove_unlisted(db, workspace, row.id, keeps_set_aside=False)
    return erased


def _sensors_of(entries: Mapping[str, Any], series: Sequence[str]) -> list[str]:
    """A register may spell a series in another case."""
    wanted = set(map(fold, series))
    return [
        name for name, latest in load_latest(entries).items() if not series or fold(latest.series) in wanted
    ]


def _without_erased(entries: Mapping[str, Any], series: Sequence[str], limit: int) -> dict[str, Any]:
    """A latest value goes with its reading. The next run looks at every sensor anew."""
    latest, chosen = load_latest(entries), set(_sensors_of(entries, series))
    kept = {name: each for name, each in latest.items() if name not in chosen or (each.time or 0) >= limit}
    left = {each.series for each in kept.values()}
    units = {
        column: {name: had for name, had in by_series.items() if name in left}
        for column, by_series in entries.get(ROW_UNITS, {}).items()
    }
    return {LATEST_READINGS: packed(kept), ABOUT: entries.get(ABOUT, "{}"), ROW_UNITS: units}


def _scope(history: History, series: Sequence[str], before: datetime | None) -> Scope | None:
    """None if the source has no such rows. Those with no time go by when they were read."""
    until = before - timedelta(microseconds=1) if before else ALL_TIME.until
    if history.shape.time:
        return WindowScope(Window(ALL_TIME.since, until, tuple(series)), history.shape)
    return None if series else Spans(READ_AT, [(EARLIEST, micros(until))])
