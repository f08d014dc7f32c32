from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.engine.context import StepRun
from core.engine.settings import Columns
from core.engine.step import Transform
from core.engine.traits import Input
from core.errors import PipedeckError
from core.roles import Role
from core.tables.table import Table, fold, match_column


class Select(Transform):
    """Keep, drop, order and rename columns. The key follows a rename, and is lost with any of its columns."""

    keep: Columns = Field([], title="Keep", description="The columns to keep, in order; by default all.")
    drop: Columns = Field([], description="The columns to leave out.")
    rename: Annotated[dict[str, str], Role.COLUMNS] = Field({}, description="New names, by old name.")

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.keep or self.drop or self.rename):
            raise ValueError("give `keep`, `drop` or `rename`")
        return self

    def wire(self, step: str) -> Input:
        return Input(step, uses=(), carries=self._new_name)

    def _new_name(self, column: str) -> str | None:
        name = next((new for old, new in self.rename.items() if fold(old) == fold(column)), column)
        is_kept = not self.keep or match_column(column, self.keep) or match_column(name, self.keep)
        return name if is_kept and not match_column(column, self.drop) else None

    def apply(self, table: Table, run: StepRun) -> Table:
        renamed = {table.find(old): new for old, new in self.rename.items()}
        by_new_name = {fold(new): old for old, new in renamed.items()}
        kept = [self._column(name, table, by_new_name) for name in self.keep] or table.columns
        dropped = {table.find(name) for name in self.drop}
        names = {name: renamed.get(name, name) for name in kept if name not in dropped}
        if not names:
            raise PipedeckError("No column is left.", "Keep at least one.")
        [(commonest, uses)] = Counter(map(fold, names.values())).most_common(1)
        if uses > 1:
            raise PipedeckError(f"Two columns would be called {commonest}.", "Drop or rename one of them.")
        return table.select(names)

    @staticmethod
    def _column(name: str, table: Table, by_new_name: dict[str, str]) -> str:
        """`keep` may name a column as it was or as it will be."""
        is_new = fold(name) in by_new_name and not match_column(name, table.columns)
        return by_new_name[fold(name)] if is_new else table.find(name)
