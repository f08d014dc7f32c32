from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, Queries, database, listed, present
from core.engine.records.links import Link, Relation
from core.engine.settings import Names
from core.engine.step import Gather
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.tables.spelling import is_moment, is_number
from core.tables.spool import RowPicker, Spool
from core.tables.sql import quote
from core.tables.table import ORIGIN, Shape, Table, match_column, type_name
from core.words import counted

_LEFT_ROW, _RIGHT_ROW, _RIGHT_ORIGIN = "__left_row", "__right_row", "__right_origin"
_FAMILIES = (pa.types.is_string, is_number, is_moment)

How = Annotated[
    Literal["left", "inner", "right", "full"],
    BeforeValidator(lambda how: str(how).lower().removesuffix(" outer").replace("outer", "full")),
]


class Join(Gather):
    """Match the rows of two tables by key, in the left one's order. An empty key is missing, and matches nothing.

    A right column whose name is taken gets the right step's id after it. The step reports how many rows
    matched on each side, and how many keys repeat.
    """

    left: Annotated[str | None, Role.INPUT] = Field(
        None, description="The step with the left table; by default the one before."
    )
    right: Annotated[str, Role.INPUT] = Field(description="The step with the right table.")
    key: Names | dict[str, str] = Field(
        description="The columns to match, or right names by left name where they differ."
    )
    how: How = Field(
        "left", description="Whose unmatched rows to keep: the left's, nobody's, the right's or both."
    )

    @property
    def _pairs(self) -> dict[str, str]:
        return self.key if isinstance(self.key, dict) else {name: name for name in self.key}

    @property
    def _keeps_right(self) -> bool:
        return self.how in ("right", "full")

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wires(self, previous: str | None) -> list[Input]:
        left_needs = Needs.ALL_ROWS if self._keeps_right else Needs.CHANGED_ROWS_AT_ONCE
        left_link = Link(Relation.ROW, {name: name for name in self._pairs})
        return [
            Input(self.left or previous or self.right, left_needs, link=left_link),
            Input(self.right, Needs.ALL_ROWS, link=Link(Relation.MATCH, self._pairs)),
        ]

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        left, right = inputs
        if not (left.columns and right.columns):
            yield from left.tables() if self.how in ("left", "full") else ()
            yield from right.tables() if self._keeps_right else ()
            return
        pairs = self._key_columns(left, right)
        names = self._right_names(left, right, pairs)
        with database(run, {"l": left, "r": right}) as db:
            sides = _count(db, left, right, pairs)
            shape = self._shape(
                left.shape, right.shape.follow(names), tuple(pairs), *(s.repeated for s in sides)
            )
            db.keep("matches", self._query(left, right, pairs, names))
            right.clear()  # The result can use its room on the disk.
            order = [_LEFT_ROW, _RIGHT_ROW] if sides[1].repeated or self._keeps_right else [_LEFT_ROW]
            picker = RowPicker(left)
            query = f"SELECT * EXCLUDE {_RIGHT_ROW} FROM matches ORDER BY {listed(order)}"
            for matches in db.tables(query, Shape()):
                yield _beside(picker.take(matches.data[_LEFT_ROW]), matches.drop([_LEFT_ROW]), shape)
        for side in sides:
            side.report(run)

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
        mirrored = {"left": "right", "right": "left"}.get(self.how, self.how)
        joined = f"l {self.how} JOIN r" if right.rows <= left.rows else f"r {mirrored} JOIN l"
        return f"SELECT {', '.join(columns)} FROM {joined} ON {' AND '.join(map(' = '.join, keys.values()))}"

    def _key_columns(self, left: Spool, right: Spool) -> dict[str, str]:
        pairs = dict(zip(left.find(self._pairs), right.find(self._pairs.values()), strict=True))
        if not pairs:
            raise PipedeckError("The join has no key.", "Name the columns to match in `key`.")
        for ours, theirs in pairs.items():
            kinds = left.schema.field(ours).type, right.schema.field(theirs).type
            if pa.null() not in kinds and any(test(kinds[0]) != test(kinds[1]) for test in _FAMILIES):
                column, step = (theirs, right.step) if kinds[0] == pa.string() else (ours, left.step)
                raise PipedeckError(
                    f"The key {ours} is {type_name(kinds[0])} in {left.step} "
                    f"but {type_name(kinds[1])} in {right.step}.",
                    f"Give the source of {step} `types: {{{column}: text}}`, or cast one key in `compute`.",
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
    rows: int
    matched: int
    repeated: int
    """How many keys more than one row has."""

    def report(self, run: StepRun) -> None:
        unmatched = self.rows - self.matched
        run.log.notes[f"{self.name} matched"] = self.matched
        run.log.notes[f"{self.name} unmatched"] = unmatched
        run.log.notes[f"{self.name} repeated keys"] = self.repeated
        run.log.info(
            f"{self.name}: {counted(self.matched, 'row')} matched and {unmatched:,} did not; "
            f"{counted(self.repeated, 'repeated key')}"
        )
        if self.repeated and self.name == "right":
            run.log.warn(
                "a left row is given once for each right row with its key; `dedupe` the right side to avoid that"
            )


def _count(db: Queries, left: Spool, right: Spool, pairs: dict[str, str]) -> tuple[_Side, _Side]:
    """Both sides' matches and repeats, in one pass over their keys."""
    ours = ", ".join(f"{present(left, name, 'l')} AS k{at}" for at, name in enumerate(pairs))
    theirs = ", ".join(present(right, name, "r") for name in pairs.values())
    keys = [f"k{at}" for at in range(len(pairs))]
    [found] = db.fetch(f"""
        SELECT sum(if(r > 0, l, 0)) AS l_matched, count_if(l > 1) AS l_repeated,
               sum(if(l > 0, r, 0)) AS r_matched, count_if(r > 1) AS r_repeated
        FROM (SELECT count(is_left) AS l, count(*) - l AS r
              FROM (SELECT {ours}, true AS is_left FROM l UNION ALL SELECT {theirs}, NULL FROM r)
              WHERE {" AND ".join(f"{key} IS NOT NULL" for key in keys)} GROUP BY {", ".join(keys)})""")
    return (
        _Side("left", left.rows, int(found["l_matched"] or 0), int(found["l_repeated"] or 0)),
        _Side("right", right.rows, int(found["r_matched"] or 0), int(found["r_repeated"] or 0)),
    )
