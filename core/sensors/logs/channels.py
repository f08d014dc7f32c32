"""Each column of numbers in a source's history, as a sensor of each series."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import BOOKKEEPING, CHANGE, CLASHES, GONE, ID
from core.history.numbers import Numbers
from core.history.parts import ADDED, REVISED, Part, Place
from core.history.row_log import RowLog
from core.history.scope import Scope, Spans
from core.history.shelf import FEW_ROWS, RECENT, Shelf
from core.history.source_history import History, Identity
from core.sensors.channels import naming_columns, sensor_columns
from core.sensors.latest import NewestRow
from core.sensors.logs.log import READINGS, ROWS_AT_ONCE, News
from core.sensors.names import channel_name, column_of
from core.sensors.quality.flags import flagged_by_hand
from core.sensors.quality.rules import MISSING, UNTESTED, FlaggedPeriod
from core.sensors.timeline import (
    EARLIEST,
    LATEST,
    Timeline,
    column,
    finite,
    last_of_each_time,
    ranges,
    whole_numbers,
)
from core.sensors.units import KnownUnits, RowUnits, unit_columns
from core.tables.matching import among_rows
from core.tables.schemas import conform
from core.tables.series import series_names, times_of
from core.tables.table import Table


class ChannelLog:
    def __init__(self, shelf: Shelf, flagged: Sequence[FlaggedPeriod], units: KnownUnits) -> None:
        """`news` brings `units` up to date."""
        self._shelf, self._flagged = shelf, flagged
        history = History(shelf, Numbers({}), Identity())
        self._schema, self._shape = history.columns, history.shape
        self._naming = naming_columns(self._schema, self._shape)
        self.columns = sensor_columns(self._schema, self._shape) if self._shape.time else []
        self.units = RowUnits(unit_columns(self._schema, self.columns), units)

    @property
    def last_change(self) -> int:
        parts = (part for kind in (ADDED, REVISED) for part in self._shelf.parts(kind))
        return max((part.changes[1] for part in parts), default=0)

    def news(self, after: int) -> Iterator[Mapping[str, News]]:
        log = self._row_log(self.columns, CHANGE, CLASHES)
        for before, now, _ in log.since(Place(after)):
            if before.num_rows:
                places = now.select([*self._naming, self._shape.time])
                gone = before.filter(pc.invert(among_rows(before, places))).drop_columns(self.columns)
                now = pa.concat_tables([conform(gone, now.schema), now])
            if now.num_rows:
                yield self._summed_up(now)

    def newest_rows(self, after: int) -> Iterator[Mapping[str, NewestRow] | None]:
        """By series, a file at a time. None where the newest rows do not tell each sensor's latest."""
        if self.units.columns:
            yield None
        place = Place(after)
        for part in self._row_log([]).lacking(place):
            yield self._newest_in(part, place, self._newest_of_last_days(part, place))

    def read(
        self, sensors: Sequence[tuple[str, str]], first: int = EARLIEST, last: int = LATEST
    ) -> Iterator[pa.Table]:
        assert self._shape.time
        span = Spans(self._shape.time, [(first, last)])
        rows = sum(part.rows for part in self._shelf.parts(ADDED) if span.may_meet(part.ranges))
        wanted = [(series, column_of(name, series), number) for number, (name, series) in enumerate(sensors)]
        known = {*self.columns, *self.units.later_columns()}
        wanted = sorted((each for each in wanted if each[1] in known), key=lambda each: each[1])
        # All series together have at most these rows, however many of them are asked for.
        at_once = max(ROWS_AT_ONCE * len({series for series, _, _ in wanted}) // max(rows, 1), 1)
        for start in range(0, len(wanted), at_once):
            batch = sorted(wanted[start : start + at_once], key=lambda each: each[2])
            yield self._with_flags(self._readings(batch, span), sensors)

    def dates(self, first: int, after: int = -1, series: Collection[str] = ()) -> dict[str, list[int]]:
        """Of the rows from `first` on that came after a change, in the order of reading: by these series, or by all."""
        assert self._shape.time
        scope: Scope = (span := Spans(self._shape.time, [(first, LATEST)]))
        if series:
            scope = _OfSeries(span, self._naming, pa.array(list(series), pa.string()))
        log = self._row_log([], CHANGE)
        rows = pa.concat_tables(
            [log.nothing(), *(log.read_file(each, scope) for each in log.lacking(Place(after)))]
        )
        if not rows.num_rows:
            return {}
        rows = rows.filter(pc.greater(rows[CHANGE], after)).sort_by(
            [(CHANGE, "ascending"), (ID, "ascending")]
        )
        table = Table.unpack(rows, self._shape)
        dated = pa.table({"series": series_names(table, self._naming), "time": times_of(table)})
        found = dated.group_by("series", use_threads=False).aggregate([("time", "list")])
        return dict(zip(found["series"].to_pylist(), found["time_list"].to_pylist(), strict=True))

    def _readings(self, wanted: list[tuple[str, str, int]], span: Spans) -> pa.Table:
        series, columns = (
            pa.array([each[at] for each in wanted], pa.string()).dictionary_encode() for at in (0, 1)
        )
        names = columns.dictionary.to_pylist()
        scope = _OfSeries(span, self._naming, series.dictionary)
        later = self.units.later_columns()
        log = self._row_log([later[name][0] if name in later else name for name in names])
        table = Table.unpack(pa.concat_tables([log.nothing(), *log.read(scope)]), self._shape)
        owners, times = series_names(table, self._naming).combine_chunks(), times_of(table).combine_chunks()
        codes, data = pc.index_in(owners, series.dictionary), self.units.spread(table.data, owners, times)
        order = pc.array_sort_indices(Timeline(codes, times).keys)
        codes = codes.take(order)
        starts, ends = (
            pc.search_sorted(codes, series.indices, side=side).cast(pa.int64()) for side in ("left", "right")
        )
        places, owners = ranges(starts, ends)
        places = order.take(places).cast(pa.int64())
        stacked = pa.concat_arrays([finite(column(data, name)) for name in names])
        values = stacked.take(
            pc.add(pc.multiply(columns.indices.cast(pa.int64()), len(table)).take(owners), places)
        )
        numbers = whole_numbers(number for _, _, number in wanted).take(owners)
        rows = pa.table({"sensor": numbers, "time": times.take(places), "value": values})
        if len(once := last_of_each_time(rows, "sensor")) < len(rows):  # A missing value displaces no value.
            once = last_of_each_time(rows.take(pc.array_sort_indices(values.is_valid())), "sensor")
        return once

    def _with_flags(self, rows: pa.Table, sensors: Sequence[tuple[str, str]]) -> pa.Table:
        values = column(rows, "value")
        flags, notes = pa.repeat(UNTESTED, len(rows)), pa.nulls(len(rows), pa.string())
        numbers = {name: number for number, (name, _) in enumerate(sensors)} if self._flagged else {}
        if len(rows) and (periods := [each for each in self._flagged if each.sensor in numbers]):
            owners = (numbers[each.sensor] for each in periods)
            said, notes = flagged_by_hand(periods, owners, column(rows, "sensor"), column(rows, "time"))
            flags = pc.coalesce(said, flags)
        flags = pc.if_else(values.is_valid(), flags, MISSING)
        return pa.table([rows["sensor"], rows["time"], values, values, flags, notes], schema=READINGS)

    def _row_log(self, columns: Sequence[str], *bookkeeping: str) -> RowLog:
        names = dict.fromkeys([*self._naming, self._shape.time, *columns, *self.units.unit_columns])
        fields = [*map(self._schema.field, names), *map(BOOKKEEPING.field, (ID, GONE, *bookkeeping))]
        schema = pa.schema(fields)
        return RowLog(self._shelf, ADDED, REVISED, lambda: schema)

    def _newest_of_last_days(self, part: Part, place: Place) -> dict[str, NewestRow]:
        """Of a large and long file that is all new. Without this, a first load decodes all that it has just written."""
        time = self._shape.time
        if part.rows <= FEW_ROWS or time not in part.ranges or part.changes[0] <= place.change:
            return {}
        first, last = part.ranges[time]
        if last - first < 2 * RECENT:
            return {}
        last_days = Spans(time, [(last - RECENT + 1, LATEST)])
        rows = self._row_log(self.columns).read_file(part, last_days)
        return self._newest(rows, self.columns) if rows.num_rows else {}

    def _newest_in(
        self, part: Part, place: Place, recent: dict[str, NewestRow]
    ) -> dict[str, NewestRow] | None:
        """Older rows are read only for when each series began, and for the columns that `recent` has no value of."""
        unsettled = [
            at
            for at in range(len(self.columns))
            if not recent or any(row.values[at] is None for row in recent.values())
        ]
        names = [self.columns[at] for at in unsettled]
        before, now, _ = self._row_log(names, CHANGE, CLASHES).increment(part, place)
        if before.num_rows or pc.any(now[CLASHES]).as_py():
            return None
        found = self._newest(now, names) if now.num_rows and self.columns else {}
        if len(names) == len(self.columns):
            return found
        if found.keys() != recent.keys():  # A series has ended before the last days.
            return self._newest_in(part, place, {})
        return {series: _completed(recent[series], row, unsettled) for series, row in found.items()}

    def _newest(self, rows: pa.Table, columns: Sequence[str]) -> dict[str, NewestRow]:
        table = Table.unpack(rows, self._shape)
        names = series_names(table, self._naming).combine_chunks().dictionary_encode()
        places = pa.table(
            {"series": names.indices, "time": times_of(table), "place": pa.arange(0, len(rows))}
        )
        places = places.drop_null().sort_by("time")
        ends = _ends_by_series(places).sort_by("series")
        newest = rows.select(columns).take(ends["place_last"])
        values = [finite(column(newest, name)) for name in columns]
        by_series = map(
            list, zip(*(each.to_pylist() for each in values), strict=True) if values else repeat(())
        )
        firsts, lasts = ends["time_min"].to_pylist(), ends["time_max"].to_pylist()
        found = dict(zip(ends["series"].to_pylist(), map(NewestRow, firsts, lasts, by_series), strict=False))
        for at, latest in enumerate(values):
            if latest.null_count and len(rows) > len(newest):
                lacking = places.filter(pc.is_in(places["series"], ends["series"].filter(latest.is_null())))
                for series, time, value in _last_values(rows[columns[at]], lacking):
                    found[series].values[at] = value
                    found[series] = found[series]._replace(earlier=[*found[series].earlier, [at, time]])
        spelled = names.dictionary.to_pylist()
        return {spelled[series]: row for series, row in found.items()}

    def _summed_up(self, rows: pa.Table) -> dict[str, News]:
        table = Table.unpack(rows, self._shape)
        times = times_of(table).combine_chunks()
        owners = series_names(table, self._naming).combine_chunks()
        rows, names = self.units.spread(rows, owners, times), owners.dictionary_encode()
        columns = [*self.columns, *self.units.later_columns()]
        inputs = {"series": names.indices, "time": times}
        sums = [("time", "min"), ("time", "max")]
        for at, name in enumerate(columns):
            inputs[f"value{at}"] = values = finite(column(rows, name))
            sums += [(f"value{at}", "min_max"), (f"value{at}", "last")]
            if values.null_count:
                inputs[f"time{at}"] = pc.if_else(values.is_valid(), times, None)
                inputs[f"void{at}"] = pc.if_else(values.is_valid(), None, times)
                sums += [(f"time{at}", "max"), (f"void{at}", "min"), (f"void{at}", "max")]
        ordered = pa.table(inputs)
        if not pc.all(pc.less_equal(times[:-1], times[1:]), min_count=0).as_py():
            ordered = ordered.take(pc.array_sort_indices(times))
        totals = (
            ordered.filter(ordered["time"].is_valid()).group_by("series", use_threads=False).aggregate(sums)
        )
        return self._as_news(
            names.dictionary.take(totals["series"]).to_pylist(), columns, totals.flatten().to_pydict()
        )

    def _as_news(
        self, series: list[str], columns: list[str], totals: dict[str, list[Any]]
    ) -> dict[str, News]:
        found: dict[str, News] = {}
        nothing = [None] * len(series)
        firsts, lasts = totals["time_min"], totals["time_max"]
        for at, name in enumerate(columns):
            units = self.units.of(series, name)
            times = totals.get(f"time{at}_max", lasts)
            values = (totals[f"value{at}_{what}"] for what in ("last", "min_max.min", "min_max.max"))
            voids = (totals.get(f"void{at}_{end}", nothing) for end in ("min", "max"))
            news = map(News, series, firsts, lasts, times, times, *values, *voids, nothing, nothing, units)
            found.update(zip((channel_name(each, name) for each in series), news, strict=True))
        return found


def _completed(recent: NewestRow, whole: NewestRow, places: Sequence[int]) -> NewestRow:
    """`whole` comes from all of the series' rows, but has only the columns at these places."""
    values, earlier = list(recent.values), dict(recent.earlier)
    for place, value in zip(places, whole.values, strict=True):
        values[place] = value
    earlier.update((places[at], time) for at, time in whole.earlier)
    return NewestRow(whole.first, whole.time, values, sorted(map(list, earlier.items())))


def _ends_by_series(places: pa.Table) -> pa.Table:
    """`places` has the series, the time and the place of some rows, in order of time."""
    sums = [("time", "min"), ("time", "max"), ("place", "last")]
    return places.group_by("series", use_threads=False).aggregate(sums)


def _last_values(values: pa.ChunkedArray, places: pa.Table) -> Iterator[tuple[int, int, float]]:
    """Each series that has a value in these places, with the time of its last one, and that value."""
    ends = _ends_by_series(places.filter(finite(values.take(places["place"]).combine_chunks()).is_valid()))
    last = values.take(ends["place_last"]).cast(pa.float64(), safe=False)
    return zip(ends["series"].to_pylist(), ends["time_max"].to_pylist(), last.to_pylist(), strict=True)


class _OfSeries(Scope):
    def __init__(self, span: Spans, columns: tuple[str, ...], names: pa.Array) -> None:
        self._span, self._columns, self._names = span, columns, names
        self._listed: list[str] = names.to_pylist()

    def may_meet(self, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        if len(self._columns) == 1 and self._columns[0] in ranges:
            low, high = ranges[self._columns[0]]
            if isinstance(low, str) and not any(low <= name <= high for name in self._listed):
                return False
        return self._span.may_meet(ranges)

    def pick(self, rows: pa.Table) -> pa.Table:
        names = series_names(Table(rows, rows[ID]), self._columns)
        return self._span.pick(rows.filter(pc.is_in(names, self._names)))
