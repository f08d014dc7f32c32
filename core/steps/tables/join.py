from collections.abc import Iterator
from typing import Annotated, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from core.engine.context import StepRun
from core.engine.gathering import ROW, Database, database, listed, present
from core.engine.links import Link, Relation
from core.engine.spool import Spool
from core.engine.sql import quote
from core.engine.step import Gather, Names
from core.engine.table import ORIGIN, Shape, Table, match_column, type_name
from core.errors import PipedeckError
from core.words import counted

_LEFT_ROW, _HAS_RIGHT = "__left_row", "__has_right"

How = Annotated[
    Literal["left", "inner", "right", "full"],
    BeforeValidator(lambda how: str(how).lower().removesuffix(" outer").replace("outer", "full")),
]


class Join(Gather):
    """Match the rows of two tables by key, in the left one's order. An empty key is missing, and matches nothing.

    A right column whose name is taken gets the right step's id after it. The step reports how many rows
    matched on each side, and how many keys repeat.
    """

    left: str | None = Field(None, description="The step with the left table; by default the one before.")
    right: str = Field(description="The step with the right table.")
    key: Names | dict[str, str] = Field(
        description="The columns to match, or right names by left name where they differ."
    )
    how: How = Field(
        "left", description="Whose unmatched rows to keep: the left's, nobody's, the right's or both."
    )

    @property
    def _pairs(self) -> dict[str, str]:
        return self.key if isinstance(self.key, dict) else {name: name for name in self.key}

    def wires(self, previous: str | None) -> list[str]:
        return [self.left or previous or self.right, self.right]

    def whole_wires(self, wires: list[str]) -> list[str]:
        return wires if self.how in ("right", "full") else wires[1:]

    def links(self, wires: list[str]) -> dict[str, Link]:
        left = Link(Relation.ROW, {name: name for name in self._pairs})
        return {wires[0]: left, wires[1]: Link(Relation.MATCH, self._pairs)}

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        left, right = inputs
        if not (left.columns and right.columns):
            yield from left.tables() if self.how in ("left", "full") else ()
            yield from right.tables() if self.how in ("right", "full") else ()
            return
        pairs = self._key_columns(left, right)
        names = self._right_names(left, right, pairs)
        with database(run, {"l": left, "r": right}) as db:
            repeats = _repeated_keys(db, "l", list(pairs)), _repeated_keys(db, "r", list(pairs.values()))
            shape = self._shape(left.shape, right.shape.follow(names), tuple(pairs), *repeats)
            alone = [0, 0]
            for table in _with_left_columns(db.tables(_query(left, right, pairs, names), shape), left):
                only_left, only_right = pc.invert(table.data[_HAS_RIGHT]), table.data[_LEFT_ROW].is_null()
                alone[0] += pc.sum(only_left, min_count=0).as_py()
                alone[1] += pc.sum(only_right, min_count=0).as_py()
                yield self._wanted(table, only_left, only_right).drop([_LEFT_ROW, _HAS_RIGHT])
        for side, rows, unmatched, repeated in zip(("left", "right"), inputs, alone, repeats, strict=True):
            _report(run, side, rows.rows - unmatched, unmatched, repeated)

    def _wanted(self, table: Table, only_left: pa.ChunkedArray, only_right: pa.ChunkedArray) -> Table:
        unwanted = {"left": only_right, "right": only_left, "inner": pc.or_(only_left, only_right)}
        return table.filter(pc.invert(unwanted[self.how])) if self.how in unwanted else table

    def _key_columns(self, left: Spool, right: Spool) -> dict[str, str]:
        pairs = dict(zip(left.find(self._pairs), right.find(self._pairs.values()), strict=True))
        if not pairs:
            raise PipedeckError("The join has no key.", "Name the columns to match in `key`.")
        for ours, theirs in pairs.items():
            kinds = left.schema.field(ours).type, right.schema.field(theirs).type
            if pa.null() not in kinds and (kinds[0] == pa.string()) != (kinds[1] == pa.string()):
                raise PipedeckError(
                    f"The key {ours} is {type_name(kinds[0])} in {left.step} "
                    f"but {type_name(kinds[1])} in {right.step}.",
                    f"Read both as text, with `types: {{{ours}: text}}` on the sources, or cast one in `compute`.",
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
        if self.how in ("right", "full"):  # A row from one side alone lacks the other's key.
            return Shape() if left_repeats or right_repeats else left.grouped(key)
        if not right_repeats:
            return left
        both = tuple(dict.fromkeys((*left.key, *right.key)))
        return Shape(both if left.key and right.key and self.how == "inner" else (), left.time, left.series)


def _query(left: Spool, right: Spool, pairs: dict[str, str], names: dict[str, str]) -> str:
    """Always a full join, so that the rows that match nothing can be counted."""
    columns = [
        f"coalesce({present(left, ours, 'l')}, {present(right, theirs, 'r')}) AS {quote(ours)}"
        for ours, theirs in pairs.items()
    ]
    columns += [f"r.{quote(old)} AS {quote(new)}" for old, new in names.items() if new not in pairs]
    matches = [f"{present(left, ours, 'l')} = r.{quote(theirs)}" for ours, theirs in pairs.items()]
    return f"""
        SELECT {", ".join(columns)}, if(l.{ROW} IS NULL, r.{ORIGIN}, NULL) AS {ORIGIN},
               l.{ROW} AS {_LEFT_ROW}, r.{ROW} IS NOT NULL AS {_HAS_RIGHT}
        FROM l FULL JOIN r ON {" AND ".join(matches)} ORDER BY l.{ROW}, r.{ROW}"""


def _with_left_columns(matches: Iterator[Table], left: Spool) -> Iterator[Table]:
    """The matches come in the left rows' order, so those rows need not be joined and sorted along with them."""
    unread = left.tables()
    held, start = next(unread), 0
    for table in matches:
        places = pc.subtract(table.data[_LEFT_ROW], start)
        last = pc.max(places).as_py() or 0
        while places.null_count < len(places) and len(held) <= last:
            held = Table.concat([held, next(unread)])
        rows = held.take(places)
        held, start = held.slice(last), start + last
        columns = {name: rows.data[name] for name in rows.columns}
        columns |= {name: table.data[name] for name in table.columns}
        yield Table(pa.table(columns), pc.coalesce(rows.origins, table.origins), table.shape)


def _repeated_keys(db: Database, side: str, key: list[str]) -> int:
    filled = " AND ".join(f"{quote(name)}::VARCHAR <> ''" for name in key)
    repeated = f"SELECT {listed(key)} FROM {side} GROUP BY ALL HAVING count(*) > 1"
    return int(db.fetch(f"SELECT count(*) FILTER ({filled}) AS keys FROM ({repeated})")[0]["keys"])


def _report(run: StepRun, side: str, matched: int, unmatched: int, repeated: int) -> None:
    run.notes.update(
        {f"{side} matched": matched, f"{side} unmatched": unmatched, f"{side} repeated keys": repeated}
    )
    run.log(
        f"{side}: {counted(matched, 'row')} matched and {unmatched:,} did not; {counted(repeated, 'repeated key')}"
    )
    if repeated and side == "right":
        run.warn(
            "a left row is given once for each right row with its key; `dedupe` the right side to avoid that"
        )
