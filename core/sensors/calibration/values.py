"""Works out the values and the flags of a register's sensors, some sensors at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.calibration.channels import Channels, Wanted
from core.sensors.calibration.focus import RegisterFocus, Span
from core.sensors.calibration.formulas import RAW, evaluate
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.raw_units import REMARK, RawUnits
from core.sensors.calibration.register import Register
from core.sensors.quality import flags
from core.sensors.quality.rules import FAIL, INPUT, SUSPECT
from core.sensors.timeline import (
    EARLIEST,
    LATEST,
    Timeline,
    beginnings,
    column,
    endings,
    last_of_each_time,
    whole_numbers,
)
from core.tables.spelling import INSTANT
from core.tables.table import ORIGIN, Shape, Table, fold

SHAPE = Shape(("sensor", "time"), "time", ("sensor",))
COLUMNS = pa.schema(
    {
        "sensor": pa.string(),
        "time": INSTANT,
        "value": pa.float64(),
        "unit": pa.string(),
        "raw": pa.float64(),
        "flag": pa.int64(),
        "note": pa.string(),
    }
)
Bounds = tuple[pa.Array, pa.Array]
"""A first and a last time for each period of the register."""


class Calibration:
    def __init__(
        self, register: Register, inputs: Sequence[Channels], focus: RegisterFocus | None, units: RawUnits
    ) -> None:
        self._register, self._inputs, self._focus, self._units = register, inputs, focus, units
        self._read = self._in_force(focus.reads if focus else None)
        self._given = self._bounds(focus.gives if focus else None)

    def tables(self, rows_at_once: int) -> Iterator[tuple[Table, pa.Array]]:
        """Each with whether its readings may yet change, as an input or the next reading is still to come."""
        register, focus = self._register, self._focus
        names = register.by_logger
        if focus:
            wanted = focus.sensors_in(register)
            names = [name for name in names if name in wanted]
        if focus and focus.near:
            batches = self._near_first(names, self._in_force(focus.near), rows_at_once)
        else:
            batches = self._batches(names, self._read, rows_at_once)
        return map(self._output, batches)

    def _near_first(self, names: list[str], near: Bounds, rows_at_once: int) -> Iterator[pa.Table]:
        """Few sensors stand still, and only theirs are worked out over the whole span of a flat-line test."""
        for rows in self._batches(names, near, rows_at_once, marks_stillness=True):
            numbers = pc.unique(rows["sensor"].filter(rows["is_still"]))
            if still := set(numbers.to_pylist()):
                theirs = [name for name in names if self._register.numbers[name] in still]
                others = rows.filter(pc.invert(pc.is_in(rows["sensor"], numbers)))
                again = self._batches(theirs, self._read, rows_at_once)
                rows = pa.concat_tables([others, *again]).sort_by("period")
            yield rows

    def _batches(
        self, names: list[str], read: Bounds, rows_at_once: int, marks_stillness: bool = False
    ) -> Iterator[pa.Table]:
        first = pc.min(read[0]).as_py() or EARLIEST
        longest = max((each.rows_per_series(first) for each in self._inputs), default=0)
        at_once = max(rows_at_once // max(longest, 1), 1)
        for start in range(0, len(names), at_once):
            if (rows := self._batch(names[start : start + at_once], read, marks_stillness)) is not None:
                yield rows

    def _batch(self, names: list[str], read: Bounds, marks_stillness: bool) -> pa.Table | None:
        register, (firsts, lasts) = self._register, read
        inputs = set().union(*(register.inputs_of[name] for name in names))
        is_given = self._is_among(names)
        periods = pc.indices_nonzero(pc.and_(pc.or_(is_given, self._is_among(inputs)), firsts.is_valid()))
        periods = periods.cast(pa.int64())
        rows = self._raw(Wanted(periods, firsts.take(periods), lasts.take(periods)))
        if rows is None:
            return None
        rows = self._units.screened(rows)
        done: list[pa.Table] = []
        levels = register.column("level", pa.int64(), lambda period: register.levels[period.sensor])
        start = 0
        for end in pc.run_end_encode(levels.take(column(rows, "period"))).run_ends.to_pylist():
            done.append(self._flagged(self._valued(rows.slice(start, end - start), done), marks_stillness))
            start = end
        return self._only_given(pa.concat_tables(done), is_given)

    def _raw(self, wanted: Wanted) -> pa.Table | None:
        """Where two inputs have a reading, the later one's counts, unless it is missing."""
        found = [rows for each in self._inputs if (rows := each.readings(wanted))]
        if len(found) < 2:
            return found[0] if found else None
        rows = pa.concat_tables(found)
        return last_of_each_time(rows.take(pc.array_sort_indices(rows["raw"].is_valid())), "period")

    def _valued(self, rows: pa.Table, done: list[pa.Table]) -> pa.Table:
        register, periods = self._register, column(rows, "period")
        inputs = _Inputs(register, done)
        formulas = register.column("formula", pa.string(), lambda period: period.formula)
        numbers = pc.index_in(formulas, formulas).take(periods)  # Of the first period with each formula.
        nowhere = pa.repeat(False, len(rows))
        found = {"value": column(rows, "raw"), "has_bad_input": nowhere, "is_open": nowhere}
        for number in pc.unique(numbers).to_pylist():
            if (example := register.periods[number]).formula != RAW:
                is_own = pc.equal(numbers, number)
                for name, values in self._worked_out(example, rows.filter(is_own), inputs).items():
                    found[name] = _placed(values, is_own, found[name])
        for name, values in found.items():
            rows = rows.append_column(name, values)
        return rows

    def _worked_out(self, example: Period, rows: pa.Table, inputs: "_Inputs") -> dict[str, pa.Array]:
        periods, raw = column(rows, "period"), column(rows, "raw")
        values = {RAW: raw}
        is_bad = is_lacking = pa.repeat(False, len(rows))
        for name in example.uses:
            values[name] = self._register.constant(name).take(periods)
            if name in self._register.reaches:
                theirs, is_theirs_bad = inputs.nearest(name, periods, column(rows, "time"))
                values[name] = pc.coalesce(values[name], theirs)
                is_bad, is_lacking = pc.or_(is_bad, is_theirs_bad), pc.or_(is_lacking, values[name].is_null())
        result = pc.if_else(raw.is_valid(), evaluate(example.formula, values, self._register.curves), None)
        return {"value": result, "has_bad_input": is_bad, "is_open": pc.and_(is_lacking, raw.is_valid())}

    def _flagged(self, rows: pa.Table, marks_stillness: bool) -> pa.Table:
        register, periods = self._register, column(rows, "period")
        sensors, channels = register.sensor_numbers.take(periods), register.channel_numbers.take(periods)
        sample = flags.OrderedReadings(channels, *(column(rows, name) for name in ("time", "value", "raw")))
        verdicts = pc.if_else(column(rows, "has_bad_input"), flags.verdict(SUSPECT, INPUT), None)
        is_open, is_still = column(rows, "is_open"), pa.repeat(False, len(rows))
        for rule in register.settings.tests:
            applies = register.matching(rule.sensors).take(periods)
            if not applies.true_count:
                continue
            tested = sample.filter(applies)
            found = flags.judge(rule, tested, partial(self._limit, periods.filter(applies)))
            verdicts = pc.max_element_wise(verdicts, _placed(found, applies))
            if marks_stillness and rule.flat_for:
                is_still = pc.or_(
                    is_still, _placed(flags.has_always_been_still(rule, tested), applies, is_still)
                )
            if rule.spike:
                is_open = pc.or_(is_open, pc.and_(applies, endings(beginnings(channels))))
        flag, note = flags.flags_and_notes(verdicts, sample.values)
        note, is_bad = pc.coalesce(column(rows, REMARK), note), flags.is_out_of_range(verdicts)
        if register.flagged:
            numbers = (register.numbers[each.sensor] for each in register.flagged)
            said, remark = flags.flagged_by_hand(register.flagged, numbers, sensors, sample.times)
            flag, note = (
                pc.if_else(sample.values.is_valid(), pc.coalesce(said, flag), flag),
                pc.coalesce(remark, note),
            )
            is_bad = pc.coalesce(pc.equal(said, FAIL), is_bad)
        kept = {name: rows[name] for name in ("period", "time", "value", "raw", ORIGIN)}
        marks = {"is_bad": is_bad, "is_open": is_open, "is_still": is_still}
        return pa.table(kept | {"sensor": sensors, "flag": flag, "note": note} | marks)

    def _limit(self, periods: pa.Array, limit: float | str) -> pa.Array | pa.Scalar:
        if isinstance(limit, str):
            return self._register.constant(limit).take(periods)
        return pa.scalar(limit, pa.float64())

    def _only_given(self, rows: pa.Table, is_given: pa.Array) -> pa.Table:
        periods = rows["period"]
        is_wanted = is_given.take(periods)
        if self._focus:
            firsts, lasts = (bounds.take(periods) for bounds in self._given)
            is_inside = pc.and_(pc.greater_equal(rows["time"], firsts), pc.less_equal(rows["time"], lasts))
            is_wanted = pc.and_(is_wanted, is_inside)
        return rows if pc.all(is_wanted, skip_nulls=False).as_py() else rows.filter(is_wanted)

    def _output(self, rows: pa.Table) -> tuple[Table, pa.Array]:
        register, rows = self._register, rows.combine_chunks()
        periods = column(rows, "period")
        made = {
            "sensor": register.column("sensor", pa.string(), lambda period: period.sensor).take(periods),
            "time": rows["time"].cast(INSTANT),
            "unit": register.column("unit", pa.string(), lambda period: period.unit or None).take(periods),
        }
        data = pa.table(
            [made[name] if name in made else rows[name] for name in COLUMNS.names], schema=COLUMNS
        )
        return Table(data, column(rows, ORIGIN), SHAPE), column(rows, "is_open")

    def _is_among(self, names: Sequence[str] | set[str]) -> pa.Array:
        register = self._register
        return pc.is_in(register.sensor_numbers, whole_numbers(register.numbers[name] for name in names))

    def _of(self, attribute: str) -> pa.Array:
        return self._register.column(attribute, pa.int64(), lambda period: getattr(period, attribute))

    def _in_force(self, by_logger: dict[str, Span] | None) -> Bounds:
        firsts, lasts = self._bounds(by_logger)
        return (
            pc.max_element_wise(firsts, self._of("since"), skip_nulls=False),
            pc.min_element_wise(lasts, pc.subtract(self._of("until"), 1), skip_nulls=False),
        )

    def _bounds(self, by_logger: dict[str, Span] | None) -> Bounds:
        """Those of each period's logger. Missing if that has no span."""
        loggers = self._register.column("logger", pa.string(), lambda period: fold(period.series))
        if by_logger is None:
            return pa.repeat(EARLIEST, len(loggers)), pa.repeat(LATEST, len(loggers))
        places = pc.index_in(loggers, pa.array(list(by_logger), pa.string()))
        firsts, lasts = (
            whole_numbers(span[end] for span in by_logger.values()).take(places) for end in (0, 1)
        )
        return firsts, lasts


def _placed(values: pa.Array, mask: pa.Array, others: pa.Array | None = None) -> pa.Array:
    """The values at the places of the mask, and `others` or nothing elsewhere."""
    if len(values) == len(mask):
        return values
    return pc.replace_with_mask(pa.nulls(len(mask), values.type) if others is None else others, mask, values)


class _Inputs:
    """The readings that have been worked out so far, for the formulas that need them."""

    def __init__(self, register: Register, done: list[pa.Table]) -> None:
        self._register, self._rows = register, None
        if done:
            rows = pa.concat_tables(done).select(["sensor", "time", "value", "is_bad"])
            self._rows = rows.filter(rows["value"].is_valid())
            self._timeline = Timeline(column(self._rows, "sensor"), column(self._rows, "time"))

    def nearest(self, name: str, periods: pa.Array, times: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The value of the sensor in this column, and whether it has failed."""
        register = self._register
        if not self._rows:
            return pa.nulls(len(times), pa.float64()), pa.repeat(False, len(times))
        sensors = register.column(
            ("input", name), pa.int64(), lambda each: register.numbers.get(each.inputs.get(name, ""))
        )
        places = self._timeline.nearest(sensors.take(periods), times, register.reaches[name])
        return column(self._rows, "value").take(places), column(self._rows, "is_bad").take(places).fill_null(
            False
        )
