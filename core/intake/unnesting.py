"""What `explode` and the parsing steps share: one cell becomes several rows, typed as a source's are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.probe import Probe, ProbeInput, Probing
from core.engine.state import Kind
from core.engine.step import Follower, Stage
from core.engine.traits import KeyRule, Traits
from core.errors import PipedeckError
from core.formats.documents.records import table_of
from core.formats.raw import Hints, Values
from core.formats.settings import ReaderSettings
from core.intake.conversion import Converted, Converter
from core.intake.probing import probe_records
from core.intake.settings import TypeSettings
from core.roles import Role
from core.tables.schemas import widened
from core.tables.table import Shape, Table, match_column
from core.templates import as_text

_CELLS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Unnested:
    parents: Values
    """For each record, the number of the row that held it."""
    records: pa.Table


class Unnest(TypeSettings, Follower):
    column: str

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    @property
    def hints(self) -> Hints:
        return Hints()

    def unnest(self, table: Table, run: StepRun) -> Unnested:
        raise NotImplementedError

    def prepared(self, table: Table, run: StepRun) -> Table:
        """The rows, with all that they hold for the step in its column."""
        return table

    def start(self, run: StepRun) -> Stage:
        return _Unnesting(self, run)


class Parse(Unnest, Probing):
    column: Annotated[str, Role.COLUMNS] = Field(
        "body", description="The column of text. It is not passed on."
    )

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: ProbeInput) -> Probe | None:
        texts = sample.texts(settings.get("column"))
        # Unlike a source, these steps take the whole document unless `records` says otherwise.
        return probe_records(settings, texts[0], guesses=False) if texts else None

    def records_in(self, text: str) -> list[object]:
        raise NotImplementedError

    def unnest(self, table: Table, run: StepRun) -> Unnested:
        parents: list[int] = []
        records: list[object] = []
        faults: dict[int, str] = {}
        for row, text in enumerate(table.column(self.column).to_pylist()):
            try:
                found = self.records_in(as_text(text)) if text else []
            except PipedeckError as error:
                faults[row] = error.message
            else:
                parents += [row] * len(found)
                records += found
                run.log.count("rows with no records", not found)
        run.rejects.add(table.take(list(faults)), list(faults.values()))
        return Unnested(pa.array(parents, pa.int64()), table_of(records))


class _Unnesting(Stage):
    def __init__(self, step: Unnest, run: StepRun) -> None:
        self._step, self._run = step, run
        self._raw = f"{step.column}."
        """Marks the fields that are not yet typed, so that a reject can be retried from there."""
        self._given = pa.schema([])
        """The column, in a type that holds all its cells so far. That is text if lists differ in their members."""
        zone = run.zone.key
        self._converter = Converter(step, ReaderSettings(), run.state[Kind.TYPES], zone, run.log.warn)

    def receive(self, table: Table) -> Iterator[Table]:
        if not match_column(self._step.column, table.columns) and self._fields(table):
            yield self._typed(table, may_vary=True)
            return
        table = self._step.prepared(table, self._run)
        for start in range(0, len(table), _CELLS_AT_ONCE):
            cells = table.slice(start, _CELLS_AT_ONCE)
            found = self._step.unnest(cells, self._run)
            if not len(found.parents):
                continue
            self._given = widened(self._given, cells.data.select([cells.find(self._step.column)]).schema)
            may_vary = self._given.types == [pa.string()]
            if may_vary and self._step.hints.typed and not self._run.state[Kind.TYPES]:
                self._settle_types(cells.slice(found.parents[0].as_py(), 1))
            yield self._typed(self._unnested(cells, found), may_vary)

    def _settle_types(self, first: Table) -> None:
        """The first list decides, as it would have if it had come alone, and so with a type of its own."""
        rows = self._unnested(first, self._step.unnest(first, self._run))
        self._converted(rows, rows.drop(self._fields(rows)), may_vary=True)

    def _fields(self, table: Table) -> list[str]:
        return [name for name in table.columns if name.startswith(self._raw)]

    def _unnested(self, table: Table, found: Unnested) -> Table:
        rows = table.drop([self._step.column]).take(found.parents)
        if rows.shape.key and not self._step.time:
            index = f"{table.find(self._step.column)}_index"
            rows = rows.with_new_column(index, _count_within(found.parents), "column")
            rows = rows.with_shape(rows.shape.extend_key(index))
        return rows.with_columns(
            {self._raw + name: found.records[name] for name in found.records.column_names}
        )

    def _typed(self, rows: Table, may_vary: bool) -> Table:
        carried = rows.drop(self._fields(rows))
        converted = self._converted(rows, carried, may_vary)
        result = carried.with_columns({name: converted.data[name] for name in converted.data.column_names})
        result = result.with_shape(_joined(carried.shape, converted.shape))
        if converted.reasons is None:
            return result
        self._run.rejects.add(rows.filter(converted.reasons.is_valid()), converted.reasons.drop_null())
        return result.filter(converted.reasons.is_null())

    def _converted(self, rows: Table, carried: Table, may_vary: bool) -> Converted:
        step = self._step
        names = {raw: self._free_name(raw, carried) for raw in self._fields(rows)}
        if not names:
            known = self._converter.empty()
            absent = [field for field in known.data.schema if field.name not in carried.columns]
            return replace(
                known, data=pa.table({each.name: pa.nulls(len(rows), each.type) for each in absent})
            )
        named = (match_column(name, carried.columns) for name in (*step.time, *step.series))
        data = rows.select(names | {name: name for name in named if name}).data
        hints = replace(step.hints, may_vary=may_vary and step.hints.typed)
        return self._converter.convert(data, hints, self._run.now() + step.max_future, None)

    def _free_name(self, raw: str, carried: Table) -> str:
        name = raw.removeprefix(self._raw)
        return f"{self._step.column}_{name}" if match_column(name, carried.columns) else name


def _count_within(parents: Values) -> Values:
    """1, 2, 3, … for the records of each row."""
    return pc.add(pc.subtract(pa.arange(0, len(parents)), pc.index_in(parents, parents)), 1)


def _joined(outer: Shape, inner: Shape) -> Shape:
    if not inner.time:
        return Shape(outer.key, outer.time, inner.series or outer.series)
    if inner.series:
        return inner
    # Readings from different rows are different sensors' unless the rows' own key says otherwise.
    return Shape((*outer.key, inner.time) if outer.key else (), inner.time, outer.series)
