"""The SQL that brings staged rows `s` into a table `t`, the same on every database."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from core.connections.sql.database import Database, SqlColumn
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key

NEAR = "pipedeck_near"
NUMBER = "pipedeck_number"
"""A column that numbers the staged rows, for the questions that need one."""
MOST_EQUALITIES = 16


@dataclass(frozen=True)
class Merge:
    database: Database
    staged: str
    table: str
    columns: Sequence[SqlColumn]
    key: Key
    narrowing: Sequence[str] = ()
    with_gaps: Collection[str] = ()
    """The staged columns that have missing values."""
    has_row_security: bool = False

    def upsert(self, row_count: int, *, updates: bool = True) -> Counts:
        """Update the rows that differ and add the others. A round that changes nothing costs one join."""
        new, changed, respelled = self._survey
        changed = changed if updates else 0
        if changed and self._update() < changed - respelled and self.has_row_security:
            raise self.database.policy_failure(self.table, "updated")
        if new:
            self.insert("" if new == row_count else self._lacking(self._same_key))
        return Counts(new, changed)

    def count_matched(self) -> int:
        [(count,)] = self.database.execute(
            f"SELECT count(*) FROM {self.staged} AS s "
            f"WHERE EXISTS (SELECT 1 FROM {self.table} AS t WHERE {self._same_key})"
        )
        return int(count)

    def differing(self) -> list[int]:
        """Number the staged rows whose key the table has with other values."""
        return self._numbers(
            f"s.{NUMBER}", f"{self._joined(self._exact_key)} WHERE NOT ({self._same_values})"
        )

    def meets_lookalike(self) -> bool:
        """Whether the table has one of the staged keys in another spelling. `upsert` shares this join."""
        return bool(self._survey[2])

    def owners(self, *, keeps_stored: bool) -> list[int]:
        """Number the staged rows whose spelling of a key counts: the table's, or else the first."""
        groups = ", ".join(self.database.collated("s", column) for column in self._key_columns)
        if not keeps_stored:
            return self._numbers(f"min(s.{NUMBER})", f"GROUP BY {groups}")
        new = self._numbers(f"min(s.{NUMBER})", f"{self._lacking(self._same_key)} GROUP BY {groups}")
        return new + self._numbers(f"s.{NUMBER}", self._joined(self._exact_key))

    def delete(self) -> int:
        return self.database.delete_matching(self.table, self.staged, self._exact_key)

    def append(self, *, by_key: bool) -> int:
        """Add and count the rows that the table lacks, judging by the key or else by the whole row."""
        match = self._same_key if self.key.unique else self._exact_key
        lacking = self._lacking(match) if by_key else self._without_twin()
        [(new,)] = self.database.execute(f"SELECT count(*) FROM {self.staged} AS s {lacking}")
        if new:
            self.insert(lacking)
        return int(new)

    def replace(self, row_count: int) -> Counts:
        """Leave the table with just the staged rows. Its indexes, views and grants stay."""
        if not self.database.execute(f"SELECT 1 FROM {self.table} LIMIT 1"):
            self.insert()
            return Counts(row_count)
        if self.key.unique:
            # Rows that stay are not deleted, so that no foreign key cascades from them.
            pairs = " AND ".join(f"s.{name} = {self.table}.{name}" for name in self._key_names)
            self.database.execute(
                f"DELETE FROM {self.table} WHERE NOT EXISTS (SELECT 1 FROM {self.staged} AS s WHERE {pairs})"
            )
            tally = self.upsert(row_count)
            if self.meets_lookalike():
                self._respell()
            return tally
        differing = self._surplus(self.columns)
        key = [column for column in self.columns if column.name in self.key.columns]
        new = self._surplus(key) if key and differing else differing
        self.database.execute(f"DELETE FROM {self.table}")
        self.insert()
        return Counts(new, differing - new)

    @cached_property
    def _survey(self) -> tuple[int, int, int]:
        """Count the staged rows that are new, those that differ, and those whose key is spelled otherwise."""
        missing, spelled_alike = f"t.{self._key_names[0]} IS NULL", self._same(self._loose)
        [(new, alike, differing)] = self.database.execute(
            f"SELECT count(CASE WHEN {missing} THEN 1 END), "
            f"count(CASE WHEN {missing} OR {spelled_alike} THEN 1 END), count(*) FROM {self.staged} AS s "
            f"LEFT JOIN {self.table} AS t ON {self._same_key} "
            f"WHERE {missing} OR NOT ({self._same_values} AND {spelled_alike})"
        )
        return new, differing - new, differing - alike

    def _update(self) -> int:
        for column in self._values:
            if column.fixed:
                self._refuse_to_change(column)
        names = [column.name for column in self._values if not column.fixed]
        condition = f"{self._same_key} AND NOT ({self._same_values})"
        return self.database.update_from(self.table, self.staged, names, condition) if names else 0

    def _respell(self) -> None:
        if names := [column.name for column in self._loose if not column.computed]:
            match = f"{self._same_key} AND NOT ({self._same(self._loose)})"
            self.database.respell(self.table, self.staged, names, match)

    def _refuse_to_change(self, column: SqlColumn) -> None:
        name = self.database.quote(column.name)
        if differing := self.database.execute(
            f"SELECT t.{name}, s.{name} FROM {self.staged} AS s JOIN {self.table} AS t ON {self._same_key} "
            f"WHERE t.{name} <> s.{name} LIMIT 1"
        ):
            stored, offered = differing[0]
            raise PipedeckError(
                f"{column.name} is an identity column of {self.table}, and cannot change from {stored} to {offered}.",
                "Leave the column out with a select step, or make it the `key`.",
            )

    def _without_twin(self) -> str:
        """Join on whole rows. Looking up each key would take hours where thousands of rows share one."""
        database = self.database
        aliases = [f"c{number}" for number in range(len(self.columns))]
        stored = ", ".join(f"{value} AS {alias}" for value, alias in zip(self._of("t"), aliases, strict=True))
        key = self.key.columns
        near = f"({database.listed(key, 't.')}) IN (SELECT {database.listed(key)} FROM {self.staged} AS s)"
        if gaps := [f"t.{database.quote(name)} IS NULL" for name in key if name in self.with_gaps]:
            near = f"({' OR '.join(gaps)})"
        nearby = database.materialize(
            NEAR, f"SELECT {stored} FROM {self.table} AS t WHERE {' AND '.join([near, *self.narrowing])}"
        )
        # Only plain equalities can be hashed.
        pairs = zip(self.columns, aliases, self._of("s"), strict=True)
        equal = [
            f"k.{alias} = {value}" for column, alias, value in pairs if column.name not in self.with_gaps
        ]
        same = database.same(", ".join(f"k.{alias}" for alias in aliases), ", ".join(self._of("s")))
        return (
            f"LEFT JOIN (SELECT DISTINCT {', '.join(aliases)}, 1 AS found FROM {nearby} AS n) AS k "
            f"ON {' AND '.join([*equal[:MOST_EQUALITIES], same])} WHERE k.found IS NULL"
        )

    def _of(self, alias: str, columns: Sequence[SqlColumn] | None = None) -> list[str]:
        quote, comparable = self.database.quote, self.database.comparable
        return [comparable(f"{alias}.{quote(column.name)}", column) for column in columns or self.columns]

    def _surplus(self, columns: Sequence[SqlColumn]) -> int:
        """Count the staged rows that have no counterpart in the table, judging by these columns."""
        values = [self.database.comparable(self.database.quote(column.name), column) for column in columns]
        names = [f"c{number}" for number in range(len(columns))]
        selected = ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        both = f"SELECT {selected}, 1 AS n FROM {self.staged} AS s UNION ALL SELECT {selected}, -1 FROM {self.table}"
        groups = f"SELECT sum(n) AS n FROM ({both}) AS u GROUP BY {', '.join(names)}"
        [(surplus,)] = self.database.execute(f"SELECT sum(n) FROM ({groups}) AS g WHERE n > 0")
        return int(surplus or 0)

    def insert(self, ending: str = "") -> None:
        names = [column.name for column in self.columns if not column.computed]
        query = f"SELECT {self.database.listed(names, 's.')} FROM {self.staged} AS s {ending}"
        self.database.insert_from(self.table, names, query)

    def _numbers(self, selected: str, ending: str) -> list[int]:
        return [
            int(each)
            for (each,) in self.database.execute(f"SELECT {selected} FROM {self.staged} AS s {ending}")
        ]

    def _joined(self, match: str) -> str:
        return f"JOIN {self.table} AS t ON {match}"

    def _lacking(self, match: str) -> str:
        return f"WHERE NOT EXISTS (SELECT 1 FROM {self.table} AS t WHERE {match})"

    @property
    def _key_names(self) -> list[str]:
        return [self.database.quote(name) for name in self.key.columns]

    @property
    def _key_columns(self) -> list[SqlColumn]:
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for name in self.key.columns]

    @property
    def _loose(self) -> list[SqlColumn]:
        return [column for column in self._key_columns if column.is_loose]

    @property
    def _values(self) -> list[SqlColumn]:
        return [column for column in self.columns if column.name not in self.key.columns]

    @property
    def _same_key(self) -> str:
        """As the table's index compares."""
        conditions = []
        for column in self._key_columns:
            stored, staged = f"t.{self.database.quote(column.name)}", self.database.collated("s", column)
            if column.name in self.with_gaps:
                conditions.append(f"({stored} = {staged} OR {stored} IS NULL AND {staged} IS NULL)")
            else:
                conditions.append(f"{stored} = {staged}")
        return " AND ".join([*conditions, *self.narrowing])

    @property
    def _exact_key(self) -> str:
        return f"{self._same_key} AND {self._same(self._loose)}" if self._loose else self._same_key

    @property
    def _same_values(self) -> str:
        return self._same(self._values)

    def _same(self, columns: Sequence[SqlColumn]) -> str:
        if not columns:
            return "1 = 1"
        return self.database.same(*(", ".join(self._of(alias, columns)) for alias in "ts"))
