"""What the targets that hold a table share: the three modes, and the key that tells rows apart."""

from pydantic import Field

from core.engine.context import StepRun
from core.engine.reports import REPEATED_KEYS
from core.engine.settings import Columns
from core.engine.step import Target
from core.engine.traits import Input, KeyRule, Needs, Repeat, Traits, unchanged
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key, Mode
from core.tables.table import Table
from core.targets.keys import key_columns
from core.words import counted


class TableTarget(Target):
    mode: Mode = Field(
        "upsert",
        description="upsert adds new rows and changes known ones; append only adds; replace swaps in all "
        "the rows once the run has succeeded.",
    )
    key: Columns = Field(
        [], description="The columns that identify a row. By default the input's: at first, series and time."
    )
    allow_empty: bool = Field(False, description="Whether a replacement with no rows may empty the target.")

    @property
    def traits(self) -> Traits:
        is_keyless_append = self.mode == "append" and not self.key
        return Traits(
            key=KeyRule.NEEDS if self.mode == "upsert" and not self.key else KeyRule.KEEPS,
            on_repeat=Repeat.DOUBLES if is_keyless_append else Repeat.MERGES,
            takes_corrections=self.mode != "append",
            own_key=tuple(self.key),
            relies_on_key=self.mode == "upsert" and not self.key,
            can_delete=self.mode == "upsert",
            may_be_empty=self.allow_empty,
        )

    def wire(self, step: str) -> Input:
        return Input(
            step, Needs.PRESENT_ROWS if self.mode == "replace" else Needs.CHANGED_ROWS, carries=unchanged()
        )

    def may_empty(self, run: StepRun) -> bool:
        return self.allow_empty or run.assignment.accepts

    def key_of(self, table: Table) -> Key:
        """Only an upsert, or a key that the step names, may merge two rows that differ."""
        columns = key_columns(self.key, table, upsert=self.mode == "upsert")
        return Key(columns, unique=self.mode == "upsert" or bool(self.key))


def counts_of(tally: Counts, rows: int) -> Counts:
    return Counts(tally.new, tally.changed, rows - tally.new - tally.changed)


def note_repeats(run: StepRun, superseded: int, key: Key) -> None:
    """Under a `key` that the step names, the later row wins, as in a table of latest values."""
    if superseded:
        run.log.count(REPEATED_KEYS, superseded)
        run.log.info(
            f"{counted(superseded, 'row')} gave way to a later row with the same {', '.join(key.columns)}"
        )


def empty_replacement(target: str) -> PipedeckError:
    return PipedeckError(
        f"There are no rows to replace those in {target}, so it was left as it is.",
        "If no rows is a true result, set `allow_empty: true`.",
    )
