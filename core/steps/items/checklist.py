import json
import re

import pyarrow as pa
from pydantic import Field

from core.datasets import checklist
from core.datasets.item_rows import holds_items
from core.datasets.items import as_metadata
from core.engine.context import StepRun
from core.engine.queries.expressions import Expression, evaluate, tells_time
from core.engine.step import Transform
from core.engine.traits import Input, Traits, unchanged
from core.errors import PipedeckError
from core.tables.table import Table


class Checklist(Transform):
    """Mark each item against rules, and pass all of them on. A missing value meets no rule.

    A dataset keeps an item that fails, with the reason, and a project leaves it out.
    """

    rules: dict[str, Expression] = Field(
        min_length=1, description="SQL conditions, by name, such as metadata->seconds BETWEEN 1 AND 10."
    )

    @property
    def traits(self) -> Traits:
        return Traits(tells_time=tells_time(*self.rules.values()))

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged("metadata"))

    def apply(self, table: Table, run: StepRun) -> Table:
        if not holds_items(table):
            raise PipedeckError(
                "A checklist marks items, but this step gets rows.",
                "Put it after list_files, read_dataset or a block. For rows, use `check`.",
            )
        items = [as_metadata(json.loads(text or "{}")) for text in table.column("metadata").to_pylist()]
        updates: list[dict[str, str]] = [{} for _ in items]
        outcomes = evaluate(table, list(self.rules.values()), run, as_conditions=True)
        for (rule, condition), (met, faults) in zip(self.rules.items(), outcomes, strict=True):
            for metadata, update, is_met, fault in zip(
                items, updates, met.to_pylist(), faults.to_pylist(), strict=True
            ):
                update[checklist.RULE + rule] = checklist.PASSED if is_met else checklist.FAILED
                if not is_met:
                    update[checklist.reason_key(rule)] = fault or _reason(condition, metadata)
                    run.log.count(f"failed {rule}")
        marked = (json.dumps(each, ensure_ascii=False) for each in map(checklist.updated, items, updates))
        return table.with_column("metadata", pa.array(marked, pa.string()))


def _reason(condition: str, metadata: dict[str, str]) -> str:
    """The values that the rule looked at, or else the rule."""
    keys = dict.fromkeys(re.findall(r"metadata->>'([^']+)'", condition))
    return ", ".join(f"{key} is {metadata.get(key, 'missing')}" for key in keys) or f"not {condition}"
