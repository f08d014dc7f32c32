"""Works out the values and the flags of a register's sensors, some sensors at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.calibration.channels import Channels, Wanted
from core.sensors.calibration.focus import Focus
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


class Calibration:
    def __init__(
        self, register: Register, inputs: Sequence[Channels], focus: Focus | None, units: RawUnits
    ) -> None:
        self._register, self._inputs, self._focus, self._units = register, inputs, focus, units
        self._firsts, self._lasts = self._bounds(focus.reads if focus else None)
        self._firsts = pc.max_element_wise(self._firsts, self._of("since"), skip_nulls=False)
        self._lasts = pc.min_element_wise(self._lasts, pc.subtract(self._of("until"), 1), skip_nulls=False)
        self._given = self._bounds(focus.gives if focus else None)

    def tables(self, rows_at_once: int) -> Iterator[tuple[Table, pa.Array]]:
        """Each with whether its readings may yet change, as an input or the next reading is still to come."""
        register, focus = self._register, self._focus
        names = register.by_logger
        if focus:
            wanted = focus.sensors_in(register)
            names = [name for name in names if name in wanted]
        longest = max((each.rows_per_series for each in self._inputs), default=0)
        at_once = max(rows_at_once // max(longest, 1), 1)
        for start in range(0, len(names), at_once):
            if given := self._batch(names[start : start + at_once]):
                yield given

    def _batch(self, names: list[str]) -> tuple[Table, pa.Array] | None:
        register = self._register
        inputs = set().union(*(register.inputs_of[name] for name in names))
        is_given = self._is_among(names)
        periods = pc.indices_nonzero(
            pc.and_(pc.or_(is_given, self._is_among(inputs)), self._firsts.is_valid())
        )
        periods = periods.cast(pa.int64())
        rows = self._raw(Wanted(periods, self._firsts.take(periods), self._lasts.take(periods)))
        if rows is None:
            return None
        rows = self._units.screened(rows)
        done: list[pa.Table] = []
        levels = register.column("level", pa.int64(), lambda period: register.levels[period.sensor])
        start = 0
        for end in pc.run_end_encode(levels.take(column(rows, "period"))).run_ends.to_pylist():
            done.append(self._flagged(self._valued(rows.slice(start, end - start), done)))
            start = end
        return self._output(pa.concat_tables(done), is_given)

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
                    found[name] = pc.replace_with_mask(found[name], is_own, values)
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

    def _flagged(self, rows: pa.Table) -> pa.Table:
        register, periods = self._register, column(rows, "period")
        sensors, channels = register.sensor_numbers.take(periods), register.channel_numbers.take(periods)
        sample = flags.Sample(channels, *(column(rows, name) for name in ("time", "value", "raw")))
        verdicts = pc.if_else(column(rows, "has_bad_input"), flags.verdict(SUSPECT, INPUT), None)
        is_open = column(rows, "is_open")
        for rule in register.settings.tests:
            applies = register.matching(rule.sensors).take(periods)
            if not applies.true_count:
                continue
            found = flags.judge(rule, sample.filter(applies), partial(self._limit, periods.filter(applies)))
            verdicts = pc.replace_with_mask(
                verdicts, applies, pc.max_element_wise(verdicts.filter(applies), found)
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
        return pa.table(
            kept | {"sensor": sensors, "flag": flag, "note": note, "is_bad": is_bad, "is_open": is_open}
        )

    def _limit(self, periods: pa.Array, limit: float | str) -> pa.Array | pa.Scalar:
        if isinstance(limit, str):
            return self._register.constant(limit).take(periods)
        return pa.scalar(limit, pa.float64())

    def _output(self, rows: pa.Table, is_given: pa.Array) -> tuple[Table, pa.Array]:
        register, periods = self._register, rows["period"]
        is_wanted = is_given.take(periods)
        if self._focus:
            firsts, lasts = (bounds.take(periods) for bounds in self._given)
            is_inside = pc.and_(pc.greater_equal(rows["time"], firsts), pc.less_equal(rows["time"], lasts))
            is_wanted = pc.and_(is_wanted, is_inside)
        rows = rows.filter(is_wanted).combine_chunks()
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

    def _bounds(self, by_logger: dict[str, tuple[int, int]] | None) -> tuple[pa.Array, pa.Array]:
        """For each period, the first and the last time of its logger's span. Missing if that has none."""
        loggers = self._register.column("logger", pa.string(), lambda period: fold(period.series))
        if by_logger is None:
            return pa.repeat(EARLIEST, len(loggers)), pa.repeat(LATEST, len(loggers))
        places = pc.index_in(loggers, pa.array(list(by_logger), pa.string()))
        firsts, lasts = (
            whole_numbers(span[end] for span in by_logger.values()).take(places) for end in (0, 1)
        )
        return firsts, lasts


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
