from collections import Counter
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.errors import PipedeckError
from core.formats.documents.records import table_of
from core.formats.raw import Hints, unique_names
from core.intake.lone_objects import with_lone_objects
from core.intake.unnesting import Unnest, Unnested
from core.roles import Role
from core.tables.json_lists import list_in
from core.tables.spelling import as_text
from core.tables.table import Table, type_name


class Explode(Unnest):
    """Give a row for each member of a list. A member's fields become columns, and an empty list gives no row.

    The member's number, as `COLUMN_index`, joins the key. With `time`, that does instead.

    Lists may be JSON text. Any other text is a reject, as is a member that does not fit the first list's types.
    An object in place of a list counts as a list of one, or is a reject if it has none of the members' fields.
    """

    column: Annotated[str, Role.COLUMNS] = Field(description="The column of lists.")

    @property
    def hints(self) -> Hints:
        return Hints(typed=True)

    def prepared(self, table: Table, run: StepRun) -> Table:
        return with_lone_objects(table, self.column, run)

    def unnest(self, table: Table, run: StepRun) -> Unnested:
        name = table.find(self.column)
        lists = table.data[name].combine_chunks()
        if lists.type == pa.string() or _has_two_spellings(lists.type):
            return _from_text(table, name, run)
        if pa.types.is_null(lists.type):
            lists = lists.cast(pa.list_(pa.null()))
        if not (pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type)):
            raise PipedeckError(f"{name} holds {type_name(lists.type)}, not lists.", "Check `column`.")
        parents = pc.list_parent_indices(lists.fill_null(pa.scalar([], lists.type)))
        run.log.count("rows with no records", len(table) - pc.count_distinct(parents).as_py())
        members = lists.flatten()
        records = (
            pa.Table.from_struct_array(members)
            if pa.types.is_struct(members.type)
            else pa.table({name: members})
        )
        while any(map(pa.types.is_struct, records.schema.types)):
            records = records.flatten()
        names = unique_names(name.replace(".", "_") for name in records.column_names)
        return Unnested(parents, records.rename_columns(names))


def _has_two_spellings(kind: pa.DataType) -> bool:
    fields = [kind.field(at) for at in range(kind.num_fields)]
    return len({field.name.casefold() for field in fields}) < len(fields) or any(
        _has_two_spellings(field.type) for field in fields
    )


def _as_given(member: dict[str, Any]) -> dict[str, Any]:
    """Once kept, a member has every spelling of a field that any other has had, with no value."""
    spellings = Counter(map(str.casefold, member))
    return {
        name: _as_given(value) if isinstance(value, dict) else value
        for name, value in member.items()
        if value is not None or spellings[name.casefold()] == 1
    }


def _from_text(table: Table, name: str, run: StepRun) -> Unnested:
    parents: list[int] = []
    records: list[object] = []
    faults: dict[int, str] = {}
    for row, text in enumerate(as_text(table.data[name]).to_pylist()):
        members = [] if text is None else list_in(text)
        if members is None:
            faults[row] = (
                f"{name} is {text[:60]}, which is not a list; `compute` can split text, with string_split"
            )
            continue
        parents += [row] * len(members)
        records += (
            {} if each is None else _as_given(each) if isinstance(each, dict) else {name: each}
            for each in members
        )
        run.log.count("rows with no records", not members)
    run.rejects.add(table.take(list(faults)), list(faults.values()))
    return Unnested(pa.array(parents, pa.int64()), table_of(records))
