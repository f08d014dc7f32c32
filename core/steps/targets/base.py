"""What the targets that hold a table share: the three modes, and the key that tells rows apart."""

from pydantic import Field

from core.databases.keys import Key, Mode, Tally
from core.engine.context import StepRun
from core.engine.reports import Counts
from core.engine.step import Names, Target
from core.engine.table import Table
from core.errors import PipedeckError
from core.steps.sources.suggestions import likely_series

_SAMPLE_ROWS = 20_000


class TableTarget(Target):
    mode: Mode = Field(
        "upsert",
        description="upsert adds new rows and changes known ones; append only adds; replace swaps in all "
        "the rows once the run has succeeded.",
    )
    key: Names = Field(
        [], description="The columns that identify a row. By default the input's: at first, series and time."
    )
    allow_empty: bool = Field(False, description="Whether a replacement with no rows may empty the target.")

    def whole_wires(self, wires: list[str]) -> list[str]:
        return wires if self.mode == "replace" else []

    def key_of(self, table: Table) -> Key:
        """Only an upsert, or a key that the step names, may merge two rows that differ."""
        names = self.key or table.shape.key
        if self.mode == "upsert" and not names:
            raise PipedeckError(
                "These rows have no key, so an upsert cannot tell a new row from a known one.",
                "Set `key` on this step or `time` on the source, or choose `mode: append` or `mode: replace`. "
                "A step that changes or drops a key column loses the key.",
            )
        if self.mode == "upsert" and not self.key:
            require_one_series(table)
        columns = tuple(dict.fromkeys(map(table.find, names)))
        return Key(columns, unique=self.mode == "upsert" or bool(self.key))


def require_one_series(table: Table) -> None:
    """Under a key that is the time alone, each sensor's reading would replace another's."""
    time = table.shape.time
    if not time or table.shape.key != (time,):
        return
    sample = table.data.slice(0, _SAMPLE_ROWS)
    times = len(sample[time].unique())
    # A few repeats are corrections.
    if times > 1 and times * 3 <= sample.num_rows * 2 and (series := likely_series(sample, time)):
        raise PipedeckError(
            f"These rows share their times and differ in {' and '.join(series)}, so an upsert would keep only one "
            "for each time.",
            f"Give the source `series: [{', '.join(series)}]`. If the later row should win, set `key: {time}` here.",
        )


def counts_of(tally: Tally, rows: int) -> Counts:
    return Counts(tally.new, tally.changed, rows - tally.new - tally.changed)


def warn_of_repeats(run: StepRun, superseded: int, key: Key) -> None:
    if superseded:
        run.count("repeated_keys", superseded)
        run.warn(
            f"{superseded:,} rows gave way to a later row with the same {', '.join(key.columns)}. "
            "If they are different rows, set a `key` that tells them apart."
        )


def empty_replacement(target: str) -> PipedeckError:
    return PipedeckError(
        f"There are no rows to replace those in {target}, so it was left as it is.",
        "If no rows is a true result, set `allow_empty: true`.",
    )
