from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from core.clock import moment, span_micros
from core.durations import Duration
from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, Queries, database, listed, present
from core.engine.records.links import Link, Relation
from core.engine.settings import Names
from core.engine.step import Gather
from core.engine.traits import Input, KeyRule, Needs, Traits, unchanged
from core.errors import PipedeckError
from core.roles import Role
from core.tables.matching import distinct_rows, has_repeats
from core.tables.spelling import is_moment, is_number
from core.tables.spool import RowPicker, Spool
from core.tables.sql import quote
from core.tables.table import ORIGIN, Shape, Table, match_column, type_name
from core.words import counted

_LEFT_ROW, _RIGHT_ROW, _RIGHT_ORIGIN = "__left_row", "__right_row", "__right_origin"
_GROUPS = "rows in"
_FAMILIES = (pa.types.is_string, is_number, is_moment)

How = Annotated[
    Literal["left", "inner", "right", "full"],
    BeforeValidator(lambda how: str(how).lower().removesuffix(" outer").replace("outer", "full")),
]


class Join(Gather):
    """Match the rows of two tables by key, in the left one's order. An empty key is missing, and matches nothing.

    A right column whose name is taken gets the right step's id after it. The step reports how many rows
    matched on each side, and how many keys repeat.

    The result has the left table's key if no right key repeats. A right or full join has the join's key if
    none repeats.
    """

    left: Annotated[str | None, Role.INPUT] = Field(
        None, description="The step with the left table; by default the one before."
    )
    right: Annotated[str, Role.INPUT] = Field(description="The step with the right table.")
    key: Annotated[Names | dict[str, str], Role.COLUMNS] = Field(
        [], description="The columns to match, or right names by left name where they differ."
    )
    how: How = Field(
        "left", description="Whose unmatched rows to keep: the left's, nobody's, the right's or both."
    )
    only_unmatched: bool = Field(False, description="Give only the rows that `how` keeps without a match.")
    source_column: str | None = Field(
        None,
        description="A column that says which steps have each row, as in a+b. The log counts each such group. "
        "A later join with the same column adds to it, as in a+b+c.",
    )
    nearest: Duration | None = Field(
        None,
        description="Match each left row with the right row that is nearest in time, at most this far away.",
    )
    wait: Duration = Field(
        timedelta(hours=1),
        description="In a join by time, a target that cannot take corrections gets a row once it has matched, "
        "or this long after it was read.",
    )

    @model_validator(mode="after")
    def _says_what_to_match(self) -> Self:
        if self.nearest is None and not self.key:
            raise ValueError("name the columns to match in `key`, or match by time with `nearest`")
        if self.only_unmatched and self.how == "inner":
            raise ValueError("an inner join keeps no unmatched rows, so `how` is left, right or full")
        if self.nearest is not None and self._keeps_right:
            raise ValueError("`nearest` finds a match for each left row, so `how` is left or inner")
        return self

    @property
    def _pairs(self) -> dict[str, str]:
        return self.key if isinstance(self.key, dict) else {name: name for name in self.key}

    @property
    def _keeps_right(self) -> bool:
        return self.how in ("right", "full")

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES, gives_leftovers=self.only_unmatched)

    def wires(self, previous: str | None) -> list[Input]:
        keeps_left = self.how in ("left", "full")
        left = Input(
            self.left or previous or self.right,
            Needs.MATCHES,
            link=Link(Relation.ROW, {name: name for name in self._pairs}),
            columns=tuple(self._pairs),
            is_by_time=self.nearest is not None,
            span=self.nearest or timedelta(),
            wait=timedelta() if self.how == "inner" else self.wait,
            is_independent=not self._keeps_right,
            carries=unchanged(*filter(None, [self.source_column])),
        )
        right = replace(
            left,
            step=self.right,
            link=Link(Relation.UNKNOWN) if left.is_by_time else Link(Relation.MATCH, self._pairs),
            columns=tuple(self._pairs.values()),
            is_independent=not keeps_left and not left.is_by_time,
            carries=self._from_right,
        )
        return [left, right]

    def _from_right(self, column: str) -> str | None:
        """A right column of the key comes through as the left one, whose time is at least near its own."""
        return next((ours for ours, theirs in self._pairs.items() if match_column(column, [theirs])), None)

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        groups = Counter[str]()
        for rows in self._joined(inputs, run):
            if self.source_column:
                counts = pc.value_counts(rows.column(self.source_column)).to_pylist()
                groups.update({group["values"]: group["counts"] for group in counts})
            yield rows
        if groups:
            run.log.notes[_GROUPS] = dict(groups.most_common())
            run.log.info(", ".join(f"{count:,} in {steps}" for steps, count in groups.most_common()))

    def _with_sources(self, rows: Table, left: Spool, has_left: pa.Array, has_right: pa.Array) -> Table:
        if not self.source_column:
            return rows
        ours = pc.if_else(has_left, left.step, None)
        if earlier := match_column(self.source_column, left.columns):
            ours = pc.coalesce(rows.data[earlier].cast(pa.string()), ours)
        theirs = pc.if_else(has_right, self.right, None)
        both = pc.binary_join_element_wise(ours, theirs, "+")
        return rows.with_column(self.source_column, pc.coalesce(both, ours, theirs))

    def _joined(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        left, right = inputs
        if not (left.columns and right.columns):
            for own, other in ((left, right), (right, left)):
                run.record_unmatched(own.tables(), _absence(own, other), own.rows)
            for spool, is_kept in ((left, self.how in ("left", "full")), (right, self._keeps_right)):
                if is_kept:
                    for rows in spool.tables():
                        has_left, has_right = (pa.repeat(spool is side, len(rows)) for side in inputs)
                        rows = self._with_sources(rows, left, has_left, has_right)
                        yield self._final(rows, pa.repeat(False, len(rows)), run)
            return
        pairs = self._key_columns(left, right)
        names = self._right_names(left, right, pairs)
        with database(run, {"l": left, "r": right}) as db:
            if self.nearest is None:
                sides = _count(db, left, right, pairs)
            else:
                db.keep("nearest", _nearest(left, right, pairs, self.nearest))
                sides = _count_nearest(db, left, right)
            shape = self._shape(
                left.shape, right.shape.follow(names), tuple(pairs), *(s.repeated for s in sides)
            )
            for side, own, other in zip(sides, (left, right), (right, left), strict=True):
                places = self._unmatched(side.name[0], left, right, pairs, run.assignment.recorded_rows)
                run.record_unmatched(_picked(own, db, places), _absence(own, other), side.unmatched)
            db.keep("matches", self._query(left, right, pairs, names))
            right.clear()  # The result can use its room on the disk.
            order = [_LEFT_ROW, _RIGHT_ROW] if sides[1].repeated or self._keeps_right else [_LEFT_ROW]
            picker = RowPicker(left)
            for matches in db.tables(f"FROM matches ORDER BY {listed(order)}", Shape()):
                rows = _beside(
                    picker.take(matches.data[_LEFT_ROW]), matches.drop([_LEFT_ROW, _RIGHT_ROW]), shape
                )
                has_left, has_right = matches.data[_LEFT_ROW].is_valid(), matches.data[_RIGHT_ROW].is_valid()
                rows = self._with_sources(rows, left, has_left, has_right)
                is_matched = pc.and_(has_left, has_right)
                if self.nearest is not None or left.shape.time in pairs:
                    rows, is_matched = _without_erased_matches(rows, is_matched, run)
                yield self._final(rows, is_matched, run)
        self._report(*sides, run)

    def _report(self, left: "_Side", right: "_Side", run: StepRun) -> None:
        for side in (left, right):
            run.log.notes[f"{side.name} matched"] = side.matched
            run.log.notes[f"{side.name} unmatched"] = side.unmatched
            run.log.notes[f"{side.name} repeated keys"] = side.repeated
        matched = f"{left.matched:,} matched"
        if left.matched != right.matched:
            matched = f"{left.matched:,} of {left.step} matched {right.matched:,} of {right.step}"
        run.log.info(
            f"{matched}, {left.unmatched:,} only in {left.step}, {right.unmatched:,} only in {right.step}"
        )
        # Many left rows for one right row are what a left or inner join is for.
        expected_unique = [left, right] if self._keeps_right else [right]
        for side in expected_unique:
            if side.repeated:
                run.log.warn(
                    f"{side.step} has {counted(side.repeated, 'repeated key')}, such as {side.example}, so their "
                    "matches are given more than once; `dedupe` it to avoid that"
                )

    def _final(self, rows: Table, is_matched: pa.ChunkedArray, run: StepRun) -> Table:
        """For a target that cannot take corrections, a row that may yet find its match waits."""
        if self.only_unmatched:
            rows, is_matched = rows.filter(pc.invert(is_matched)), is_matched.filter(pc.invert(is_matched))
        if run.horizon.final_at is None or any(
            run.assignment.node(wire).gives_all for wire in run.node.wires
        ):
            return rows
        return rows.filter(pc.or_(is_matched, run.has_waited(rows, self.wait)))

    def _query(self, left: Spool, right: Spool, pairs: dict[str, str], names: dict[str, str]) -> str:
        """The left rows go by their places alone, since their columns can be picked up in order afterwards."""
        columns = [f"l.{ROW} AS {_LEFT_ROW}", f"r.{ROW} AS {_RIGHT_ROW}"]
        columns += [f"r.{quote(old)} AS {quote(new)}" for old, new in names.items() if new not in pairs]
        keys = {
            ours: (present(left, ours, "l"), present(right, theirs, "r")) for ours, theirs in pairs.items()
        }
        if self._keeps_right:
            columns += [f"coalesce({', '.join(both)}) AS {quote(name)}" for name, both in keys.items()]
            columns.append(f"if(l.{ROW} IS NULL, r.{ORIGIN}, NULL) AS {_RIGHT_ORIGIN}")
        if self.nearest is not None:
            joined = f"l {self.how} JOIN nearest n ON l.{ROW} = n.l_row LEFT JOIN r ON r.{ROW} = n.r_row"
            return f"SELECT {', '.join(columns)} FROM {joined}"
        mirrored = {"left": "right", "right": "left"}.get(self.how, self.how)
        joined = f"l {self.how} JOIN r" if right.rows <= left.rows else f"r {mirrored} JOIN l"
        return f"SELECT {', '.join(columns)} FROM {joined} ON {' AND '.join(map(' = '.join, keys.values()))}"

    def _unmatched(self, side: str, left: Spool, right: Spool, pairs: dict[str, str], most: int) -> str:
        """SQL for the places of the first rows of `l` or `r` that have no match."""
        other, condition = "nearest", f"{side}.{ROW} = nearest.{side}_row"
        if self.nearest is None:
            other = "r" if side == "l" else "l"
            condition = " AND ".join(
                f"{present(left, ours, 'l')} = {present(right, theirs, 'r')}"
                for ours, theirs in pairs.items()
            )
        return f"SELECT {side}.{ROW} FROM {side} ANTI JOIN {other} ON {condition} ORDER BY 1 LIMIT {most}"

    def _key_columns(self, left: Spool, right: Spool) -> dict[str, str]:
        pairs = dict(zip(left.find(self._pairs), right.find(self._pairs.values()), strict=True))
        if self.nearest is not None:
            for side in (left, right):
                if not side.shape.time:
                    raise PipedeckError(
                        f"The rows of {side.step} have no time.", "Set `time` on their source."
                    )
            pairs = {ours: theirs for ours, theirs in pairs.items() if ours != left.shape.time}
            _require_one_series(right, list(pairs.values()))
        for ours, theirs in pairs.items():
            kinds = left.schema.field(ours).type, right.schema.field(theirs).type
            if pa.null() not in kinds and any(test(kinds[0]) != test(kinds[1]) for test in _FAMILIES):
                column, step = (theirs, right.step) if kinds[0] == pa.string() else (ours, left.step)
                raise PipedeckError(
                    f"The key {ours} is {type_name(kinds[0])} in {left.step} "
                    f"but {type_name(kinds[1])} in {right.step}.",
                    f"Give the source of {step} `types: {{{column}: text}}`, or cast one key in `compute`. "
                    "After an edit to `types`, use `pipedeck reread NAME`.",
                )
        return pairs

    def _right_names(self, left: Spool, right: Spool, pairs: dict[str, str]) -> dict[str, str]:
        """The name in the result of each right column."""
        names = {theirs: ours for ours, theirs in pairs.items()}
        for column in right.columns:
            name = column
            while column not in names and match_column(name, [*left.columns, *names.values()]):
                name = f"{name}_{self.right}"
            names.setdefault(column, name)
        return names

    def _shape(
        self, left: Shape, right: Shape, key: tuple[str, ...], left_repeats: int, right_repeats: int
    ) -> Shape:
        if self._keeps_right:  # A row from one side alone lacks the other's key.
            return Shape() if left_repeats or right_repeats else left.grouped(key)
        if not right_repeats:
            return left
        both = tuple(dict.fromkeys((*left.key, *right.key)))
        return Shape(both if left.key and right.key and self.how == "inner" else (), left.time, left.series)


def _without_erased_matches(
    rows: Table, is_matched: pa.ChunkedArray, run: StepRun
) -> tuple[Table, pa.ChunkedArray]:
    """A replay must not blank what a row was given by a match that the history has since erased."""
    since = run.horizon.complete_from
    if since is None or not (run.assignment.replay and rows.shape.time):
        return rows, is_matched
    is_recent = pc.greater_equal(rows.data[rows.shape.time], moment(since)).fill_null(True)
    is_given = pc.or_(is_matched, is_recent)
    given = rows.filter(is_given)
    if spared := len(rows) - len(given):
        run.log.warn(f"left out {counted(spared, 'old row')} whose match the history may have erased")
    return given, is_matched.filter(is_given)


def _picked(rows: Spool, db: Queries, places: str) -> Iterator[Table]:
    picker = RowPicker(rows)
    for found in list(db.tables(places, Shape())):
        yield picker.take(found.data[ROW])


def _absence(own: Spool, other: Spool) -> str:
    return f"in {own.step}, but not in {other.step}"


def _beside(left: Table, matches: Table, shape: Shape) -> Table:
    """A row that only the right side has takes its origin from there."""
    columns = {name: table.data[name] for table in (left, matches) for name in table.columns}
    origins = left.origins
    if _RIGHT_ORIGIN in columns:
        origins = pc.coalesce(origins, columns.pop(_RIGHT_ORIGIN))
    return Table(pa.table(columns), origins, shape)


@dataclass(frozen=True)
class _Side:
    name: str
    step: str
    rows: int
    matched: int
    repeated: int
    """How many keys more than one row has."""
    example: str | None = None
    """One of those keys."""

    @property
    def unmatched(self) -> int:
        return self.rows - self.matched


def _count(db: Queries, left: Spool, right: Spool, pairs: dict[str, str]) -> tuple[_Side, _Side]:
    """Both sides' matches and repeats, in one pass over their keys."""
    ours = ", ".join(f"{present(left, name, 'l')} AS k{at}" for at, name in enumerate(pairs))
    theirs = ", ".join(present(right, name, "r") for name in pairs.values())
    keys = [f"k{at}" for at in range(len(pairs))]
    spelled = f"concat_ws(', ', {', '.join(keys)})"
    [found] = db.fetch(f"""
        SELECT sum(if(r > 0, l, 0)) AS l_matched, count_if(l > 1) AS l_repeated,
               sum(if(l > 0, r, 0)) AS r_matched, count_if(r > 1) AS r_repeated,
               min(if(l > 1, {spelled}, NULL)) AS l_example, min(if(r > 1, {spelled}, NULL)) AS r_example
        FROM (SELECT {", ".join(keys)}, count(is_left) AS l, count(*) - l AS r
              FROM (SELECT {ours}, true AS is_left FROM l UNION ALL SELECT {theirs}, NULL FROM r)
              WHERE {" AND ".join(f"{key} IS NOT NULL" for key in keys)} GROUP BY {", ".join(keys)})""")

    def side(name: str, own: Spool) -> _Side:
        matched, repeated, example = (
            found[f"{name[0]}_{each}"] for each in ("matched", "repeated", "example")
        )
        return _Side(name, own.step, own.rows, int(matched or 0), int(repeated or 0), example)

    return side("left", left), side("right", right)


def _require_one_series(right: Spool, key: list[str]) -> None:
    """The nearest row of several series would come now from one, and now from another."""
    if others := [name for name in right.shape.series if name not in key]:
        rows = pa.concat_tables(distinct_rows(table.data.select([*key, *others])) for table in right.tables())
        rows = distinct_rows(rows)
        if has_repeats(rows, key) if key else len(rows) > 1:
            raise PipedeckError(
                f"{right.step} has several series, and `nearest` cannot choose between them.",
                f"Name {', '.join(others)} in `key`, or `filter` it down to one.",
            )


def _nearest(left: Spool, right: Spool, pairs: dict[str, str], within: timedelta) -> str:
    """SQL for each left row's nearest right row. Of two that are as near, the earlier is taken."""
    assert left.shape.time and right.shape.time
    keys = [f"{present(right, name, 'r')} AS k{at}" for at, name in enumerate(pairs.values())]
    same_key = [f"{present(left, name, 'l')} = t.k{at}" for at, name in enumerate(pairs)]
    ours = f"epoch_us(l.{quote(left.shape.time)})"
    sides = (
        f"""SELECT l.{ROW} AS l_row, t.r_row, abs({ours} - t.micros) AS distance, t.micros
            FROM l ASOF JOIN times t ON {" AND ".join([*same_key, f"{ours} {sign} t.micros"])}"""
        for sign in (">=", "<=")
    )
    return f"""
        WITH times AS (
            SELECT {", ".join([*keys, f"epoch_us(r.{quote(right.shape.time)}) AS micros"])}, max(r.{ROW}) AS r_row
            FROM r GROUP BY ALL)
        SELECT l_row, arg_min(r_row, (distance, micros)) AS r_row FROM ({" UNION ALL ".join(sides)})
        WHERE distance <= {span_micros(within)} GROUP BY l_row"""


def _count_nearest(db: Queries, left: Spool, right: Spool) -> tuple[_Side, _Side]:
    [found] = db.fetch("SELECT count(*) AS l, count(DISTINCT r_row) AS r FROM nearest")
    return _Side("left", left.step, left.rows, found["l"], 0), _Side(
        "right", right.step, right.rows, found["r"], 0
    )
