"""What the sources share: one way from raw rows to a typed table, with its shape and its rejects."""

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.durations import Duration
from core.engine.context import Mode, StepRun
from core.engine.leaks import require_no_secret_as_number
from core.engine.settings import Columns
from core.engine.state import Kind
from core.engine.step import Source
from core.engine.traits import HistoryRule, KeyRule, Traits
from core.formats.documents.bare_formulas import no_result
from core.formats.headings import split_heading
from core.formats.raw import BadLine, Hints, RawRows, StatedZone, Values
from core.formats.settings import ReaderSettings
from core.history.provenance import ReadKind
from core.intake.clocks import SHIFT
from core.intake.conversion import Converted, Converter
from core.intake.labels import labelled
from core.intake.settings import TypeSettings
from core.intake.shifted import ShiftedRows
from core.intake.timing import Sequencing
from core.progress.positions import Positions
from core.roles import Role
from core.tables.leaks import with_hidden_names
from core.tables.matching import ranks
from core.tables.table import Table, match_column

LINE_TEXT = "(line)"
"""The one column of a reject that could not be split into cells."""
_OFFSET = "(offset from UTC)"
_REPEATED_HOUR = "repeated hour"


class TypedSource(TypeSettings, Source):
    """A source whose rows go through an `Intake`."""

    key: Columns = Field(
        [], description="The columns that identify a row; by default the series and the time."
    )
    keep: Annotated[Duration | None, Role.TRANSPORT] = Field(
        None, description="How long the history keeps a row; by default for ever."
    )
    drop: Columns = Field([], description="Columns to leave out before the rows are kept.")

    @property
    def unmeasured(self) -> list[str]:
        return [*self.series, *self.key, *self.drop]

    @property
    def traits(self) -> Traits:
        return Traits(
            key=KeyRule.MAKES if self.time or self.key else KeyRule.DROPS,
            has_time=bool(self.time),
            dating=repr([self.time, self.time_format, self.timezone, self.series]),
            gives_future="max_future" in self.model_fields_set,
            history=HistoryRule(
                tuple(self.key), self.keep, tuple(self.drop), names_series=bool(self.series or self.key)
            ),
        )

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        yield from Intake(self, run).retry(rejects)


class Intake:
    """Types one step's rows in one run. Settings that are also `ReaderSettings` supply `decimal` and `missing`."""

    def __init__(self, settings: TypeSettings, run: StepRun) -> None:
        self._settings, self._run = settings, run
        self._reader = settings if isinstance(settings, ReaderSettings) else ReaderSettings()
        self._shifted = ShiftedRows(run)
        self._zone = run.zone.key
        self._converter = Converter(settings, self._reader, run.state[Kind.TYPES], self._zone, run.log.warn)
        self._cursors: MutableMapping[str, Any] = (
            {} if run.window or run.mode is Mode.ALL else run.state[Kind.CURSOR]
        )

    def take(self, raw: RawRows, place: str, not_before: datetime | None = None) -> Table:
        """Type a batch from a reader. `place` is its file or address.

        A source that asks again for rows that it has had gives `not_before`, the start of what it asked for.
        """
        self.reject_lines(raw.bad_lines, place)
        return self.type(
            self.labelled(raw), self._run.origins.of_lines(place, raw.lines), raw.hints, not_before
        )

    def labelled(self, raw: RawRows) -> pa.Table:
        """The rows, with the labels of their file that `series` and `carry` name."""
        return labelled(raw, [*self._settings.series, *self._reader.carry])

    def type(
        self, data: pa.Table, origins: Values, hints: Hints, not_before: datetime | None = None
    ) -> Table:
        """Give the sound rows, and reject the others."""
        self._require_results(hints)
        if (hide := self._run.secrets.scrubber.distinct).pattern and data.num_columns:
            data = with_hidden_names(data, hide)
        reached = dict(self._cursors.get(_REPEATED_HOUR, {}))
        table = self._sound_rows(data, origins, hints, Sequencing(reached, not_before))
        if reached:
            self._cursors[_REPEATED_HOUR] = reached
        return table

    def _require_results(self, hints: Hints) -> None:
        dropped = self._settings.drop if isinstance(self._settings, TypedSource) else []
        for column, cell in hints.uncalculated.items():
            if not any(match_column(name, dropped) for name in (column, split_heading(column).name)):
                raise no_result(f"cell {cell} ({column})", f"If you do not need {column}, list it in `drop`.")

    def nothing(self) -> Iterator[Table]:
        """A table with no rows, if the columns are known from earlier runs."""
        if self._run.state[Kind.TYPES]:
            table = self._converter.empty()
            yield Table(table.data, pa.array([], pa.int64()), table.shape)

    def look(self, raw: RawRows) -> Table:
        """The sound rows of a batch that is read only to compare it. Nothing is rejected or remembered."""
        memory = dict(self._run.state[Kind.TYPES])
        converter = Converter(self._settings, self._reader, memory, self._zone, lambda _: None)
        converted = converter.convert(raw.data, raw.hints, None, None)
        table = Table(converted.data, raw.lines, converted.shape)
        return table if converted.reasons is None else table.filter(pc.is_null(converted.reasons))

    def reject_lines(self, lines: Sequence[BadLine], place: str) -> None:
        if lines:
            origins = self._run.origins.of_lines(place, pa.array([bad.line for bad in lines]))
            table = Table(pa.table({LINE_TEXT: [bad.text for bad in lines]}), origins)
            self._run.rejects.add(
                table, [bad.reason for bad in lines], may_have_moved=self._is_from_start(table)
            )

    def retry(self, rejects: Table) -> Iterator[Table]:
        if LINE_TEXT in rejects.columns:
            self._run.rejects.add(
                rejects, "the line does not fit the table; mend the file, and it is read again"
            )
            return
        shift = 0
        if SHIFT in rejects.columns:  # A file of rejects has one for all of its rows.
            shift, rejects = rejects.data[SHIFT][0].as_py(), rejects.drop([SHIFT])
        offsets = rejects.data[_OFFSET] if _OFFSET in rejects.columns else pa.repeat("", len(rejects))
        for offset in pc.unique(offsets).to_pylist():
            rows = rejects.filter(pc.equal(offsets, offset)).drop([_OFFSET] if offset else [])
            zone = StatedZone(offset, "the file") if offset else None
            hints = Hints(zone=zone, typed=not isinstance(self._settings, ReaderSettings))
            table = self._sound_rows(rows.data, rows.origins, hints, None, shift)
            Positions(self._run).note_retried(table)
            yield table

    def _sound_rows(
        self, data: pa.Table, origins: Values, hints: Hints, sequencing: Sequencing | None, shift: int = 0
    ) -> Table:
        rejects, latest = self._run.rejects, self._run.now() + self._settings.max_future
        shifts = pa.repeat(shift, data.num_rows) if shift else None
        if not shift and data.num_rows and self._settings.time and rejects.has_shifted:
            shifts = self._known_shifts(data, origins, hints, latest, sequencing)
            # A file that lacked the row would withdraw it. In an answer it would move a position.
            if (provenance := self._run.provenance.of(origins[0].as_py())) and provenance.file < 0:
                data, origins, shifts = (each.filter(shifts.is_null()) for each in (data, origins, shifts))
            shifts = shifts.fill_null(0)
        converted = self._converter.convert(data, hints, latest, sequencing, shifts)
        table = Table(converted.data, origins, converted.shape)
        require_no_secret_as_number(table, self._run)
        if converted.reasons is None and not (len(table) and shift):
            return table
        written, is_sound = _as_written(converted, origins, hints), _are_sound(converted)
        if shift:
            rejects.note_shifted(
                written.filter(is_sound), ranks(table.data[table.shape.time]).filter(is_sound)
            )
        if converted.reasons is not None:
            faulty = pc.invert(is_sound)
            rows, reasons = written.filter(faulty), converted.reasons.filter(faulty)
            rejects.add(rows, reasons, typed=table.filter(faulty), may_have_moved=self._is_from_start(rows))
        return table.filter(is_sound)

    def _is_from_start(self, rows: Table) -> bool:
        """Whether they are of a file that is read from its start, and may hold old lines at other places."""
        provenance = self._run.provenance.of(rows.origins[0].as_py()) if len(rows) else None
        return bool(provenance and provenance.file > 0 and provenance.reading is not ReadKind.APPENDED)

    def _known_shifts(
        self, data: pa.Table, origins: Values, hints: Hints, latest: datetime, sequencing: Sequencing | None
    ) -> Values:
        """The source still has the rows that were loaded with a shift at their wrong times. Null for the others."""
        trial = sequencing and replace(sequencing, reached=dict(sequencing.reached))
        converted = self._converter.convert(data, hints, latest, trial)
        table = Table(converted.data, origins, converted.shape)
        times = self._shifted.true_times(_as_written(converted, origins, hints), table, _are_sound(converted))
        return pc.subtract(times, ranks(table.data[table.shape.time]))


def _are_sound(converted: Converted) -> Values:
    return (
        pa.repeat(True, converted.data.num_rows)
        if converted.reasons is None
        else pc.is_null(converted.reasons)
    )


def _as_written(converted: Converted, origins: Values, hints: Hints) -> Table:
    """The rows in the form in which rejects are kept."""
    rows = Table(converted.written, origins)
    was_used = hints.zone and converted.timed and converted.timed.zone_source == hints.zone.place
    if hints.zone and (hints.zone.is_firm or was_used):  # A retry no longer has the file to ask.
        return rows.with_column(_OFFSET, pa.repeat(hints.zone.text, len(rows)))
    return rows
