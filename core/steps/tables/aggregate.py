from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from core.clock import moment, span_micros
from core.durations import Duration
from core.engine.context import StepRun
from core.engine.queries.expressions import GroupExpression, enclosed, parse, tells_time
from core.engine.queries.gathering import Queries, database, listed
from core.engine.queries.lists import with_lists
from core.engine.records.links import Link
from core.engine.settings import Columns
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits, unchanged
from core.errors import PipedeckError
from core.formats.headings import is_same_unit
from core.history.parts import MISSING_ROWS
from core.history.scope import Spans
from core.roles import Role
from core.sensors.channels import naming_columns
from core.sensors.units import ignored_unit_columns
from core.tables.periods import checked_period, periods_of
from core.tables.spelling import INSTANT
from core.tables.spool import Spool
from core.tables.sql import quote
from core.tables.table import Shape, Table, match_column

_START, _END = "__period_start", "__period_end"
_SHORT_PERIODS = "short periods"


class Aggregate(GatherOne):
    """Give one row for each group, ordered by group. The `by` columns become the key.

    With `every`, there is a row for each group and period, whose time is the start of the period.
    """

    by: Columns = Field(
        [], title="Group by", description="The columns to group by; none makes one group of all rows."
    )
    columns: Annotated[dict[str, GroupExpression], Role.EXPRESSIONS] = Field(
        min_length=1, description="SQL aggregates, such as avg(price), by column name."
    )
    every: Annotated[Duration, AfterValidator(checked_period)] | None = Field(
        None, description="Also group by periods of this length, such as 1h or 1d, in the workspace's zone."
    )
    wait: Duration = Field(
        timedelta(hours=1),
        description="A target that cannot take corrections gets a period once the next has a row, or this long "
        "after its end.",
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES, tells_time=tells_time(*self.columns.values()))

    def wire(self, step: str) -> Input:
        if not self.every:
            return Input(
                step, Needs.ALL_ROWS, self._used_columns, Link.group(self.by), minds_units=True, is_total=True
            )
        return Input(
            step,
            Needs.PERIODS,
            self._used_columns,
            Link.group(self.by),
            minds_units=True,
            is_by_time=True,
            span=self.every,
            wait=self.wait,
            carries=unchanged(*self.columns),
        )

    @property
    def _used_columns(self) -> tuple[str, ...] | None:
        used = [parse(expression).columns for expression in self.columns.values()]
        if None in used:  # An expression picks columns with a star.
            return None
        return (*self.by, *(name for names in used for name in names or ()))

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        by = rows.find(self.by)
        if twice := [name for name in self.columns if match_column(name, by)]:
            raise PipedeckError(
                f"{twice[0]} is both in `by` and in `columns`.", "Give the result another name."
            )
        selects = (f"SELECT {enclosed(each)} AS {quote(name)}" for name, each in self.columns.items())
        results = [with_lists(select, [rows], run).removeprefix("SELECT ") for select in selects]
        if self.every:
            yield from self._by_period(rows, self.every, results, run)
            return
        grouping = f"GROUP BY {listed(by)} ORDER BY {listed(by)}" if by else "GROUP BY ()"
        query = f"SELECT {', '.join([*map(quote, by), *results])} FROM t {grouping}"
        with database(run, {"t": rows}, traced=False, in_order=True) as db:
            self._require_one_unit(db, rows, by)
            yield from db.tables(query, rows.shape.grouped(by))

    def _require_one_unit(self, db: Queries, rows: Spool, groups: list[str]) -> None:
        """A mean of one series in kPa and in psi is neither. Text in an expression may well pick among them."""
        used = self._used_columns or ()
        texts = [field.name for field in rows.schema if pa.types.is_string(field.type)]
        if any(match_column(name, texts) for name in used[len(self.by) :]):
            return
        series = list(naming_columns(rows.schema, rows.shape))
        if not set(series) <= set(groups):
            return
        for holder in ignored_unit_columns(rows.schema, rows.shape, used):
            unit = f"nullif(trim({quote(holder)}), '')"
            query = f"""SELECT concat_ws('/', {listed(series) or "''"}) AS series, list(DISTINCT {unit}) AS units FROM t
                        WHERE {unit} IS NOT NULL GROUP BY {listed(groups) or "()"} HAVING min({unit}) <> max({unit})"""
            for group in db.fetch(query):
                first, *others = sorted(group["units"])
                if other := next((each for each in others if not is_same_unit(first, each)), None):
                    raise PipedeckError(
                        f"A total of {group['series'] or 'the source'} would mix {first} and {other}.",
                        f"Add {holder} to `by`, or convert the readings with a compute step.",
                    )

    def _by_period(self, rows: Spool, length: timedelta, results: list[str], run: StepRun) -> Iterator[Table]:
        if not (time := rows.shape.time):
            raise PipedeckError(
                "These rows have no time, so they have no periods.", "Set `time` on the source."
            )
        if match_column(time, list(self.columns)):
            raise PipedeckError(f"{time} holds the start of each period.", "Give the result another name.")
        by = [name for name in rows.find(self.by) if name != time]
        dated, zone = Spool(rows.step, run.scratch / "periods"), run.zone
        for table in rows.tables():
            starts, ends = periods_of(table.data[time], length, zone)
            dated.add(table.with_columns({_START: starts, _END: ends}))
        closed = "true"
        if (final_at := run.horizon.final_at) is not None:
            groups = f"PARTITION BY {listed(by)}" if by else ""
            waited = final_at - span_micros(self.wait)
            closed = f"{_END} <= {waited} OR lead({_START}) OVER ({groups} ORDER BY {_START}) = {_END}"
        query = f"""SELECT {", ".join([*map(quote, by), _START, _END, *results])}, ({closed}) AS __is_closed
                    FROM t WHERE {_START} IS NOT NULL
                    GROUP BY {listed([*by, _START, _END])} ORDER BY {listed([*by, _START])}"""
        with database(run, {"t": dated}, traced=False, in_order=True) as db:
            self._require_one_unit(db, rows, [*by, _START])
            for table in db.tables(query, Shape()):
                table = _without_gaps(_complete(table.filter(table.data["__is_closed"]), run), run)
                table = table.with_column(_START, table.data[_START].cast(INSTANT)).drop(
                    [_END, "__is_closed"]
                )
                names = {name: time if name == _START else name for name in table.columns}
                yield table.select(names).with_shape(Shape((*by, time), time, tuple(by)))
        dated.clear()


def _complete(totals: Table, run: StepRun) -> Table:
    """Without the periods that began before the history is complete, whose totals would be too small."""
    since, changed_from = run.horizon.complete_from, run.horizon.changed_from
    if since is None:
        run.problems.clear(_SHORT_PERIODS)
        return totals
    is_short = pc.less(totals.data[_START], since)
    last_end = pc.max(totals.data[_END].filter(is_short)).as_py()
    if last_end is not None and (changed_from is None or last_end > changed_from):
        run.problems.report(
            _SHORT_PERIODS,
            f"{run.node.id} gives no totals for periods that began before {moment(since):%Y-%m-%d %H:%M} UTC, "
            "since the history lacks earlier rows",
            "Have `pipedeck reread NAME` fetch them, or dismiss this.",
        )
    return totals.filter(pc.invert(is_short))


def _without_gaps(totals: Table, run: StepRun) -> Table:
    """Without the periods that lack rows which their stored totals counted."""
    gaps, changed_from = Spans(_START, run.horizon.gaps).spans, run.horizon.changed_from
    if not gaps:
        run.problems.clear(MISSING_ROWS)
        return totals
    firsts, lasts = (pa.array(ends, pa.int64()) for ends in zip(*gaps, strict=True))
    begun, ended = pc.search_sorted(firsts, totals.data[_END]), pc.search_sorted(lasts, totals.data[_START])
    is_short = pc.greater(begun, ended)
    short = totals.data.filter(is_short)
    if changed_from is not None:
        short = short.filter(pc.greater(short[_END], changed_from))
    if short.num_rows:
        run.problems.report(
            MISSING_ROWS,
            f"{run.node.id} leaves the stored totals from {moment(pc.min(short[_START]).as_py()):%Y-%m-%d %H:%M} UTC "
            "as they are, since a restore, `state clear` or `history forget` took away what they counted",
            "Put their files back or use `pipedeck reread NAME`, or dismiss this to count only what is kept.",
        )
    return totals.filter(pc.invert(is_short))
